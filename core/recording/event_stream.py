"""The debugger's events as a stream, for a program that runs without the debugger."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphdbg.core.events import Event, Moment, RunStarted
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.recording.event_builder import EventBuilder
from graphdbg.core.topology import Topology
from graphdbg.core.values.capture import capture
from graphdbg.core.values.restore import restore


def stream_events(topology: Topology, send: Callable[[Event], None], input: Any) -> EventBuilder:
    """A listener that sends one call's events, holding copies of the values as they were."""

    def emit(event: Event) -> Moment:
        send(_revive(event))
        return Moment(0, 0, 0, 0, -1, None, 0, 0, None, 0, (), event)

    events = EventBuilder(TopologyIndex(topology), emit)
    events.add(RunStarted(capture(input).value))
    return events


def _revive(part: Any) -> Any:
    if not isinstance(part, tuple):
        return restore(part)
    members = map(_revive, part)
    return type(part)(*members) if hasattr(part, "_fields") else tuple(members)
