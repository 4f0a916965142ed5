"""The copies of database files that a debugged program works on. They end with the process."""

from __future__ import annotations

import functools
import itertools
import os
import re
import sqlite3
import tempfile
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from graphdbg.core.cleanup import run_at_death

LARGE_FILE = 16 * 2**20
"""From this many bytes on, a file's rows are copied only when a statement needs them."""

_THREAD_TABLES = ("checkpoints", "writes")
_USES_ROWS = re.compile(r"\b(select|insert|update|delete|replace|drop|vacuum)\b", re.I)
_TABLE = re.compile(r"\b(?:from|join|into|update)\s+(?!ancestors\b)(\S+)", re.I)
_ONE_THREAD = re.compile(r"\bWHERE (?:c\.)?thread_id = \?|INTO \w+ \(thread_id,")
_WIDENS = re.compile(r"(?<!INSERT) OR |\bFROM \w+(?: \w+)?,", re.I)
_numbers = itertools.count(1)


@functools.cache
def _folder() -> Path:
    folder = tempfile.mkdtemp(prefix="graphdbg-copies-")
    run_at_death("rm", "-rf", "--", folder)
    return Path(folder)


def path_for_copy(original: str | Path) -> Path:
    """A new path, in a folder that only this user can read."""
    return _folder() / f"{next(_numbers)}-{Path(original).name}"


class SqliteCopy:
    """The copy of one SQLite file. That of a large file starts with its tables empty."""

    def __init__(self, original: Path) -> None:
        self.original, self.path = original, path_for_copy(original)
        self._lock = threading.Lock()
        self._threads: set[Any] = set()
        with closing(connect_to_read(original)) as source, closing(self._connect()) as copy:
            schema = source.execute(
                "SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'sqlite_%'"
            ).fetchall()
            # Filling a table would fire its triggers, and a virtual one may need an extension.
            is_simple = not any(kind == "trigger" or "VIRTUAL" in sql for kind, _, sql in schema)
            self.is_whole = original.stat().st_size < LARGE_FILE or not is_simple
            if self.is_whole:
                source.backup(copy)
                return
            for _, _, statement in schema:
                copy.execute(statement)
            for setting in ("user_version", "application_id", "journal_mode"):
                [(value,)] = source.execute(f"PRAGMA {setting}")
                copy.execute(f"PRAGMA {setting} = {value}").fetchall()
        self._tables = [name for kind, name, _ in schema if kind == "table"]

    def fill_for(
        self, connection: sqlite3.Connection | None, statement: str, parameters: Any
    ) -> None:
        """Copy the rows that a statement is about to use. Only a saver's connection is given."""
        if self.is_whole or not _USES_ROWS.search(statement):
            return
        threads = None
        if _keeps_to_threads(statement) and type(parameters) in (list, tuple):
            # Any text among the parameters may be a thread's id.
            threads = {each for each in parameters if type(each) is str} - self._threads
            if not threads:
                return
        # Only the saver's own writes can be pending, and they hold the lock that filling needs.
        if connection:
            connection.commit()
        with self._lock, closing(self._connect()) as copy:
            if self.is_whole:
                return
            copy.execute("ATTACH ? AS original", (_uri_to_read(self.original),))
            if threads is None:
                self._copy_the_rest(copy)
            else:
                self._copy_threads(copy, threads - self._threads)

    def _copy_threads(self, copy: sqlite3.Connection, threads: set[str]) -> None:
        with copy:
            for table in set(_THREAD_TABLES).intersection(self._tables):
                statement = f"{_copying(copy, table)} WHERE thread_id = ?"
                copy.executemany(statement, [(thread,) for thread in threads])
        self._threads |= threads

    def _copy_the_rest(self, copy: sqlite3.Connection) -> None:
        with copy:
            copy.execute("CREATE TEMP TABLE copied (thread TEXT PRIMARY KEY)")
            copy.executemany("INSERT INTO copied VALUES (?)", [(each,) for each in self._threads])
            for table in self._tables:
                is_begun = self._threads and table in _THREAD_TABLES
                rest = " WHERE thread_id NOT IN copied" if is_begun else ""
                copy.execute(_copying(copy, table) + rest)
        self.is_whole = True

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.Connection(self.path.as_uri(), timeout=60, uri=True)
        connection.execute("PRAGMA synchronous = OFF")
        return connection


@functools.lru_cache(maxsize=256)
def _keeps_to_threads(statement: str) -> bool:
    """Whether it uses each table as LangGraph does: for one thread that a parameter names."""
    tables = _TABLE.findall(statement)
    return (
        all(table in _THREAD_TABLES for table in tables)
        and len(_ONE_THREAD.findall(statement)) == len(tables) > 0
        and not _WIDENS.search(statement)
    )


def _copying(copy: sqlite3.Connection, table: str) -> str:
    """The columns are named, since `setup()` may have added one to the copy."""
    rows = copy.execute("SELECT name FROM pragma_table_info(?, 'original')", (table,))
    columns, name = ", ".join(_quoted(column) for (column,) in rows), _quoted(table)
    return f"INSERT INTO main.{name} ({columns}) SELECT {columns} FROM original.{name}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _uri_to_read(file: Path) -> str:
    # On closing, a connection that may write folds a log into the file, and one that may not
    # leaves behind the log files that it made.
    mode = "ro" if os.path.exists(f"{file}-wal") else "rw"
    return f"{file.resolve().as_uri()}?mode={mode}"


def connect_to_read(file: Path) -> sqlite3.Connection:
    connection = sqlite3.Connection(_uri_to_read(file), uri=True, check_same_thread=False)
    connection.execute("PRAGMA query_only = ON")
    return connection


class SqliteCopies:
    """One copy of each file, for all the savers that open it."""

    def __init__(self) -> None:
        self._copies: dict[tuple[int, int], SqliteCopy] = {}
        self._waiting: dict[tuple[int, int], Callable[[SqliteCopy], None]] = {}
        self._lock = threading.RLock()

    def of(self, file: Path) -> SqliteCopy:
        with self._lock:
            if (identity := _identity(file)) not in self._copies:
                self._copies[identity] = SqliteCopy(file)
                # Held open, so that a file made in place of a deleted one is not taken for it.
                # It is never closed, which would drop SQLite's locks on the file.
                os.open(file, os.O_RDONLY)
            if action := self._waiting.pop(identity, None):
                action(self._copies[identity])
            return self._copies[identity]

    def when_copied(self, file: Path, action: Callable[[SqliteCopy], None]) -> None:
        """For a saver that needs a copy only if the program's own SQL does. It may be at once."""
        with self._lock:
            self._waiting[identity := _identity(file)] = action
            if identity in self._copies:
                self.of(file)

    def is_wanted(self, file: Path) -> bool:
        """Whether a saver or a store has opened the file."""
        return file.exists() and _identity(file) in {*self._copies, *self._waiting}

    def forget(self) -> None:
        self._copies.clear()
        self._waiting.clear()


def _identity(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_dev, status.st_ino
