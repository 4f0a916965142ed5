"""The capture of live values as inert ones, paying only for what changed.

A `Capture` pairs an inert value with the live objects that it was taken from. Given the previous
one of the same field, `capture` reuses every part that is still the same object and has not been
changed in place. Caching by `id` alone would miss `messages[0].content = ...`, and `==` would
call user code and take 1 for True. So a capture remembers which objects each mutable object held,
and checks by identity that they hold them still. That check is flattened into a few long
comparisons that run in C: a few hundred nanoseconds for a chat message.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import takewhile
from operator import is_
from typing import Any

from graphdbg.core.values.decompose import SECRET, Mutability, describe, shape_of, splitter_of
from graphdbg.core.values.mutation_check import MutationCheck, same_objects
from graphdbg.core.values.restore import StandIn
from graphdbg.core.values.tree import CHUNK, PLAIN, RECORDS, Box, Shape, Value, identical

MAX_DEPTH = 200
MAX_REPEATED_WEIGHT = 200_000_000
"""A value that holds one object many times is rebuilt as copies, which must stay affordable."""

CONCEALED: dict[int, object] = {}
"""Strings that are secrets, by id. They are captured as display-only wherever they appear."""

_BOX_WEIGHT = 8
_SHORT_TEXT = 64
_SHORT_INT = 2**63


class Capture:
    """An inert `value`, with the `live` one that it was taken from.

    The rest is what it takes to tell whether `live` still matches it.
    """

    __slots__ = ("check", "held", "inner", "levels", "live", "mutability", "slot", "value")

    def __init__(
        self,
        live: Any,
        value: Value,
        held: tuple[Any, ...] = (),
        inner: Sequence[Capture] = (),
        mutability: Mutability = Mutability.NONE,
    ) -> None:
        self.live = live
        self.value = value
        self.held = held
        self.inner = inner
        self.mutability = mutability
        self.levels: Sequence[list[Capture]] = ()
        """A large container's chunks, leaves first."""
        self.slot: object = None
        """Its key in its container, so that the next value there is compared with it."""
        self.check: MutationCheck | None = None

    def unchanged(self) -> bool:
        """Whether nothing in the live value has been changed in place."""
        if self.levels or self.mutability is Mutability.UNKNOWN:
            return self._same_parts() and all(map(Capture.unchanged, self.inner))
        if not self.inner and self.mutability is Mutability.NONE:
            return True
        if self.check is None:
            self.check = MutationCheck([self])
        return self.check.holds()

    def _same_parts(self) -> bool:
        splitter = splitter_of(type(self.live))
        assert splitter
        assert type(self.value) is Box
        try:
            shape, held = splitter.split(self.live)
        except Exception:
            return False
        if shape.kind == "atom":
            return held == self.held
        return shape.fields == self.value.shape.fields and same_objects(held, self.held)


def capture(
    live: Any,
    previous: Capture | None = None,
    *,
    recheck: bool = True,
    added: Capture | None = None,
) -> Capture:
    """Capture any value. What cannot be rebuilt exactly becomes display-only.

    Parts that are inert already stay as they are.
    `previous` may be a capture of anything; the more alike the two are, the less this costs.
    Without `recheck`, members that are still the same objects are trusted not to have changed.
    `added` is a capture of a short list whose items `live` may have gained since `previous`.
    """
    return _Capturer(recheck, added).take(live, previous, 0)


