"""The listener that writes one graph call to the recording. It needs no controller."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from graphdbg.core.analysis.findings import Inspector, RecentCheckpoints, RuleContext
from graphdbg.core.calls.errors import error_data
from graphdbg.core.calls.fingerprint import remember_program
from graphdbg.core.calls.hooks import install_hooks
from graphdbg.core.calls.scope import current_caller, note_effect
from graphdbg.core.clock import REAL_TIME, Clock
from graphdbg.core.debuggee.event_log import EventLog, OutputSource, TextKind
from graphdbg.core.debuggee.graphs import GraphRegistry
from graphdbg.core.debuggee.loop_watch import LOOP_WATCH
from graphdbg.core.debuggee.secrets import conceal_call, conceal_fields, is_encrypted
from graphdbg.core.debuggee.task_calls import CallUnderWay, TaskCalls
from graphdbg.core.debuggee.task_scopes import TaskScopes
from graphdbg.core.debuggee.thread_facts import thread_facts
from graphdbg.core.debuggee.unfinished import Unfinished
from graphdbg.core.engines.interface import Graph
from graphdbg.core.events import (
    Answered,
    CallEnded,
    CallStarted,
    Checkpoint,
    Committed,
    EffectKind,
    Ending,
    Event,
    Finding,
    Moment,
    Phase,
    Question,
    RunEnded,
    RunOrigin,
    RunStarted,
    Task,
    TaskFinished,
    TaskStarted,
)
from graphdbg.core.recording.causes import PlanCauses
from graphdbg.core.recording.event_builder import EventBuilder, changed_fields
from graphdbg.core.recording.kinds import PHASES
from graphdbg.core.recording.position import CallState
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.writer import WritePosition
from graphdbg.core.tap import RUNNING_TASK, Call, Snapshot, Target, TaskResult
from graphdbg.core.topology import START
from graphdbg.core.values.capture import capture


class RecordingKit(NamedTuple):
    """What the recorders of all the calls in one recording share."""

    log: EventLog
    registry: GraphRegistry
    inspector: Inspector | None
    """None where findings are left to whoever opens the file."""


class CallRecorder:
    """Records a graph call's events and its findings, as one frame of the recording.

    Make it and `start` it with the log's lock held. Its reports take the lock themselves.
    """

    def __init__(
        self,
        kit: RecordingKit,
        graph: Graph,
        call: Call,
        caller: tuple[CallRecorder, int] | None = None,
        *,
        branch: int = 0,
        clock: Clock = REAL_TIME,
        by_script: bool = True,
    ) -> None:
        """`caller` is the task that calls a subgraph. `by_script` is False for graphdbg's calls."""
        self.graph, self.call, self.by_script = graph, call, by_script
        self.parent = caller[0] if caller else None
        self.root: CallRecorder = self.parent.root if self.parent else self
        self.returns = by_script or caller is not None or call.nested
        """Whether the program gets the call's result, and goes on."""
        self.events = EventBuilder(kit.registry.topology_index(graph), self._record, clock)
        self.origin: tuple[str, int] | None = None
        """The calling task's key, and how many graphs that task had called before."""
        self.moment: Moment | None = None
        """The last one recorded."""
        self.error: BaseException | None = None
        self.alarms: list[str] = []
        """The messages of new findings that are grave enough to stop for."""
        self.to_note: list[Finding] = []
        """Findings that no rule made, to be recorded with the round's own."""
        self.may_fail = False
        """Its failure is no stop, since the test that made the call may expect it."""
        self.is_muted = False
        """Its tasks have been left behind, so what they still print is not theirs."""
        self.clock, self.log = clock, kit.log
        self.follow_calls: Callable[[CallRecorder, str, str], TaskCalls] = TaskCalls
        """Makes what follows a task's model and tool calls, given its key and node."""
        self.within: CallUnderWay | None = _enclosing_call(self.parent)
        """The tool call that it is a part of."""
        self._scopes = TaskScopes()
        if caller is None:
            install_hooks()
            remember_program()
        self._kit = kit
        self._earlier: CallState | None = None
        self._recent = RecentCheckpoints()
        self._input: Any = None
        self._reset_round()
        conceal_call(graph, call)
        if is_encrypted(graph):
            self.log.recorder.describe(encrypted="thread")
        self.place = self._first_place(caller, branch)

    def _first_place(self, caller: tuple[CallRecorder, int] | None, branch: int) -> WritePosition:
        registry, recorder = self._kit.registry, self.log.recorder
        if caller is None:
            return WritePosition(branch, registry.record(recorder, self.graph, (), self.graph))
        parent, task = caller
        key, node = parent.events.tasks[task][:2]
        self.origin, path = (key, parent._calls.get(key, 0)), (*parent.place.path, node)
        parent._calls[key] = self.origin[1] + 1
        graph = self.root.place.graph = registry.record(recorder, self.root.graph, path, self.graph)
        return WritePosition(branch, graph, parent.place.run, 0, path, parent.place.round)

    def _reset_round(self) -> None:
        self._calls: dict[str, int] = {}
        self._unfinished = Unfinished()
        self._is_restarted = False

    # Starting

    def start(
        self,
        follows: int | None = None,
        earlier: CallState | None = None,
        origin: RunOrigin | None = None,
    ) -> None:
        """Record a root call's start.

        It `follows` the last run on its thread. `earlier` is that run, if this call resumes it.
        """
        if earlier:
            self._earlier = earlier
            self.place.frame = self.place.run = earlier.frame
        self.log.idle_place = self.place
        given, identity = capture(self.call.input).value, self._kit.registry.identity(self.graph)
        event = RunStarted(given, self.call.thread, follows=follows, identity=identity)
        self._start(event._replace(origin=origin, **thread_facts(self.graph, self.call)))

    def start_nested(self) -> bool:
        """Record a subgraph call's start. Returns whether it resumes one of the same round."""
        assert self.parent
        assert self.origin
        outer, place = self.parent.events, self.place
        if (known := outer.progress.calls.get(self.origin)) is not None:
            self._earlier = self.log.call_state(known, place.branch)
            place.frame = known
        given, frame = capture(self.call.input, outer.fields_hint()).value, self.parent.place.frame
        event = RunStarted(given, self.call.thread, place.path, frame, *self.origin)
        event = event._replace(identity=self._kit.registry.identity(self.graph))
        outer.progress.add(self._start(event))
        return known is not None

    def _start(self, event: RunStarted) -> Moment:
        moment, self._input = self.log.record(self.place, event), event.input
        self.place.round = self.place.frame
        return moment

    def go_on_from(self, state: CallState, snapshot: Snapshot | None) -> None:
        """Continue a recorded frame. `snapshot` has its live values, if it has a checkpoint."""
        self._reset_round()
        self._scopes.close_all()
        self._move_to(state)
        self._earlier, self._is_restarted = None, True
        self.events.checkpoint, self.events.progress = None, state.progress
        if state.checkpoint and snapshot:
            self.events.enter(state.checkpoint, state.progress)
            self.events.take_state(snapshot)

    # Reports

    def began(self, snapshot: Snapshot, resumed: bool) -> None:
        with self.log.lock:
            conceal_fields(self.graph, snapshot.values.items())
            before = self.events.checkpoint
            if resumed and self._earlier and self._earlier.checkpoint:
                progress = self._pick_up(self._earlier, snapshot)
            else:
                progress = self.events.progress
                self.events.began(snapshot, resumed)
            self._after_commit(before, progress)

    def planned(self) -> None:
        with self.log.lock:
            if not self.events.progress.planned:
                self.events.planned()

    def spawned(self, key: str, node: str) -> None:
        with self.log.lock:
            self.events.spawned(key, node)

    def task_started(self, task: int, input: Any) -> None:
        with self.log.lock:
            self.events.task_started(task, input)
            key, node = self.events.tasks[task][:2]
            watched = None
            if self.call.is_async:
                watched = LOOP_WATCH.watch(self.events.topology_index.nodes.get(node), self.clock)
            self._scopes.open(task, self.follow_calls(self, key, node), watched)

    def attempt_failed(self, task: int, error: BaseException) -> None:
        with self.log.lock:
            self.log.poll_output()
            self.events.attempt_failed(task, error)
            self._scopes[task].next_attempt()

    def routing(self, task: int | None, state: Any) -> None:
        with self.log.lock:
            self.events.routing(task, state)
            if task is None:
                self._scopes.open(None, self.follow_calls(self, START, START))

    def routed(
        self, task: int | None, router: str, result: Any, targets: Sequence[Target] | None
    ) -> None:
        with self.log.lock:
            self.events.routed(task, router, result, targets)
            if task is None:
                self._scopes.close(None)

    def task_finished(self, task: int, result: TaskResult) -> None:
        with self.log.lock:
            self.log.poll_output()
            watched = self._scopes.close(task)
            if not (result.reused and self.events.tasks[task].key in self.events.progress.finished):
                conceal_fields(self.graph, result.writes)
                self.events.task_finished(task, result, watched.blocked if watched else None)

    def task_interrupted(
        self, task: int, questions: Sequence[tuple[str, Any]], answers: Sequence[Any]
    ) -> None:
        with self.log.lock:
            self.log.poll_output()
            self._scopes.close(task)
            root = self.root._unfinished
            self.events.task_interrupted(task, root.new_questions(questions), answers)
            assert self.moment
            root.note_asked(self.moment)
            self._unfinished.note_relayed(task, questions)

    def task_failed(
        self, task: int, error: BaseException, result: TaskResult | None = None
    ) -> None:
        with self.log.lock:
            self.log.poll_output()
            self._scopes.close(task)
            conceal_fields(self.graph, result.writes if result else ())
            # A fork inside an error handler raises it again: the object itself, or one like it.
            is_handled = any(node.handles_errors for node in self.graph.topology.nodes)
            again = capture((error, error_data(error))).value if is_handled else None
            self.events.task_failed(task, error, result, again)

    def token(self, text: str, message: str) -> None:
        self.log.say(source_of("token", message), text)

    def effect(self, kind: EffectKind, value: Any) -> None:
        note_effect(kind, value)
        if kind == "interrupt" and (running := RUNNING_TASK.get()):
            with self.log.lock:
                self.events.asked(running[1], value)

    def merged(self, tasks: Sequence[int], field: str, old: Any, update: Any, new: Any) -> None:
        with self.log.lock:
            self.events.merged(tasks, field, old, update, new)

    def committed(self, snapshot: Snapshot, holds: bool) -> None:
        with self.log.lock:
            before, progress = self.events.checkpoint, self.events.progress
            self.events.committed(snapshot, holds)
            self._after_commit(before, progress)

    def ended(self, status: Ending, error: BaseException | None = None) -> None:
        with self.log.lock:
            self.error = error
            if self._earlier and self._earlier.checkpoint and self.events.checkpoint is None:
                self._move_to(self._earlier)  # The engine refused to pick that frame up.
            self._scopes.close_all()
            failure = self.events.failure_of(error) if status == "failed" else None
            focus, pending = self._focus(status, error), self._pending(status)
            self.events.add(RunEnded(status, failure, pending, focus, self.returns))
            self._review(self.events.checkpoint, None, self.events.progress)
            if self.parent and focus:
                self.parent._unfinished.note_inner(error if failure else None, focus)

    def _record(self, event: Event) -> Moment:
        if type(event) is TaskFinished:
            # What a `Command.PARENT` carries is seen, and edited, at the end of the enclosing task.
            phase = None if event.left else PHASES[TaskFinished]
            moment = self.log.record(self.place, event, phase, self.events.causes_of(event))
        elif self._is_restarted or type(event) is RunEnded:
            moment = self.log.record(self.place, event, self._phase_of(event))
        else:
            moment = self.log.record(self.place, event, PHASES.get(type(event)))
        self.moment = moment
        return moment

    def record_call(self, event: CallStarted | CallEnded, *, is_stop: bool) -> Moment[Any]:
        """Record the start or end of a call that one of its tasks makes."""
        moment = self.log.record(self.place, event, PHASES[type(event)] if is_stop else None)
        self.events.progress.add(moment)
        if type(event) is CallEnded:
            self._review(self.events.checkpoint, None, self.events.progress, moment)
        return moment

    def _phase_of(self, event: Event) -> Phase | None:
        """The kind of stop that a run's end is, or an event of a round that has been restarted."""
        if type(event) is TaskStarted:
            progress = self.events.progress
            if event.task in progress.running or (event.task, 0) in progress.calls:
                return None  # The cursor was inside the task already.
        elif type(event) is RunEnded:
            is_root = self.parent is None and not self.call.nested
            if is_root and ((event.failure and not self.may_fail) or not self.returns):
                return "end"
        return PHASES.get(type(event))

    def _pick_up(self, earlier: CallState, snapshot: Snapshot) -> Progress:
        """Go on with the unfinished frame that the engine found in its checkpointer."""
        events, old = self.events, earlier.checkpoint
        assert old
        self._move_to(earlier)
        checkpoint = events.make_checkpoint(snapshot, PlanCauses(), ())
        if self._is_same_round(old, checkpoint):
            # The same round goes on, with its finished tasks, subgraph calls and questions.
            events.progress = earlier.progress
            for answer in answers_in(self.call.resume, events.progress.questions):
                events.add(answer)
            checkpoint = checkpoint._replace(tasks=_with_causes(checkpoint, old), round=old.round)
        progress, changed = events.progress, changed_fields(old.values, checkpoint.values)
        events.commit(Committed(checkpoint._replace(source="resume"), changed=changed))
        return progress

    def _is_same_round(self, old: Checkpoint, new: Checkpoint) -> bool:
        return [task.node for task in old.tasks] == [task.node for task in new.tasks]

    def _after_commit(self, before: Checkpoint | None, progress: Progress) -> None:
        self._reset_round()
        if self.events.progress is not progress:
            self._earlier = None
        self._review(before, self.events.checkpoint, progress)

    def _move_to(self, state: CallState) -> None:
        old = self.place
        self.place = WritePosition.after(state.checkpoint_moment, state.checkpoint, old.branch)
        self.place.graph = old.graph
        if self.parent is None:
            self.log.idle_place = self.place

    def _review(
        self,
        before: Checkpoint | None,
        after: Checkpoint | None,
        progress: Progress,
        call: Moment | None = None,
    ) -> None:
        """Record the findings of the round that has just ended, or of a `call` in it."""
        if (inspector := self._kit.inspector) is None:
            return
        moment = call or self.moment
        assert moment
        recording, index = self.log.recording, self.events.topology_index
        context = RuleContext(
            recording,
            moment,
            index,
            before,
            after,
            progress,
            self._recent,
            inspector.call_memory,
            self._input,
        )
        known, self.to_note = self.to_note, []
        for finding in (*known, *inspector.review(context)):
            if self.log.recorder.note(finding, moment) and finding.stops:
                self.alarms.append(finding.message)

    def _focus(self, status: Ending, error: BaseException | None) -> int | None:
        """The innermost frame that failed or asked."""
        if status not in ("failed", "interrupted") or self.events.checkpoint is None:
            return None
        if pending := self._pending(status):
            return self.log.frame_of(pending[0].moment)
        blamed = error if status == "failed" else None
        return self._unfinished.inner_frame(blamed) or self.place.frame

    def _pending(self, status: Ending) -> tuple[Question, ...]:
        is_waiting = status == "interrupted" and self.parent is None
        return self._unfinished.questions() if is_waiting else ()


