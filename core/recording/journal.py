"""A recording as a journal: its rows, compressed and only ever appended.

A program that is only recorded writes this, since it costs a fraction of the time and the bytes of
a database. It is read by loading its rows into one.

After `MAGIC` and a version byte come frames: a stream's letter, a length, a CRC-32 and that many
bytes. The frames of each stream continue one zlib stream, and each holds lines of JSON:

    R   rows: for each table, a list of its columns; then a line for each cell of the columns that
        hold JSON themselves, in whose place the list has their length
    S   what a list of runs needs: `runs`, as summaries, and `about`

A last frame that is cut short, as by a kill or a full disk, is left out.
"""

from __future__ import annotations

import json
import os
import sqlite3
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from graphdbg.core.values.storage import BoxRows, to_bytes

DEFAULT_FOLDER = ".graphdbg"
DEFAULT_MEGABYTES = 1024
"""What the journals in a folder may come to."""

MAGIC = b"GDBG journal"
VERSION = 1
LARGEST = 2**30
"""The most bytes that a journal's documents may come to, since it is opened in memory."""
ROWS, SUMMARIES = b"R", b"S"

_FRAME = struct.Struct("<cII")
_LEVEL = 5
"""The default takes a third longer, to save 3% of the bytes."""
_ONLY_OWNER = 0o600
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)


class JournalError(Exception):
    """A journal cannot be read. The message goes after its path."""


class JournalWriter(BoxRows):
    """Gathers rows, and appends them to a file. It holds no descriptor between two appends."""

    reads_back = False

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.size = self.unpacked_size = 0
        self.rows: defaultdict[str, list[tuple[object, ...]]] = defaultdict(list)
        self._blobs = 0
        self._packers = {ROWS: zlib.compressobj(_LEVEL), SUMMARIES: zlib.compressobj(_LEVEL)}

    def append(self, summaries: dict[str, Any]) -> None:
        """Write the gathered rows. Once this has raised `OSError`, the file cannot be added to."""
        tables: dict[str, list[Any]] = {}
        cells: list[bytes] = []
        for name, rows in self.rows.items():
            tables[name] = columns = list(zip(*rows, strict=True))
            for at, column in enumerate(columns):
                if type(column[0]) is bytes:
                    cells += column
                    tables[name][at] = len(column)
        self.rows.clear()
        data = self._frame(ROWS, tables, self._masked(cells)) + self._frame(SUMMARIES, summaries)
        if not self.size:
            data = MAGIC + bytes([VERSION]) + data
        flags = _APPEND if self.size else _APPEND | os.O_CREAT | os.O_EXCL
        # Not by `open`, which the program's tests may have mocked.
        with os.fdopen(os.open(self.path, flags, _ONLY_OWNER), "ab") as file:
            if file.tell() != self.size:
                raise OSError(0, "another process has replaced it")
            file.write(data)
        self.size += len(data)

    def cell(self, text: str) -> bytes:
        """It is masked as it is appended, since one search of many cells is far quicker."""
        return text.encode("utf-8", "surrogatepass")

    def _masked(self, cells: list[bytes]) -> bytes:
        lines = b"\n".join([b"", *cells])
        text = lines.decode("utf-8", "surrogatepass")
        if self.scrubber and self.scrubber.is_suspect(text):
            return b"\n".join(map(super().cell, text.split("\n")))
        return lines

    def _frame(self, stream: bytes, document: dict[str, Any], lines: bytes = b"") -> bytes:
        if not document:
            return b""
        packer, text = self._packers[stream], to_bytes(document) + lines
        self.unpacked_size += len(text)
        packed = packer.compress(text) + packer.flush(zlib.Z_SYNC_FLUSH)
        return _FRAME.pack(stream, len(packed), zlib.crc32(packed)) + packed

    def _insert(self, data: bytes) -> int:
        self._blobs += 1
        self.rows["blobs"].append((self._blobs, None, data))
        return self._blobs

    def _select(self, row: int) -> bytes:
        raise LookupError(row)


class JournalReader:
    """Reads one stream of a journal, which may be growing."""

    def __init__(self, path: Path, stream: bytes) -> None:
        self.path, self.offset, self._start = path, 0, b""
        self._stream, self._unpacker, self._room = stream, zlib.decompressobj(), LARGEST

    def is_same_file(self) -> bool:
        """False if it has been replaced since it was last read."""
        with self.path.open("rb") as file:
            return file.read(len(self._start)) == self._start

    def new_documents(self) -> Iterator[tuple[Any, list[bytes]]]:
        """Those that have been appended since the last call, each with the lines after it."""
        with self.path.open("rb") as file:
            end = os.fstat(file.fileno()).st_size
            if not self.offset:
                self._start = file.read(len(MAGIC) + 1 + _FRAME.size)
                self.offset = _after_header(self._start[: len(MAGIC) + 1])
            while self.offset + _FRAME.size <= end:
                file.seek(self.offset)
                stream, size, checksum = _FRAME.unpack(file.read(_FRAME.size))
                if stream not in (ROWS, SUMMARIES):
                    raise JournalError("is damaged: a part of it is of no known kind.")
                if self.offset + _FRAME.size + size > end:
                    return
                self.offset += _FRAME.size + size
                if stream == self._stream:
                    yield self._document(file.read(size), checksum)

    def _document(self, packed: bytes, checksum: int) -> tuple[Any, list[bytes]]:
        if zlib.crc32(packed) != checksum:
            raise JournalError("is damaged: a part of it fails its checksum.")
        try:
            text = self._unpacker.decompress(packed, self._room + 1)
            self._room -= len(text)
            if self._room < 0:
                raise JournalError("holds over 1 GiB, which is more than can be opened.")
            first, *lines = text.split(b"\n")
            return json.loads(first.decode("utf-8", "surrogatepass")), lines
        except (zlib.error, ValueError, RecursionError):
            raise JournalError("is damaged: a part of it cannot be read.") from None


def is_journal(path: Path) -> bool:
    return first_bytes(path) == MAGIC


def first_bytes(path: Path) -> bytes:
    """Enough to tell a recording's form. None of a database that is in use."""
    # Closing any descriptor of a database drops the locks that SQLite holds on it in this process.
    if Path(f"{path}-wal").exists():
        return b""
    with path.open("rb") as file:
        return file.read(len(MAGIC))


def load_rows(path: Path, database: sqlite3.Connection) -> None:
    """Put a journal's rows into a database that has the tables of a recording."""
    tables = [name for (name,) in database.execute("SELECT tbl_name FROM sqlite_schema")]
    types = "SELECT type FROM pragma_table_info(?)"
    are_blobs = {name: [t == "BLOB" for (t,) in database.execute(types, [name])] for name in tables}
    try:
        for document, lines in JournalReader(path, ROWS).new_documents():
            cells = iter(lines)
            for table, columns in document.items():
                stored = [
                    list(islice(cells, column)) if is_blob else column
                    for column, is_blob in zip(columns, are_blobs[table], strict=True)
                ]
                insert = f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(stored))})"
                database.executemany(insert, zip(*stored, strict=True))
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise JournalError("is damaged: its rows are not those of a recording.") from None


def _after_header(header: bytes) -> int:
    if header[:-1] != MAGIC:
        raise JournalError("is damaged: it has been cut short.")
    if header[-1] > VERSION:
        raise JournalError("was written by a later graphdbg. Upgrade graphdbg to open it.")
    return len(header)
