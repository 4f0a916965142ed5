"""Close a run whose process died, so that it reads as any other failure and can be retried."""

from __future__ import annotations

import sqlite3

from graphdbg.core.events import Exited, Failed, Failure, RunEnded
from graphdbg.core.recording.position import CallState, call_state
from graphdbg.core.recording.reader import Cursor, Recording, end_of
from graphdbg.core.recording.writer import Recorder, WritePosition


def record_crash(recording: Recording, branch: int, message: str) -> Cursor | None:
    """Returns where the failure is, or None if the file can take no more."""
    tip = recording.tip(branch)
    if tip is None:
        return None
    recorder, failure = Recorder(recording), Failure("ProcessEnded", message)
    root = call_state(recording, tip.run, end_of(branch))
    place = WritePosition.after(root.checkpoint_moment, root.checkpoint, branch)
    try:
        if isinstance(tip.event, RunEnded) and not tip.path:
            last = recorder.add(place, Exited(failure), "end")
        else:
            focus = _fail_tasks(recorder, root, branch, failure)
            last = recorder.add(place, RunEnded("failed", failure, focus=focus), "end")
        recorder.flush()
    except sqlite3.Error:
        recording.connection.rollback()
        return None
    return Cursor(last.id, branch)


def _fail_tasks(recorder: Recorder, frame: CallState, branch: int, failure: Failure) -> int:
    """Fail every task that was running, and return the innermost frame that had one."""
    focus = frame.frame
    place = WritePosition.after(frame.checkpoint_moment, frame.checkpoint, branch)
    for (key, _), call in frame.progress.calls.items():
        inner = call_state(recorder.recording, call, end_of(branch))
        if key in frame.progress.running and inner.checkpoint and not inner.progress.ended:
            focus = _fail_tasks(recorder, inner, branch, failure)
    for key, started in frame.progress.running.items():
        recorder.add(place, Failed(key, getattr(started.event, "node", key), failure))
    return focus
