"""The debugger's tap on one graph call: it records, stops at gates and hands out seeds."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar, cast

from graphdbg.core.analysis.findings import Past, RuleContext
from graphdbg.core.debuggee.event_log import OutputSource
from graphdbg.core.debuggee.gate import Gate, Turns
from graphdbg.core.debuggee.secrets import conceal_fields
from graphdbg.core.debuggee.seed import Resumption, revive
from graphdbg.core.engines.interface import Graph
from graphdbg.core.events import (
    PHASES,
    Answered,
    Checkpoint,
    Committed,
    Ending,
    Event,
    Interrupted,
    Moment,
    Phase,
    Question,
    RunEnded,
    RunStarted,
    Task,
    TaskFinished,
    TaskStarted,
)
from graphdbg.core.protocol import Stop
from graphdbg.core.recording.causes import PlanCauses
from graphdbg.core.recording.event_builder import EventBuilder, changed_fields
from graphdbg.core.recording.position import CallState
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.recording.writer import WritePosition
from graphdbg.core.tap import CLOCK, Call, Outcome, Restart, Result, Seed, Snapshot, Writes
from graphdbg.core.values.capture import capture

if TYPE_CHECKING:
    from graphdbg.core.debuggee.host import Host

CURRENT: ContextVar[tuple[GraphCall, int] | None] = ContextVar("graphdbg_task", default=None)
"""The task whose code is running: the parent of any graph call, and the author of any output."""

_Method = TypeVar("_Method", bound=Callable[..., Any])


def _reported(method: _Method) -> _Method:
    """Take the lock, and unwind instead if the user has left this start behind."""

    @functools.wraps(method)
    def locked(frame: GraphCall, *arguments: Any, **named: Any) -> Any:
        with frame.log.lock:
            frame.check()
            return method(frame, *arguments, **named)

    return cast(_Method, locked)


class GraphCall(EventBuilder):
    def __init__(
        self,
        host: Host,
        gate: Gate,
        graph: Graph,
        call: Call,
        parent: GraphCall | None,
        place: WritePosition,
    ) -> None:
        super().__init__(host.registry.topology_index(graph))
        self.host, self.log, self.gate = host, host.log, gate
        self.graph, self.call, self.parent, self.place = graph, call, parent, place
        self.root: GraphCall = parent.root if parent else self
        self.by_script = False
        self.streams = host.launch.stream_tokens
        self.resumption: Resumption | None = None
        self.memory: Seed | None = None
        """The thread so far, for a call that starts from its input."""
        self.earlier: CallState | None = None
        """The unfinished frame that the engine is expected to pick up by itself."""
        self.turns = Turns()
        self.calls = Counter[str]()
        self._fate: Restart | None = None
        self._moment: Moment | None = None
        self._alarm: str | None = None
        self._past = Past()
        self._input: Any = None
        self._outer: dict[int, tuple[GraphCall, int] | None] = {}
        self._asked: dict[str, Question] = {}
        """By id, from the task that asked first. Only the root's is used."""
        self._relayed: dict[int, list[str]] = {}
        self._culprits: list[tuple[BaseException | None, int]] = []

    @property
    def layers(self) -> Sequence[int]:  # type: ignore[override]
        return self.host.layers(self.gate.branch)

    @property
    def doomed(self) -> bool:
        return self._fate is not None or (self.parent is not None and self.parent.doomed)

    def check(self) -> None:
        if self.parent:
            self.parent.check()
        if self._fate:
            raise Restart(self._fate.tap)

    def restart(self, resumption: Resumption | None) -> None:
        """Unwind at the next report, then start from `resumption`, or with None not at all."""
        self.resumption, self._fate = resumption, Restart(self if resumption else None)
        for frame in list(self.gate.frames.values()):
            if frame.doomed:
                frame.turns.open(everyone=True)
                if frame is not self or resumption is None:
                    del self.gate.frames[frame.place.frame]

    def seed(self) -> Seed | None:
        with self.log.lock:
            if self.parent:
                self.parent.check()
            if self._outer:
                CURRENT.set(next(iter(self._outer.values())))
            self._fate, self.turns, self.calls, self._outer = None, Turns(), Counter(), {}
            self._asked, self._relayed, self._culprits = {}, {}, []
            if self.resumption is None:
                return self.memory
            _, checkpoint, progress, _ = self.resumption.call_state
            self._move_to(self.resumption.call_state)
            self.checkpoint, self.progress, self.earlier = None, progress, None
            if checkpoint is None or self.resumption.seed is None:
                return self.memory
            self.enter(checkpoint, progress)
            self.take_state(self.resumption.seed.snapshot)
            return self.resumption.seed

    def recall(self, task: int) -> Outcome | None:
        return self.resumption.outcomes.get(self.tasks[task].key) if self.resumption else None

    def answers(self, task: int) -> Sequence[Any] | None:
        return self.resumption.answers.get(self.tasks[task].key) if self.resumption else None

    @property
    def running(self) -> list[int]:
        return list(self._outer)

    @_reported
    def turn(self, task: int) -> Future[None] | None:
        one_by_one = self.gate.stepping and len(self.tasks) > 1 and not self._is_spawned(task)
        return self.turns.take(task) if one_by_one else None

    def start(self, event: RunStarted) -> None:
        moment, self._input = self.log.record(self.place, event), event.input
        if self.parent:
            self.parent.progress.add(moment)
        self.place.round = self.place.frame

    @_reported
    def began(self, snapshot: Snapshot, resumed: bool) -> None:
        self.gate.wait(self)
        conceal_fields(self.graph, snapshot.values.items())
        earlier = self.earlier if resumed else None
        if earlier is None or (old := earlier.checkpoint) is None:
            super().began(snapshot, resumed)
            return
        self._move_to(earlier)
        checkpoint = self._checkpoint(snapshot, PlanCauses(), ())
        if [task.node for task in old.tasks] == [task.node for task in checkpoint.tasks]:
            # The same round goes on, with its finished tasks, subgraph calls and questions.
            self.progress = earlier.progress
            for answer in answers_in(self.call.resume, self.progress.questions):
                self.emit(answer)
            checkpoint = checkpoint._replace(tasks=_with_causes(checkpoint, old), round=old.round)
        changed = changed_fields(old.values, checkpoint.values)
        self.commit(Committed(checkpoint._replace(source="resume"), changed=changed))

    @_reported
    def planned(self) -> None:
        self.gate.wait(self)
        if not self.progress.planned:
            super().planned()
            self._gate()

    spawned = _reported(EventBuilder.spawned)
    routing = _reported(EventBuilder.routing)
    routed = _reported(EventBuilder.routed)
    merged = _reported(EventBuilder.merged)

    @_reported
    def task_started(self, task: int, input: Any) -> None:
        self.gate.wait(self)
        super().task_started(task, input)
        self._gate()
        # The last commit is safe from whatever the task does to the process.
        self.log.flush()
        self._inputs[task] = self._inputs[task][0], CLOCK.now()
        self._outer[task] = CURRENT.get()
        CURRENT.set((self, task))
        self.host.prepare(self, self.tasks[task])

    @_reported
    def task_finished(self, task: int, result: Result) -> Writes | None:
        self._leave(task)
        key = self.tasks[task].key
        if result.reused and key in self.progress.finished:
            return None
        conceal_fields(self.graph, result.writes)
        super().task_finished(task, result)
        reported = self.progress.finished[key]
        if self._inputs:  # A sibling that is still running could take the process down.
            self.log.flush()
        self._gate()
        self.turns.give_back(task)
        amended = self.progress.finished.get(key, reported)
        return None if amended is reported else [(f, revive(v, f)) for f, v in amended.writes]

    @_reported
    def task_interrupted(
        self, task: int, questions: Sequence[tuple[str, Any]], answers: Sequence[Any]
    ) -> None:
        self._leave(task)
        asked = self.root._asked
        super().task_interrupted(task, [q for q in questions if q[0] not in asked], answers)
        assert self._moment
        assert isinstance(self._moment.event, Interrupted)
        for id, value in self._moment.event.questions:
            asked[id] = Question(self._moment.id, id, value)
        self._relayed[task] = [id for id, _ in questions]
        self.turns.give_back(task)

    @_reported
    def task_failed(self, task: int, error: BaseException, result: Result | None = None) -> None:
        self._leave(task)
        conceal_fields(self.graph, result.writes if result else ())
        super().task_failed(task, error, result)
        self.turns.give_back(task)

    def token(self, text: str, message: str) -> None:
        self.log.say(source_of("token", message), text)

    @_reported
    def committed(self, snapshot: Snapshot, holds: bool) -> None:
        self.gate.wait(self)
        super().committed(snapshot, holds)

    def commit(self, event: Committed) -> None:
        before, progress = self.checkpoint, self.progress
        self.emit(event)
        moment = self._moment
        assert moment
        assert isinstance(moment.event, Committed)
        checkpoint = moment.event.checkpoint
        same_round = checkpoint.round != moment.id
        self.enter(checkpoint, progress if same_round else Progress())
        self.resumption, self.turns, self.calls = None, Turns(), Counter()
        self._asked, self._relayed, self._culprits = {}, {}, []
        if not same_round:
            self.earlier = None
        self._review(moment, before, checkpoint, progress)
        stop = None if self.gate.stopped else self.gate.judge(moment)
        if progress.waiting_edits and not same_round:
            cursor, refusal = self.host.apply_waiting(moment, progress.waiting_edits)
            stop = (
                Stop(cursor, "problem", refusal)
                if refusal
                else stop and stop._replace(cursor=cursor)
            )
        self._pass(stop)
        if self.place.frame in self.gate.edited:
            self.host.restart_edited(self.gate)
            self.check()

    @_reported
    def ended(self, status: Ending, error: BaseException | None = None) -> None:
        if status != "abandoned":
            self.gate.wait(self)
        failure = self.failure_of(error) if status == "failed" else None
        focus = self._focus(status, error)
        pending = self._pending() if status == "interrupted" and self.parent is None else ()
        returned = self.by_script or self.parent is not None or self.call.nested
        stops = self.parent is None and not self.call.nested and (not returned or bool(failure))
        self.emit(RunEnded(status, failure, pending, focus, returned), "end" if stops else None)
        assert self._moment
        self._review(self._moment, self.checkpoint, None, self.progress)
        if self.parent:
            self.parent._culprits.append((error if failure else None, focus or 0))
        else:
            self.host.run_ended(self, self._moment, error)
        if returned:
            self._gate()
        else:
            self.gate.stop(Stop(Cursor(self._moment.id, self.gate.branch)))
        self.gate.frames.pop(self.place.frame, None)

    def emit(self, event: Event, phase: Phase | None = None) -> None:
        causes = self.causes_of(event)
        if not self._is_passing(event):
            phase = phase or PHASES.get(type(event))
        self.place.branch = self.gate.branch
        self._moment = self.log.record(self.place, event, phase, causes)
        self.progress.add(self._moment)

    def _move_to(self, standing: CallState) -> None:
        graph = self.place.graph
        self.place = WritePosition.after(
            standing.checkpoint_moment, standing.checkpoint, self.gate.branch
        )
        self.place.graph = graph
        if self.parent is None:
            self.log.idle_place = self.place

    def _is_passing(self, event: Event) -> bool:
        """Whether an event that is usually a stop is none this time."""
        if type(event) is TaskStarted and self.resumption:
            # The cursor was inside the task already.
            return event.task in self.progress.running or (event.task, 0) in self.progress.calls
        # What a `Command.PARENT` carries is seen, and edited, at the end of the enclosing task.
        return type(event) is TaskFinished and event.left

    def _gate(self) -> None:
        assert self._moment
        self._pass(None if self.gate.stopped else self.gate.judge(self._moment))

    def _pass(self, stop: Stop | None) -> None:
        assert self._moment
        if self._alarm and not self.gate.stopped and self._moment.phase == "plan":
            stop = (stop or Stop(Cursor(self._moment.id, self.gate.branch)))._replace(
                kind="finding", reason=self._alarm
            )
            self._alarm = None
        if stop:
            self.gate.stop(stop)
        self.gate.wait(self, stop.cursor.moment if stop else self._moment.id)

    def _leave(self, task: int) -> None:
        self.log.poll_output()
        if task in self._outer:
            CURRENT.set(self._outer.pop(task))

    def _review(
        self,
        moment: Moment,
        before: Checkpoint | None,
        after: Checkpoint | None,
        progress: Progress,
    ) -> None:
        recording = self.log.recording
        context = RuleContext(
            recording, moment, self.topology_index, before, after, progress, self._past, self._input
        )
        for finding in self.host.inspector.review(context):
            new = self.log.recorder.note(finding, moment)
            if new and finding.stops and self.gate.goal.kind != "finish":
                self._alarm = finding.message

    def _focus(self, status: Ending, error: BaseException | None) -> int | None:
        if status not in ("failed", "interrupted") or self.checkpoint is None:
            return None
        if status == "interrupted" and self.parent is None and (pending := self._pending()):
            return self.log.recording.moment(pending[0].moment).frame
        blamed = error if status == "failed" else None
        inner = [frame for raised, frame in self._culprits if frame and raised is blamed]
        return inner[0] if inner else self.place.frame

    def _pending(self) -> tuple[Question, ...]:
        """The questions that reached this frame's tasks, in the order of the plan."""
        ids = [id for _, ids in sorted(self._relayed.items()) for id in ids]
        return tuple(self.root._asked[id] for id in dict.fromkeys(ids))


def _with_causes(checkpoint: Checkpoint, old: Checkpoint) -> tuple[Task, ...]:
    pairs = zip(old.tasks, checkpoint.tasks, strict=True)
    return tuple(known._replace(arg=task.arg) for known, task in pairs)


def answers_in(resume: Any, pending: Sequence[Question]) -> list[Answered]:
    """What a script's `Command(resume=...)` answers: the only question, or several by id."""
    if isinstance(resume, dict) and any(question.id in resume for question in pending):
        return [Answered(q.moment, capture(resume[q.id]).value) for q in pending if q.id in resume]
    return [Answered(q.moment, capture(resume).value) for q in pending[:1] if resume is not None]


def source_of(
    stream: Any, message: str = "", current: tuple[GraphCall, int] | None = None
) -> OutputSource:
    """Attribute text to the task that is running in this context."""
    frame, task = current or CURRENT.get() or (None, 0)
    if frame is None or task >= len(frame.tasks) or frame.doomed:
        return OutputSource(None, None, None, stream, message)
    return OutputSource(frame.place, *frame.tasks[task][:2], stream, message)
