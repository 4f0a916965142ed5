"""SQLite connections that can be moved to a copy of their file.

The connection object stays the same, so the program's own SQL on it meets what its saver wrote.
Moving means opening it again, and `sqlite3` does not say how one was opened. So in a debugged
process `sqlite3.connect` makes connections that remember. They also see each statement before it
runs, to fill a large file's copy, or to hand it to `sqlite_routing`.
"""

from __future__ import annotations

import asyncio
import functools
import os
import re
import sqlite3
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from graphdbg.core.engines import sqlite_routing
from graphdbg.core.engines.class_hooks import replace
from graphdbg.core.engines.file_copies import SqliteCopies, SqliteCopy

_PLAIN_CONNECT = sqlite3.connect
_OWN_FILES = ("graphdbg.core.recording.", "graphdbg.core.values.")
_OPTIONS = "timeout detect_types isolation_level check_same_thread factory cached_statements uri"
_ATTRIBUTES = "row_factory text_factory isolation_level autocommit"
_PRAGMAS = "busy_timeout foreign_keys recursive_triggers query_only"
_REGISTRATIONS = """create_function create_aggregate create_window_function create_collation
    set_authorizer set_progress_handler set_trace_callback load_extension"""

copies = SqliteCopies()
"""The session's, for both engines."""
_applies: Callable[[], bool] = bool
"""Whether the running code is debugged."""


class _Movable:
    """A connection that remembers how it was opened, and what was registered on it."""

    _options: dict[str, Any]
    _is_read_only: bool
    _registered: dict[Any, Any]
    _copy: SqliteCopy | None = None
    _is_safe = False
    """It has been moved, or has no file."""

    def cursor(self: Any, factory: Any = sqlite3.Cursor) -> Any:
        made = _extended(factory, _Cursor) if isinstance(factory, type) else factory
        return super().cursor(made)  # type: ignore[misc]

    def execute(self, *args: Any) -> Any:
        return _Movable.cursor(self).execute(*args)

    def executemany(self, *args: Any) -> Any:
        return _Movable.cursor(self).executemany(*args)

    def executescript(self, *args: Any) -> Any:
        return _Movable.cursor(self).executescript(*args)

    def backup(self, *args: Any, **kwargs: Any) -> Any:
        _prepared(self, "SELECT", None)
        return super().backup(*args, **kwargs)  # type: ignore[misc]

    def serialize(self, **kwargs: Any) -> Any:
        _prepared(self, "SELECT", None)
        return super().serialize(**kwargs)  # type: ignore[misc]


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


class _Cursor:
    """What the cursors of a `_Movable` gain."""

    connection: Any

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        sql = _prepared(self.connection, sql, parameters)
        return super().execute(sql, parameters)  # type: ignore[misc]

    def executemany(self, sql: str, rows: Any, /) -> Any:
        if (copy := self.connection._copy) and not copy.is_whole:
            for row in (rows := list(rows)):
                copy.fill_for(self.connection, sql, row)
        else:
            sql = _prepared(self.connection, sql, None)
        return super().executemany(sql, rows)  # type: ignore[misc]

    def executescript(self, script: str, /) -> Any:
        return super().executescript(_prepared(self.connection, script, None))  # type: ignore[misc]


def _prepared(connection: Any, statement: str, parameters: Any) -> str:
    """The statement to run, with the rows that it needs in place."""
    if connection._copy:
        connection._copy.fill_for(connection, statement, parameters)
    elif type(statement) is str and sqlite_routing.mentions_saved_tables(statement) and _applies():
        return sqlite_routing.reroute(connection, statement, parameters, copies)
    return statement


@functools.cache
def _extended(base: type, addition: type) -> Any:
    """The addition lies just above `sqlite3`'s class, and below a subclass of the program's."""
    if issubclass(base, addition):
        return base
    if base.__module__ == "sqlite3":
        return type(base.__name__, (addition, base), {"__module__": base.__module__})
    root = next(each for each in base.__mro__ if each.__module__ == "sqlite3")
    return type(base.__name__, (base, _extended(root, addition)), {"__module__": base.__module__})


@functools.wraps(_PLAIN_CONNECT)
def _connect(database: Any, *args: Any, **kwargs: Any) -> Any:
    options = dict(zip(_OPTIONS.split(), args, strict=False), **kwargs)
    factory = options.pop("factory", sqlite3.Connection)
    is_graphdbgs = sys._getframe(1).f_globals.get("__name__", "").startswith(_OWN_FILES)
    if is_graphdbgs or not isinstance(factory, type):
        return _PLAIN_CONNECT(database, *args, **kwargs)
    connection = _PLAIN_CONNECT(database, factory=_extended(factory, _Movable), **options)
    connection._options = options
    connection._is_read_only = bool(re.search(r"[?&](mode=ro|immutable=1)\b", str(database)))
    return connection


def watch(applies: Callable[[], bool], undo: ExitStack) -> None:
    """Make the connections that are opened from now on movable, unless that is done already."""
    if sqlite3.connect is not _connect:
        for module in (sqlite3, sqlite3.dbapi2):
            replace(module, "connect", _connect, undo)
        replace(sys.modules[__name__], "_applies", applies, undo)
        undo.callback(copies.forget)


def original_file(connection: Any) -> Path | None:
    """The file that a connection of `sqlite3` or `aiosqlite` was moved from, if it was."""
    copy = getattr(connection, "_copy", None)
    return copy.original if isinstance(copy, SqliteCopy) else None


def move(connection: Any) -> bool:
    """Send a connection of `sqlite3` or `aiosqlite` to its file's copy. False if it cannot go."""
    if getattr(connection, "_is_safe", False):
        return True
    if isinstance(connection, _Movable):
        _reopen(connection)
    elif hasattr(connection, "_connector") and isinstance(connection._connection, _Movable | None):
        _reopen_in_its_thread(connection)
    else:
        return False
    connection._is_safe = True
    return True


def _reopen(connection: Any) -> None:
    def ask(pragma: str) -> list[Any]:
        return sqlite3.Cursor(connection).execute(f"PRAGMA {pragma}").fetchall()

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
        if attached and not name.startswith(sqlite_routing.COPY):
            sqlite3.Cursor(connection).execute("ATTACH ? AS ?", (attached, name))
    for (name, *_), (args, kwargs) in vars(connection).pop("_registered", {}).items():
        if name == "load_extension":
            connection.enable_load_extension(True)
        getattr(connection, name)(*args, **kwargs)
    for name, value in attributes.items():
        setattr(connection, name, value)


def _reopen_in_its_thread(connection: Any) -> None:
    """`aiosqlite` has a thread that does its jobs in order, so this one comes before any SQL."""

    def moved(inner: Any) -> Any:
        try:
            if not move(inner):
                raise sqlite3.OperationalError("graphdbg cannot move this connection to a copy.")
        except BaseException:
            inner.close()  # Or the next statement would reach the real file.
            raise
        connection._copy = inner._copy
        return inner

    if (inner := connection._connection) is None:
        connect = connection._connector
        connection._connector = lambda: moved(connect())
    else:
        done = asyncio.get_running_loop().create_future()
        connection._tx.put_nowait((done, lambda: moved(inner)))
