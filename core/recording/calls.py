"""The model, tool, retriever and HTTP calls in a recording, each as its start with its end."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from graphdbg.core.events import CallEnded, CallStarted, Moment
from graphdbg.core.recording.filters import matching
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.values.storage import DamagedError


class RecordedCall(NamedTuple):
    """One call as a branch has it. Branches that fork while it is open each end it their way."""

    start: Moment[CallStarted]
    end: Moment[CallEnded] | None = None

    @property
    def number(self) -> int:
        return self.start.event.number

    @property
    def is_cut_off(self) -> bool:
        """Whether it was cancelled, or outlived its task."""
        return self.end is None or getattr(self.end.event.failure, "type", "") == "CancelledError"

    @property
    def names(self) -> dict[str, Any]:
        """What an expression about it can read."""
        return {"request": self.request} | ({"reply": self.reply} if self.end else {})

    @property
    def request(self) -> Any:
        """As it was made."""
        amended = self.end.event.request if self.end else None
        return self.start.event.request if amended is None else amended

    @property
    def reply(self) -> Any:
        return self.end.event.reply if self.end else None


def ended_at(recording: Recording, moment: int) -> RecordedCall:
    """The call that a moment ends."""
    end: Moment[Any] = recording.moment(moment)
    start: Moment[Any] = recording.moment(getattr(end.event, "start", moment))
    if type(end.event) is not CallEnded or type(start.event) is not CallStarted:
        raise DamagedError(f"moment {moment} is not the end of a call")
    return RecordedCall(start, end)


def call_moments(
    recording: Recording, at: Cursor, after: int = 0, backwards: bool = False
) -> Iterator[Moment[Any]]:
    """The starts and ends of calls on the way to a cursor."""
    return recording.select(matching(CallStarted, CallEnded), at, after, backwards)


def calls_to(
    recording: Recording, cursor: Cursor, run: int | None = None, after: int = 0
) -> list[RecordedCall]:
    """Those on the way to a cursor, of one run or of all, in the order that they started."""
    calls: dict[int, RecordedCall] = {}
    for moment in call_moments(recording, cursor, after=max(run or 0, after)):
        if run not in (None, moment.run):
            continue
        if type(moment.event) is CallStarted:
            calls[moment.id] = RecordedCall(moment)
        elif call := calls.get(moment.event.start):
            calls[call.start.id] = call._replace(end=moment)
    return list(calls.values())
