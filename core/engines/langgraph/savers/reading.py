"""Open a checkpointer, a SQLite file or a PostgreSQL database, to read a stored thread from it.

Each is given as a saver with blocking methods, which works while the program and its event loop
are stopped.
"""

from __future__ import annotations

import asyncio
import copy
import importlib
import sqlite3
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver

from graphdbg.core.engines.file_copies import connect_to_read
from graphdbg.core.engines.interface import EngineError, no_database_at
from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.engines.sqlite_connections import original_file

_SQLITE = "langgraph.checkpoint.sqlite"
_POSTGRES = "langgraph.checkpoint.postgres"
_SESSION = b"SELECT current_setting('search_path'), current_setting('role')"


def _is(saver: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(saver, getattr(sys.modules[module], name))


def _require(module: str, extra: str) -> Any:
    try:
        imported = importlib.import_module(module)
    except ImportError:
        raise EngineError(
            f"Reading these checkpoints needs {module}. Install langgraph-checkpoint-{extra} for"
            f" the program's Python: {sys.executable}"
        ) from None
    private_api.check()
    return imported


@contextmanager
def open_saver(saver: Any) -> Iterator[Any]:
    with closing(_Blocking(saver)) as reader:
        if type(saver).__module__.startswith(_SQLITE):
            # Its own first read would make its tables, and its connection may be another thread's.
            with _reading_sqlite(reader.own_sqlite(), saver.serde, InMemorySaver()) as direct:
                yield direct
        else:
            if _is(saver, f"{_POSTGRES}.aio", "AsyncPostgresSaver"):
                reader.wait(reader.reconnect_to_postgres())
            yield reader


class _Blocking:
    """Any saver, through its async methods where the others are missing or need its event loop."""

    def __init__(self, saver: Any) -> None:
        self.saver = saver
        self._thread, self._runner = ThreadPoolExecutor(1), asyncio.Runner()
        self._connection: Any = None

    def wait(self, work: Any) -> Any:
        return self._thread.submit(self._runner.run, work).result()

    def close(self) -> None:
        if self._connection:
            self.wait(self._connection.close())
        self._thread.submit(self._runner.close).result()
        self._thread.shutdown()

    def get_tuple(self, config: Any) -> Any:
        return self._read("get_tuple", config)

    def get_transcript(self, **query: Any) -> Any:
        return self._read("get_transcript", **query)

    def list(self, config: Any) -> Any:
        return self._read("list", config)

    def _read(self, name: str, *args: Any, **kwargs: Any) -> Any:
        async def read() -> Any:
            found = getattr(self.saver, f"a{name}")(*args, **kwargs)
            return [each async for each in found] if name == "list" else await found

        if not hasattr(self.saver, "loop"):
            with suppress(NotImplementedError):
                found = getattr(self.saver, name)(*args, **kwargs)
                return [*found] if name == "list" else found
        return self.wait(read())

    def own_sqlite(self) -> sqlite3.Connection:
        """A new connection to the saver's file, or to a copy of what it has in memory."""
        theirs = self.saver.conn
        if file := original_file(theirs):
            return connect_to_read(file)
        own = sqlite3.Connection(":memory:", check_same_thread=False)

        async def copy_async() -> Any:
            with suppress(RuntimeError):  # It is open already.
                await theirs
            file = (await theirs.execute_fetchall("PRAGMA database_list"))[0][2]
            return file or await theirs.backup(own)

        if isinstance(theirs, sqlite3.Connection):
            file = theirs.execute("PRAGMA database_list").fetchone()[2]
            if not file:
                theirs.backup(own)
        else:
            file = self.wait(copy_async())
        if not file:
            return own
        own.close()
        return connect_to_read(original_file(theirs) or Path(file))

    async def reconnect_to_postgres(self) -> None:
        """Go on with a copy of the saver, on a connection like its own but of this event loop."""
        theirs = self.saver.conn
        if hasattr(theirs, "conninfo"):  # A pool, whose `configure` may choose the schema.
            self._connection = await theirs._connect()
            self._connection._pool = None
        else:
            from psycopg import AsyncConnection

            info = theirs.info
            self._connection = await AsyncConnection.connect(
                info.dsn, password=info.password, autocommit=True
            )
            if not info.pipeline_status and info.transaction_status.name in ("IDLE", "INTRANS"):
                found = theirs.pgconn.exec_(_SESSION)
                await self._connection.execute(
                    "SELECT set_config('search_path', %s, false), set_config('role', %s, false)",
                    [found.get_value(0, column).decode() for column in (0, 1)],
                )
        saver = self.saver = copy.copy(self.saver)
        saver.conn, saver.pipe, saver.lock = self._connection, None, asyncio.Lock()

    def select_from_postgres(self, query: str, parameters: Any) -> Any:
        async def select() -> Any:
            async with self.saver._cursor() as cursor:
                return await (await cursor.execute(query, parameters)).fetchall()

        if hasattr(self.saver, "loop"):
            return self.wait(select())
        with self.saver._cursor() as cursor:
            return cursor.execute(query, parameters).fetchall()


def open_location(location: str, serde: Any) -> AbstractContextManager[Any]:
    """Like `open_saver`, for a SQLite file or a PostgreSQL URL."""
    if location.startswith(("postgres://", "postgresql://")):
        return open_postgres(location, serde)
    if "://" in location:
        # The rest of it may hold a password.
        scheme = location.partition("://")[0]
        raise EngineError(f"Cannot read {scheme}:// URLs. Name a SQLite file or a postgres:// URL.")
    if not Path(location).is_file():
        raise no_database_at(location)
    return _reading_sqlite(_connect_read_only(Path(location)), serde, None, location)


def _connect_read_only(file: Path) -> sqlite3.Connection:
    try:
        return connect_to_read(file)
    except sqlite3.Error as error:
        raise EngineError(f"Cannot open {file}: {error}. Check its permissions.") from None


@contextmanager
def _reading_sqlite(
    connection: sqlite3.Connection, serde: Any, if_empty: Any, name: str = "The checkpointer's file"
) -> Iterator[Any]:
    advice = "Name the file that the program's SqliteSaver writes."
    with closing(connection):
        saver = _require(_SQLITE, "sqlite").SqliteSaver(connection, serde=serde)
        try:
            columns = {row[1] for row in connection.execute("PRAGMA table_info(writes)")}
            if "checkpoint_ns" in columns:
                saver.is_setup, saver._has_task_path = True, "task_path" in columns
            elif (saver := if_empty) is None:
                raise EngineError(f"{name} holds no LangGraph checkpoints. {advice}")
            yield saver
        except sqlite3.Error as error:
            raise EngineError(f"{name} cannot be read: {error}. {advice}") from None


@contextmanager
def open_postgres(url: str, serde: Any) -> Iterator[Any]:
    savers, psycopg = _require(_POSTGRES, "postgres"), _require("psycopg", "postgres")
    try:
        parts = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.Error:
        # Its message quotes the URL.
        raise EngineError(
            "The PostgreSQL URL is malformed. Percent-encode any special characters in it."
        ) from None
    if any("@" in str(parts.get(name, "")) for name in ("host", "port", "dbname")):
        # Part of the password was taken for the address, which errors would then show.
        raise EngineError(
            "The PostgreSQL URL is malformed. Percent-encode @ and / in its password."
        )
    timeout = parts.get("connect_timeout", 10)
    try:
        with (
            psycopg.connect(url, connect_timeout=timeout, autocommit=True) as connection,
            closing(_Blocking(savers.PostgresSaver(connection, serde=serde))) as reader,
        ):
            yield reader
    except psycopg.errors.UndefinedTable:
        raise EngineError(
            "That database holds no LangGraph checkpoints. Name the one that the program uses."
        ) from None
    except psycopg.Error as error:
        reason = str(error).partition("\n")[0]
        if password := parts.get("password"):
            reason = reason.replace(password, "***")
        raise EngineError(
            f"Cannot read PostgreSQL: {reason}. Check the URL and the role."
        ) from None


def select(reader: Any, query: str, *parameters: str) -> list[tuple[Any, ...]] | None:
    """Rows from a SQL saver's tables, to list them without loading values.

    None from others, a subclass included: only its own methods know whose rows are whose.
    """
    if not isinstance(reader, _Blocking):
        return list(reader.conn.execute(query, parameters)) if hasattr(reader, "conn") else None
    if type(reader.saver).__module__ not in (_POSTGRES, f"{_POSTGRES}.aio"):
        return None
    rows = reader.select_from_postgres(query.replace("?", "%s"), parameters)
    return [tuple(row.values()) for row in rows]
