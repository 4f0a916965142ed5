"""A shortcut for capturing a chat message that is a new object with the content of an old one.

A checkpointer rebuilds a thread's whole chat for each turn. Taking all its messages apart again
would be most of what recording costs, so each is looked up by its bytes, and gets the same box.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from graphdbg.core.values.captured import Capture
from graphdbg.core.values.chat import is_message
from graphdbg.core.values.decompose import Mutability, plain_data_of
from graphdbg.core.values.scrubbing import holds_secret
from graphdbg.core.values.tree import PLAIN, Box, Value

_ROOM = 4 * 2**20
_LARGEST = _ROOM // 64
_PLAIN_SHAPES = PLAIN["dict"], PLAIN["list"], PLAIN["str"]


class KnownMessages:
    """The boxes of the latest messages that hold only dicts, lists and scalars."""

    def __init__(self) -> None:
        self.is_used = False
        self.classes: set[type] = set()
        """Those that messages have had."""
        self._boxes: dict[Hashable, Box] = {}
        self._size = 0

    def find(self, live: Any) -> Capture | None:
        key = _key_of(live)
        if key is None or (box := self._boxes.get(key)) is None:
            return None
        held = tuple(live.__dict__.values())
        taken = Capture(live, box, held, (), Mutability.PLAIN_DATA)
        taken.content = key[-1]
        return taken

    def add(self, taken: Capture) -> None:
        box: Any = taken.value
        if box.shape.kind != "model" or box.identity or not is_message(box):
            return
        key = _key_of(taken.live) if all(map(_is_plain, box.parts)) else None
        # A secret has to be learned again from where it is, for as long as it turns up.
        if key and len(key[-1]) < _LARGEST and not holds_secret(key[-1].decode("utf-8", "ignore")):
            if self._size > _ROOM:
                self.clear()
            self.classes.add(type(taken.live))
            self._boxes[key] = box
            self._size += len(key[-1])

    def clear(self) -> None:
        self.classes, self._boxes, self._size = set(), {}, 0


def _key_of(live: Any) -> tuple[type, frozenset[str], bytes] | None:
    if live.__pydantic_extra__ or live.__pydantic_private__:
        return None
    if (content := plain_data_of(live)) is None:
        return None
    return type(live), frozenset(live.__pydantic_fields_set__), content


def _is_plain(value: Value) -> bool:
    if type(value) is not Box:
        return True
    return value.shape in _PLAIN_SHAPES and not value.identity and all(map(_is_plain, value.parts))


KNOWN_MESSAGES = KnownMessages()
