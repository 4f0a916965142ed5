"""What a recording calls each class of event, and which it stops at or indexes."""

from __future__ import annotations

from typing import NamedTuple

from graphdbg.core import events
from graphdbg.core.events import Phase


class EventKind(NamedTuple):
    """How a class of event is named, stopped at and indexed."""

    name: str
    """In recordings and in JSON output."""
    phase: Phase | None = None
    """Set for the events at which the cursor stops, beside the end of a run."""
    rare: bool = False
    """Recordings have an index of these, so changing it changes their format."""


KINDS: dict[type, EventKind] = {
    events.RunStarted: EventKind("run_start", rare=True),
    events.RunEnded: EventKind("run_end", rare=True),
    events.Exited: EventKind("exit", rare=True),
    events.Edited: EventKind("edit", rare=True),
    events.Printed: EventKind("output", rare=True),
    events.Streamed: EventKind("token", rare=True),
    events.CallStarted: EventKind("call_start", "call_start", rare=True),
    events.CallEnded: EventKind("call_end", "call_end", rare=True),
    events.StoreUsed: EventKind("store", rare=True),
    events.AttemptFailed: EventKind("attempt"),
    events.Planned: EventKind("plan", "plan"),
    events.TaskStarted: EventKind("task_start", "task_start"),
    events.TaskFinished: EventKind("task_end", "task_end"),
    events.Committed: EventKind("commit", "commit"),
    events.Routed: EventKind("route"),
    events.Merged: EventKind("merge"),
    events.Interrupted: EventKind("interrupt"),
    events.Answered: EventKind("answer"),
    events.Failed: EventKind("error"),
}
NAMES = {cls: kind.name for cls, kind in KINDS.items()}
PHASES = {cls: kind.phase for cls, kind in KINDS.items() if kind.phase}
