"""Values rebuilt for a run to go on with: what was one object is one again."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from graphdbg.core.values.capture import capture
from graphdbg.core.values.decompose import CONTAINERS, is_constant, splitter_of
from graphdbg.core.values.objects import alive, is_used_by_functions, named_object
from graphdbg.core.values.restore import Builder, RestoreError
from graphdbg.core.values.scrubbing import masks_in
from graphdbg.core.values.stand_in import StandIn
from graphdbg.core.values.tree import RECORDS, Box, Value, same, text_of


class Revival(Builder):
    """The rebuilding of all the values that go together, such as a state and its Sends.

    An ordinary object that still exists and has not changed is used itself, since the program may
    hold it elsewhere or compare it with `is`. One that has changed is rebuilt as it was, unless it
    is a global that functions use: a copy would part the state from what they see.
    """

    keeps_sharing = True

    def __init__(
        self,
        *,
        lenient: bool = False,
        private: Collection[int] = (),
        shared: dict[Box, Any] | None = None,
    ) -> None:
        """If `lenient`, what cannot be had is left as it is shown.

        An object whose identity is `private` is always a copy, which the caller may change.
        """
        super().__init__(imports=True, shared=shared)
        self.unset: dict[str, None] = {}
        """The fields that were left out."""
        self.as_they_are: dict[str, None] = {}
        """The mutable objects that could only be taken as they are now."""
        self.masks: list[str] = []
        """Those that were left in place."""
        self._lenient = lenient
        self._private = private
        self._name = ""

    def restore(self, value: Value, name: str = "") -> Any:
        self._name = name if name and name[0] != "." else self._name
        return super().restore(value, name)

    def capture(self, live: object) -> Value:
        """Capture it again, with the identities that it was rebuilt from."""
        identities = {id(made): identity for identity, made in self.objects.items()}
        return capture(live, identities=identities).value

    def text(self, masked: str) -> str:
        text = super().text(masked)
        self.masks += (masks := masks_in(text))
        if masks and not self._lenient:
            raise RestoreError(
                "holds a secret, which a recording never keeps. It is put back by itself if it is"
                " in the environment"
            )
        return text

    def missing(self, box: Box, reason: str) -> Any:
        return StandIn(box, {}) if self._lenient else super().missing(box, reason)

    def kept(self, box: Box) -> Any:
        live = super().kept(box)
        # A lock has no past to go back to.
        is_timeless = is_constant(type(live)) or type(live).__module__ == "_thread"
        if box.kind == "opaque" and not is_timeless and type(live) is not StandIn:
            self._note(text_of(box.parts[0]))
        return live

    def build(self, box: Box) -> Any:
        if (
            box.shape.kind in ("object", "table")
            and box.identity not in self.objects
            and box.identity not in self._private
            and (found := self._original(box)) is not None
        ):
            return found
        return super().build(box)

    def _original(self, box: Box) -> Any:
        name = box.shape.note
        itself, named = alive(box.identity), named_object(name) if name else None
        candidate = named if itself is None else itself
        if candidate is None or type(candidate).__name__ != box.shape.title.rpartition(".")[2]:
            return None
        inside: dict[int, Any] = {}
        if same(capture(candidate).value, box):
            _pair_up(box, candidate, inside)
            is_taken = any(
                self.objects.get(each, live) is not live for each, live in inside.items()
            )
            if is_taken or not inside.keys().isdisjoint(self._private):
                return None
        elif candidate is named and is_used_by_functions(name):
            inside = {box.identity: named} if box.identity else {}
            self._note(f"the global `{name.partition(':')[2]}`")
        else:
            return None
        self.objects |= inside
        return candidate

    def _note(self, what: str) -> None:
        self.as_they_are[f"{what} in `{self._name}`"] = None


def _pair_up(box: Value, live: Any, found: dict[int, Any]) -> None:
    """Find the object for each identity in a box, given a live value with the same content."""
    if type(box) is not Box or box.identity in found:
        return
    if box.identity:
        found[box.identity] = live
    if box.kind != "table" and (box.kind in RECORDS or box.kind in CONTAINERS):
        splitter = splitter_of(type(live))
        assert splitter
        for part, held in zip(box.flat(), splitter.split(live)[1], strict=True):
            _pair_up(part, held, found)
