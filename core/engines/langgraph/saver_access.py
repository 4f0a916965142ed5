"""Read-only access to a checkpointer, a SQLite file or a PostgreSQL database.

Reading is written once, as blocking code. Async callers run it in a thread, through `off_loop`.
"""

from __future__ import annotations

import asyncio
import importlib
import sqlite3
import sys
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver

from graphdbg.core.engines.interface import EngineError
from graphdbg.core.engines.langgraph import private_api

T = TypeVar("T")

_SQLITE = "langgraph.checkpoint.sqlite"
_POSTGRES = "langgraph.checkpoint.postgres"
_WAITING_LOOP: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("loop", default=None)


def address(thread: str, namespace: str, checkpoint_id: str | None) -> Any:
    settings = {"thread_id": thread, "checkpoint_ns": namespace}
    return {
        private_api.CONF: settings | ({"checkpoint_id": checkpoint_id} if checkpoint_id else {})
    }


async def off_loop(read: Callable[[], T]) -> T:
    """Run `read` in a thread, from which async savers are reached through this event loop."""
    loop = asyncio.get_running_loop()

    def run() -> T:
        _WAITING_LOOP.set(loop)
        return read()

    return await asyncio.to_thread(run)


def _wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    if loop := _WAITING_LOOP.get():
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()
    # This thread's own event loop, if it has one, is blocked by this very call.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def _is(saver: Any, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(saver, getattr(sys.modules[module], name))


def _require(module: str, extra: str) -> Any:
    try:
        imported = importlib.import_module(module)
    except ImportError:
        raise EngineError(
            f"Reading these checkpoints needs {module}. Install graphdbg[{extra}]."
        ) from None
    private_api.check()
    return imported


class SaverReader:
    """Reads the program's checkpointer. Transcripts are given as plain lists."""

    def __init__(self, saver: Any) -> None:
        self.saver = saver
        self._is_sqlite = _is(saver, _SQLITE, "SqliteSaver") or _is(
            saver, f"{_SQLITE}.aio", "AsyncSqliteSaver"
        )
        self.saves_unwritten_values = self._is_sqlite
        """It stores each checkpoint whole, so a change in place reaches the next turn."""

    @cached_property
    def database(self) -> object:
        """Equal for savers that hold the same checkpoints."""
        saver = self.saver
        if self._is_sqlite:
            return self._file or id(saver.conn)
        if _is(saver, f"{_POSTGRES}.base", "BasePostgresSaver"):
            return _connection_settings(saver.conn)["conninfo"]
        # With strict msgpack, graphs use copies of a saver that differ only in serializer.
        return id(saver.storage if isinstance(saver, InMemorySaver) else saver)

    @cached_property
    def _file(self) -> str:
        """Empty for a database in memory."""
        return str(self._ask_sqlite("PRAGMA database_list")[0][2])

    def get(self, config: Any) -> CheckpointTuple | None:
        with self.open() as reader:
            stored = reader.get_tuple(config)
            return stored and _with_lists(reader, stored)

    def list(self, config: Any, **query: Any) -> list[CheckpointTuple]:
        with self.open() as reader:
            return [_with_lists(reader, stored) for stored in [*reader.list(config, **query)]]

    def open(self) -> AbstractContextManager[Any]:
        """A saver with blocking methods, whose reads change nothing."""
        saver = self.saver
        if self._is_sqlite:
            # The saver's own first read would create its tables.
            return _reading_sqlite(self._connect_to_sqlite(), saver.serde, InMemorySaver())
        if _is(saver, f"{_POSTGRES}.aio", "AsyncPostgresSaver") and not _WAITING_LOOP.get():
            # Its own connection belongs to an event loop, which a stop freezes.
            return _reading_postgres(saver.serde, **_connection_settings(saver.conn))
        return nullcontext(_Blocking(saver))

    def _connect_to_sqlite(self) -> sqlite3.Connection:
        if self._file:
            return _connect_read_only(Path(self._file))
        copy = sqlite3.connect(":memory:", check_same_thread=False)
        connection = self.saver.conn
        if isinstance(connection, sqlite3.Connection):
            connection.backup(copy)
        else:
            _wait_for(connection.backup(copy))
        return copy

    def _ask_sqlite(self, query: str) -> Any:
        connection = self.saver.conn
        if isinstance(connection, sqlite3.Connection):
            return connection.execute(query).fetchall()

        async def ask() -> Any:
            try:
                return await connection.execute_fetchall(query)
            except ValueError:  # The saver would have opened it on its first use.
                await connection
                return await connection.execute_fetchall(query)

        return _wait_for(ask())


