"""Boxes in a SQLite table, each written once and read only when it is looked at.

A packed value is JSON: a scalar, or one of

    [shape, size, part...]   a box; `shape` is a built-in kind, or "#" and the row of a shape,
                             followed by "@" and the box's identity if it has one
    [row]                    a box that has a row of its own
    [row, size]              a chunk, with its size so that paging need not read it

A row refers only to earlier rows, so no stored value can hold itself.
"""

from __future__ import annotations

import abc
import binascii
import contextlib
import json
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from graphdbg.core.values.capture import TOO_LARGE
from graphdbg.core.values.decompose import SECRET
from graphdbg.core.values.library_types import BYTES, LIBRARY_TYPES
from graphdbg.core.values.originals import Originals
from graphdbg.core.values.scrubbing import SHORTEST, Scrubber, is_secret_type, secret_inside
from graphdbg.core.values.tree import KINDS, PLAIN, RECORDS, TEXTS, Box, Shape, Value, text_of

if TYPE_CHECKING:
    import sqlite3

BLOBS_TABLE = "CREATE TABLE blobs (id INTEGER PRIMARY KEY, owner INTEGER, data BLOB NOT NULL)"

HEAVY = 2**19
"""A longer text, such as an array's data, is let go once recorded, and read back when wanted."""

_INLINE_WEIGHT = 48
_INLINE_MEMBER_TEXT = 1024
_TEXT_PIECE = 8192
_CACHED = 100_000
_SHORT_ROW = 96


class DamagedError(Exception):
    """Stored data is not as any release wrote it."""


def json_encoder(default: Callable[[Any], Any]) -> Callable[[Any, int], Iterable[str]]:
    """It takes data and 0, and gives pieces of JSON. `json.dumps` makes one anew at each call."""
    make, quote = json.encoder.c_make_encoder, json.encoder.encode_basestring  # type: ignore[attr-defined]
    return make(None, default, quote, None, ":", ",", False, False, True)  # type: ignore[no-any-return]


_encode = json_encoder(json.JSONEncoder().default)


def to_bytes(data: Any, scrubber: Scrubber | None = None) -> bytes:
    """JSON that `json.loads` reads back exactly, lone surrogates included."""
    text = "".join(_encode(data, 0))
    return (scrubber.json(text) if scrubber else text).encode("utf-8", "surrogatepass")


def plain_cursor(connection: sqlite3.Connection) -> sqlite3.Cursor:
    """One that gives tuples, whatever `row_factory` a program has set on its connection."""
    import sqlite3

    return sqlite3.Cursor(connection)


