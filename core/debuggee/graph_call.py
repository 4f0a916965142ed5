"""The debugger's controller for one graph call: it stops the call, and starts it again."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from graphdbg.core.debuggee.call_recorder import CallRecorder
from graphdbg.core.debuggee.editing.settings import edited_call
from graphdbg.core.debuggee.gate import Gate, Turns
from graphdbg.core.debuggee.replay.retries import Retry, retries_in
from graphdbg.core.debuggee.seed import Resumption, outcome_of
from graphdbg.core.debuggee.steered_calls import SteeredCalls
from graphdbg.core.events import Moment
from graphdbg.core.protocol import Stop
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Cursor, end_of
from graphdbg.core.tap import (
    RUNNING_TASK,
    Call,
    Controller,
    Outcome,
    ReportKind,
    Restart,
    Seed,
    Tap,
    Target,
    Writes,
)
from graphdbg.core.values.storage import HEAVY

if TYPE_CHECKING:
    from graphdbg.core.debuggee.host import Host

_WAIT_FIRST = frozenset({"commit", "plan", "task_start", "end"})
"""These reports wait out a stop. A task that was running when it came still reports its end."""


class GraphCall(Controller):
    """A graph call under the debugger. It decides from what its `recorder` has just recorded."""

    def __init__(
        self,
        host: Host,
        gate: Gate,
        recorder: CallRecorder,
        parent: GraphCall | None = None,
        *,
        resumption: Resumption | None = None,
        memory: Seed | None = None,
        amended: Call | None = None,
    ) -> None:
        """It starts from `resumption`, or else from its input, with `memory` as its thread."""
        self.host, self.gate, self.recorder, self.parent = host, gate, recorder, parent
        self.resumption, self.amended = resumption, amended
        self.is_fork = not recorder.by_script and bool(resumption or memory)
        self.clock, self.streams = gate.clock, host.launch.stream_tokens
        self.frame = resumption.call_state.frame if resumption else recorder.place.frame
        self.turns = Turns()
        self.running: list[int] = []
        """The tasks that are past their start, and have yet to end."""
        self._log, self._events, self._memory = host.log, recorder.events, memory
        self._call = amended or recorder.call
        self._restart: Restart | None = None
        self._alarm: str | None = None
        self._edited_writes: dict[int, Outcome] = {}
        self.retries: dict[str, Retry] = {}
        """The tasks that are about to be run again after a failure."""
        recorder.follow_calls = lambda _, key, node: SteeredCalls(self, key, node)
        self.stand_in: Callable[[int], Outcome | None] | None = None
        """Offline, it gives the outcome of a task that is not to run."""
        if host.offline:
            recorder.follow_calls = host.offline(self)

    @property
    def tap(self) -> Tap:
        return Tap([self.recorder], self)

    # Restarts

    @property
    def is_unwinding(self) -> bool:
        return self._restart is not None or (self.parent is not None and self.parent.is_unwinding)

    def check(self) -> None:
        """Raise `Restart` if the user has left this start behind."""
        if self.parent:
            self.parent.check()
        if self._restart:
            self.host.script_state.check()
            raise Restart(self._restart.controller)

    def restart(self, resumption: Resumption | None) -> None:
        """Unwind at the next report, then start from `resumption`, or with None not at all."""
        self.resumption, self._restart = resumption, Restart(self if resumption else None)
        for call in list(self.gate.calls.values()):
            if call.is_unwinding:
                call.recorder.is_muted = True
                call.turns.open(everyone=True)
                if call is not self or resumption is None:
                    del self.gate.calls[call.frame]

    # Decisions

    def seed(self) -> Seed | None:
        with self._log.lock:
            if self.parent:
                self.parent.check()
            self._restart, self.turns, self.running, self._edited_writes = None, Turns(), [], {}
            self.skips_cache = bool(self.gate.branch) or self.host.launch.thread is not None
            self.recorder.is_muted, self.recorder.place.branch = False, self.gate.branch
            if self.parent is None:
                tip = end_of(self.gate.branch)
                call = edited_call(self._log.recording, self._call, self.frame, tip)
                self.amended = call if self.amended or call is not self._call else None
            if self.resumption is None:
                self.host.stores.call_starts(self)
                return self._memory
            seed = self.resumption.seed
            self.retries = retries_in(self._log.recording, self.resumption, self.gate.branch)
            self.recorder.go_on_from(self.resumption.call_state, seed.snapshot if seed else None)
            self.host.stores.call_starts(self)
            if seed is None:
                return self._memory
            disabled, found = self.host.launch.disabled_rules, self.resumption.findings
            self.recorder.to_note = [each for each in found if each.rule not in disabled]
            progress = self.resumption.call_state.progress
            return seed._replace(was_paused=progress.halted and not progress.failed)

    def found(self, step: int, values: Mapping[str, Any]) -> None:
        with self._log.lock:
            self.host.memories.note(self.recorder.place, step, values)

    def recall(self, task: int) -> Outcome | None:
        outcome = self.resumption.outcomes.get(self._key(task)) if self.resumption else None
        return self.stand_in(task) if self.stand_in and not outcome else outcome

    def answers(self, task: int) -> Sequence[Any] | None:
        return self.resumption.answers.get(self._key(task)) if self.resumption else None

    def answer_counts(self, task: int, position: int, question: Any) -> bool:
        with self._log.lock:
            start = self.resumption
            return start is None or start.answer_counts(self._key(task), position, question)

    def turn(self, task: int) -> Future[None] | None:
        with self._log.lock:
            self.check()
            is_one_of_many = len(self._events.tasks) > 1 and not self._events.is_spawned(task)
            return self.turns.take(task) if self.gate.stepping and is_one_of_many else None

    def amend_writes(self, task: int, writes: Writes) -> Writes | None:
        return edited.writes if (edited := self._edited_writes.get(task)) else None

    def amend_targets(self, task: int) -> Sequence[Target] | None:
        return edited.targets if (edited := self._edited_writes.pop(task, None)) else None

    def capture_of(self, field: str, value: Any) -> Any:
        taken = self._events.capture_of(field, value)
        # A saver outlives the recording, which is where a heavy capture's texts are kept.
        return taken if getattr(taken and taken.value, "weight", 0) <= HEAVY else None

    # Stops

    def around(self, kind: ReportKind, task: int | None, report: Callable[[], None]) -> None:
        with self._log.lock:
            if self._restart or self.parent:
                self.check()
            if self.gate.stopped and kind in _WAIT_FIRST:
                self.gate.wait(self)
            self.recorder.place.branch = self.gate.branch
            last, progress = self.recorder.moment, self._events.progress
            report()
            if task in self.running:
                self.running.remove(task)
            moment = self.recorder.moment
            if kind == "detail" or moment is last or moment is None:
                return
            if task is None:
                self._after_step_report(kind, moment, progress)
            else:
                self._after_task_report(kind, moment, task)

    def _after_task_report(self, kind: ReportKind, moment: Moment, task: int) -> None:
        key = self._key(task)
        if kind == "task_start":
            self.stop_if_due(moment)
            # The last commit is safe from whatever the task does to the process.
            self._log.flush()
            self._events.restart_timer(task)
            self.running.append(task)
            self.host.task_starts(key)
            return
        if kind == "task_end":
            reported = self._events.progress.finished[key]
            if self.running:  # A sibling could take the process down.
                self._log.flush()
            self.stop_if_due(moment)
            if self._events.progress.finished.get(key, reported) is not reported:
                self._edited_writes[task] = outcome_of(self._events.progress, key)
        self.turns.give_back(task)

    def _after_step_report(self, kind: ReportKind, moment: Moment, progress: Progress) -> None:
        if alarms := self.recorder.alarms:
            self._alarm = self._alarm if self.gate.goal.kind == "finish" else alarms[-1]
            alarms.clear()
        if kind == "plan":
            self.stop_if_due(moment)
        elif kind == "commit":
            self._after_commit(moment, progress)
        else:
            self._after_end(moment)

    def _after_commit(self, moment: Moment, progress: Progress) -> None:
        self.resumption, self.turns, self.retries = None, Turns(), {}
        stop = self.gate.stop_at(moment)
        if progress.waiting_edits and progress is not self._events.progress:
            cursor, refusal = self.host.apply_waiting(moment, progress.waiting_edits)
            if refusal:
                stop = Stop(cursor, "problem", refusal)
            elif stop:
                stop = stop._replace(cursor=cursor)
        self._stop(moment, stop)
        if self.frame in self.gate.edited:
            self.host.restart_edited(self.gate)
            self.check()

    def _after_end(self, moment: Moment) -> None:
        if self.parent is None:
            self.host.run_ended(self.recorder, moment)
        if self.recorder.returns:
            self.stop_if_due(moment)
        else:
            self.gate.stop(Stop(Cursor(moment.id, self.gate.branch)))
        self.gate.calls.pop(self.frame, None)
        if self.parent is None and self.recorder.by_script:
            self.host.script_state.call_returned()

    def stop_if_due(self, moment: Moment) -> None:
        if self._restart or self.parent or self._alarm or not self.gate.passes(moment):
            self._stop(moment, self.gate.stop_at(moment))

    def _stop(self, moment: Moment, stop: Stop | None) -> None:
        """Stop here, or for a grave finding, and wait while any call holds the gate shut."""
        if self._alarm and not self.gate.stopped and moment.phase == "plan":
            stop = stop or Stop(Cursor(moment.id, self.gate.branch))
            stop, self._alarm = stop._replace(kind="finding", reason=self._alarm), None
        if stop:
            self.gate.stop(stop)
        self.gate.wait(self, stop.cursor.moment if stop else moment.id)

    def _key(self, task: int) -> str:
        return self._events.tasks[task].key


def debugged_task() -> tuple[GraphCall, int] | None:
    """The task that is running in this context, if its call is being debugged."""
    running = RUNNING_TASK.get()
    if running and isinstance(call := running[0].controller, GraphCall):
        return call, running[1]
    return None
