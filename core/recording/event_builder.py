"""Turn an engine's reports on one graph call into events with inert values.

Values are captured before the program goes on, so nothing that it does later can rewrite them.
A `EventBuilder` only watches; the debugger's subclass adds the recording, the stops and the seeds.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphdbg.core.events import (
    Cause,
    Checkpoint,
    Choice,
    Committed,
    Ending,
    Event,
    Failed,
    Interrupted,
    Merged,
    Planned,
    Routed,
    RunEnded,
    Streamed,
    Task,
    TaskFinished,
    TaskStarted,
)
from graphdbg.core.recording.causes import PlanCauses, TopologyIndex, spawn_causes
from graphdbg.core.recording.failures import describe_failure
from graphdbg.core.recording.node_input import NodeInput, ignored_return
from graphdbg.core.recording.progress import Progress
from graphdbg.core.tap import (
    CLOCK,
    UNSET,
    Call,
    Outcome,
    Result,
    Seed,
    Snapshot,
    Target,
    Writes,
)
from graphdbg.core.topology import START
from graphdbg.core.values.capture import Capture, capture
from graphdbg.core.values.restore import restore
from graphdbg.core.values.tree import Box, same

if TYPE_CHECKING:
    from concurrent.futures import Future

_CHECKED_MERGES = 64
"""In a wider step, only the commit looks for changes deep inside a reducer's argument."""