class BoxRows(abc.ABC):
    """Boxes kept as numbered rows, which a subclass stores.

    It remembers the rows that it wrote or read, and writes none of them again. So replace it after
    a rollback or a deletion.
    """

    reads_back = True
    """Whether a row can be read once it is written."""

    def __init__(self) -> None:
        self._written: dict[bytes, int] = {}
        self._read: dict[int, Box] = {}
        self._shape_tags: dict[Shape, str] = {shape: kind for kind, shape in PLAIN.items()}
        self._shapes: dict[str, Shape] = dict(PLAIN)
        self.originals = Originals()
        self.scrubber: Scrubber | None = None
        """Only a recording has one. A saver stores secrets and withheld values like any others."""

    @abc.abstractmethod
    def _insert(self, data: bytes) -> int:
        """Store a row, under a number higher than any that was written or read."""

    @abc.abstractmethod
    def _select(self, row: int) -> bytes:
        """A row's data. Raises `LookupError` if it cannot be had."""

    def cell(self, text: str) -> bytes:
        """JSON as it goes into a row, with a mask in place of each secret."""
        safe = self.scrubber.json(text) if self.scrubber else text
        return safe.encode("utf-8", "surrogatepass")

    def pack(self, value: Value, inline: int = _INLINE_WEIGHT) -> Any:
        """Write what is new in the value, and return JSON data that stands for it."""
        if type(value) is not Box:
            return value
        kind = value.shape.kind
        if value.home is not self or not value.ref:
            if kind == "opaque":
                return [self._write_opaque(value)]
            if kind == "withheld":
                return (
                    [self._write_withheld(value)] if self.scrubber else self.pack(value.parts[-1])
                )
            spelled = self._spell(value)
            if kind != "chunk" and value.weight <= inline:
                return spelled
            value.ref, value.home = self._store(self.cell("".join(_encode(spelled, 0)))), self
            if kind == "str" and value.size > HEAVY and self.scrubber and self.reads_back:
                value.parts = tuple([self._unread(piece[0]) for piece in spelled[2:]])
        return [value.ref, value.size] if kind == "chunk" else [value.ref]

    def unpack(self, packed: Any, before: int = 2**63) -> Value:
        if type(packed) is not list:
            if type(packed) is dict:
                raise DamagedError("a value is malformed")
            return packed  # type: ignore[no-any-return]
        box = Box.__new__(Box)
        box.home, box.ref = self, 0
        match packed:
            case [int(row), *size] if 0 < row < before and all(type(n) is int for n in size):
                if known := self._read.get(row):
                    return known
                box.ref = row
                if size:
                    box.shape, box.size = PLAIN["chunk"], size[0]
                _remember(self._read, row, box)
            case _:
                self._parse(box, packed, before)
                box.weight = _INLINE_WEIGHT
        return box

    def _unread(self, row: int) -> Box:
        box = Box.__new__(Box)
        box.home, box.ref = self, row
        return box

    def fill(self, box: Box) -> None:
        self._parse(box, self._row(box.ref), box.ref)
        if box.shape.kind == "withheld":
            with contextlib.suppress(KeyError):
                box.size, box.parts = 2, self.originals[box.ref]

    def _spell(self, box: Box) -> list[Any]:
        shape, parts = box.shape, box.parts
        if shape.kind == "str" and len(parts) == 1 and box.size > _TEXT_PIECE:
            # In pieces, so that a preview reads one and a growing text shares the rest.
            text = self.scrubber.text(str(parts[0])) if self.scrubber else str(parts[0])
            pieces = (text[at : at + _TEXT_PIECE] for at in range(0, len(text), _TEXT_PIECE))
            return ["str", box.size, *([self._store(to_bytes(["str", len(p), p]))] for p in pieces)]
        tag = self._shape_tags.get(shape) or self._write_shape(shape)
        if box.identity and (self.scrubber or not box.exact):
            tag = f"{tag}@{box.identity}"
        if self.scrubber and shape.name in BYTES:
            parts = _scrubbed_bytes(box, self.scrubber)
        spelled: list[Any] = [tag, box.size, *parts]
        text_limit = _INLINE_MEMBER_TEXT if shape.kind in RECORDS else _INLINE_WEIGHT
        for index, part in enumerate(parts, 2):
            if type(part) is not Box:
                continue
            kind = part.shape.kind
            if part.home is self and (row := part.ref):
                # Most of a growing list and of its last chunk, which are spelled at each step.
                spelled[index] = [row, part.size] if kind == "chunk" else [row]
            elif not part.size and part.shape is PLAIN[kind] and not part.identity:
                spelled[index] = [kind, 0]
            else:
                spelled[index] = self.pack(part, text_limit if kind == "str" else _INLINE_WEIGHT)
        return spelled

    def _store(self, data: bytes) -> int:
        if (row := self._written.get(digest := _digest(data))) is None:
            row = self._insert(data)
            _remember(self._written, digest, row)
        return row

    def _write_shape(self, shape: Shape) -> str:
        words = [shape.kind, shape.name, shape.note, *shape.fields]
        tag = f"#{self._store(to_bytes(words, self.scrubber))}"
        self._shape_tags[shape], self._shapes[tag] = tag, shape
        return tag

    def _write_opaque(self, box: Box) -> int:
        """One row for each object, by which this process finds the object again."""
        live = getattr(box, "live", box)
        if (row := self.originals.row_of(live)) is None:
            spelled = self._spell(box)
            if is_secret_type(type(live)):
                spelled = self._with_mask(spelled, secret_inside(live))
            row = self._insert(to_bytes(spelled, self.scrubber))
            is_large = text_of(box.parts[0]).endswith(TOO_LARGE)
            self.originals.add(row, live, sys.maxsize if is_large else None)
        box.ref, box.home = row, self
        if self.scrubber:
            with contextlib.suppress(AttributeError):
                del box.live  # Whoever keeps the box would keep the object. `originals` has it.
        return row

    def _write_withheld(self, box: Box) -> int:
        """The row has only the text. This process keeps the parts."""
        spelled = self._with_mask(["withheld", 1, box.parts[0]], text_of(box.parts[-1]))
        box.ref, box.home = self._insert(to_bytes(spelled)), self
        self.originals.add(box.ref, box.parts, box.weight)
        return box.ref

    def _with_mask(self, spelled: list[Any], secret: object) -> list[Any]:
        """A digest lets a later process restore a secret. That of a short one could be guessed."""
        text = secret.decode("latin-1") if type(secret) is bytes else secret
        if self.scrubber and type(text) is str and len(text) >= SHORTEST and spelled[2] == SECRET:
            return [spelled[0], 2, SECRET, self.scrubber.mask(text)]
        return spelled

    def _row(self, row: int) -> Any:
        try:
            data = self._select(row)
            _remember(self._written, _digest(data), row)
            return json.loads(data)
        except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
            raise DamagedError(f"value {row} cannot be read") from error

    def _parse(self, box: Box, spelled: Any, before: int) -> None:
        match spelled:
            case [str(tag), int(size), *packed]:
                tag, _, identity = tag.partition("@")
                shape = self._shapes.get(tag) or self._read_shape(tag)
                box.identity = int(identity) if identity.isdecimal() and len(identity) < 19 else 0
                parts = tuple(
                    [self.unpack(p, before) if type(p) in (list, dict) else p for p in packed]
                )
                chunks = [
                    p[1] for p in packed if type(p) is list and len(p) == 2 and type(p[0]) is int
                ]
                if _is_sound(shape, size, len(parts), chunks):
                    box.shape, box.size, box.parts = shape, size, parts
                    return
        raise DamagedError("a value is malformed")

    def _read_shape(self, tag: str) -> Shape:
        words = self._row(int(tag[1:])) if tag[1:].isdecimal() and len(tag) < 19 else None
        match words:
            case [kind, name, note, *fields] if (
                all(type(w) is str for w in words) and kind in KINDS
            ):
                shape = self._shapes[tag] = Shape(kind, name, tuple(fields), note)
                return shape
        raise DamagedError("the type of a value is malformed")


