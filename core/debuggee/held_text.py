"""Output and tokens on their way to a recording, held back where a secret may be half written."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from graphdbg.core.events import (
    AttemptFailed,
    Event,
    Exited,
    Failed,
    Interrupted,
    RunEnded,
    TaskFinished,
)
from graphdbg.core.values.scrubbing import ChunkScrubber, Scrubber

if TYPE_CHECKING:
    from graphdbg.core.debuggee.event_log import OutputSource

    Text = tuple[OutputSource, list[str]]

_PATIENCE_SECONDS = 0.5
"""Printed text waits no longer for its continuation, as it may be a prompt."""


class _Held(NamedTuple):
    source: OutputSource
    chunks: ChunkScrubber
    since: float


class HeldText:
    """The unfinished ends of several streams of text."""

    def __init__(self) -> None:
        self.streams: dict[tuple[object, ...], _Held] = {}

    def feed(self, scrubber: Scrubber, source: OutputSource, pieces: Sequence[str]) -> list[str]:
        """The pieces of that source that can be recorded now."""
        key = id(source.place), *source[1:]
        chunks = held.chunks if (held := self.streams.pop(key, None)) else ChunkScrubber(scrubber)
        safe = chunks.feed(pieces)
        if chunks.is_holding:
            self.streams[key] = _Held(source, chunks, time.monotonic())
        return safe

    def due(self, event: Event | None = None, *, everything: bool = False) -> list[Text]:
        """Let go of what has waited long enough, or whose author ends with `event`."""
        long_ago = time.monotonic() - _PATIENCE_SECONDS
        return [
            (held.source, self.streams.pop(key).chunks.rest())
            for key, held in list(self.streams.items())
            if everything
            or _ends(event, held.source)
            or (held.source.stream != "token" and held.since < long_ago)
        ]


def _ends(event: Event | None, source: OutputSource) -> bool:
    if isinstance(event, TaskFinished | Failed | AttemptFailed | Interrupted):
        return event.task == source.task
    return type(event) is Exited or (type(event) is RunEnded and source.task is None)
