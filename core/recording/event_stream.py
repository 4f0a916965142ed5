"""The debugger's events as a stream, for a program that runs without the debugger."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphdbg.core.events import (
    Event,
    Moment,
    RunStarted,
)
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.recording.event_builder import EventBuilder
from graphdbg.core.tap import (
    Tap,
)
from graphdbg.core.topology import Topology
from graphdbg.core.values.capture import capture
from graphdbg.core.values.restore import restore


class _Stream(EventBuilder):
    def __init__(self, topology: Topology, emit: Callable[[Event], None]) -> None:
        super().__init__(TopologyIndex(topology))
        self._emit = emit

    def emit(self, event: Event) -> None:
        self.progress.add(Moment(0, 0, 0, 0, -1, None, 0, 0, None, 0, (), event))
        self._emit(_revive(event))


def narrate(topology: Topology, emit: Callable[[Event], None], input: Any = None) -> Tap:
    """Return a tap that emits one call's events, holding copies of the values as they were."""
    stream = _Stream(topology, emit)
    stream.emit(RunStarted(capture(input).value))
    return stream


def _revive(part: Any) -> Any:
    if not isinstance(part, tuple):
        return restore(part)
    members = map(_revive, part)
    return type(part)(*members) if hasattr(part, "_fields") else tuple(members)
