"""Which tasks of a step are being run again after a failure, and whether anything has changed."""

from __future__ import annotations

from typing import Literal

from graphdbg.core.debuggee.seed import Resumption
from graphdbg.core.events import Edited, Failed
from graphdbg.core.recording.reader import Recording, end_of

Retry = Literal["bare", "changed"]
"""After a `bare` one, the replies that a task failed on would make it fail again."""


def retries_in(recording: Recording, start: Resumption, branch: int) -> dict[str, Retry]:
    """By task. After `rerun` there are none: it starts afresh."""
    here, tip = start.call_state, end_of(branch)
    progress, round = here.progress, here.checkpoint.round if here.checkpoint else 0
    if not progress.failed or (failure := recording.last(Failed, at=tip, round=round)) is None:
        return {}
    line = [recording.branch(id) for id, _ in recording.lineage(branch)]
    labels = [each.label for each in line if each.fork >= failure.id]
    if labels[-1:] == ["rerun"]:
        return {}
    is_bare = set(labels) <= {"retry"} and not recording.last(Edited, at=tip, after=failure.id)
    # A task that only passed on a subgraph's failure must lead to that subgraph again.
    passed_on = {key for (key, _), call in start.calls.items() if call.call_state.progress.failed}
    return {
        key: "bare" if is_bare and key in progress.failed and key not in passed_on else "changed"
        for key in progress.started
        if key in progress.failed or not (key in progress.finished or key in progress.interrupted)
    }
