"""The builder that turns the reports on one graph call into events with inert values.

Values are captured before the program goes on, so nothing that it does later can rewrite them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from graphdbg.core.clock import REAL_TIME, Clock
from graphdbg.core.events import (
    AttemptFailed,
    Cause,
    Checkpoint,
    Committed,
    Edited,
    EffectKind,
    Ending,
    Event,
    Failed,
    Failure,
    Interrupted,
    Line,
    Merged,
    Moment,
    Pairs,
    Planned,
    RunEnded,
    Task,
    TaskFinished,
    TaskStarted,
)
from graphdbg.core.recording.causes import PlanCauses, TopologyIndex, spawn_causes
from graphdbg.core.recording.failures import describe_failure
from graphdbg.core.recording.node_input import NodeInput, bare_texts, ignored_return
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.routes import (
    capture_choices,
    choices_with,
    describe_route,
    hint_holding,
    send_arguments,
)
from graphdbg.core.tap import UNSET, Snapshot, Target, TaskResult, Writes, is_command
from graphdbg.core.topology import START
from graphdbg.core.values.capture import Capture, capture
from graphdbg.core.values.restore import restore
from graphdbg.core.values.sharing import mark_shared, may_share
from graphdbg.core.values.tree import Box, Value, same

_CHECKED_MERGES = 64
"""In a wider step, only the commit looks for changes deep inside a reducer's argument."""


