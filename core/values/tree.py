"""Inert values: what a live value was at one moment, as a tree that never changes.

A `Value` is None, a bool, a float, a short int or str, or a `Box`. Looking into one runs no code
of the program's and needs none of its classes.

A container with more than `CHUNK` parts holds them in a tree of chunks. Versions of a container
share the chunks that did not change, so a growing list costs linear space, any page of it is a
few reads away, and a comparison skips what is shared.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from itertools import islice
from operator import is_
from typing import TYPE_CHECKING, Any, TypeAlias

from graphdbg.core.events import Inert
from graphdbg.core.values.scrubbing import reveal

if TYPE_CHECKING:
    from graphdbg.core.values.storage import BoxRows

Value: TypeAlias = "bool | int | float | str | Box | None"

CHUNK = 32
SHORT_TEXT, SHORT_INT = 64, 2**63
"""The bounds of a str or an int that needs no box."""
BOX_WEIGHT, SCALAR_WEIGHT = 8, 6
_GLANCE = 4096
SEQUENCES = frozenset({"list", "tuple", "deque"})
SETS = frozenset({"set", "frozenset"})
_COLLECTIONS = SEQUENCES | SETS
RECORDS = frozenset({"model", "dataclass", "namedtuple", "namespace", "object", "table"})
TEXTS = frozenset({"atom", "opaque", "withheld", "cycle"})
"""Kinds that are shown as the text in their first part."""
KINDS = SEQUENCES | SETS | RECORDS | TEXTS | {"dict", "str", "enum", "scalar", "chunk"}


class Shape:
    """The type of a box: what all the boxes of one class and set of fields have in common.

    By `kind`, a box's parts are:

        sequences, sets   the items
        dict              key, value, key, value ...
        records           the values of `fields`; a table is a DataFrame or Series (see `tables`)
        str               pieces of the text
        atom              text to show, then the arguments that rebuild it (see `library_types`)
        enum              the member's name and value
        scalar            the plain value of a subclass of str, int or float
        opaque            text to show; the value is display-only
        withheld          text to show, then the value, which a recording leaves out
        cycle             text to show; it stands for the enclosing box with its `identity`
        chunk             a run of its container's parts

    `name` is "module:qualname", or empty for a built-in type. `note` is whatever else rebuilding
    takes: a model's unset fields, a deque's bound, a defaultdict's factory, the name of an object
    that is a module global.
    """

    __slots__ = ("cls", "fields", "kind", "name", "note")

    def __init__(
        self,
        kind: str,
        name: str = "",
        fields: tuple[str, ...] = (),
        note: str = "",
        cls: type | None = None,
    ) -> None:
        self.kind, self.name, self.fields, self.note = kind, name, fields, note
        self.cls = cls  # Known only in the process that captured the value.

    @property
    def title(self) -> str:
        """The type's name as its user would say it."""
        return self.name.rpartition(":")[2].rpartition("<locals>.")[2] or self.kind

    def matches(self, other: Shape) -> bool:
        # Modules are left out: a script is __main__ in one process and imported in the next.
        return self is other or (
            (self.kind, self.title, self.fields) == (other.kind, other.title, other.fields)
        )


PLAIN = {kind: Shape(kind) for kind in KINDS}
_UNMEASURED = {"weight": 10_000, "exact": True}
"""What a box from storage answers."""


