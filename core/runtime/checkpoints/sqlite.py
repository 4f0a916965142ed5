"""The saver that keeps checkpoints in a SQLite file.

Each commit is one transaction, made before the next step starts, so a killed process loses only
the step in flight. Values are rows of `blobs` that a thread's checkpoints share. The file is not
touched until there is something to write.
"""

from __future__ import annotations

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, Self

from graphdbg.core.runtime.checkpoints.savers import (
    BaseCheckpointSaver,
    Checkpoint,
    Note,
    check_head,
)
from graphdbg.core.runtime.checkpoints.sqlite_rows import (
    pack_checkpoint,
    pack_task,
    unpack_checkpoint,
    unpack_task,
)
from graphdbg.core.runtime.errors import CheckpointError, UnsupportedError, refuse
from graphdbg.core.values.storage import BLOBS_TABLE, Blobs, DamagedError, plain_cursor

APPLICATION_ID = int.from_bytes(b"GDcp")
FORMAT = 1

_SCHEMA = (
    # AUTOINCREMENT, so that a thread which another process deleted and began again is a new one.
    "CREATE TABLE threads (key INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE)",
    """CREATE TABLE checkpoints (
        thread INTEGER, namespace TEXT, id INTEGER, data BLOB NOT NULL,
        PRIMARY KEY (thread, namespace, id)) WITHOUT ROWID""",
    """CREATE TABLE tasks (
        thread INTEGER, namespace TEXT, checkpoint INTEGER, key TEXT, data BLOB NOT NULL,
        PRIMARY KEY (thread, namespace, checkpoint, key)) WITHOUT ROWID""",
    BLOBS_TABLE,
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
_HEAD = """SELECT key, (SELECT max(id) FROM checkpoints WHERE thread = key AND namespace = ?)
    FROM threads WHERE name = ?"""
_PAGE = """SELECT id, data FROM checkpoints WHERE thread = ? AND namespace = ? AND id < ?
    ORDER BY id DESC LIMIT ?"""
# Text is read as bytes, because the connection may have a `text_factory` of the program's.
_TASKS = """SELECT CAST(key AS BLOB), data FROM tasks
    WHERE thread = ? AND namespace = ? AND checkpoint = ?"""
_THREADS = "SELECT CAST(name AS BLOB) FROM threads ORDER BY key"
_NAMESPACES = """SELECT DISTINCT CAST(namespace AS BLOB)
    FROM checkpoints JOIN threads ON thread = key WHERE name = ?"""
_IDENTITY = """SELECT application_id, user_version,
    (SELECT CAST(group_concat(name, ', ') AS BLOB) FROM sqlite_master WHERE type = 'table')
    FROM pragma_application_id, pragma_user_version"""

_BUSY_SECONDS = 30
_OPEN_THREADS = 64


class SqliteSaver(BaseCheckpointSaver):
    """A saver for sync and async calls, on a connection opened with `check_same_thread=False`."""

    def __init__(self, conn: sqlite3.Connection, **unsupported: Any) -> None:
        refuse(unsupported, "SqliteSaver")
        if isinstance(conn, str | os.PathLike):
            raise TypeError("For a path, use `with SqliteSaver.from_conn_string(path) as saver`.")
        if not isinstance(conn, sqlite3.Connection):
            raise UnsupportedError(f"a SQLite saver for a {type(conn).__module__} connection")
        super().__init__()
        self.conn = conn
        self._lock = threading.RLock()
        self._blobs: dict[int, Blobs] = {}
        self._exists = self._ready = False
        self._has_tables()

    @classmethod
    @contextlib.contextmanager
    def from_conn_string(cls, conn_string: str | os.PathLike[str]) -> Iterator[Self]:
        with contextlib.closing(_connect(conn_string)) as connection:
            yield cls(connection)

    def setup(self) -> Any:
        """Check the file's format. The tables are made with the first checkpoint."""
        self._has_tables()

    def threads(self) -> list[str]:
        return [name.decode() for (name,) in self._select(_THREADS)]

    def namespaces(self, thread: str) -> list[str]:
        return [namespace.decode() for (namespace,) in self._select(_NAMESPACES, thread)]

    def history(
        self, thread: str, namespace: str, before: int | None = None
    ) -> Iterator[Checkpoint]:
        for key, _ in self._select(_HEAD, namespace, thread):
            bound, page = 2**63 - 1 if before is None else before, 1
            while rows := self._select(_PAGE, key, namespace, bound, page):
                for id, data in rows:
                    yield self._unpack(key, id, data, self._select(_TASKS, key, namespace, id))
                bound, page = rows[-1][0], 256

    def write(
        self,
        thread: str,
        namespace: str,
        head: int | None,
        notes: Sequence[Note],
        new: Checkpoint | None,
    ) -> None:
        try:
            with self._lock:
                self._write(thread, namespace, head, notes, new)
        except sqlite3.Error as error:
            raise _unusable(error) from error

    def _write(
        self,
        thread: str,
        namespace: str,
        head: int | None,
        notes: Sequence[Note],
        new: Checkpoint | None,
    ) -> None:
        execute = plain_cursor(self.conn).execute
        self._begin()
        try:
            key, latest = execute(_HEAD, (namespace, thread)).fetchone() or (None, None)
            if new:
                check_head(thread, namespace, head, latest)
            key = key or execute("INSERT INTO threads (name) VALUES (?)", (thread,)).lastrowid or 0
            blobs = self._blobs_of(key)
            if new:
                row = key, namespace, new.id, pack_checkpoint(new, blobs)
                execute("INSERT INTO checkpoints VALUES (?, ?, ?, ?)", row)
                notes = [*notes, *((new.id, *entry) for entry in new.progress.items())]
            for id, task, record in notes:
                entry = key, namespace, id, task, pack_task(record, blobs)
                execute("INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?, ?)", entry)
            execute("COMMIT")
        except BaseException:
            self._blobs.clear()
            self.conn.rollback()
            raise

    def erase(self, thread: str) -> None:
        with self._lock:
            for key, _ in self._select(_HEAD, "", thread):
                self._begin()
                with self.conn:
                    self.conn.execute("DELETE FROM threads WHERE key = ?", (key,))
                    self.conn.execute("DELETE FROM checkpoints WHERE thread = ?", (key,))
                    self.conn.execute("DELETE FROM tasks WHERE thread = ?", (key,))
                    self.conn.execute("DELETE FROM blobs WHERE owner = ?", (key,))

    def _select(self, query: str, *parameters: object) -> list[Any]:
        with self._lock:
            return _rows(self.conn, query, *parameters) if self._has_tables() else []

    def _has_tables(self) -> bool:
        """Raise for a database of any other kind."""
        self._exists = self._exists or holds_checkpoints(self.conn)
        return self._exists

    def _begin(self) -> None:
        if self.conn.in_transaction:
            # The program's own work on a shared connection must not be rolled back with ours.
            self.conn.commit()
        if not self._ready:
            self._has_tables()
            _use_wal(self.conn)
            self.conn.execute("BEGIN IMMEDIATE")
            with self.conn:
                if not holds_checkpoints(self.conn):
                    for statement in _SCHEMA:
                        self.conn.execute(statement)
            self._ready = True
        self.conn.execute("BEGIN IMMEDIATE")

    def _blobs_of(self, key: int) -> Blobs:
        if key not in self._blobs:
            if len(self._blobs) >= _OPEN_THREADS:
                del self._blobs[next(iter(self._blobs))]
            self._blobs[key] = Blobs(self.conn, key)
        return self._blobs[key]

    def _unpack(self, key: int, id: int, data: bytes, tasks: list[Any]) -> Checkpoint:
        with self._lock:
            blobs = self._blobs_of(key)
        try:
            progress = {task.decode(): unpack_task(record, blobs) for task, record in tasks}
            return unpack_checkpoint(id, data, progress, blobs)
        except (DamagedError, TypeError, ValueError) as error:
            raise CheckpointError(f"A checkpoint in the database is damaged: {error}.") from error


class AsyncSqliteSaver(SqliteSaver):
    """The same saver, opened with `async with`."""

    @classmethod
    @contextlib.asynccontextmanager
    async def from_conn_string(  # type: ignore[override]
        cls, conn_string: str | os.PathLike[str]
    ) -> AsyncIterator[Self]:
        with contextlib.closing(_connect(conn_string)) as connection:
            yield cls(connection)

    async def setup(self) -> None:
        super().setup()


def holds_checkpoints(connection: sqlite3.Connection) -> bool:
    """False for an empty database. Any that is neither that nor ours is refused."""
    [(application, version, names)] = _rows(connection, _IDENTITY)
    tables = (names or b"").decode(errors="replace")
    if application == APPLICATION_ID and version != FORMAT:
        raise CheckpointError(
            f"The database has checkpoints in format {version}, and this release of graphdbg reads "
            f"format {FORMAT}. Upgrade graphdbg."
        )
    if application != APPLICATION_ID and (application or tables):
        raise CheckpointError(
            f"The database is not one of graphdbg's, and was left as it is. Use a new file, or, if "
            f"LangGraph wrote this one, install LangGraph and run on that. Its tables: {tables}."
        )
    return bool(application)


def _rows(connection: sqlite3.Connection, query: str, *parameters: object) -> list[Any]:
    try:
        return plain_cursor(connection).execute(query, parameters).fetchall()
    except sqlite3.Error as error:
        raise _unusable(error) from error


def _unusable(error: sqlite3.Error) -> CheckpointError:
    message = f"The SQLite database cannot be used: {str(error).rstrip('.')}."
    if isinstance(error, sqlite3.ProgrammingError):
        message += " The connection must stay open, and be made with `check_same_thread=False`."
    return CheckpointError(message)


def _connect(path: str | os.PathLike[str]) -> sqlite3.Connection:
    try:
        return sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)
    except sqlite3.Error as error:
        raise CheckpointError(f"{path} cannot be opened. Check that its folder exists.") from error


def _use_wal(connection: sqlite3.Connection) -> None:
    """A commit then survives the process without waiting for the disk."""
    give_up = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            break
        except sqlite3.OperationalError as error:
            # SQLite does not wait for this lock, which processes that start together contend for.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.005)
    connection.execute("PRAGMA synchronous = NORMAL")
