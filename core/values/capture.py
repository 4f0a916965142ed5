"""The capture of live values as inert ones, paying only for what changed.

A `Capture` pairs an inert value with the live objects that it was taken from. Given the previous
one of the same field, `capture` reuses every part that is still the same object and has not been
changed in place. Caching by `id` alone would miss `messages[0].content = ...`, and `==` would
call user code and take 1 for True. So a capture remembers which objects each mutable object held,
and checks by identity that they hold them still. That check is flattened into a few long
comparisons that run in C: a few hundred nanoseconds for a chat message.
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from graphdbg.core.values.captured import Capture as Capture
from graphdbg.core.values.chunks import only_appended, regroup, stack
from graphdbg.core.values.decompose import Mutability, describe, fingerprint, shape_of, splitter_of
from graphdbg.core.values.known_messages import capture_message
from graphdbg.core.values.mutation_check import JointCheck, MutationCheck
from graphdbg.core.values.objects import GlobalNames, identity_of, is_from_library, new_identity
from graphdbg.core.values.scrubbing import (
    SCRUBBERS,
    SHORTEST,
    is_header,
    learn_from,
    learn_named,
)
from graphdbg.core.values.stand_in import StandIn
from graphdbg.core.values.tree import (
    BOX_WEIGHT,
    CHUNK,
    PLAIN,
    RECORDS,
    SCALAR_WEIGHT,
    SHORT_INT,
    SHORT_TEXT,
    Box,
    Shape,
    Value,
    identical,
    kind_of,
)
from graphdbg.core.values.withheld import WITHHELD, private_fields, withheld_box

MAX_DEPTH = 200
MAX_REPEATED_WEIGHT = 200_000_000
"""A value that holds one object many times may be rebuilt as copies, which must stay affordable."""
MAX_OBJECT_BYTES = 32 * 2**20
"""An ordinary object may lead to half the program's memory. Past this it is display-only."""
TOO_LARGE = ", too large to record>"

_PART_BYTES = 64
_SCALARS = frozenset({str, float, bool, type(None)})
_ATTRIBUTES, _CONTENT, _UNKNOWN = Mutability.ATTRIBUTES, Mutability.CONTENT, Mutability.UNKNOWN
_PLAIN_DATA = Mutability.PLAIN_DATA
_NO_HINTS: dict[Any, Capture] = {}


def capture(
    live: Any,
    previous: Capture | None = None,
    *,
    recheck: bool = True,
    added: Capture | None = None,
    identities: dict[int, int] | None = None,
) -> Capture:
    """Capture any value. What cannot be rebuilt becomes display-only.

    Parts that are inert already stay as they are.
    `previous` may be a capture of anything; the more alike the two are, the less this costs.
    Without `recheck`, members that are still the same objects are trusted not to have changed.
    `added` is a capture of a short list whose items `live` may have gained since `previous`.
    `identities` are those that objects had, by id, in the boxes that they were rebuilt from.
    """
    cls = type(live)
    is_short = len(live) <= SHORT_TEXT if cls is str else cls is int and abs(live) < SHORT_INT
    if (is_short or live is None) and not (WITHHELD or (previous and previous.inner)):
        return Capture(live, live)
    capturer = _Capturer(recheck, added, identities)
    taken = capturer.take(live, previous, 0)
    if capturer.cyclic:
        taken.cyclic = True
    return taken


class _Unfit(BaseException):
    """Unwinds to the ordinary object that turns out to be display-only."""

    def __init__(self, too_large: bool) -> None:
        self.too_large = too_large