class Box(Inert):
    """An inert value other than a small scalar. One from storage is read when first looked at."""

    __slots__ = ("exact", "home", "identity", "live", "parts", "ref", "shape", "size", "weight")

    shape: Shape
    size: int
    """The number of parts, chunks unfolded; for a str, of characters."""
    parts: tuple[Value, ...]
    weight: int
    """Roughly the bytes that it would take with nothing shared. Set by `capture`."""
    exact: bool
    """It is plain data, which a saver accepts: no ordinary object, cycle or display-only part."""
    identity: int
    """Boxes that have the same one, other than 0, were one object (see `sharing`)."""
    live: Any
    """The object behind an opaque box, in the process that holds it. Absent elsewhere."""
    home: BoxRows | None
    ref: int
    """Its row in `home`; 0 if it has none."""

    def __init__(
        self, shape: Shape, size: int, parts: tuple[Value, ...], weight: int = 0, exact: bool = True
    ) -> None:
        self.shape = shape
        self.size = size
        self.parts = parts
        self.weight = weight
        self.exact = exact
        self.home = None
        self.ref = self.identity = 0

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in _UNMEASURED:
                return _UNMEASURED[name]
            if name == "live" and self.home:
                with contextlib.suppress(KeyError):
                    return self.home.originals[self.ref]
            if name not in ("shape", "size", "parts", "identity"):
                raise AttributeError(name)
            self.home.fill(self)
            return getattr(self, name)

    def __repr__(self) -> str:
        return f"<Box {self.shape.title} of {self.size}>"

    @property
    def kind(self) -> str:
        return self.shape.kind

    @property
    def length(self) -> int:
        """What `len` would say."""
        return self.size // 2 if self.shape.kind == "dict" else self.size

    @property
    def chunked(self) -> bool:
        parts = self.parts
        return self.size != len(parts) or (bool(parts) and _chunk_size(parts[0]) > 0)

    def flat(self, start: int = 0) -> Iterator[Value]:
        """A container's parts from `start` on, reading only the chunks that hold them."""
        return self._unfolded(start) if self.chunked else iter(self.parts[start:])

    def _unfolded(self, start: int) -> Iterator[Value]:
        for chunk in self.parts:
            assert isinstance(chunk, Box)
            if start < chunk.size:
                yield from chunk.flat(start)
            start = max(0, start - chunk.size)

    def members(self, start: int = 0) -> Iterator[tuple[Value, Value]]:
        """(key, value) for a dict, (name, value) for a record, (index, item) for the rest."""
        kind = self.shape.kind
        if kind == "dict":
            is_flat = self.size == len(self.parts)  # No chunk holds half a pair.
            parts = iter(self.parts[2 * start :]) if is_flat else self.flat(2 * start)
            return zip(parts, parts, strict=False)
        if kind in RECORDS:
            return islice(zip(self.shape.fields, self.parts, strict=False), start, None)
        return enumerate(self.flat(start), start) if kind in _COLLECTIONS else iter(())

    def get(self, key: Value, default: Any = None) -> Any:
        """The member with that key, name or index."""
        if self.shape.kind in SEQUENCES:
            if type(key) is not int or not -self.size <= key < self.size:
                return default
            return next(self.flat(key % self.size))
        if self.shape.kind == "table" and type(key) is not Box:
            key = str(key)
        return next((value for name, value in self.members() if same(name, key)), default)


def kind_of(value: Value) -> str:
    """A box's kind, or the name of a scalar's type."""
    return value.shape.kind if type(value) is Box else type(value).__name__


def has_members(value: Value) -> bool:
    kind = kind_of(value)
    return kind == "dict" or kind in SEQUENCES or kind in RECORDS or kind in SETS


def text_of(value: Value, limit: int | None = None) -> str:
    """A str value, short or boxed, up to `limit` characters. Empty for any other value."""
    if type(value) is str:
        return value[:limit]
    if type(value) is not Box or value.shape.kind not in ("str", "scalar"):
        return ""
    pieces = []
    for part in value.parts:
        pieces.append(text_of(part, limit))
        if limit is not None and (limit := limit - len(pieces[-1])) <= 0:
            break
    return "".join(pieces)


def identical(a: Value, b: Value) -> bool:
    """Whether two values are known to be the same without looking into them."""
    if type(a) is Box and type(b) is Box:
        return a is b or (a.ref != 0 and a.ref == b.ref and a.home is b.home)
    if type(a) is float and type(b) is float:
        return a.hex() == b.hex() or (math.isnan(a) and math.isnan(b))
    return type(a) is type(b) and a == b


