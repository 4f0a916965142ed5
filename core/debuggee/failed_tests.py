"""Under `graphdbg -m pytest`, the stop that a failed test makes at the end of its last run."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphdbg.core.analysis.run_summary import verdict_entries
from graphdbg.core.debuggee.error_locals import locals_of
from graphdbg.core.debuggee.pytest_watch import PytestVerdict, RunsOfTests, running_test
from graphdbg.core.events import Exited, RunOrigin
from graphdbg.core.protocol import Goal
from graphdbg.core.recording.position import call_state
from graphdbg.core.recording.reader import Cursor, end_of
from graphdbg.core.recording.writer import WritePosition

if TYPE_CHECKING:
    from graphdbg.core.debuggee.host import Host


class FailedTests:
    """A failed run is no stop, since its test may expect that. A failed test is."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._runs = RunsOfTests[int]()
        self._held_at: Cursor | None = None

    def origin(self) -> RunOrigin | None:
        """For a run that the script is starting."""
        return RunOrigin(test) if (test := running_test()) else None

    def run_ended(self, run: int) -> None:
        self._runs.add(running_test(), run)

    def test_ended(self, verdict: PytestVerdict) -> None:
        host, gate = self._host, self._host.script
        if (run := self._runs.of(verdict)) is None or host.script_state.is_quitting:
            return
        with host.log.lock:
            failure, origin = verdict.failure(), host.recording.frame(run).origin
            host.log.recorder.describe(**verdict_entries(*verdict[:2], failure, run, origin))
            if verdict.error is None:
                return
            here = call_state(host.recording, run, end_of(gate.branch))
            place = WritePosition.after(here.checkpoint_moment, here.checkpoint, gate.branch)
            host.log.flush()
            moment = host.log.record(place, Exited(failure, returned=True), "end")
            host.error_locals[moment.id] = locals_of(verdict.error)
            if (stop := gate.stop_at(moment)) is None:
                return
            self._held_at = stop.cursor
            host.runner.promise_to_work()
            gate.stop(stop)
        host.script_state.lend_thread_until(lambda: self._held_at is None)

    def go_on(self, cursor: Cursor, goal: Goal) -> bool:
        """Go on to the next test, if pytest is waiting at this cursor."""
        if cursor != self._held_at:
            return False
        gate, self._held_at = self._host.script, None
        gate.branch, gate.edited = cursor.branch, set()
        self._host.abandon_forks()
        self._host.release(gate, goal)
        return True