class _Capturer:
    """One pass over a live value, which remembers the objects that it has met."""

    # Most passes are short and need none of these, so they start out as the class's.
    cyclic = False
    repeated = 0
    budget: int | None = None
    """The bytes left for the outermost ordinary object that is being taken apart."""
    in_library = False
    """Inside a library's object, which is a client or the like unless it is data throughout."""
    in_chat = False
    """It has come to a long list, or to one of messages, that has not merely grown."""
    names: GlobalNames | None = None

    def __init__(
        self, recheck: bool, added: Capture | None, identities: dict[int, int] | None
    ) -> None:
        self.added = {id(taken.live): taken for taken in added.inner} if added else None
        self.recheck = recheck
        self.identities = identities
        self.seen: dict[int, Capture | None] = {}
        """By id; None while the object is being taken apart, which reveals a cycle."""

    def take(self, live: Any, previous: Capture | None, depth: int, bare: bool = False) -> Capture:
        cls = type(live)
        if WITHHELD and id(live) in WITHHELD and not bare:
            return self._withheld(live, WITHHELD[id(live)][1], previous, depth)
        if cls is str and len(live) > SHORT_TEXT:
            if previous and type(previous.live) is str and previous.live == live:
                return previous
            if self.budget is not None:
                self._spend(len(live))
            return Capture(live, Box(PLAIN["str"], len(live), (live,), len(live)))
        if cls in _SCALARS or (cls is int and -SHORT_INT <= live < SHORT_INT):
            is_withheld = previous and previous.live is live and previous.inner
            return previous if previous and is_withheld else Capture(live, live)
        if cls is Box:
            return Capture(live, live)
        if self.added:
            previous = self.added.get(id(live), previous)
        if previous:
            if previous.live is live:
                if (depth > 0 and not self.recheck) or previous.unchanged():
                    self.cyclic = self.cyclic or previous.cyclic
                    return previous
                if type(old := previous.value) is Box and old.shape.kind == "withheld":
                    return self._withheld(live, str(old.parts[0]), previous, depth)
            if previous.cyclic:
                previous = None
        if id(live) in self.seen:
            return self._again(live)
        if depth > MAX_DEPTH:
            return self._opaque(live, f"<nested deeper than {MAX_DEPTH} levels>")
        if (splitter := splitter_of(cls)) is None:
            return self._opaque(live, describe(live))
        split, mutability, plain, is_message = splitter
        is_whole = is_message and not (WITHHELD or self.identities or self.budget)
        if is_whole and (message := capture_message(live, in_chat=self.in_chat)):
            self.seen[id(live)] = message
            return message
        if self.budget is not None:
            self._spend(_bytes_in(live))
        try:
            shape, held = split(live)
        except Exception:
            return self._opaque(live, describe(live))
        if mutability is _ATTRIBUTES and len(held) != len(live.__dict__):
            mutability = Mutability.UNKNOWN
        self.seen[id(live)] = None
        try:
            if not plain:
                taken = self._object(live, shape, held, previous, depth + 1)
            elif (len(held) > CHUNK and shape.kind not in RECORDS) or (
                cls is list and len(held) > 1 and SCRUBBERS and _is_message(held[0])
            ):
                # Even a short chat has a chunk, so that what it gains is all that is looked at.
                taken = self._large(shape, held, previous, depth + 1)
            else:
                hints = _hints_in(previous) if previous and previous.inner else _NO_HINTS
                taken = self._small(shape, held, hints, shape.kind == "dict", depth + 1)
        except RecursionError:
            taken = self._opaque(live, "<nested too deeply for the stack>")
        box: Any = taken.value
        if box.shape.kind != "opaque":
            taken.live, taken.mutability = live, mutability
            if mutability is _CONTENT:
                taken.content = fingerprint(live, keep=True)
            elif mutability is _UNKNOWN and ":" in shape.note:
                box.exact = False  # Only this process has that `defaultdict`'s factory.
            if self.identities:
                box.identity = self.identities.get(id(live), box.identity)
            if SCRUBBERS and shape.fields:
                _guard(box, held)
            if previous and _same_box(box, previous.value):
                taken.value = previous.value
        self.seen[id(live)] = taken
        return taken

    def _object(
        self, live: Any, shape: Shape, held: tuple[Any, ...], previous: Capture | None, depth: int
    ) -> Capture:
        """An ordinary object or one of pandas', which only the debugger takes apart."""
        budget, in_library, seen = self.budget, self.in_library, len(self.seen)
        if shape.kind == "object":
            self.budget = MAX_OBJECT_BYTES if budget is None else budget
            self.in_library = in_library or is_from_library(type(live))
        else:
            self.budget = None
        try:
            taken = self._small(shape, held, _hints_in(previous) if previous else {}, False, depth)
        except _Unfit as unfit:
            if budget is not None if unfit.too_large else in_library:
                raise
            while len(self.seen) > seen:
                self.seen.popitem()
            self.in_library = in_library
            name = type(live).__name__
            return self._opaque(live, f"<{name}{TOO_LARGE}" if unfit.too_large else f"<{name}>")
        finally:
            self.in_library = in_library
            if budget is None or shape.kind != "object":
                self.budget = budget
        box: Any = taken.value
        box.exact = False
        if shape.kind != "atom":
            box.identity = identity_of(live)
            if name := self._name_of(live):
                box.shape = _named(shape, name)
        return taken

    def _spend(self, size: int) -> None:
        assert self.budget is not None
        self.budget -= size
        if self.budget < 0:
            raise _Unfit(too_large=True)

    def _name_of(self, live: object) -> str:
        if not SCRUBBERS:
            return ""
        self.names = self.names or GlobalNames()
        return self.names.of(live)

    def _opaque(self, live: Any, text: str) -> Capture:
        if isinstance(live, StandIn):
            return Capture(live, vars(live)["__box__"])
        if SCRUBBERS:
            learn_from(live, 1)
            learn_named("", live)
        if self.in_library:
            raise _Unfit(too_large=False)
        name = "" if callable(live) else self._name_of(live)
        box = Box(shape_of("opaque", type(live), (), name), 1, (text,), 100, exact=False)
        box.live = live
        return Capture(live, box)

    def _withheld(self, live: Any, text: str, previous: Capture | None, depth: int) -> Capture:
        if previous and kind_of(previous.value) == "withheld":
            if previous.live is live and previous.unchanged():
                return previous
            previous = previous.inner[0] if previous.inner else None
        real = self.take(live, previous, depth, bare=True)
        if kind_of(real.value) == "opaque":
            return real
        return Capture(live, withheld_box(real.value, text), (), [real])

    def _again(self, live: Any) -> Capture:
        taken = self.seen[id(live)]
        if taken is None:
            return self._cycle(live)
        assert type(taken.value) is Box
        self.repeated += taken.value.weight
        if self.repeated > MAX_REPEATED_WEIGHT:
            return self._opaque(live, f"<{type(live).__name__} repeated too often>")
        return taken

    def _cycle(self, live: Any) -> Capture:
        text = f"<cycle to the enclosing {type(live).__name__}>"
        if isinstance(live, tuple | frozenset):
            return self._opaque(live, text)  # It cannot be made before its parts are.
        if self.identities is None:
            self.identities = {}
        identity = self.identities.setdefault(id(live), identity_of(live) or new_identity())
        box = Box(PLAIN["cycle"], 1, (text,), 40, exact=False)
        box.identity, self.cyclic = identity, True
        return Capture(live, box)

    def _small(
        self,
        shape: Shape,
        held: tuple[Any, ...],
        hints: dict[Any, Capture],
        pairs: bool,
        depth: int,
    ) -> Capture:
        parts, inner, weight, exact = list(held), [], BOX_WEIGHT, True
        learns = SCRUBBERS and (pairs or (len(held) == 2 and is_header(held[0])))
        for index, item in enumerate(held):
            cls = type(item)
            if cls is str:
                if learns and index % 2 and len(item) >= SHORTEST:
                    learn_named(held[index - 1], item)
                if len(item) <= SHORT_TEXT and not (
                    WITHHELD and id(item) in WITHHELD and (index % 2 or not pairs)
                ):
                    weight += len(item) + 3
                    continue
            elif (cls in _SCALARS or (cls is int and -SHORT_INT <= item < SHORT_INT)) and not (
                WITHHELD and id(item) in WITHHELD
            ):
                weight += SCALAR_WEIGHT
                continue
            elif cls is Box:
                weight, exact = weight + item.weight, exact and item.exact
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
        start, joint = 0, None
        if previous and old_leaves and only_appended(previous, held, pairs):
            # The usual change, found without a visit to each chunk.
            leaves, joint = old_leaves[:-1], previous.joint
            if self.recheck and leaves:
                if not (joint and joint.count == len(leaves)):
                    joint = JointCheck(leaves)
                if not joint.holds():
                    leaves, joint = list(takewhile(reusable, leaves)), None
            old_leaves = old_leaves[len(leaves) :]
            if len(old_leaves) == 1 and reusable(last := old_leaves[0]):
                gained = held[len(previous.held) :][: CHUNK - len(last.held)]
                leaves.append(self._grown(last, gained, pairs, depth) if gained else last)
                start, old_leaves = len(previous.held) + len(gained), []
            else:
                start = len(previous.held) - sum([len(leaf.held) for leaf in old_leaves])
        if rest := held[start:]:
            self.in_chat = True
            runs = regroup(rest, old_leaves, reusable, stride=2 if pairs else 1)
            kept = set(runs)
            hints = _hints([leaf for leaf in old_leaves or old[0][-1:] if leaf not in kept])
            leaves += [
                run
                if type(run) is Capture
                else self._leaf(rest[run.start : run.stop], hints, pairs, depth)
                for run in runs
            ]
        taken = stack(shape, held, leaves, old)
        taken.joint = joint
        return taken

    def _leaf(
        self, held: tuple[Any, ...], hints: dict[Any, Capture], pairs: bool, depth: int
    ) -> Capture:
        leaf = self._small(PLAIN["chunk"], held, hints, pairs, depth)
        is_checked = self.recheck or not (hints or self.added)
        if is_checked and leaf.inner and leaf.inner[0].mutability is _PLAIN_DATA:
            # Later, each message would first have to be compared with its box.
            leaf.check = MutationCheck([leaf], is_fresh=True)
        return leaf

    def _grown(self, leaf: Capture, gained: tuple[Any, ...], pairs: bool, depth: int) -> Capture:
        """A chunk that is `leaf`, which has not changed, with more items."""
        more = self._leaf(gained, _NO_HINTS, pairs, depth)
        old, new = leaf.value, more.value
        assert type(old) is Box
        assert type(new) is Box
        parts, weight = old.parts + new.parts, old.weight + new.weight - BOX_WEIGHT
        box = Box(old.shape, len(parts), parts, weight, old.exact and new.exact)
        taken = Capture(None, box, leaf.held + gained, [*leaf.inner, *more.inner])
        if leaf.check:
            taken.check = MutationCheck([leaf, more])
        return taken