class BoxTable(BoxRows):
    """The stored boxes of a SQLite connection, in `blobs`. Transactions are the caller's."""

    def __init__(self, connection: sqlite3.Connection, owner: int | None = None) -> None:
        super().__init__()
        self.reading = threading.RLock()
        """From Python 3.12, threads that run one query on one connection share its statement."""
        self._connection = connection
        self._owner = owner

    def _insert(self, data: bytes) -> int:
        insert = "INSERT INTO blobs (owner, data) VALUES (?, ?)"
        return self._connection.execute(insert, (self._owner, data)).lastrowid or 0

    def _select(self, row: int) -> bytes:
        select = "SELECT data FROM blobs WHERE id = ?"
        try:
            with self.reading:
                found = plain_cursor(self._connection).execute(select, (row,)).fetchall()
        except self._connection.Error as error:
            raise LookupError(row) from error
        data: bytes = found[0][0]
        return data


def dump_values(values: Iterable[Value]) -> bytes:
    """Values as bytes, for another process to read with `load_values`."""
    import sqlite3

    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(BLOBS_TABLE)
        index = to_bytes(list(map(BoxTable(database).pack, values)))
        database.execute("INSERT INTO blobs VALUES (0, NULL, ?)", (index,))
        database.commit()
        return database.serialize()


def load_values(data: bytes) -> Iterator[Value]:
    """The values that were dumped. They can be read only until the iterator ends."""
    import sqlite3

    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(data)
        table = BoxTable(database)
        yield from map(table.unpack, table._row(0))


def _scrubbed_bytes(box: Box, scrubber: Scrubber) -> tuple[Value, ...]:
    """The parts of a bytes value. A secret cannot be seen in its base64."""
    text = binascii.a2b_base64(text_of(box.parts[1])).decode("latin-1")
    if (scrubbed := scrubber.text(text)) == text:
        return box.parts
    return LIBRARY_TYPES[box.shape.name].split(scrubbed.encode("latin-1"))


def _digest(data: bytes) -> bytes:
    return data if len(data) <= _SHORT_ROW else blake2b(data, digest_size=16).digest()


def _is_sound(shape: Shape, size: int, count: int, chunks: list[int]) -> bool:
    if chunks:
        return len(chunks) == count and sum(chunks) == size and min(chunks) > 0
    if shape.kind in RECORDS:
        return size == count == len(shape.fields)
    if shape.kind in TEXTS or shape.kind in ("enum", "scalar"):
        return size == count > (shape.kind == "enum")
    return size == count or shape.kind == "str"


def _remember(cache: dict[Any, Any], key: object, entry: object) -> None:
    if len(cache) >= _CACHED:
        cache.clear()
    cache[key] = entry
