"""The time for which a run waited for its user, which is no part of how long it took.

A moment has only the time of day. So each wait is noted in the recording's `about` as it ends.
"""

from __future__ import annotations

import contextlib
import time
from bisect import bisect_left
from collections.abc import Mapping

from graphdbg.core.events import Moment, StoreUsed
from graphdbg.core.recording.reader import Recording, end_of

_WAITED = "waited "
_SHORTEST_SECONDS = 0.01
"""A script of commands may stop at every step, and each wait that is noted takes a row."""


def wait_entry(recording: Recording, branch: int) -> dict[str, str]:
    """For when the user adds to a branch, or sets it running."""
    earlier = recording.walk(at=end_of(branch), backwards=True)
    steps = (each for each in earlier if each.round and not _edits_store(each))
    if (last := next(steps, None)) and (seconds := time.time() - last.time) > _SHORTEST_SECONDS:
        return {f"{_WAITED}{last.id} {branch}": f"{seconds:.4f}"}
    return {}


def _edits_store(moment: Moment) -> bool:
    return type(moment.event) is StoreUsed and moment.event.source == "edit"


class Waits:
    """Those that a recording has noted."""

    def __init__(self, recording: Recording, about: Mapping[str, str]) -> None:
        self._recording = recording
        self._waits: list[tuple[int, int, float]] = []
        for key, seconds in about.items():
            if key.startswith(_WAITED):
                with contextlib.suppress(ValueError):
                    moment, branch = map(int, key.split()[1:])
                    self._waits.append((moment, branch, float(seconds)))
        self._waits.sort()

    def between(self, start: Moment, end: Moment) -> float:
        first, last = (bisect_left(self._waits, (each.id,)) for each in (start, end))
        return sum(
            seconds
            for moment, branch, seconds in self._waits[first:last]
            if self._recording.leads_to(end.branch, moment + 1, branch)
        )
