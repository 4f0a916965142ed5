"""What the overlay needs from PostgreSQL, and the guards on SQL that goes around the overlay."""

from __future__ import annotations

import functools
import inspect
import json
import re
import sys
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any

import psycopg
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from graphdbg.core.engines.langgraph.savers.overlay import Changes, Database, Serialized, refusal
from graphdbg.core.engines.langgraph.savers.postgres_addresses import remember_address
from graphdbg.core.stores.access import SERVING, RealStore, current_client
from graphdbg.core.stores.names import facts_of

_UNGUARDED = ContextVar("graphdbg_unguarded", default=False)
"""Set during `setup()` and the overlay's own reads, whose SQL runs as it is written."""

STORES: dict[Hashable, RealStore] = {}
"""The store that last used each `store` table, by its server, database and oid."""

# The table is found as the saver's SQL finds it, so this follows `search_path` however it was set.
_WHICH_TABLE = """SELECT current_database()::text AS database, pg_postmaster_start_time() AS server,
    oid::bigint, relrowsecurity, current_setting('search_path') AS path
    FROM pg_class WHERE oid = {}"""
_WHICH_TABLES = """SELECT current_database()::text AS database,
    pg_postmaster_start_time() AS server,
    oid::bigint, relrowsecurity, to_regclass('store')::oid::bigint AS store
    FROM (SELECT) AS always LEFT JOIN pg_class ON oid = to_regclass('checkpoints')"""
_AS_JSONB = "SELECT %s::jsonb AS stored"


def _sql_pattern(pattern: str) -> re.Pattern[str]:
    """A comment counts as a space."""
    return re.compile(pattern.replace(r"\s", r"(?>\s|--[^\n]*|/\*.*?\*/)"), re.I | re.S)


_TABLES = r'"?checkpoint(?:s|_blobs|_writes)\b'
_READS = _sql_pattern(rf"\b(?:from|join)\s+{_TABLES}")
_STORE_READS = _sql_pattern(r'\b(?:from|join)\s+"?store\b(?!\.)')
_WRITES_TO = (
    r"\b(?:insert\s+into|merge\s+into|update|delete\s+from|truncate|drop\s+table|alter\s+table)"
    r"""(?:\s+(?:table|only|if\s+exists))*\s+(?:[\w."]+\s*,\s*)*(?:[\w"]+\.)?"""
)
_WRITES = _sql_pattern(_WRITES_TO + _TABLES)
_STORE_WRITES = _sql_pattern(_WRITES_TO + r'"?store(?:_vectors)?\b(?!\.)')
_WITH = _sql_pattern(r"\s*with\s++(?!recursive\b)")
_QUERY = _sql_pattern(r"\s*(?:select|(with))\b")


class PostgresDatabase(Database):
    """The database of a `PostgresSaver`, or of a subclass."""

    def __init__(self, saver: Any, is_async: bool, read: Callable[..., Any]) -> None:
        self._saver, self._is_async = saver, is_async
        self._read = read

    def read(self, method: str, *args: Any, **kwargs: Any) -> Any:
        read = without_guards(self._read_async if self._is_async else self._read)
        return read(method, *args, **kwargs)

    async def _read_async(self, *args: Any, **kwargs: Any) -> Any:
        return await self._read(*args, **kwargs)

    def identity(self) -> Any:
        """Raises what the saver would, if the connection is closed or `setup()` was never run."""
        query = _WHICH_TABLE.format("'checkpoints'::regclass")
        return self._fetch(query, None, self._identify)

    def _identify(self, row: Any) -> Hashable:
        facts = facts_of(self._saver)
        if facts.get("path") != row["path"]:
            facts["path"] = row["path"]
            remember_address(self._saver)
        return _identity(row, self._saver.conn)

    def as_stored(self, checkpoint: Any, metadata: Any) -> Any:
        # Scalars are kept as JSON, which the server reorders, and refuses if it has a NaN or a NUL.
        values = checkpoint["channel_values"].items()
        scalars = {name: v for name, v in values if isinstance(v, str | int | float | None)}
        labels = {key: value for key, value in metadata.items() if key != "writes"}
        both = Jsonb([{**checkpoint, "channel_values": scalars}, labels])
        return self._fetch(_AS_JSONB, [both], lambda row: row["stored"])

    def matches(self, metadata: Any, filter: Any) -> bool:
        return _contains(metadata, json.loads(json.dumps(filter)))

    def _fetch(self, query: str, parameters: Any, convert: Callable[[Any], Any]) -> Any:
        async def fetch() -> Any:
            with _unguarded():
                async with self._saver._cursor() as cursor:
                    await cursor.execute(query, parameters)
                    return convert(await cursor.fetchone())

        if self._is_async:
            return fetch()
        with _unguarded(), self._saver._cursor() as cursor:
            return convert(cursor.execute(query, parameters).fetchone())