def _enclosing_call(parent: CallRecorder | None) -> CallUnderWay | None:
    caller = current_caller()
    if parent and caller and isinstance(caller.call, CallUnderWay):
        caller.call.runs_graph()
        return caller.call
    return parent.within if parent else None


def recorded_task() -> tuple[CallRecorder, int] | None:
    """The task that is running in this context, if its call is being recorded."""
    if running := RUNNING_TASK.get():
        for listener in running[0].listeners:
            if isinstance(listener, CallRecorder):
                return listener, running[1]
    return None


def source_of(
    kind: TextKind, message: str = "", author: tuple[CallRecorder, int] | None = None
) -> OutputSource:
    """Attribute text to `author`, or else to the task that is running in this context."""
    recorder, task = author or recorded_task() or (None, 0)
    if recorder is None or task >= len(recorder.events.tasks) or recorder.is_muted:
        return OutputSource(None, None, None, kind, message)
    return OutputSource(recorder.place, *recorder.events.tasks[task][:2], kind, message)


def answers_in(resume: Any, pending: Sequence[Question]) -> list[Answered]:
    """What a script's `Command(resume=...)` answers: the only question, or several by id."""
    if isinstance(resume, dict) and any(question.id in resume for question in pending):
        return [Answered(q.moment, capture(resume[q.id]).value) for q in pending if q.id in resume]
    return [Answered(q.moment, capture(resume).value) for q in pending[:1] if resume is not None]


def _with_causes(checkpoint: Checkpoint, old: Checkpoint) -> tuple[Task, ...]:
    pairs = zip(old.tasks, checkpoint.tasks, strict=True)
    return tuple(known._replace(arg=task.arg) for known, task in pairs)