def same(a: Value, b: Value) -> bool:
    """Equal in type and content, so 1 is not True and a list is not a tuple."""
    if identical(a, b):
        return True
    if type(a) is not Box or type(b) is not Box:
        return type(a) is str and type(b) is str and _same_text(a, b)
    if a.size != b.size:
        return False
    if not a.shape.matches(b.shape):
        return False
    kind = a.shape.kind
    if kind == "str":
        return _start_alike(a, b) and _same_text(text_of(a), text_of(b))
    if kind == "opaque":
        return getattr(a, "live", a) is getattr(b, "live", b)
    return shared_run(a, b) == a.size


def _start_alike(a: Box, b: Box) -> bool:
    """Saves reading the whole of two long texts. A mask may begin at any bracket."""
    starts = text_of(a, _GLANCE), text_of(b, _GLANCE)
    return starts[0] == starts[1] or any("[" in start for start in starts)


def _same_text(a: str, b: str) -> bool:
    """A text that was read back from a recording has masks in place of its secrets."""
    return len(a) == len(b) and (a == b or reveal(a) == reveal(b))


def shared_run(a: Box, b: Box, *, backwards: bool = False) -> int:
    """How many parts two containers have in common at their start, or at their end."""
    direction = 1 if backwards else -1
    left, right = list(a.parts[::direction]), list(b.parts[::direction])
    count = 0
    while left and right:
        x, y = left[-1], right[-1]
        x_size = _chunk_size(x)
        y_size = x_size if x is y else _chunk_size(y)
        if x is y or identical(x, y) or (not x_size and not y_size and same(x, y)):
            count += x_size or 1
            del left[-1], right[-1]
        elif x_size or y_size:
            stack = left if x_size >= y_size else right
            chunk = stack.pop()
            assert isinstance(chunk, Box)
            stack.extend(chunk.parts[::direction])
        else:
            break
    return count


def only_grew(old: Value, new: Value) -> bool:
    """Whether `new` is the list `old` with more items at its end."""
    if type(old) is not Box or type(new) is not Box or not old.kind == new.kind == "list":
        return False
    return old.size < new.size and (_begins(old, new) or shared_run(old, new) == old.size)


def _begins(old: Box, new: Box) -> bool:
    """A quick look for the usual case, in which the longer list has the very parts of the other."""
    before, after = old.parts, new.parts
    if not before or len(after) < len(before) or not all(map(is_, before[:-1], after)):
        return False
    x, y = before[-1], after[len(before) - 1]
    return x is y or (_chunk_size(x) > 0 and _chunk_size(y) > 0 and _begins(x, y))  # type: ignore[arg-type]


def _chunk_size(value: Value) -> int:
    return value.size if type(value) is Box and value.shape.kind == "chunk" else 0


def step_text(container: Box, key: Value) -> str:
    """One step of a path into `container`, as it would be typed."""
    if container.shape.kind in RECORDS:
        return f".{key}"
    if type(key) is Box:
        return f"[{text_of(key)!r}]" if key.shape.kind == "str" else f"[<{key.shape.title}>]"
    return f"[{key!r}]"


def first_flaw(value: Value) -> tuple[str, str] | None:
    """The path to the first part of a fresh capture that is not plain data, and what it is."""
    path = ""
    while type(value) is Box and not value.exact:
        if value.shape.kind in ("opaque", "cycle"):
            return path, text_of(value.parts[0])
        if value.shape.kind in ("object", "table", "atom") or ":" in value.shape.note:
            return path, f"<{value.shape.title}>"
        inside = [
            (step_text(value, key), part) for key, item in value.members() for part in (key, item)
        ] or [("", part) for part in value.parts]
        step, value = next(pair for pair in inside if type(pair[1]) is Box and not pair[1].exact)
        path += step
    return None
