"""SQLite connections that can be moved to a copy of their file.

The connection object stays the same, so the program's own SQL on it meets what its saver wrote.
Moving means opening it again, and `sqlite3` does not say how one was opened. So in a debugged
process `sqlite3.connect` makes connections that remember.
"""

from __future__ import annotations

import asyncio
import functools
import os
import re
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graphdbg.core.engines.langgraph.savers.file_copies import SqliteCopies, SqliteCopy

_PLAIN_CONNECT = sqlite3.connect
_OPTIONS = "timeout detect_types isolation_level check_same_thread factory cached_statements uri"
_ATTRIBUTES = "row_factory text_factory isolation_level autocommit"
_PRAGMAS = "busy_timeout foreign_keys recursive_triggers query_only"
_REGISTRATIONS = """create_function create_aggregate create_window_function create_collation
    set_authorizer set_progress_handler set_trace_callback load_extension"""


class _Movable:
    """A connection that remembers how it was opened, and what was registered on it."""

    _options: dict[str, Any]
    _is_read_only: bool
    _registered: dict[Any, Any]
    _copy: SqliteCopy | None = None
    _is_safe = False
    """It has been moved, or has no file."""


def _registering(name: str) -> Callable[..., Any]:
    def register(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = getattr(super(_Movable, self), name)(*args, **kwargs)
        key = (name, *(each for each in args if isinstance(each, str | int)))
        vars(self).setdefault("_registered", {})[key] = args, kwargs
        return result

    return register


for _name in _REGISTRATIONS.split():
    if hasattr(sqlite3.Connection, _name):
        setattr(_Movable, _name, _registering(_name))


class _FillingCursor(sqlite3.Cursor):
    """A cursor that has the rows of a large file copied before it uses them."""

    def _fill(self, statement: str, parameters: Any) -> None:
        connection: Any = self.connection
        connection._copy.fill_for(connection, statement, parameters)

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        self._fill(sql, parameters)
        return super().execute(sql, parameters)

    def executemany(self, sql: str, rows: Any, /) -> Any:
        rows = list(rows)
        for row in rows:
            self._fill(sql, row)
        return super().executemany(sql, rows)

    def executescript(self, script: str, /) -> Any:
        self._fill(script, None)
        return super().executescript(script)


class _Filling:
    """What a connection gains while its copy lacks rows."""

    def cursor(self: Any, factory: Any = _FillingCursor) -> Any:
        if factory is not _FillingCursor:
            self._fill_all()
        return super().cursor(factory)  # type: ignore[misc]

    def execute(self, *args: Any) -> Any:
        return self.cursor().execute(*args)

    def executemany(self, *args: Any) -> Any:
        return self.cursor().executemany(*args)

    def executescript(self, script: str) -> Any:
        return self.cursor().executescript(script)

    def backup(self, *args: Any, **kwargs: Any) -> Any:
        self._fill_all()
        return super().backup(*args, **kwargs)  # type: ignore[misc]

    def serialize(self, **kwargs: Any) -> Any:
        self._fill_all()
        return super().serialize(**kwargs)  # type: ignore[misc]

    def _fill_all(self: Any) -> None:
        self._copy.fill_for(self, "SELECT", None)


@functools.cache
def _extended(base: type, addition: type) -> Any:
    return type(base.__name__, (addition, base), {"__module__": base.__module__})


@functools.wraps(_PLAIN_CONNECT)
def _connect(database: Any, *args: Any, **kwargs: Any) -> Any:
    options = dict(zip(_OPTIONS.split(), args, strict=False), **kwargs)
    factory = options.pop("factory", sqlite3.Connection)
    if not isinstance(factory, type):
        return _PLAIN_CONNECT(database, *args, **kwargs)
    connection = _PLAIN_CONNECT(database, factory=_extended(factory, _Movable), **options)
    connection._options = options
    connection._is_read_only = bool(re.search(r"[?&](mode=ro|immutable=1)\b", str(database)))
    return connection


def remember_options(enabled: bool = True) -> None:
    """Make the connections that are opened from now on movable."""
    for module in (sqlite3, sqlite3.dbapi2):
        module.connect = _connect if enabled else _PLAIN_CONNECT  # type: ignore[attr-defined]


def remembers_options() -> bool:
    return sqlite3.connect is _connect


def original_file(connection: Any) -> Path | None:
    """The file that a connection of `sqlite3` or `aiosqlite` was moved from, if it was."""
    copy = getattr(getattr(connection, "_connection", connection), "_copy", None)
    return copy.original if isinstance(copy, SqliteCopy) else None


def move(connection: Any, copies: SqliteCopies) -> bool:
    """Send a connection of `sqlite3` or `aiosqlite` to its file's copy. False if it cannot go."""
    if getattr(connection, "_is_safe", False):
        return True
    if isinstance(connection, _Movable):
        _reopen(connection, copies)
    elif hasattr(connection, "_connector") and isinstance(connection._connection, _Movable | None):
        _reopen_in_its_thread(connection, copies)
    else:
        return False
    connection._is_safe = True
    return True


def _reopen(connection: Any, copies: SqliteCopies) -> None:
    def ask(pragma: str) -> list[Any]:
        cursor = sqlite3.Connection.cursor(connection)
        cursor.row_factory = None
        return cursor.execute(f"PRAGMA {pragma}").fetchall()

    databases = {os.fsdecode(name): os.fsdecode(file) for _, name, file in ask("database_list")}
    if not (file := databases.pop("main")):
        return
    connection.commit()  # As the saver's first use would.
    attributes = {n: getattr(connection, n) for n in _ATTRIBUTES.split() if hasattr(connection, n)}
    pragmas = {name: ask(name)[0][0] for name in _PRAGMAS.split()}
    copy = connection._copy = copies.of(Path(file))

    mode = "ro" if connection._is_read_only or not os.access(file, os.W_OK) else "rwc"
    options = connection._options | {"uri": True}
    options.pop("autocommit", None)  # It comes last: some pragmas fail in a transaction.
    own = dict(vars(connection))  # Opening it again clears them.
    sqlite3.Connection.__init__(connection, f"{copy.path.as_uri()}?mode={mode}", **options)
    vars(connection).update(own)
    for name, value in (pragmas | {"synchronous": "OFF"}).items():
        ask(f"{name} = {value}")
    for name, attached in databases.items():
        if attached:
            connection.execute("ATTACH ? AS ?", (attached, name))
    for (name, *_), (args, kwargs) in vars(connection).pop("_registered", {}).items():
        if name == "load_extension":
            connection.enable_load_extension(True)
        getattr(connection, name)(*args, **kwargs)
    for name, value in attributes.items():
        setattr(connection, name, value)
    if not copy.is_whole:
        connection.__class__ = _extended(connection.__class__, _Filling)


def _reopen_in_its_thread(connection: Any, copies: SqliteCopies) -> None:
    """`aiosqlite` has a thread that does its jobs in order, so this one comes before any SQL."""

    def moved(inner: Any) -> Any:
        try:
            if not move(inner, copies):
                raise sqlite3.OperationalError("graphdbg cannot move this connection to a copy.")
        except BaseException:
            inner.close()  # Or the next statement would reach the real file.
            raise
        return inner

    if (inner := connection._connection) is None:
        connect = connection._connector
        connection._connector = lambda: moved(connect())
    else:
        done = asyncio.get_running_loop().create_future()
        connection._tx.put_nowait((done, lambda: moved(inner)))
