"""What a thread, or a subgraph compiled with `checkpointer=True`, remembers on a branch."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from graphdbg.core.debuggee.event_log import EventLog
from graphdbg.core.debuggee.seed import live_values, snapshot_of
from graphdbg.core.events import RunStarted, Value
from graphdbg.core.protocol import Launch
from graphdbg.core.recording.position import CallState, call_state
from graphdbg.core.recording.reader import end_of
from graphdbg.core.recording.writer import WritePosition
from graphdbg.core.tap import Seed, Snapshot
from graphdbg.core.values.capture import capture

_NOTHING = -2, capture({}).value


class SubgraphMemories:
    """On a fork, the engine's checkpointer holds another branch's memory of a subgraph."""

    def __init__(self, log: EventLog, launch: Launch) -> None:
        self._log, self._launch = log, launch
        self._first: dict[Hashable, tuple[int, Value]] = {}
        """The step and the values that each had before this process first called it."""

    def note(self, place: WritePosition, step: int, values: Mapping[str, Any]) -> None:
        if (key := self._key(place)) not in self._first:
            self._first[key] = step, capture(dict(values)).value

    def seed(self, place: WritePosition, in_fork: bool) -> Seed | None:
        """None if the checkpointer has the right memory for a call that starts here."""
        recording, launch = self._log.recording, self._launch
        if not (in_fork or place.branch or launch.continues or launch.thread):
            return None
        cursor, key = end_of(place.branch), self._key(place)
        for moment in recording.walk(RunStarted, at=cursor, backwards=True):
            if (moment.path, recording.frame(moment.run).thread) == key:
                earlier = call_state(recording, moment.frame, cursor)
                if earlier.checkpoint:
                    self._first.setdefault(key, _NOTHING)
                    return memory_of(earlier)
        if key not in self._first and not launch.thread:
            return None
        step, values = self._first.get(key, _NOTHING)
        return Seed(Snapshot(step, live_values(values), (), {}, (), None), resumes=False)

    def _key(self, place: WritePosition) -> Hashable:
        return place.path, self._log.recording.frame(place.run).thread


def memory_of(earlier: CallState) -> Seed:
    """A seed for a new call on the thread that an earlier call left behind."""
    assert earlier.checkpoint
    checkpoint = earlier.checkpoint._replace(tasks=(), deferred=())
    return Seed(snapshot_of(checkpoint, live_values(checkpoint.values), None), resumes=False)