def _is_message(live: object) -> bool:
    splitter = splitter_of(type(live))
    return splitter is not None and splitter.is_message


def _guard(record: Box, held: tuple[Any, ...]) -> None:
    """Learn the secrets that a record's fields name, and withhold the fields that it excludes."""
    named, excluded = private_fields(record.shape)
    for at in named:
        learn_named(record.shape.fields[at], held[at])
    if excluded:
        record.parts = tuple(
            withheld_box(part)
            if at in excluded and part is not None and kind_of(part) not in ("opaque", "withheld")
            else part
            for at, part in enumerate(record.parts)
        )


@functools.lru_cache(maxsize=4096)
def _named(shape: Shape, name: str) -> Shape:
    return Shape(shape.kind, shape.name, shape.fields, name, shape.cls)


def _bytes_in(live: Any) -> int:
    """Roughly what it adds to an ordinary object, told before it is taken apart."""
    cls = type(live)
    if cls in (bytes, bytearray):
        return len(live)
    if cls.__name__ == "ndarray":
        return int(live.nbytes)
    return _PART_BYTES * (4 + len(live) if cls in (list, tuple, dict, set, deque) else 4)


def _hints_in(previous: Capture) -> dict[Any, Capture]:
    return _hints(previous.inner[-1:] if previous.levels else [previous])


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
        and a.identity == b.identity
        and len(a.parts) == len(b.parts)
        and all(map(identical, a.parts, b.parts))
    )