class EventBuilder:
    """A `Listener` that makes events, and keeps track of the call's checkpoint and round.

    `emit` delivers each event, and returns the moment that it became.
    """

    def __init__(
        self,
        topology_index: TopologyIndex,
        emit: Callable[[Event], Moment],
        clock: Clock = REAL_TIME,
    ) -> None:
        self.topology_index = topology_index
        self._emit, self._clock = emit, clock
        self.checkpoint: Checkpoint | None = None
        self.progress = Progress()
        self.tasks: list[Task] = []
        """The plan, then the tasks that were spawned outside it."""
        self._causes: dict[str, tuple[Cause, ...]] = {}
        self._state: Capture | None = None
        self._fields: dict[str, Capture] = {}
        self._current: set[str] = set()
        """Fields that no code of the program's can have changed since their capture was checked."""
        self._written: dict[str, Capture] = {}
        self._args: dict[int, Capture] = {}
        self._inputs: dict[int, tuple[NodeInput, float]] = {}
        self._views: dict[int | None, NodeInput] = {}
        self._raised: list[BaseException] = []
        self._asked: dict[int, list[Any]] = {}

    def add(self, event: Event) -> Moment:
        """Emit an event, and count it in the round's progress."""
        moment = self._emit(event)
        self.progress.add(moment)
        return moment

    def began(self, snapshot: Snapshot, resumed: bool) -> None:
        causes = PlanCauses()
        if not resumed:
            causes.add_task(self.topology_index, START, (), self.progress.routes.get(None, ()))
        checkpoint = self.make_checkpoint(snapshot, causes, ())
        self.commit(Committed(checkpoint._replace(source="resume" if resumed else "input")))

    def planned(self) -> None:
        self.add(Planned(tuple({task.node: None for task in self.tasks})))

    def spawned(self, key: str, node: str) -> None:
        self.tasks.append(Task(key, node))

    def task_started(self, task: int, input: Any) -> None:
        key, node = self.tasks[task][:2]
        spawned = self.is_spawned(task)
        self._current.clear()
        self._asked.pop(task, None)
        self.add(TaskStarted(key, node, spawned, capture(input).value if spawned else None))
        self._inputs[task] = NodeInput(input), self._clock.now()

    def restart_timer(self, task: int) -> None:
        """Leave the time since its start was reported out of a task's duration."""
        self._inputs[task] = self._inputs[task][0], self._clock.now()

    def attempt_failed(self, task: int, error: BaseException) -> None:
        key, node = self.tasks[task][:2]
        attempt = len(self.progress.attempts.get(key, ())) + 1
        self._asked.pop(task, None)
        self.add(AttemptFailed(key, node, describe_failure(error), attempt))

    def asked(self, task: int, question: Any) -> None:
        """The task is calling `interrupt()`. The first time, its pause records the question."""
        if self.tasks[task].key in self.progress.interrupted:
            self._asked.setdefault(task, []).append(capture(question).value)

    def routing(self, task: int | None, state: Any) -> None:
        self._views[task] = NodeInput(state)

    def routed(
        self, task: int | None, router: str, result: Any, targets: Sequence[Target] | None
    ) -> None:
        key, node = (None, START) if task is None else self.tasks[task][:2]
        view = self._views.pop(task, None)
        route = describe_route(key, node, router, result, targets, self._fields)
        assigned = view.assigned() if view else ()
        self.add(route._replace(assigned=assigned) if assigned else route)

    def task_finished(
        self, task: int, result: TaskResult, blocked: tuple[float, Line] | None = None
    ) -> None:
        key, node = self.tasks[task][:2]
        given, started = self._inputs.pop(task, (None, None))
        seconds = None if started is None or result.reused else self._clock.now() - started
        mutated = self._mutations(task) if given else ()
        writes, shared = self._writes(task, result.writes)
        beside = [self.tasks[other].node for other in self._inputs] if mutated else []
        self.add(
            TaskFinished(
                key,
                node,
                writes,
                capture_choices(result.goto, self._fields),
                seconds and round(seconds, 6),
                self.is_spawned(task),
                tuple(map(str, result.dropped)),
                given.assigned() if given else (),
                mutated,
                tuple(dict.fromkeys(beside)) if beside else (),
                given is not None and result.returned is given.state,
                tuple(map(_inert, result.swallowed)),
                tuple(result.unsaveable),
                is_command(result.returned) and result.returned.graph == "__parent__",
                ignored_return(result, given),
                shared,
                given.deleted() if given else (),
                tuple(self._asked.pop(task, ())),
                blocked,
                bare_texts(result, self.topology_index),
            )
        )

    def task_interrupted(
        self, task: int, questions: Sequence[tuple[str, Any]], answers: Sequence[Any]
    ) -> None:
        self._inputs.pop(task, None)
        asked = tuple((id, capture(value).value) for id, value in questions)
        given = tuple(map(_inert, answers))
        self.add(Interrupted(*self.tasks[task][:2], asked, given))

    def task_failed(
        self, task: int, error: BaseException, result: TaskResult | None = None, again: Any = None
    ) -> None:
        self._inputs.pop(task, None)
        self._raised.append(error)
        returned = capture(result.returned).value if result else None
        failure = describe_failure(error)
        self.add(Failed(*self.tasks[task][:2], failure, bool(result), returned, again))

    def token(self, text: str, message: str) -> None:
        """Text is no part of a round, so whoever wants it takes it from the model."""

    def effect(self, kind: EffectKind, value: Any) -> None:
        """It matters only to a call that is open, which is followed elsewhere."""

    def merged(self, tasks: Sequence[int], field: str, old: Any, update: Any, new: Any) -> None:
        before = self._fields.get(field) or capture(None if old is UNSET else old)
        declared = self.topology_index.fields.get(field)
        reducer = declared.reducer if declared else None
        mutated = suspect = False
        if declared and reducer and before.live is old:
            suspect = bool(reducer.file) and not declared.messages
            if new is old or (suspect and len(self.progress.merges) < _CHECKED_MERGES):
                mutated = not before.unchanged()
            if suspect or mutated:
                self._current.clear()
        if new is update:
            self._current.discard(field)
        written = self._written.get(field)
        if written is None or written.live is not update:
            written = capture(update, written)
        spoiled = suspect and not written.unchanged()
        if new is update:
            after = capture(new, written) if spoiled else written
        else:
            after = capture(new, before, recheck=mutated)
        self._fields[field] = after
        key, node = self.tasks[tasks[0]][:2]
        batch = tuple([self.tasks[task].key for task in tasks]) if len(tasks) > 1 else ()
        values = before.value, written.value, after.value
        self.add(Merged(key, node, field, *values, old is not UNSET, mutated, batch, spoiled))

    def committed(self, snapshot: Snapshot, holds: bool) -> None:
        assert self.checkpoint
        previous, causes = self.checkpoint, PlanCauses()
        ran = tuple({task.node: None for task in previous.tasks})
        causes.add_round(self.topology_index, self.tasks, self.progress)
        causes.add_waiting(previous.deferred)
        checkpoint = self.make_checkpoint(snapshot, causes, ran, holds)
        changed = changed_fields(previous.values, checkpoint.values)
        self.commit(Committed(checkpoint, ran, changed, len(previous.tasks)))

    def ended(self, status: Ending, error: BaseException | None = None) -> None:
        self.add(RunEnded(status, self.failure_of(error) if status == "failed" else None))

    def failure_of(self, error: BaseException | None) -> Failure | None:
        """Describe what ended the call, with an event of its own if no task raised it."""
        if error is None:
            return None
        failure = describe_failure(error)
        if not any(error is raised for raised in self._raised):
            self.add(Failed(None, None, failure))
        return failure

    def commit(self, event: Committed | Edited) -> None:
        """Emit a checkpoint and move on to it. One that names its round continues that round."""
        assert event.checkpoint
        recorded = self.add(event).event
        assert isinstance(recorded, Committed | Edited)
        assert recorded.checkpoint
        self.enter(recorded.checkpoint, self.progress if event.checkpoint.round else Progress())

    def enter(self, checkpoint: Checkpoint, progress: Progress) -> None:
        """Start on a checkpoint's plan."""
        self.checkpoint, self.progress, self.tasks = checkpoint, progress, list(checkpoint.tasks)
        self._causes = {task.key: task.causes for task in checkpoint.tasks}
        self._inputs.clear()
        self._raised.clear()

    def take_state(self, snapshot: Snapshot) -> Any:
        """Capture the live values, and keep the captures to find what the tasks change in place."""
        old = self._fields
        self._fields = {
            name: self.capture_of(name, value) or capture(value, old.get(name))
            for name, value in snapshot.values.items()
        }
        self._current.clear()
        self._args = send_arguments(snapshot.tasks, self._fields)
        mark_shared(self._fields, self._args)
        self._state = capture(
            {name: taken.value for name, taken in self._fields.items()}, self._state
        )
        return self._state.value

    def capture_of(self, field: str, value: Any) -> Capture | None:
        taken = self._fields.get(field) if field in self._current else None
        return taken if taken and taken.live is value else None

    def causes_of(self, event: Event) -> tuple[Cause, ...]:
        """The edges that a finished task came by."""
        if type(event) is not TaskFinished:
            return ()
        return (
            spawn_causes(self.topology_index.topology)
            if event.spawned
            else self._causes[event.task]
        )

    def fields_hint(self) -> Capture:
        return hint_holding(self._fields)

    def make_checkpoint(
        self, snapshot: Snapshot, causes: PlanCauses, ran: Sequence[str], holds: bool = False
    ) -> Checkpoint:
        values = self.take_state(snapshot)
        plan = choices_with(snapshot.tasks, self._args)
        if self.topology_index.joins and self.checkpoint:
            for node in {choice.node for choice in plan if not choice.sent}:
                causes.add_joins(self.topology_index, node, dict(self.checkpoint.joins), ran)
        deferred: Iterable[Task] = ()
        joins: Iterable[tuple[str, tuple[str, ...]]] = ()
        if snapshot.deferred or snapshot.joins:
            deferred = [Task(node, node, causes.of(node)) for node in sorted(snapshot.deferred)]
            joins = sorted((key, tuple(sorted(n))) for key, n in snapshot.joins.items() if n)
        return Checkpoint(
            "step",
            snapshot.step,
            values,
            causes.tasks(plan),
            tuple(deferred),
            tuple(joins),
            causes.exits,
            snapshot.last_step,
            holds,
        )

    def is_spawned(self, task: int) -> bool:
        return self.checkpoint is None or task >= len(self.checkpoint.tasks)

    def _writes(self, task: int, writes: Writes) -> tuple[Pairs, Pairs]:
        """A task's writes, and the fields that turn out to share an object with them."""
        fields, before = self._fields, dict(self._fields)
        taken = {at: capture(value, fields.get(name)) for at, (name, value) in enumerate(writes)}
        shared = []
        # A wide fan-out would look through the state once for each Send.
        if not self.tasks[task].sent and any(map(may_share, taken.values())):
            mark_shared(fields, taken)
            shared = [(name, now.value) for name, now in fields.items() if now is not before[name]]
        pairs = []
        for (name, _), each in zip(writes, taken.values(), strict=True):
            self._written[name] = each
            pairs.append((name, each.value))
        return tuple(pairs), tuple(shared)

    def _mutations(self, task: int) -> tuple[tuple[str, Any, Any], ...]:
        if self.is_spawned(task) or (task in self._args and self._args[task].unchanged()):
            return ()
        found = []
        for field, before in self._fields.items():
            if not before.unchanged():
                after = self._fields[field] = capture(before.live, before)
                if not same(before.value, after.value):
                    found.append((field, before.value, after.value))
        self._current = set() if self._inputs else set(self._fields)
        return tuple(found)


def changed_fields(before: Box, after: Box) -> tuple[str, ...]:
    if before is after:
        return ()
    old, names = dict(before.members()), []
    for name, value in after.members():
        if name not in old or not same(old.pop(name), value):
            names.append(name)
    return tuple(map(_name, [*names, *old]))


def _inert(live: Any) -> Value:
    return capture(live).value


def _name(key: Any) -> str:
    return key if type(key) is str else str(restore(key))