class _Capturer:
    """One pass over a live value, which remembers the objects that it has met."""

    __slots__ = ("added", "recheck", "repeated", "seen")

    def __init__(self, recheck: bool, added: Capture | None) -> None:
        self.added = {id(taken.live): taken for taken in added.inner} if added else None
        self.recheck = recheck
        self.seen: dict[int, Capture | None] = {}
        """By id; None while the object is being taken apart, which reveals a cycle."""
        self.repeated = 0

    def take(self, live: Any, previous: Capture | None, depth: int) -> Capture:
        cls = type(live)
        if CONCEALED and id(live) in CONCEALED:
            return _opaque(live, SECRET)
        if cls is str and len(live) > _SHORT_TEXT:
            if previous and type(previous.live) is str and previous.live == live:
                return previous
            return Capture(live, Box(PLAIN["str"], len(live), (live,), len(live)))
        if cls in _SCALARS or (cls is int and -_SHORT_INT <= live < _SHORT_INT):
            return Capture(live, live)
        if cls is Box or cls is StandIn:
            return Capture(live, live if cls is Box else live.__box__)
        if self.added:
            previous = self.added.get(id(live), previous)
        trusted = depth > 0 and not self.recheck
        if previous and previous.live is live and (trusted or previous.unchanged()):
            return previous
        if id(live) in self.seen:
            return self._again(live)
        if depth > MAX_DEPTH:
            return _opaque(live, f"<nested deeper than {MAX_DEPTH} levels>")
        try:
            split, mutability = splitter_of(cls)  # type: ignore[misc]
            shape, held = split(live)
        except Exception:
            return _opaque(live, describe(live))
        if mutability is Mutability.ATTRIBUTES and len(held) != len(live.__dict__):
            mutability = Mutability.UNKNOWN
        self.seen[id(live)] = None
        try:
            if len(held) > CHUNK and shape.kind not in RECORDS:
                taken = self._large(shape, held, previous, depth + 1)
            else:
                hints = (
                    _hints(previous.inner[-1:] if previous.levels else [previous])
                    if previous
                    else {}
                )
                taken = self._small(shape, held, hints, shape.kind == "dict", depth + 1)
        except RecursionError:
            taken = _opaque(live, "<nested too deeply for the stack>")
        else:
            taken.live, taken.mutability = live, mutability
            if previous and _same_box(taken.value, previous.value):
                taken.value = previous.value
        self.seen[id(live)] = taken
        return taken

    def _again(self, live: Any) -> Capture:
        taken = self.seen[id(live)]
        if taken is None:
            return _opaque(live, f"<cycle to the enclosing {type(live).__name__}>")
        assert type(taken.value) is Box
        self.repeated += taken.value.weight
        if self.repeated > MAX_REPEATED_WEIGHT:
            return _opaque(live, f"<{type(live).__name__} repeated too often>")
        return taken

    def _small(
        self,
        shape: Shape,
        held: tuple[Any, ...],
        hints: dict[Any, Capture],
        pairs: bool,
        depth: int,
    ) -> Capture:
        parts, inner, weight, exact = list(held), [], _BOX_WEIGHT, True
        for index, item in enumerate(held):
            cls = type(item)
            if cls is str:
                if len(item) <= _SHORT_TEXT and not (CONCEALED and id(item) in CONCEALED):
                    weight += len(item) + 3
                    continue
            elif cls in _SCALARS or (cls is int and -_SHORT_INT <= item < _SHORT_INT):
                weight += 6
                continue
            key = held[index - 1] if pairs and index % 2 else index
            slot = key if type(key) is str else (key if type(key) is int else None,)
            taken = self.take(
                item, (hints.get(id(item)) or hints.get(slot)) if hints else None, depth
            )
            taken.slot = slot
            inner.append(taken)
            box = parts[index] = taken.value
            weight += box.weight  # type: ignore[union-attr]
            exact = exact and box.exact  # type: ignore[union-attr]
        return Capture(None, Box(shape, len(held), tuple(parts), weight, exact), held, inner)

    def _large(
        self, shape: Shape, held: tuple[Any, ...], previous: Capture | None, depth: int
    ) -> Capture:
        pairs = shape.kind == "dict"
        old = (previous.levels or [[previous]]) if previous else [[]]
        old_leaves = old[0] if previous and previous.levels else []
        reusable = Capture.unchanged if self.recheck else bool
        leaves: list[Capture] = []
        start = 0
        if previous and old_leaves and _only_appended(previous, held, pairs):
            # The usual change, found without a visit to each chunk.
            leaves = list(takewhile(reusable, old_leaves[:-1]))
            old_leaves = old_leaves[len(leaves) :]
            if len(old_leaves) == 1 and reusable(last := old_leaves[0]):
                gained = held[len(previous.held) :][: CHUNK - len(last.held)]
                leaves.append(self._grown(last, gained, pairs, depth) if gained else last)
                start, old_leaves = len(previous.held) + len(gained), []
            else:
                start = len(previous.held) - sum([len(leaf.held) for leaf in old_leaves])
        if rest := held[start:]:
            runs = _regroup(rest, old_leaves, reusable, stride=2 if pairs else 1)
            kept = set(runs)
            hints = _hints([leaf for leaf in old_leaves or old[0][-1:] if leaf not in kept])
            leaves += [
                run
                if type(run) is Capture
                else self._small(PLAIN["chunk"], rest[run.start : run.stop], hints, pairs, depth)
                for run in runs
            ]
        levels = [leaves]
        while len(boxes := tuple([chunk.value for chunk in levels[-1]])) > CHUNK:
            runs = _regroup(boxes, old[len(levels)] if len(old) > len(levels) else [], bool)
            levels.append(
                [
                    run
                    if type(run) is Capture
                    else _bundle(PLAIN["chunk"], boxes[run.start : run.stop])
                    for run in runs
                ]
            )
        taken = _bundle(shape, boxes)
        taken.held, taken.inner, taken.levels = held, leaves, levels
        return taken

    def _grown(self, leaf: Capture, gained: tuple[Any, ...], pairs: bool, depth: int) -> Capture:
        """A chunk that is `leaf`, which has not changed, with more items."""
        more = self._small(PLAIN["chunk"], gained, {}, pairs, depth)
        old, new = leaf.value, more.value
        assert type(old) is Box
        assert type(new) is Box
        parts, weight = old.parts + new.parts, old.weight + new.weight - _BOX_WEIGHT
        box = Box(old.shape, len(parts), parts, weight, old.exact and new.exact)
        taken = Capture(None, box, leaf.held + gained, [*leaf.inner, *more.inner])
        if leaf.check:
            taken.check = MutationCheck([leaf, more])
        return taken