class EventBuilder:
    """A `Tap`. Subclasses say where events go, in `tell`."""

    layers: Sequence[Hashable] = ()
    amended: Call | None = None
    streams = False

    def __init__(self, topology_index: TopologyIndex) -> None:
        self.topology_index = topology_index
        self.checkpoint: Checkpoint | None = None
        self.progress = Progress()
        self.tasks: list[Task] = []
        """The plan, then the tasks that were spawned outside it."""
        self._causes: dict[str, tuple[Cause, ...]] = {}
        self._state: Capture | None = None
        self._fields: dict[str, Capture] = {}
        self._current: set[str] = set()
        """Fields that none of the program's code can have changed since their shot was checked."""
        self._written: dict[str, Capture] = {}
        self._args: dict[int, Capture] = {}
        self._inputs: dict[int, tuple[NodeInput, float]] = {}
        self._views: dict[int | None, NodeInput] = {}
        self._raised: list[BaseException] = []

    def emit(self, event: Event) -> None:
        """Deliver an event, and add its moment to `progress`."""
        raise NotImplementedError

    def seed(self) -> Seed | None:
        return None

    def recall(self, task: int) -> Outcome | None:
        return None

    def answers(self, task: int) -> Sequence[Any] | None:
        return None

    def turn(self, task: int) -> Future[None] | None:
        return None

    def began(self, snapshot: Snapshot, resumed: bool) -> None:
        reasons = PlanCauses()
        if not resumed:
            reasons.add_task(self.topology_index, START, (), self.progress.routes.get(None, ()))
        checkpoint = self._checkpoint(snapshot, reasons, ())
        self.commit(Committed(checkpoint._replace(source="resume" if resumed else "input")))

    def planned(self) -> None:
        self.emit(Planned(tuple({task.node: None for task in self.tasks})))

    def spawned(self, key: str, node: str) -> int:
        self.tasks.append(Task(key, node))
        return len(self.tasks) - 1

    def task_started(self, task: int, input: Any) -> None:
        key, node = self.tasks[task][:2]
        spawned = self._is_spawned(task)
        self._current.clear()
        self.emit(TaskStarted(key, node, spawned, capture(input).value if spawned else None))
        self._inputs[task] = NodeInput(input), CLOCK.now()

    def routing(self, task: int | None, state: Any) -> None:
        self._views[task] = NodeInput(state)

    def routed(
        self, task: int | None, router: str, result: Any, targets: Sequence[Target] | None
    ) -> None:
        key, node = (None, START) if task is None else self.tasks[task][:2]
        view = self._views.pop(task, None)
        route = describe_route(key, node, router, result, targets, self._fields)
        self.emit(route._replace(assigned=view.assigned()) if view else route)

    def task_finished(self, task: int, result: Result) -> Writes | None:
        key, node = self.tasks[task][:2]
        given, started = self._inputs.pop(task, (None, None))
        seconds = None if started is None or result.reused else CLOCK.now() - started
        mutated = self._mutations(task) if given else ()
        beside = [self.tasks[other].node for other in self._inputs] if mutated else []
        self.emit(
            TaskFinished(
                key,
                node,
                tuple([(field, self._write(field, value)) for field, value in result.writes]),
                _choices(result.goto, self._fields),
                seconds,
                self._is_spawned(task),
                tuple(map(str, result.dropped)),
                given.assigned() if given else (),
                mutated,
                tuple(dict.fromkeys(beside)),
                given is not None and result.returned is given.state,
                tuple([capture(value).value for value in result.swallowed]),
                tuple(result.unsaveable),
                type(result.returned).__name__ == "Command"
                and result.returned.graph == "__parent__",
                ignored_return(result, given),
            )
        )
        return None

    def task_interrupted(
        self, task: int, questions: Sequence[tuple[str, Any]], answers: Sequence[Any]
    ) -> None:
        self._inputs.pop(task, None)
        asked = tuple((id, capture(value).value) for id, value in questions)
        given = tuple(capture(answer).value for answer in answers)
        self.emit(Interrupted(*self.tasks[task][:2], asked, given))

    def task_failed(self, task: int, error: BaseException, result: Result | None = None) -> None:
        self._inputs.pop(task, None)
        self._raised.append(error)
        returned = capture(result.returned).value if result else None
        self.emit(Failed(*self.tasks[task][:2], describe_failure(error), bool(result), returned))

    def token(self, text: str, message: str) -> None:
        self.emit(Streamed(None, None, message, text))

    def merged(self, tasks: Sequence[int], field: str, old: Any, update: Any, new: Any) -> None:
        before = self._fields.get(field) or capture(None if old is UNSET else old)
        declared = self.topology_index.fields.get(field)
        reducer = declared.reducer if declared else None
        mutated = False
        if declared and reducer and before.live is old:
            suspect = reducer.file and not declared.messages
            if new is old or (suspect and len(self.progress.merges) < _CHECKED_MERGES):
                mutated = not before.unchanged()
            if suspect or mutated:
                self._current.clear()
        if new is update:
            self._current.discard(field)
        written = self._written.get(field)
        if written is None or written.live is not update:
            written = capture(update, written)
        after = written if new is update else capture(new, before, recheck=mutated)
        self._fields[field] = after
        key, node = self.tasks[tasks[0]][:2]
        batch = tuple([self.tasks[task].key for task in tasks]) if len(tasks) > 1 else ()
        values = before.value, written.value, after.value
        self.emit(Merged(key, node, field, *values, old is not UNSET, mutated, batch))

    def committed(self, snapshot: Snapshot, holds: bool) -> None:
        assert self.checkpoint
        previous, reasons = self.checkpoint, PlanCauses()
        ran = tuple({task.node: None for task in previous.tasks})
        reasons.add_round(self.topology_index, self.tasks, self.progress)
        reasons.add_waiting(previous.deferred)
        checkpoint = self._checkpoint(snapshot, reasons, ran, holds)
        changed = changed_fields(previous.values, checkpoint.values)
        self.commit(Committed(checkpoint, ran, changed, len(previous.tasks)))

    def ended(self, status: Ending, error: BaseException | None = None) -> None:
        self.emit(RunEnded(status, self.failure_of(error) if status == "failed" else None))

    def failure_of(self, error: BaseException | None) -> Any:
        """Describe what ended the call, telling of it first if no task has."""
        if error is None:
            return None
        failure = describe_failure(error)
        if not any(error is raised for raised in self._raised):
            self.emit(Failed(None, None, failure))
        return failure

    def commit(self, event: Committed) -> None:
        self.emit(event)
        self.enter(event.checkpoint, Progress())

    def enter(self, checkpoint: Checkpoint, progress: Progress) -> None:
        """Start on a checkpoint's plan."""
        self.checkpoint, self.progress, self.tasks = checkpoint, progress, list(checkpoint.tasks)
        self._causes = {task.key: task.causes for task in checkpoint.tasks}
        self._inputs.clear()
        self._raised.clear()

    def take_state(self, snapshot: Snapshot) -> Any:
        """Capture the live values, and keep the shots to tell what the tasks change in place."""
        old = self._fields
        self._fields = {
            name: self.capture_of(name, value) or capture(value, old.get(name))
            for name, value in snapshot.values.items()
        }
        self._current.clear()
        self._args = _arguments(snapshot.tasks, self._fields)
        self._state = capture(
            {name: shot.value for name, shot in self._fields.items()}, self._state
        )
        return self._state.value

    def capture_of(self, field: str, value: Any) -> Capture | None:
        shot = self._fields.get(field) if field in self._current else None
        return shot if shot and shot.live is value else None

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
        return _holding(self._fields)

    def _checkpoint(
        self, snapshot: Snapshot, reasons: PlanCauses, ran: Sequence[str], holds: bool = False
    ) -> Checkpoint:
        values = self.take_state(snapshot)
        plan = [
            Choice(node, sent, self._args[index].value if sent else None)
            for index, (node, sent, _) in enumerate(snapshot.tasks)
        ]
        if self.topology_index.joins and self.checkpoint:
            for node in {choice.node for choice in plan if not choice.sent}:
                reasons.add_joins(self.topology_index, node, dict(self.checkpoint.joins), ran)
        return Checkpoint(
            "step",
            snapshot.step,
            values,
            reasons.tasks(plan),
            tuple([Task(node, node, reasons.of(node)) for node in sorted(snapshot.deferred)]),
            tuple(
                sorted([(key, tuple(sorted(came))) for key, came in snapshot.joins.items() if came])
            ),
            reasons.exits,
            snapshot.last_step,
            holds,
        )

    def _is_spawned(self, task: int) -> bool:
        return self.checkpoint is None or task >= len(self.checkpoint.tasks)

    def _write(self, field: str, value: Any) -> Any:
        shot = self._written[field] = capture(value, self._fields.get(field))
        return shot.value

    def _mutations(self, task: int) -> tuple[tuple[str, Any, Any], ...]:
        if self._is_spawned(task) or (task in self._args and self._args[task].unchanged()):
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
    old, new = dict(before.members()), dict(after.members())
    names = [name for name in new if name not in old or not same(old[name], new[name])]
    return tuple(map(_name, [*names, *(name for name in old if name not in new)]))


