"""The recording as a file: its format, and how one is made, opened, copied and closed."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from graphdbg.core.recording.filters import IS_RARE
from graphdbg.core.values.storage import BLOBS_TABLE

SUFFIX = ".graphdbg"
APPLICATION_ID = int.from_bytes(b"GDBG")
FORMAT_VERSION = 1

SCHEMA = (
    BLOBS_TABLE,
    "CREATE TABLE about (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE graphs (id INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE TABLE branches (id INTEGER PRIMARY KEY, parent INTEGER, fork INTEGER NOT NULL,"
    " label TEXT NOT NULL, graph INTEGER)",
    "CREATE TABLE moments (id INTEGER PRIMARY KEY, branch INTEGER NOT NULL, run INTEGER NOT NULL,"
    " frame INTEGER NOT NULL, round INTEGER NOT NULL, checkpoint INTEGER, step INTEGER NOT NULL,"
    " graph INTEGER NOT NULL, phase TEXT, time REAL NOT NULL, kind TEXT NOT NULL,"
    " tags TEXT NOT NULL, data BLOB NOT NULL)",
    "CREATE INDEX moments_by_branch ON moments (branch)",
    "CREATE INDEX moments_by_round ON moments (round)",
    f"CREATE INDEX rare_moments ON moments (kind, branch) WHERE {IS_RARE}",
    "CREATE TABLE checkpoints (number INTEGER PRIMARY KEY, moment INTEGER NOT NULL,"
    " branch INTEGER NOT NULL, frame INTEGER NOT NULL, depth INTEGER NOT NULL,"
    " source TEXT NOT NULL, label BLOB NOT NULL, lap INTEGER NOT NULL)",
    "CREATE INDEX checkpoints_by_branch ON checkpoints (branch, lap)",
    "CREATE INDEX checkpoints_by_frame ON checkpoints (frame, branch, moment)",
    "CREATE TABLE trails (run INTEGER NOT NULL, moment INTEGER NOT NULL, branch INTEGER NOT NULL,"
    " data BLOB NOT NULL, PRIMARY KEY (run, branch, moment))",
    "CREATE TABLE findings (id INTEGER PRIMARY KEY, moment INTEGER NOT NULL,"
    " branch INTEGER NOT NULL, count INTEGER NOT NULL, data BLOB NOT NULL)",
)


class RecordingError(Exception):
    """A recording cannot be opened or written. The message names the file and the cause."""


def create(path: Path) -> None:
    """Put an empty recording at `path`, replacing an older one that nobody has open."""
    check_replaceable(path)
    with replacing(path) as draft, contextlib.closing(sqlite3.connect(draft)) as connection:
        connection.executescript(
            f"PRAGMA synchronous = OFF; PRAGMA application_id = {APPLICATION_ID};"
            f"PRAGMA user_version = {FORMAT_VERSION}; BEGIN; {'; '.join(SCHEMA)};"
            "INSERT INTO branches VALUES (0, NULL, 0, 'main', NULL); COMMIT;"
        )


def connect(path: Path, *, live: bool) -> sqlite3.Connection:
    """Open a recording: a live one for sharing with its writer, any other for reading only."""
    if not path.is_file():
        raise RecordingError(
            f"{path} does not exist." if not path.exists() else f"{path} is not a file."
        )
    address = f"{path.absolute().as_uri()}?mode={'rw' if live else 'ro'}"
    try:
        connection = sqlite3.connect(
            address, uri=True, isolation_level=None, check_same_thread=False
        )
        try:
            connection.execute("PRAGMA trusted_schema = OFF")
            _check_format(connection, path)
            if live:
                connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        except BaseException:
            connection.close()
            raise
    except sqlite3.OperationalError as error:
        raise RecordingError(f"{path} cannot be opened: {error}.") from None
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise RecordingError(f"{path} is damaged, cut short or not a recording: {error}.") from None
    return connection


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        kind = "empty" if path.stat().st_size == 0 else "not a graphdbg recording"
        raise RecordingError(f"{path} is {kind}.")
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise RecordingError(
            f"{path} has format {version}, and this graphdbg reads up to format {FORMAT_VERSION}."
            " Upgrade graphdbg to open it."
        )
    # An exact match also rules out views and triggers, which would be code.
    stored = {sql for (sql,) in connection.execute("SELECT sql FROM sqlite_schema") if sql}
    if stored != set(SCHEMA):
        raise RecordingError(f"{path} is damaged: its tables are not those of a recording.")
    if path.stat().st_size % connection.execute("PRAGMA page_size").fetchone()[0]:
        raise RecordingError(f"{path} is damaged: it has been cut short.")


def seal(connection: sqlite3.Connection) -> None:
    """Fold the write-ahead log into the file, so that it stands alone, unless others use it."""
    with contextlib.suppress(sqlite3.Error):
        connection.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")


def copy(source: sqlite3.Connection, path: Path) -> None:
    """Write one self-contained file."""
    check_replaceable(path)
    with replacing(path) as draft, contextlib.closing(sqlite3.connect(draft)) as target:
        source.backup(target)
        seal(target)


def check_replaceable(path: Path) -> None:
    """Refuse a path that holds anything but a recording that nobody is writing."""
    if not path.parent.is_dir():
        raise RecordingError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        return
    try:
        connect(path, live=False).close()
    except RecordingError as error:
        problem = error if path.suffix == SUFFIX else f"{path} is a file of another kind."
        raise RecordingError(f"{problem} It was left as it is; choose another name.") from None
    with contextlib.closing(sqlite3.connect(path, timeout=0)) as connection:
        try:
            connection.execute("PRAGMA journal_mode = DELETE")
        except sqlite3.OperationalError as error:
            busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            cause = "a debugger is recording there" if busy else error
            raise RecordingError(f"Cannot write {path}: {cause}.") from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft that only its owner can read, and that becomes `path` once it is whole."""
    try:
        target = path.resolve()
        descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".graphdbg-")
        os.close(descriptor)
        try:
            yield Path(name)
            os.replace(name, target)
        finally:
            Path(name).unlink(missing_ok=True)
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise RecordingError(f"Cannot write {path}: {cause}.") from None
