"""A shortcut for capturing a chat message that is a new object with the content of an old one.

A checkpointer rebuilds a thread's whole chat for each turn. Taking all its messages apart again
would be most of what recording costs, so each is looked up by its bytes, and gets the same box.
"""

from __future__ import annotations

from typing import Any

from graphdbg.core.values.captured import Capture
from graphdbg.core.values.decompose import Mutability
from graphdbg.core.values.message_boxes import box_of, content_of
from graphdbg.core.values.scrubbing import SCRUBBERS
from graphdbg.core.values.tree import Box, Shape

_ROOM = 8 * 2**20
_LATEST = 32
_MOST_SHAPES = 1024
_PLAIN_DATA = Mutability.PLAIN_DATA


class KnownMessages:
    """The boxes of the latest plain messages, by their bytes."""

    def __init__(self) -> None:
        self._of_chats: dict[bytes, Box] = {}
        self._size = 0
        self._latest: dict[bytes, Box] = {}
        """Others come again at once, in the chat that gains them, or never."""
        self._given: dict[Shape, set[str]] = {}
        """The fields that were set, which the bytes do not tell."""

    def capture(self, live: Any, *, in_chat: bool) -> Capture | None:
        """None unless the message is plain."""
        if not (content := content_of(live)):
            return None
        box = self._of_chats.get(content) or self._latest.get(content)
        shape, given = box.shape if box else None, live.__pydantic_fields_set__
        if not (box and shape and type(live) is shape.cls and self._given.get(shape) == given):
            if (box := box_of(live)) is None:
                return None
            if in_chat:
                self._keep(content, box)
            if len(self._latest) > _LATEST:
                self._latest = {}
            # The bytes tell which parts are held elsewhere too, as the box now holds some.
            self._latest[content := content_of(live)] = box
            if box.shape not in self._given:
                if len(self._given) > _MOST_SHAPES:
                    self.clear()
                self._given[box.shape] = set(given)
        return _whole(live, box, content)

    def clear(self) -> None:
        self._of_chats, self._latest, self._given, self._size = {}, {}, {}, 0

    def _keep(self, content: bytes, box: Box) -> None:
        if self._size > _ROOM:
            self.clear()
        self._of_chats[content] = box
        self._size += len(content)


KNOWN_MESSAGES = KnownMessages()


def capture_message(live: Any, *, in_chat: bool) -> Capture | None:
    """None unless it is plain. Only a process that records keeps messages beyond their runs."""
    if SCRUBBERS:
        return KNOWN_MESSAGES.capture(live, in_chat=in_chat)
    box = box_of(live)
    return _whole(live, box, content) if box and (content := content_of(live)) else None


def _whole(live: Any, box: Box, content: bytes) -> Capture:
    taken = Capture(live, box, (), (), _PLAIN_DATA)
    taken.content = content
    return taken
