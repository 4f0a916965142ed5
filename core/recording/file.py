"""The recording as a file: its format, and how one is made, opened, copied and closed."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from graphdbg.core.recording import journal
from graphdbg.core.recording.filters import IS_RARE
from graphdbg.core.values.storage import BLOBS_TABLE

SUFFIX = ".graphdbg"
APPLICATION_ID = int.from_bytes(b"GDBG")
FORMAT_VERSION = 2
LARGEST_PACKED = 2**30
"""The most bytes that a packed recording may hold, since it is opened in memory."""
_GZIP = b"\x1f\x8b"
_GZIP_WINDOW = 31

_BRANCHES = (
    "CREATE TABLE branches (id INTEGER PRIMARY KEY, parent INTEGER, fork INTEGER NOT NULL,"
    " label TEXT NOT NULL, graph INTEGER, source INTEGER)"
)
_STORE_ITEMS = (
    "CREATE TABLE store_items (store TEXT NOT NULL, namespace TEXT NOT NULL, key TEXT NOT NULL,"
    " moment INTEGER NOT NULL, branch INTEGER NOT NULL, written INTEGER NOT NULL,"
    " present INTEGER NOT NULL, PRIMARY KEY (store, namespace, key, moment)) WITHOUT ROWID"
)
_RARE_INDEX = f"CREATE INDEX rare_moments ON moments (kind, branch) WHERE {IS_RARE}"

SCHEMA = (
    BLOBS_TABLE,
    "CREATE TABLE about (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE graphs (id INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    _BRANCHES,
    "CREATE TABLE moments (id INTEGER PRIMARY KEY, branch INTEGER NOT NULL, run INTEGER NOT NULL,"
    " frame INTEGER NOT NULL, round INTEGER NOT NULL, checkpoint INTEGER, step INTEGER NOT NULL,"
    " graph INTEGER NOT NULL, phase TEXT, time REAL NOT NULL, kind TEXT NOT NULL,"
    " tags TEXT NOT NULL, data BLOB NOT NULL)",
    "CREATE INDEX moments_by_branch ON moments (branch)",
    "CREATE INDEX moments_by_round ON moments (round)",
    _RARE_INDEX,
    _STORE_ITEMS,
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

_FORMAT_1 = set(SCHEMA) - {_BRANCHES, _RARE_INDEX, _STORE_ITEMS} | {
    _BRANCHES.replace(", source INTEGER", ""),
    "CREATE INDEX rare_moments ON moments (kind, branch) WHERE kind IN"
    " ('run_start', 'run_end', 'exit', 'edit', 'output', 'token')",
}
_FROM_FORMAT_1 = (
    "CREATE TEMP TABLE old AS SELECT * FROM branches; DROP TABLE branches; DROP INDEX rare_moments;"
    f"{_BRANCHES}; INSERT INTO branches SELECT *, parent FROM old; DROP TABLE old; {_RARE_INDEX};"
    f"{_STORE_ITEMS}; PRAGMA user_version = 2"
)


class RecordingError(Exception):
    """A recording cannot be opened or written. The message names the file and the cause."""


def create(path: Path) -> None:
    """Put an empty recording at `path`, replacing an older one that nobody has open."""
    check_replaceable(path)
    with replacing(path) as draft, contextlib.closing(sqlite3.connect(draft)) as connection:
        connection.executescript(
            # Each step's commit writes seven pages, so small ones are quicker.
            "PRAGMA page_size = 2048;"
            f"PRAGMA synchronous = OFF; PRAGMA application_id = {APPLICATION_ID};"
            f"PRAGMA user_version = {FORMAT_VERSION}; BEGIN; {'; '.join(SCHEMA)};"
            "INSERT INTO branches VALUES (0, NULL, 0, 'main', NULL, NULL); COMMIT;"
        )


def connect(path: Path, *, live: bool) -> sqlite3.Connection:
    """Open a recording: a live one for sharing with its writer, any other for reading only.

    One that is packed, a journal or of an older format, is read through a private copy.
    """
    if not path.is_file():
        raise RecordingError(
            f"{path} does not exist." if not path.exists() else f"{path} is not a file."
        )
    address = f"{path.absolute().as_uri()}?mode={'rw' if live else 'ro'}"
    try:
        content = None if live else _unpacked(path)
        connection = _open(address if content is None else ":memory:")
        try:
            if content:
                connection.deserialize(content)
            size = path.stat().st_size if content is None else len(content)
            if _checked_format(connection, path, size) < FORMAT_VERSION and not live:
                with contextlib.closing(connection) as old:
                    old.backup(connection := _open(""))
                connection.executescript(_FROM_FORMAT_1)
            if live:
                connection.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                    "PRAGMA wal_autocheckpoint = 4000"
                )
        except BaseException:
            connection.close()
            raise
    except (sqlite3.OperationalError, OSError) as error:
        raise RecordingError(f"{path} cannot be opened: {error}.") from None
    except (sqlite3.Error, UnicodeDecodeError, zlib.error) as error:
        raise RecordingError(f"{path} is damaged, cut short or not a recording: {error}.") from None
    return connection


def _open(address: str) -> sqlite3.Connection:
    connection = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def _unpacked(path: Path) -> bytes | None:
    """The database inside a packed recording. None for any other file."""
    if not _is_packed(path):
        return None
    if journal.is_journal(path):
        return _from_journal(path)
    unpacker = zlib.decompressobj(_GZIP_WINDOW)
    content = unpacker.decompress(path.read_bytes(), LARGEST_PACKED)
    if unpacker.unconsumed_tail:
        raise RecordingError(f"{path} holds over 1 GiB. Unpack it with gzip first.")
    if not unpacker.eof:
        raise RecordingError(f"{path} is damaged: it has been cut short.")
    return content


def _from_journal(path: Path) -> bytes:
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};"
            + "; ".join(SCHEMA)
        )
        try:
            journal.load_rows(path, connection)
        except journal.JournalError as error:
            raise RecordingError(f"{path} {error}") from None
        connection.commit()
        return connection.serialize()


def _is_packed(path: Path) -> bool:
    return journal.first_bytes(path).startswith((_GZIP, journal.MAGIC))


def _checked_format(connection: sqlite3.Connection, path: Path, size: int) -> int:
    if connection.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        kind = "empty" if size == 0 else "not a graphdbg recording"
        raise RecordingError(f"{path} is {kind}.")
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise RecordingError(
            f"{path} has format {version}, and this graphdbg reads up to format {FORMAT_VERSION}."
            " Upgrade graphdbg to open it."
        )
    # An exact match also rules out views and triggers, which would be code.
    stored = {sql for (sql,) in connection.execute("SELECT sql FROM sqlite_schema") if sql}
    if stored != (_FORMAT_1 if version == 1 else set(SCHEMA)):
        raise RecordingError(f"{path} is damaged: its tables are not those of a recording.")
    if size % connection.execute("PRAGMA page_size").fetchone()[0]:
        raise RecordingError(f"{path} is damaged: it has been cut short.")
    return version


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


def pack(path: Path) -> None:
    """Compress a recording that is sealed and closed, with gzip. It keeps its name."""
    if path.stat().st_size < LARGEST_PACKED:
        with replacing(path) as draft:
            draft.write_bytes(zlib.compress(path.read_bytes(), wbits=_GZIP_WINDOW))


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
    if _is_packed(path):
        return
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
            # SQLite would take a dead writer's journal for that of the new file.
            for suffix in "-wal", "-shm", "-journal":
                Path(f"{target}{suffix}").unlink(missing_ok=True)
            os.replace(name, target)
        finally:
            Path(name).unlink(missing_ok=True)
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise RecordingError(f"Cannot write {path}: {cause}.") from None
