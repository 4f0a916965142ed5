"""An inert value paired with the live objects that it was taken from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphdbg.core.values.decompose import Mutability, fingerprint, splitter_of
from graphdbg.core.values.message_boxes import is_unchanged
from graphdbg.core.values.mutation_check import JointCheck, MutationCheck, same_objects
from graphdbg.core.values.tree import Box, Value

_NONE, _PLAIN_DATA = Mutability.NONE, Mutability.PLAIN_DATA
_CONTENT, _UNKNOWN = Mutability.CONTENT, Mutability.UNKNOWN


class Capture:
    """An inert `value`, with the `live` one that it was taken from.

    The rest is what it takes to tell whether `live` still matches it.
    """

    __slots__ = (
        "check",
        "content",
        "cyclic",
        "held",
        "inner",
        "joint",
        "levels",
        "live",
        "mutability",
        "reach",
        "slot",
        "value",
    )

    content: object
    """The fingerprint, where that is how a change is told."""
    joint: JointCheck | None
    """Only with `levels`: the check of the first leaves, which a list that grows hands on."""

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
        self.cyclic = False
        """Its parts may refer back to it, so they mean nothing elsewhere."""
        self.reach: Any = None
        """Kept by `sharing`."""

    def unchanged(self) -> bool:
        """Whether nothing in the live value has been changed in place."""
        if self.check is None:
            mutability = self.mutability
            if self.levels or mutability is _UNKNOWN:
                return self._same_parts() and all(map(Capture.unchanged, self.inner))
            if mutability is _NONE and not self.inner:
                return True
            if mutability is _PLAIN_DATA:
                return is_unchanged(self)
            if mutability is _CONTENT:
                return self._same_content() and all(map(Capture.unchanged, self.inner))
            if not self.inner and type(self.live) in (dict, list):
                return self._same_parts()
            self.check = MutationCheck([self])
        return self.check.holds()

    def _same_content(self) -> bool:
        try:
            return bool(fingerprint(self.live) == self.content)
        except Exception:
            return False

    def _same_parts(self) -> bool:
        splitter = splitter_of(type(self.live))
        assert splitter
        assert type(self.value) is Box
        try:
            shape, held = splitter.split(self.live)
        except Exception:
            return False
        return shape.fields == self.value.shape.fields and same_objects(held, self.held)