def _name(key: Any) -> str:
    return key if type(key) is str else str(restore(key))


def describe_route(
    task: str | None,
    node: str,
    router: str,
    result: Any,
    targets: Sequence[Target] | None,
    fields: Mapping[str, Capture],
) -> Routed:
    def named(item: Any) -> Any:
        return item.node if type(item).__name__ == "Send" else item

    shown = list(map(named, result)) if isinstance(result, list | tuple) else named(result)
    choices = None if targets is None else _choices(targets, fields)
    return Routed(task, node, router, capture(shown).value, choices)


def _choices(targets: Sequence[Target], fields: Mapping[str, Capture]) -> tuple[Choice, ...]:
    args = _arguments(targets, fields)
    return tuple(
        [
            Choice(str(node), sent, args[index].value if sent else None)
            for index, (node, sent, _) in enumerate(targets)
        ]
    )


def _arguments(targets: Sequence[Target], fields: Mapping[str, Capture]) -> dict[int, Capture]:
    """Capture each Send's argument. They often hold parts of the state, and resemble each other."""
    shots: dict[int, Capture] = {}
    previous = None
    for index, target in enumerate(targets):
        if target.sent:
            hint = previous or _holding(fields)
            previous = shots[index] = capture(target.arg, hint, recheck=previous is None)
    return shots


def _holding(fields: Mapping[str, Capture]) -> Capture:
    """A hint for capturing any container that holds some of the state's values."""
    return Capture(None, None, inner=list(fields.values()))