_SCALARS = frozenset({str, float, bool, type(None)})


def _opaque(live: object, text: str) -> Capture:
    box = Box(shape_of("opaque", type(live)), 1, (text,), 100, exact=False)
    box.live = live
    return Capture(live, box)


def _only_appended(previous: Capture, held: tuple[Any, ...], pairs: bool) -> bool:
    alike = (previous.value.kind == "dict") == pairs  # type: ignore[union-attr]
    return alike and len(held) >= len(previous.held) and all(map(is_, previous.held, held))


def _bundle(shape: Shape, chunks: tuple[Any, ...]) -> Capture:
    size = sum([chunk.size for chunk in chunks])
    weight = sum([chunk.weight for chunk in chunks])
    return Capture(None, Box(shape, size, chunks, weight, all(c.exact for c in chunks)), chunks)


def _hints(containers: Sequence[Capture]) -> dict[Any, Capture]:
    """The captures that they hold, by the id of their object and by their slot."""
    hints: dict[Any, Capture] = {}
    for container in containers:
        for taken in container.inner:
            hints[id(taken.live)] = hints[taken.slot] = taken
    return hints


def _same_box(a: Value, b: Value) -> bool:
    return (
        type(a) is Box
        and type(b) is Box
        and a.shape is b.shape
        and a.weight == b.weight
        and len(a.parts) == len(b.parts)
        and all(map(identical, a.parts, b.parts))
    )


def _regroup(
    items: tuple[Any, ...], old: list[Capture], reusable: Callable[[Capture], bool], stride: int = 1
) -> list[Any]:
    """Cover `items` with old chunks wherever they still fit, and with ranges for new ones.

    Chunks are found by their first item, not their position, so a removal at the front of a list
    leaves the rest shared. A small chunk is merged with new neighbours, to keep chunks large.
    """
    runs: list[Any] = []
    by_first: dict[int, int] | None = None
    at = loose = expected = 0
    total = len(items)
    while at < total and old:
        if expected >= len(old) or old[expected].held[0] is not items[at]:
            by_first = by_first or {id(chunk.held[0]): n for n, chunk in enumerate(old)}
            expected = by_first.get(id(items[at]), len(old))
        if expected < len(old):
            chunk = old[expected]
            size = len(chunk.held)
            end = at + size
            grows = expected == len(old) - 1 and end < total and size < CHUNK
            merges = loose < at and size < CHUNK // 2
            expected += 1
            if (
                not (grows or merges or end > total or size % stride)
                and all(map(is_, chunk.held, items[at:end]))
                and reusable(chunk)
            ):
                if loose < at:
                    runs += _ranges(loose, at)
                runs.append(chunk)
                at = loose = end
                continue
        at += stride
    return runs + _ranges(loose, total)


def _ranges(start: int, stop: int) -> list[range]:
    return [range(at, min(at + CHUNK, stop)) for at in range(start, stop, CHUNK)]
