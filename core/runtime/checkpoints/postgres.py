"""The saver that keeps checkpoints in PostgreSQL, where many machines can share them.

Its tables are in the connection's current schema, and their names start with `graphdbg_`. A step
is a single statement: one round trip, and no lock that a stalled machine could go on holding.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import AsyncIterator, Hashable, Iterator
from typing import Any, Self

from graphdbg.core.runtime.checkpoints.database import (
    DatabaseSaver,
    Queries,
    Step,
    StoredThread,
    ThreadChangedError,
    check_format,
)
from graphdbg.core.runtime.checkpoints.postgres_connections import Connection, OwnConnection
from graphdbg.core.runtime.errors import CheckpointError, lacking, refuse
from graphdbg.core.runtime.execution.threads import off_loop

FORMAT = 1

# The lock is for processes that start together, which IF NOT EXISTS alone does not allow for.
_SCHEMA = f"""
    SELECT pg_advisory_xact_lock({int.from_bytes(b"graphdbg")});
    CREATE TABLE IF NOT EXISTS graphdbg_format (version integer PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS graphdbg_threads (
        key bigint PRIMARY KEY, head bigint, last_value bigint NOT NULL DEFAULT 0,
        name text NOT NULL UNIQUE);
    CREATE TABLE IF NOT EXISTS graphdbg_checkpoints (
        thread bigint, id bigint, namespace text, data bytea NOT NULL,
        PRIMARY KEY (thread, namespace, id));
    CREATE TABLE IF NOT EXISTS graphdbg_tasks (
        thread bigint, checkpoint bigint, namespace text, key text, data bytea NOT NULL,
        PRIMARY KEY (thread, namespace, checkpoint, key));
    CREATE TABLE IF NOT EXISTS graphdbg_values (
        thread bigint, id bigint, data bytea NOT NULL, PRIMARY KEY (thread, id));
    INSERT INTO graphdbg_format VALUES ({FORMAT}) ON CONFLICT DO NOTHING
"""
_QUERIES = Queries(
    threads="""SELECT convert_to(name, 'UTF8') FROM graphdbg_threads
        WHERE head IS NOT NULL ORDER BY head""",
    namespaces="""SELECT DISTINCT convert_to(namespace, 'UTF8') FROM graphdbg_checkpoints
        WHERE thread = %s""",
    page="""SELECT id, page.data, convert_to(key, 'UTF8'), task.data
        FROM (SELECT * FROM graphdbg_checkpoints WHERE thread = %s AND namespace = %s AND id < %s
              ORDER BY id DESC LIMIT %s) AS page
        LEFT JOIN LATERAL (SELECT key, data FROM graphdbg_tasks
            WHERE (thread, namespace, checkpoint) = (page.thread, page.namespace, id)
            ORDER BY key) AS task ON true
        ORDER BY id DESC""",
)
# Only in the current schema: one further along the search path may be another tenant's.
_HAS_TABLES = "SELECT to_regclass(quote_ident(current_schema()) || '.graphdbg_format') IS NOT NULL"
# The moment that a server started tells it from others, by whatever address it is reached.
_PLACE = (
    "SELECT extract(epoch FROM pg_postmaster_start_time()), current_database(), current_schema()"
)
_HAS_LANGGRAPHS_TABLES = """EXISTS (SELECT FROM pg_attribute
    WHERE attrelid = to_regclass('checkpoints') AND attname = 'checkpoint_ns'
    AND has_table_privilege(attrelid, 'SELECT'))"""
_THREAD = f"""SELECT key, head, {_HAS_LANGGRAPHS_TABLES}
    FROM (SELECT) AS always LEFT JOIN graphdbg_threads ON name = %s"""
_ADD_THREAD = """INSERT INTO graphdbg_threads (key, name) VALUES (%s, %s)
    ON CONFLICT DO NOTHING RETURNING key"""
_RESERVE = """UPDATE graphdbg_threads SET last_value = last_value + %s WHERE key = %s
    RETURNING last_value"""
# The inserts take the thread's key from the update, so they happen only if that does.
# Rows are sent as JSON, since psycopg converts arrays in Python, which is slow.
_STEP = """WITH thread AS (
        UPDATE graphdbg_threads SET head = coalesce(%b::bigint, head)
        WHERE key = %b AND (%b OR head IS NOT DISTINCT FROM %b::bigint)
        RETURNING key, %b::text AS namespace
    ), checkpoint AS (
        INSERT INTO graphdbg_checkpoints SELECT key, id, namespace, data
        FROM thread, (VALUES (%b::bigint, %b::bytea)) AS new (id, data) WHERE id IS NOT NULL
    ), tasks AS (
        INSERT INTO graphdbg_tasks SELECT thread.key, checkpoint, namespace, new.key, data
        FROM thread, json_to_recordset(%s::json) AS new (checkpoint bigint, key text, data bytea)
        ON CONFLICT (thread, namespace, checkpoint, key) DO UPDATE SET data = excluded.data
    ), parts AS (
        INSERT INTO graphdbg_values SELECT key, id, data
        FROM thread, json_to_recordset(%s::json) AS new (id bigint, data bytea)
    ) SELECT key FROM thread"""
# The first statement waits for a step that is being written, so that the others see its rows.
_DELETE = """DELETE FROM graphdbg_threads WHERE key = {key:d};
    DELETE FROM graphdbg_checkpoints WHERE thread = {key:d};
    DELETE FROM graphdbg_tasks WHERE thread = {key:d};
    DELETE FROM graphdbg_values WHERE thread = {key:d}"""

_ROWS_AT_A_TIME = 512
_SERIALIZATION_FAILURE = "40001"
_to_json = json.JSONEncoder(ensure_ascii=False, default=lambda data: f"\\x{data.hex()}").encode


@lacking("lock pipe supports_pipeline")
class PostgresSaver(DatabaseSaver):
    """A saver for sync and async calls, on a psycopg 3 connection or pool of either kind."""

    queries = _QUERIES
    is_remote = True

    def __init__(self, conn: Any, pipe: Any = None, **unsupported: Any) -> None:
        refuse({"pipe": pipe, **unsupported}, "PostgresSaver")
        super().__init__()
        self._connection = conn if isinstance(conn, Connection) else Connection(conn)
        self._exists = False

    @property
    def conn(self) -> Any:
        return self._connection.given

    @classmethod
    @contextlib.contextmanager
    def from_conn_string(cls, conn_string: str, *, pipeline: bool = False) -> Iterator[Self]:
        """`pipeline` changes nothing, since a step takes one round trip as it is."""
        with contextlib.closing(OwnConnection(conn_string)) as connection:
            yield cls(connection)

    def setup(self) -> Any:
        """Make the tables, or check their format. The first checkpoint does so too."""
        self._exists = False
        self._make_tables()

    def database(self) -> Hashable:
        return tuple(self._read(_PLACE))

    def threads(self) -> list[str]:
        own = super().threads()
        shared = not own and self._read(f"SELECT {_HAS_LANGGRAPHS_TABLES}") == [(True,)]
        if shared and self._read("SELECT FROM checkpoints LIMIT 1"):
            raise CheckpointError(
                "LangGraph's own saver stored all the threads in this database, and graphdbg's "
                "runtime cannot read them. Open them on LangGraph."
            )
        return own

    def select(self, query: str, *parameters: object) -> list[Any]:
        return self._read(query, *parameters) if self._has_tables() else []

    def find_thread(self, thread: str) -> tuple[int, int | None] | None:
        nothing_of_ours = f"SELECT NULL, NULL, {_HAS_LANGGRAPHS_TABLES}"
        [(key, head, shared)] = self.select(_THREAD, thread) or self._read(nothing_of_ours)
        if shared and self._read("SELECT FROM checkpoints WHERE thread_id = %s LIMIT 1", thread):
            raise CheckpointError(
                f"LangGraph's own saver stored the thread {thread!r} in this database, and "
                "graphdbg's runtime cannot read its checkpoints. They were left as they are. Run "
                "this thread on LangGraph, or use another `thread_id` or another schema."
            )
        return None if key is None else (key, head)

    def read_values(self, stored: StoredThread, rows: list[int]) -> list[tuple[int, bytes]]:
        query = "SELECT id, data FROM graphdbg_values WHERE thread = %s AND id = ANY(%s::bigint[])"
        return self._read(query, stored.key, rows)

    def add_thread(self, thread: str) -> None:
        self._make_tables()
        # Random, so that no other schema or restored copy has another thread under the same key.
        key = int.from_bytes(os.urandom(8)) >> 1
        with contextlib.suppress(ThreadChangedError):
            self._change(_ADD_THREAD, key, thread)

    def reserve_rows(self, stored: StoredThread) -> range:
        [(last,)] = self._change(_RESERVE, _ROWS_AT_A_TIME, stored.key)
        return range(last - _ROWS_AT_A_TIME + 1, last + 1)

    def insert(self, stored: StoredThread, step: Step) -> None:
        tasks = [{"checkpoint": id, "key": key, "data": d} for (id, key), d in step.tasks.items()]
        values = [{"id": id, "data": data} for id, data in stored.unsaved.items()]
        self._change(
            _STEP,
            step.id if step.moves_head else None,
            stored.key,
            not step.moves_head,
            step.head,
            step.namespace,
            step.id,
            step.data,
            _to_json(tasks),
            _to_json(values),
        )

    def delete_rows(self, key: int) -> None:
        self._connection.run(_DELETE.format(key=key), writes=True)

    def _read(self, query: str, *parameters: object) -> list[Any]:
        return self._connection.run(query, parameters, writes=False)

    def _change(self, statement: str, *parameters: object) -> list[Any]:
        """Run a statement that gives no row if the thread is not as expected."""
        try:
            rows = self._connection.run(statement, parameters, writes=True)
        except CheckpointError as error:
            # What a lost race comes to at isolation levels above the default.
            if getattr(error.__cause__, "sqlstate", None) != _SERIALIZATION_FAILURE:
                raise
            rows = []
        if not rows:
            raise ThreadChangedError
        return rows

    def _has_tables(self) -> bool:
        if not self._exists and self._read(_HAS_TABLES) == [(True,)]:
            [(version,)] = self._read("SELECT max(version) FROM graphdbg_format")
            check_format(version, FORMAT)
            self._exists = True
        return self._exists

    def _make_tables(self) -> None:
        if not self._has_tables():
            self._connection.run(_SCHEMA, writes=True)
            self._exists = True


class AsyncPostgresSaver(PostgresSaver):
    """The same saver, opened with `async with`."""

    @classmethod
    @contextlib.asynccontextmanager
    async def from_conn_string(  # type: ignore[override]
        cls, conn_string: str, *, pipeline: bool = False
    ) -> AsyncIterator[Self]:
        with contextlib.closing(await off_loop(OwnConnection, conn_string)) as connection:
            yield cls(connection)

    async def setup(self) -> None:
        await off_loop(super().setup)
