"""Which parts of some captured values are one object, so that a fork can keep them one.

Boxes are shared by content, so a box does not say which object it was. Giving every box an
identity would end that sharing. So `mark_shared` gives one only to an object that is held twice.

Messages are taken whole, and a message's identity comes from its content. Many programs copy a
chat from list to list on every turn, and it would otherwise be stored anew each time.
"""

from __future__ import annotations

from collections import Counter
from copy import copy
from itertools import chain
from typing import Any

from graphdbg.core.values.captured import Capture
from graphdbg.core.values.chat import is_message
from graphdbg.core.values.chunks import stack
from graphdbg.core.values.decompose import Mutability
from graphdbg.core.values.objects import new_identity
from graphdbg.core.values.tree import Box, Value

_NONE, _PLAIN_DATA = Mutability.NONE, Mutability.PLAIN_DATA
_IDENTITIES = 2**56
_SMALL = 4096
"""A capture of up to this weight remembers what it reaches, as does any chunk of a flat list."""


class _Reachable:
    """The mutable objects under some captures, by id."""

    __slots__ = ("marked", "plain")

    def __init__(self) -> None:
        self.plain: list[int] = []
        """Those without an identity, as often as they occur."""
        self.marked: list[tuple[int, int]] = []

    def add(self, taken: Capture, large: set[Capture]) -> None:
        box = taken.value
        if type(box) is not Box or not (taken.inner or _is_mutable(taken)):
            return
        if (known := taken.reach) is None:
            if not taken.inner:
                self._note(taken, box)
                return
            if box.weight > _SMALL and (taken.live is not None or not _is_flat(taken)):
                self._open(taken, box, large)
                large.add(taken)
                return
            known = taken.reach = _Reachable()
            known._open(taken, box, large)
        self.plain += known.plain
        self.marked += known.marked

    def _note(self, taken: Capture, box: Box) -> None:
        if box.identity:
            self.marked.append((id(taken.live), box.identity))
        elif _is_mutable(taken):
            self.plain.append(id(taken.live))

    def _open(self, taken: Capture, box: Box, large: set[Capture]) -> None:
        self._note(taken, box)
        if _is_open(box) and not (taken in large and _is_mutable(taken)):
            for inner in taken.inner:
                if inner.mutability is _PLAIN_DATA and not inner.value.identity:  # type: ignore[union-attr]
                    self.plain.append(id(inner.live))
                else:
                    self.add(inner, large)


def may_share(taken: Capture) -> bool:
    """False for what cannot change."""
    return type(taken.value) is Box and bool(taken.inner or _is_mutable(taken))


def mark_shared(*groups: dict[Any, Capture]) -> None:
    """Give one identity to all the boxes of each object that the groups hold twice between them.

    A capture that this changes is replaced, in its group, by a copy.
    """
    reach, large = _Reachable(), set[Capture]()
    for group in groups:
        for taken in group.values():
            if taken.inner or taken.mutability is not _NONE:
                reach.add(taken, large)
    if len(reach.plain) < 2 and not reach.marked:
        return
    plain, known = set(reach.plain), dict(reach.marked)
    wanted = plain.intersection(known)
    if len(plain) < len(reach.plain):
        wanted.update(id for id, count in Counter(reach.plain).items() if count > 1)
    wanted.update(id for id, identity in reach.marked if known[id] != identity)
    if wanted:
        marker = _Marker(wanted, known)
        for group in groups:
            group.update({key: marker.mark(taken) for key, taken in group.items()})


class _Marker:
    """One pass that copies the captures on the way to each shared object."""

    def __init__(self, wanted: set[int], known: dict[int, int]) -> None:
        self.wanted, self.known = wanted, known
        self.in_use = set(known.values())
        self.done: dict[Capture, Capture] = {}

    def mark(self, taken: Capture) -> Capture:
        box, reach = taken.value, taken.reach
        if type(box) is not Box or not (taken.inner or _is_mutable(taken)):
            return taken
        if reach and self.wanted.isdisjoint(chain(reach.plain, dict(reach.marked))):
            return taken
        if taken not in self.done:
            self.done[taken] = self._marked(taken, box)
        return self.done[taken]

    def _marked(self, taken: Capture, box: Box) -> Capture:
        inner = [self.mark(each) for each in taken.inner] if _is_open(box) else list(taken.inner)
        identity = self._identity(taken, box) if id(taken.live) in self.wanted else box.identity
        if identity == box.identity and inner == list(taken.inner):
            return taken
        marked = copy(taken)
        marked.inner, marked.reach = inner, None
        if taken.levels:
            stacked = stack(box.shape, taken.held, inner, taken.levels)
            marked.levels, parts = stacked.levels, stacked.value.parts  # type: ignore[union-attr]
        else:
            pairs = zip(taken.inner, inner, strict=True)
            new = {(id(old.live), id(old.value)): now.value for old, now in pairs}
            places = zip(taken.held, box.parts, strict=False)
            parts = (
                tuple([new.get((id(live), id(part)), part) for live, part in places]) or box.parts
            )
        marked.value = Box(box.shape, box.size, parts, box.weight, box.exact)
        marked.value.identity = identity
        return marked

    def _identity(self, taken: Capture, box: Box) -> int:
        if id(taken.live) not in self.known:
            identity = _content_hash(box) % _IDENTITIES if is_message(box) else 0
            if not identity or identity in self.in_use:
                identity = new_identity()
            self.known[id(taken.live)] = identity
            self.in_use.add(identity)
        return self.known[id(taken.live)]


def _content_hash(value: Value) -> int:
    if type(value) is not Box:
        return hash(repr(value))
    return hash((value.shape.name, value.shape.fields, *map(_content_hash, value.parts)))


def _is_mutable(taken: Any) -> bool:
    return taken.mutability is not _NONE or taken.value.shape.kind == "cycle"


def _is_open(box: Box) -> bool:
    return box.shape.kind not in ("atom", "table", "withheld", "enum") and not is_message(box)


def _is_flat(chunk: Capture) -> bool:
    return all(not each.inner or is_message(each.value) for each in chunk.inner)
