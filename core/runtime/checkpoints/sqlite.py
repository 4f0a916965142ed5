"""The saver that keeps checkpoints in a SQLite file.

The file is not touched until there is something to write. It is in WAL mode, so a step survives
the process without waiting for the disk.
"""

from __future__ import annotations

import contextlib
import os
import sqlite3
import threading
import time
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
from graphdbg.core.runtime.errors import CheckpointError, UnsupportedError, lacking, refuse
from graphdbg.core.values.storage import plain_cursor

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
    "CREATE TABLE blobs (id INTEGER PRIMARY KEY, owner INTEGER, data BLOB NOT NULL)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
_QUERIES = Queries(
    threads="""SELECT CAST(name AS BLOB) FROM threads
        WHERE EXISTS (SELECT 1 FROM checkpoints WHERE thread = key) ORDER BY key""",
    namespaces="SELECT DISTINCT CAST(namespace AS BLOB) FROM checkpoints WHERE thread = ?",
    page="""SELECT id, page.data, CAST(key AS BLOB), tasks.data
        FROM (SELECT * FROM checkpoints WHERE thread = ? AND namespace = ? AND id < ?
              ORDER BY id DESC LIMIT ?) AS page
        LEFT JOIN tasks ON (tasks.thread, tasks.namespace, checkpoint)
                         = (page.thread, page.namespace, id)
        ORDER BY id DESC""",
)
_HEAD = "(SELECT max(id) FROM checkpoints WHERE thread = key AND namespace = '')"
_BY_NAME = f"SELECT key, {_HEAD} FROM threads WHERE name = ?"
_BY_KEY = f"SELECT {_HEAD} FROM threads WHERE key = ?"
_FILE = "SELECT CAST(file AS BLOB) FROM pragma_database_list WHERE name = 'main'"
_IDENTITY = """SELECT application_id, user_version,
    (SELECT CAST(group_concat(name, ', ') AS BLOB) FROM sqlite_master WHERE type = 'table')
    FROM pragma_application_id, pragma_user_version"""

_BUSY_SECONDS = 30


@lacking("cursor is_setup jsonplus_serde lock")
class SqliteSaver(DatabaseSaver):
    """A saver for sync and async calls, on a connection opened with `check_same_thread=False`."""

    queries = _QUERIES

    def __init__(self, conn: sqlite3.Connection, **unsupported: Any) -> None:
        refuse(unsupported, "SqliteSaver")
        if isinstance(conn, str | os.PathLike):
            raise TypeError("For a path, use `with SqliteSaver.from_conn_string(path) as saver`.")
        if not isinstance(conn, sqlite3.Connection):
            raise UnsupportedError(f"a SQLite saver for a {type(conn).__module__} connection")
        super().__init__()
        self.conn = conn
        self._lock = threading.RLock()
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

    def database(self) -> Hashable:
        with self._lock:
            [(path,)] = _rows(self.conn, _FILE)
        return os.path.realpath(path) if path else id(self.conn)

    def select(self, query: str, *parameters: object) -> list[Any]:
        with self._lock:
            return _rows(self.conn, query, *parameters) if self._has_tables() else []

    def find_thread(self, thread: str) -> tuple[int, int | None] | None:
        return next(iter(self.select(_BY_NAME, thread)), None)

    def read_values(self, stored: StoredThread, rows: list[int]) -> list[tuple[int, bytes]]:
        query = "SELECT id, data FROM blobs WHERE id = ? AND owner = ?"
        return [found for row in rows for found in self.select(query, row, stored.key)]

    def add_thread(self, thread: str) -> None:
        with self.transaction():
            self.conn.execute("INSERT OR IGNORE INTO threads (name) VALUES (?)", (thread,))

    def reserve_rows(self, stored: StoredThread) -> range:
        [(highest,)] = _rows(self.conn, "SELECT coalesce(max(id), 0) FROM blobs")
        return range(max(highest, *stored.unsaved, 0) + 1, 2**63 - 1)

    def insert(self, stored: StoredThread, step: Step) -> None:
        key, cursor = stored.key, plain_cursor(self.conn)
        # All threads number their values together, so the numbers last only as long as the lock.
        stored.release_rows()
        found = cursor.execute(_BY_KEY, (key,)).fetchone()
        if not found or (step.moves_head and found[0] != step.head):
            raise ThreadChangedError
        for row, data in stored.unsaved.items():
            cursor.execute("INSERT INTO blobs VALUES (?, ?, ?)", (row, key, data))
        if step.data:
            checkpoint = key, step.namespace, step.id, step.data
            cursor.execute("INSERT INTO checkpoints VALUES (?, ?, ?, ?)", checkpoint)
        for place, data in step.tasks.items():
            task = key, step.namespace, *place, data
            cursor.execute("INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?, ?)", task)

    def delete_rows(self, key: int) -> None:
        with self.transaction():
            self.conn.execute("DELETE FROM threads WHERE key = ?", (key,))
            self.conn.execute("DELETE FROM checkpoints WHERE thread = ?", (key,))
            self.conn.execute("DELETE FROM tasks WHERE thread = ?", (key,))
            self.conn.execute("DELETE FROM blobs WHERE owner = ?", (key,))

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self._lock:
                self._begin()
                try:
                    yield
                    self.conn.execute("COMMIT")
                except BaseException:
                    self.conn.rollback()
                    raise
        except sqlite3.Error as error:
            raise _unusable(error) from error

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
    if application == APPLICATION_ID:
        check_format(version, FORMAT)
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