def _with_lists(reader: Any, stored: CheckpointTuple) -> CheckpointTuple:
    values = stored.checkpoint["channel_values"]
    for name, value in values.items():
        if isinstance(value, private_api.TranscriptRef):
            values[name] = read_transcript(reader, stored.config, value)
    return stored


def read_transcript(reader: Any, config: Any, ref: Any) -> list[Any]:
    return [entry.value for entry in reader.get_transcript(config=config, ref=ref).entries]


class _Blocking:
    """Any saver, through its async methods where it lacks the others."""

    def __init__(self, saver: Any) -> None:
        self.saver = saver

    def get_tuple(self, config: Any) -> Any:
        try:
            return self.saver.get_tuple(config)
        except NotImplementedError:
            return _wait_for(self.saver.aget_tuple(config))

    def get_transcript(self, **query: Any) -> Any:
        try:
            return self.saver.get_transcript(**query)
        except NotImplementedError:
            return _wait_for(self.saver.aget_transcript(**query))

    def list(self, config: Any, **query: Any) -> Iterator[Any]:
        async def collect() -> Any:
            return [stored async for stored in self.saver.alist(config, **query)]

        try:
            yield from self.saver.list(config, **query)
        except NotImplementedError:
            yield from _wait_for(collect())


def open_location(location: str, serde: Any) -> AbstractContextManager[Any]:
    """Like `SaverReader.open`, for a SQLite file or a PostgreSQL URL."""
    if location.startswith(("postgres://", "postgresql://")):
        return _reading_postgres(serde, conninfo=location)
    if "://" in location:
        # The rest of it may hold a password.
        scheme = location.partition("://")[0]
        raise EngineError(f"Cannot read {scheme}:// URLs. Name a SQLite file or a postgres:// URL.")
    if not Path(location).is_file():
        shown = "that name" if "password" in location or "@" in location else location
        raise EngineError(f"There is no file at {shown}. Name a SQLite file or a postgres:// URL.")
    return _reading_sqlite(_connect_read_only(Path(location)), serde, None, location)


def _connect_read_only(file: Path) -> sqlite3.Connection:
    try:
        return sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)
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


def _connection_settings(connection: Any) -> dict[str, Any]:
    if hasattr(connection, "conninfo"):  # A pool.
        return {**(connection.kwargs or {}), "conninfo": connection.conninfo}
    return {"conninfo": connection.info.dsn, "password": connection.info.password}


@contextmanager
def _reading_postgres(serde: Any, **settings: Any) -> Iterator[Any]:
    savers, psycopg = _require(_POSTGRES, "postgres"), _require("psycopg", "postgres")
    try:
        parts = psycopg.conninfo.conninfo_to_dict(settings["conninfo"])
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
    timeout = {"connect_timeout": parts.get("connect_timeout", 10)}
    try:
        with psycopg.connect(**timeout | settings | {"autocommit": True}) as connection:
            yield savers.PostgresSaver(connection, serde=serde)
    except psycopg.errors.UndefinedTable:
        raise EngineError(
            "That database holds no LangGraph checkpoints. Name the one that the program uses."
        ) from None
    except psycopg.Error as error:
        reason = str(error).partition("\n")[0]
        if password := settings.get("password") or parts.get("password"):
            reason = reason.replace(password, "***")
        raise EngineError(
            f"Cannot read PostgreSQL: {reason}. Check the URL and the role."
        ) from None


def select(reader: Any, query: str, *parameters: str) -> list[tuple[Any, ...]] | None:
    """Rows from a SQL saver's tables, to list them without loading values; None from others."""
    saver = reader.saver if isinstance(reader, _Blocking) else reader
    if _is(saver, _SQLITE, "SqliteSaver"):
        return list(saver.conn.execute(query, parameters))
    if _is(saver, _POSTGRES, "PostgresSaver"):
        with saver._cursor() as cursor:
            rows = cursor.execute(query.replace("?", "%s"), parameters)
            return [tuple(row.values()) for row in rows]
    return None
