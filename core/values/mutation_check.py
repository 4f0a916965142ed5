"""The check that nothing in a captured value has been changed in place, by identity and in bulk."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from operator import attrgetter, is_
from typing import TYPE_CHECKING, Any

from graphdbg.core.values.decompose import Mutability
from graphdbg.core.values.message_boxes import is_unchanged, references_of

if TYPE_CHECKING:
    from graphdbg.core.values.captured import Capture
    from graphdbg.core.values.references import References

_WORTH_A_PROOF = 64
_WORTH_ADDRESSES = 200
_PLAIN_DATA = Mutability.PLAIN_DATA
_DICT_VALUES: type = type({}.values())
_flatten = chain.from_iterable
_attributes: Callable[[Any], dict[str, Any]] = attrgetter("__dict__")


class MutationCheck:
    """Every mutable object under some captures with what it held, in flat lists to compare."""

    __slots__ = (
        "attributes",
        "empty",
        "items",
        "messages",
        "objects",
        "others",
        "passes",
        "proof",
        "sizes",
        "views",
    )

    def __init__(self, roots: Iterable[Capture], *, is_fresh: bool = False) -> None:
        """It `is_fresh` if none of the program's code has run since they were captured."""
        self.empty: list[Any] = []
        self.views: list[Any] = []
        self.sizes: list[int] = []
        self.items: list[Any] = []
        self.objects: list[Any] = []
        self.attributes: list[Any] = []
        self.others: list[Capture] = []
        self.messages: References | None = None
        """What the plain messages hold."""
        self.passes = 0
        self.proof: References | None = None
        pending, seen, messages = list(roots), set(), []
        while pending:
            if (taken := pending.pop()).mutability is _PLAIN_DATA:
                messages.append(taken)
            elif taken not in seen:
                seen.add(taken)
                if taken.check:
                    self._absorb(taken.check)
                elif self._add(taken):
                    pending.extend(taken.inner)
                else:
                    self.others.append(taken)
        if messages and (is_fresh or all(map(is_unchanged, messages))):
            self._add_messages(references_of(messages))
        elif messages:
            self.empty.append(True)  # One has changed already, so the check can never hold.

    def _add_messages(self, references: References) -> None:
        self.messages = self.messages + references if self.messages else references

    def _absorb(self, other: MutationCheck) -> None:
        self.empty += other.empty
        self.views += other.views
        self.sizes += other.sizes
        self.items += other.items
        self.objects += other.objects
        self.attributes += other.attributes
        self.others += other.others
        if other.messages:
            self._add_messages(other.messages)

    def _add(self, taken: Capture) -> bool:
        live, held, mutability = taken.live, taken.held, taken.mutability
        if taken.levels or mutability is Mutability.UNKNOWN or mutability is Mutability.CONTENT:
            return False
        if mutability is Mutability.ATTRIBUTES:
            self.objects.append(live)
            self.attributes += held
            if (extra := _extra_fields(live)) is not None:
                self.empty.append(extra)
        elif mutability is not Mutability.NONE and not held:
            self.empty.append(live)
        elif mutability is Mutability.ITEMS:
            self.views.append(live)
            self.sizes.append(len(held))
            self.items += held
        elif mutability is Mutability.PAIRS:
            self.views += live, live.values()
            self.sizes += [len(held) // 2] * 2
            self.items += held[::2] + held[1::2]
        return True

    def holds(self) -> bool:
        if self.messages and not self.messages.unchanged():
            return False
        is_listed = self.views or self.objects or self.empty
        if is_listed and not (self.proof and self.proof.unchanged()):
            if not self._holds_each():
                return False
            # What has stayed the same twice, as the start of a chat has, will be checked again.
            self.passes += 1
            if self.passes > 1 and len(self.attributes) + len(self.items) >= _WORTH_A_PROOF:
                self.proof = self._references()
        return not self.others or all(taken.unchanged() for taken in self.others)

    def _holds_each(self) -> bool:
        if any(self.empty) or list(map(len, self.views)) != self.sizes:
            return False
        if self.views and not same_objects(list(_flatten(self.views)), self.items):
            return False
        attributes: list[Any] = list(_flatten(map(dict.values, map(_attributes, self.objects))))
        return same_objects(attributes, self.attributes)

    def _references(self) -> References:
        # Imported here because ctypes is slow to load.
        from graphdbg.core.values.references import References

        # Each object comes before its `__dict__`, which shows that to be the same one still.
        records = _flatten(zip(self.objects, map(_attributes, self.objects), strict=True))
        sized = [view for view in self.views if type(view) is not _DICT_VALUES]
        return References([*records, *self.empty, *sized], sized)


class JointCheck:
    """One check of many chunks. A single pass over a long chat takes half as long as one each."""

    __slots__ = ("_messages", "_others", "count")

    def __init__(self, chunks: Sequence[Capture]) -> None:
        self.count = len(chunks)
        self._others: list[Capture] = []
        parts = []
        for chunk in chunks:
            own = chunk.check
            if own and own.messages and not (own.views or own.objects or own.empty or own.others):
                parts.append(own.messages)
            elif chunk.inner:
                self._others.append(chunk)
        self._messages = _sum(parts) if parts else None

    def holds(self) -> bool:
        if self._messages and not self._messages.unchanged():
            return False
        return not self._others or all(chunk.unchanged() for chunk in self._others)


def _sum(parts: list[References]) -> References:
    """By halves, since each addition copies both sides."""
    half = len(parts) // 2
    return _sum(parts[:half]) + _sum(parts[half:]) if half else parts[0]


def _extra_fields(record: object) -> dict[str, Any] | None:
    return (
        getattr(record, "__pydantic_extra__", None)
        if hasattr(type(record), "__pydantic_extra__")
        else None
    )


def same_objects(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and starts_with(a, b)


def starts_with(items: Sequence[Any], start: Sequence[Any]) -> bool:
    """Whether the first of `items` are the very objects in `start`."""
    if len(start) < _WORTH_ADDRESSES:
        return len(items) >= len(start) and all(map(is_, items, start))
    from graphdbg.core.values.references import addresses

    # Names keep the tuples, and so their items, alive for the comparison.
    items, start = tuple(items), tuple(start)
    return addresses(items).startswith(addresses(start))
