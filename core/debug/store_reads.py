"""What a recorded task read from stores, in the form that an exported test gives it."""

from __future__ import annotations

from typing import Any

from graphdbg.core.events import Moment, StoreItem, StoreUsed, TaskFinished, TaskStarted
from graphdbg.core.recording.reader import Recording, end_of
from graphdbg.core.values.restore import inert


def store_reads(recording: Recording, started: Moment, branch: int) -> list[dict[str, Any]]:
    """Those of the task and the graphs that it called, less what it had written itself."""
    assert isinstance(started.event, TaskStarted)
    key, reads, written = started.event.task, [], set()
    ends = recording.walk(TaskFinished, at=end_of(branch), after=started.id, round=started.round)
    last = next((end.id for end in ends if end.event.task == key), end_of(branch).moment)
    for moment in recording.walk(
        StoreUsed, at=end_of(branch)._replace(moment=last), after=started.id
    ):
        event = moment.event
        if event.source in ("edit", "undo") or _task_in(recording, moment, started.frame) != key:
            continue
        items = [item for item in event.items if item[:2] not in written]
        asked = {event.action: event.namespace, **(inert(event.options) or {})}
        if event.writes:
            written.add(event.items[0][:2])
        elif event.action == "get":
            reads += [{"get": item[:2], "found": item.value} for item in items]
        elif event.action == "search":
            reads.append({**asked, "found": [*map(_hit, items)]})
        elif not written:
            reads.append({**asked, "found": [*event.namespaces]})
    return reads


def _task_in(recording: Recording, moment: Moment[StoreUsed], frame: int) -> str | None:
    """The task of a frame on whose behalf an operation was made."""
    if moment.frame == frame:
        return moment.event.task
    starts = map(recording.frame, recording.ancestry(moment.frame))
    return next((start.task for start in starts if start.parent == frame), None)


def _hit(item: StoreItem) -> dict[str, Any]:
    score = {} if item.score is None else {"score": item.score}
    return {"namespace": item.namespace, "key": item.key, "value": item.value, **score}