def _identity(row: Any, connection: Any) -> Hashable:
    # Under row security, which rows a connection sees is up to its role and its settings.
    viewer = connection if row["relrowsecurity"] else None
    return row["server"], row["database"], row["oid"], viewer


def _contains(whole: Any, part: Any) -> bool:
    """PostgreSQL's `@>`."""
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(key in whole and _contains(whole[key], value) for key, value in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return all(any(_contains(item, wanted) for item in whole) for wanted in part)
    return bool(whole == part) and isinstance(whole, bool) == isinstance(part, bool)


@contextmanager
def _unguarded() -> Iterator[None]:
    token = _UNGUARDED.set(True)
    try:
        yield
    finally:
        _UNGUARDED.reset(token)


def without_guards(plain: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        with _unguarded():
            return plain(*args, **kwargs)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        with _unguarded():
            return await plain(*args, **kwargs)

    return functools.wraps(plain)(awaited if inspect.iscoroutinefunction(plain) else call)


def read_only_cursor(plain: Any, applies: Callable[[], bool]) -> Any:
    """Wrap a saver's `_cursor`, which is how a subclass runs SQL of its own."""
    is_async = inspect.isasyncgenfunction(inspect.unwrap(plain))

    @contextmanager
    def refusing() -> Iterator[None]:
        try:
            yield
        except psycopg.errors.ReadOnlySqlTransaction as error:
            raise refusal("SQL on a saver's or a store's own cursor") from error

    @contextmanager
    def cursor(saver: Any, **options: Any) -> Iterator[Any]:
        with refusing(), plain(saver, **options) as opened, opened.connection.transaction():
            opened.execute("SET TRANSACTION READ ONLY")
            yield opened

    @asynccontextmanager
    async def async_cursor(saver: Any, **options: Any) -> AsyncIterator[Any]:
        with refusing():
            async with plain(saver, **options) as opened, opened.connection.transaction():
                await opened.execute("SET TRANSACTION READ ONLY")
                yield opened

    @functools.wraps(plain)
    def choose(saver: Any, **options: Any) -> Any:
        guarded = async_cursor if is_async else cursor
        return (guarded if applies() and not _UNGUARDED.get() else plain)(saver, **options)

    return choose


class StatementGuard:
    """Wraps psycopg's cursors, for a program's own SQL on LangGraph's tables.

    A write is refused. A read is given the overlay's rows, in `WITH` queries named as the tables.
    """

    def __init__(self, applies: Callable[[], bool], changes: Callable[[Any], Changes | None]):
        self._applies, self._changes = applies, changes

    def execute(self, plain: Any) -> Any:
        @functools.wraps(plain)
        def execute(cursor: Any, query: Any, *args: Any, **kwargs: Any) -> Any:
            if text := self._read_in(cursor, query):
                with cursor.connection.cursor(row_factory=dict_row) as own:
                    row = own.execute(_WHICH_TABLES).fetchone()
                query = self._over_changes(cursor, row, text, args, kwargs)
            return plain(cursor, query, *args, **kwargs)

        return execute

    def async_execute(self, plain: Any) -> Any:
        @functools.wraps(plain)
        async def execute(cursor: Any, query: Any, *args: Any, **kwargs: Any) -> Any:
            if text := self._read_in(cursor, query):
                async with cursor.connection.cursor(row_factory=dict_row) as own:
                    row = await (await own.execute(_WHICH_TABLES)).fetchone()
                query = self._over_changes(cursor, row, text, args, kwargs)
            return await plain(cursor, query, *args, **kwargs)

        return execute

    def _read_in(self, cursor: Any, query: Any) -> str | None:
        """The text of a query that reads the tables. One that writes to them raises."""
        if _UNGUARDED.get() or not self._applies():
            return None
        text = query.as_string(cursor) if hasattr(query, "as_string") else query
        text = text.decode() if isinstance(text, bytes) else str(text)
        # A store's own reads hold an UPDATE, which is given no rows to change.
        guards_store = "langgraph.store.postgres" in sys.modules and not SERVING.get()
        if found := _WRITES.search(text) or (guards_store and _STORE_WRITES.search(text)):
            raise refusal(f"`{found[0]}`")
        reads = _READS.search(text) or (guards_store and _STORE_READS.search(text))
        return text if reads and _QUERY.match(text) else None

    def _over_changes(self, cursor: Any, row: Any, text: str, args: Any, kwargs: Any) -> str:
        source = getattr(cursor.connection, "_pool", None) or cursor.connection
        tables = []
        if changes := self._changes(_identity(row, source)):
            with changes.lock:
                deleted = [name for name, thread in changes.threads.items() if thread.is_deleted]
                tables = [
                    _table_with(cursor, table, key, [*rows(changes)], "thread_id", deleted)
                    for table, (key, rows) in _ROWS.items()
                    if re.search(rf"(?i)\b{table}\b", text)
                ]
        real = STORES.get((row["server"], row["database"], row["store"]))
        if real and _STORE_READS.search(text) and (client := current_client(real.store)):
            tables.append(_store_with(cursor, client.known(real)))
        if not tables:
            return text
        prefix = "WITH " + ", ".join(tables)
        if (args[0] if args else kwargs.get("params")) is not None:
            prefix = prefix.replace("%", "%%")
        if own := _WITH.match(text):
            return f"{prefix}, {text[own.end() :]}"
        if (opening := _QUERY.match(text)) and opening[1]:
            return f"{prefix} SELECT * FROM ({text.rstrip().rstrip(';')}\n) AS found"
        return f"{prefix} {text}"


def _table_with(
    cursor: Any, table: str, key: str, rows: list[Any], by: str, deleted: list[str]
) -> str:
    def literal(value: Any) -> str:
        return psycopg.sql.Literal(json.dumps(value, default=str)).as_string(cursor)

    own = f"jsonb_populate_recordset(NULL::{table}, {literal(rows)})"
    return f"""own_{table} AS (SELECT DISTINCT ON ({key}) * FROM {own}),
        {table} AS (SELECT * FROM {table} WHERE NOT {literal(deleted)}::jsonb @> to_jsonb({by})
            AND ({key}) NOT IN (SELECT {key} FROM own_{table})
            UNION ALL SELECT * FROM own_{table})"""


def _store_with(cursor: Any, known: dict[Any, Any]) -> str:
    rows = [
        {"prefix": ".".join(namespace), "key": key, "value": item.value}
        | {"created_at": item.created_at, "updated_at": item.updated_at}
        for (namespace, key), item in known.items()
        if item
    ]
    # A label has no dot at its end, so two of them keep a prefix apart from a key.
    deleted = [f"{'.'.join(namespace)}..{key}" for namespace, key in known]
    return _table_with(cursor, "store", "prefix, key", rows, "prefix || '..' || key", deleted)


def _saved(changes: Changes) -> Iterator[tuple[dict[str, Any], Any]]:
    for name, thread in changes.threads.items():
        for namespace, chain in thread.checkpoints.items():
            for saved in chain.values():
                yield {"thread_id": name, "checkpoint_ns": namespace}, saved


def _checkpoint_rows(changes: Changes) -> Iterator[Any]:
    for row, (checkpoint, _, metadata, parent) in _saved(changes):
        ids = {"checkpoint_id": checkpoint["id"], "parent_checkpoint_id": parent}
        yield row | ids | {"checkpoint": checkpoint, "metadata": metadata}


def _blob_rows(changes: Changes) -> Iterator[Any]:
    for row, saved in _saved(changes):
        versions = saved.checkpoint["channel_versions"]
        for name, value in saved.values.items():
            yield row | {"channel": name, "version": versions.get(name)} | _blob(value)


def _write_rows(changes: Changes) -> Iterator[Any]:
    for name, thread in changes.threads.items():
        for (namespace, id_), writes in thread.writes.items():
            row = {"thread_id": name, "checkpoint_ns": namespace, "checkpoint_id": id_}
            for path, task_id, place, channel, value in writes.values():
                task = {"task_path": path, "task_id": task_id, "idx": place, "channel": channel}
                yield row | task | _blob(value)


def _blob(value: Serialized) -> dict[str, str]:
    return {"type": value.type, "blob": "\\x" + b"".join(value.pieces).hex()}


_ROWS = {
    "checkpoints": ("thread_id, checkpoint_ns, checkpoint_id", _checkpoint_rows),
    "checkpoint_blobs": ("thread_id, checkpoint_ns, channel, version", _blob_rows),
    "checkpoint_writes": ("thread_id, checkpoint_ns, checkpoint_id, task_id, idx", _write_rows),
}
