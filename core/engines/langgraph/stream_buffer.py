"""A buffer that holds stream chunks across a restart.

LangGraph queues a chunk and yields it later, so a restart would lose the last ones and repeat
the values. And `invoke` collects every interrupt that it sees, so one must not reach it before
the debugger has had its chance to answer. Any other reader gets a question as soon as it is asked.
"""

from __future__ import annotations

from collections import deque
from typing import Any

from graphdbg.core.engines.langgraph import private_api

Chunk = tuple[tuple[str, ...], str, Any]
"""Namespace, stream mode and payload."""


class StreamBuffer:
    """Lies between the loops of one call and its reader, who gets each chunk once."""

    def __init__(self, *, holds_interrupts: bool) -> None:
        self._holds_interrupts = holds_interrupts
        self._parent: Any = None
        self._queue: Any = None
        self._send: Any = None
        self._namespace: tuple[str, ...] = ()
        self._carried: list[Chunk] = []
        self._held: list[Chunk] = []
        # At most two are unread at a time, and the one before them is what the caller last saw.
        self._values: deque[Chunk] = deque(maxlen=3)
        self._may_repeat = False
        self._relayed: Chunk | None = None
        """The last values sent. A parent's stream has them even if the caller does not."""

    def connect(self, queue: Any, stream: Any, parent: Any, namespace: tuple[str, ...]) -> Any:
        """Return a loop's new stream. `stream` feeds `queue`, and `parent` if that listens."""
        self._queue, self._send, self._parent, self._namespace = queue, stream, parent, namespace
        for chunk in self._carried:
            if chunk[1] in queue.modes:
                queue(chunk)
        self._carried = []
        return private_api.StreamProtocol(self._put, stream.modes)

    def restart(self) -> None:
        if self._queue is None:
            return
        unread = [*private_api.unread_chunks(self._queue), *self._held]
        self._carried = [c for c in unread if not (self._is_values(c) or _is_interrupt(c))]
        while self._values and any(chunk is self._values[-1] for chunk in unread):
            self._values.pop()
        self._queue, self._held, self._may_repeat = None, [], True

    def release(self) -> None:
        held, self._held = self._held, []
        for chunk in held:
            self._queue(chunk)

    def _put(self, chunk: Chunk) -> None:
        is_interrupt = _is_interrupt(chunk)
        if self._held or (self._holds_interrupts and is_interrupt):
            if chunk[1] in self._queue.modes:
                self._held.append(chunk)
            if self._parent and chunk[1] in self._parent.modes:
                self._parent(chunk)
            return
        if self._is_values(chunk) and not is_interrupt:
            may_repeat, self._may_repeat = self._may_repeat, False
            if may_repeat and self._values and _same(self._values[-1][2], chunk[2]):
                return
            self._values.append(chunk)
            relayed, self._relayed = self._relayed, chunk
            if may_repeat and relayed and _same(relayed[2], chunk[2]):
                if "values" in self._queue.modes:
                    self._queue(chunk)
                return
        self._send(chunk)

    def _is_values(self, chunk: Chunk) -> bool:
        return chunk[1] == "values" and chunk[0] == self._namespace


def _is_interrupt(chunk: Chunk) -> bool:
    _, mode, payload = chunk
    return (
        mode in ("values", "updates") and type(payload) is dict and private_api.INTERRUPT in payload
    )


def _same(seen: Any, new: Any) -> bool:
    try:
        # Equality alone would hide an edit of 1 to True.
        return bool(seen == new) and repr(seen) == repr(new)
    except Exception:
        return False
