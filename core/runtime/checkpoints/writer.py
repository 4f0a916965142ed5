"""One run's chain of checkpoints: freezes live values for a saver, and thaws them again.

A task's result is frozen when the task ends, and reaches the saver with the step's commit, in one
write. It goes earlier only if a stream's reader is about to hear of it, or if the step fails.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphdbg.core import wording
from graphdbg.core.runtime.building.program import Program
from graphdbg.core.runtime.building.state import Values
from graphdbg.core.runtime.checkpoints.savers import (
    BaseCheckpointSaver,
    Checkpoint,
    Note,
    TaskRecord,
)
from graphdbg.core.runtime.errors import CheckpointError
from graphdbg.core.runtime.execution.schedule import Schedule
from graphdbg.core.runtime.types import Interrupt
from graphdbg.core.tap import Controller, Target, Writes
from graphdbg.core.topology import START
from graphdbg.core.values.capture import Capture, capture
from graphdbg.core.values.tree import CHUNK, Box, Value, first_flaw

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.task import Task

_RECENT_CHAINS = 32
_NUMBERS = frozenset({int, float, bool, type(None)})
_SCALARS = _NUMBERS | {str}


class CheckpointWriter:
    """Saves one call's checkpoints and task records, sharing what has not changed."""

    current: Checkpoint | None = None
    head: int | None = None
    """The latest checkpoint of the chain, which is not `current` after going back in time."""
    at_exit = False
    """Save only the last checkpoint."""
    _stored: Checkpoint | None = None
    """The last one of this run's that the saver has."""
    _opened = False
    _origin: Checkpoint | None = None
    _state: Capture | None = None
    _sends: Capture | None = None

    def __init__(
        self,
        saver: BaseCheckpointSaver,
        thread: str,
        namespace: str,
        program: Program,
        labels: Mapping[str, Any],
    ) -> None:
        self.saver = saver
        self.thread = thread
        self.namespace = namespace
        self.program = program
        self.labels = labels
        self._notes: deque[Note] = deque()
        self._fields: dict[str, Capture] = {}
        """The captures of the last checkpoint's values, with which the next shares what it can."""
        self._written: dict[str, Capture] = {}
        """The capture of the last write to each field."""

    def borrow(self, parent: CheckpointWriter) -> None:
        """Share with the parent's checkpoints whatever the subgraph is given of its state."""
        self._written = dict(parent._fields)

    def open(self, id: int | None = None, before: int | None = None) -> Checkpoint | None:
        """Stand at the latest checkpoint, or the one asked for. A restart gets the same again."""
        saver, chain = self.saver, (self.thread, self.namespace)
        if not self._opened:
            self._opened = True
            found = latest = saver.find(*chain)
            self.head = latest.id if latest else None
            if id is not None and id != self.head:
                found = saver.find(*chain, id)
            elif before is not None:
                found = next(saver.history(*chain, before), None)
            self._origin = found and found._replace(progress=dict(found.progress))
        found = self._origin
        self.current = self._stored = found and found._replace(progress=dict(found.progress))
        return self.current

    def branch(self) -> None:
        """Make the next checkpoint follow the latest."""
        if not self._opened:
            self.open()

    def values(self) -> Values:
        """The state at the current checkpoint."""
        assert self.current
        state, stored = self.program.state, members_of(self.current.values)
        values: Values = {}
        id, captures = self.saver.recent.get((self.thread, self.namespace), (0, {}))
        if id == self.current.id:
            # A long chat would otherwise be rebuilt, and stored anew, on every turn.
            self._fields = dict(captures)
            for field, captured in captures.items():
                if (
                    type(captured.live) is list
                    and (field in state.messages or _SCALARS.issuperset(map(type, captured.live)))
                    and captured.unchanged()
                ):
                    values[field] = captured.live.copy()
        for field in state.stored.intersection(stored).difference(values):
            values[field] = thaw(stored[field], field)
        return state.adopt(values)

    def schedule(self) -> Schedule:
        assert self.current
        return thaw_schedule(self.current, self.program)

    def open_questions(self) -> set[str]:
        records = self.current.progress.values() if self.current else ()
        return {
            question.id
            for record in records
            if record.writes is None
            for question in thaw(record.questions, "interrupt") or ()
        }

    def commit(
        self,
        source: str,
        step: int,
        values: Values,
        schedule: Schedule,
        controller: Controller | None = None,
    ) -> None:
        """`controller` has just seen the step's merges, and may have captured fields already."""
        fields, written, frozen = {}, self._written, values.copy()
        for field, live in values.items():
            # Numbers are left to the capture of the whole, which is quicker.
            if type(live) not in _NUMBERS:
                known = write = written.get(field)
                if known is None or known.live is not live:
                    known = self._fields.get(field)
                taken: Capture | None = controller.capture_of(field, live) if controller else None
                fields[field] = taken = taken or capture(live, known, added=write)
                frozen[field] = taken.value
        captured = capture(frozen, self._state)
        if first_flaw(captured.value):
            culprits = wording.listing(schedule.writers) if source == "loop" else "the edit"
            for field, known in fields.items():
                self._check(known.value, field, f"After {culprits}, the state holds")
        input = None if schedule.input is None else self._freeze_input(schedule.input)
        self._state, self._fields = captured, fields
        self.current = Checkpoint(
            _next_id(self.head),
            self._stored.id if self._stored else None,
            step,
            source,
            captured.value,
            schedule.names,
            schedule.writers,
            self._freeze_sends(schedule.sends, "A Send") if schedule.sends else None,
            input,
            schedule.joins,
            schedule.deferred,
            schedule.released,
            self.labels,
            {},
        )
        if not self.at_exit:
            self._write()

    def duplicate(self) -> None:
        """Add a sibling of the current checkpoint that knows nothing of its tasks."""
        assert self.current
        self.current = self.current._replace(
            id=_next_id(self.head),
            step=self.current.step + 1,
            source="fork",
            labels=self.labels,
            progress={},
        )
        self._write()

    def freeze(self, task: Task) -> TaskRecord:
        record = self._freeze_outcome(task.node.name, task.writes, task.targets)
        return (
            record._replace(answers=self._freeze_answers(task.answers)) if task.answers else record
        )

    def note(self, key: str, record: TaskRecord) -> None:
        """Add to what is known of a task. Its first result stays, as history."""
        assert self.current
        if old := self.current.progress.get(key):
            outcome = record if old.writes is None else old
            record = outcome._replace(
                questions=record.questions or old.questions,
                answers=record.answers or old.answers,
                error=record.error or old.error,
            )
        self.current.progress[key] = record
        self._notes.append((self.current.id, key, record))

    def note_questions(self, task: Task, asked: Sequence[Interrupt]) -> None:
        for question in asked:
            self._check(capture(question.value).value, "value", f"`{task.node.name}` asked with")
        questions = capture(list(asked)).value
        self.note(
            task.key, TaskRecord(questions=questions, answers=self._freeze_answers(task.answers))
        )

    def note_error(self, task: Task, error: BaseException, keep_result: bool) -> None:
        record = self.freeze(task) if keep_result else TaskRecord()
        self.note(
            task.key, record._replace(answers=self._freeze_answers(task.answers), error=repr(error))
        )

    def note_command(self, writes: Writes, targets: Sequence[Target], answers: Any) -> None:
        assert self.current
        if writes or targets or answers:
            record = self._freeze_outcome("Command", writes, targets)
            key = f":{len(commands_of(self.current))}"
            self.note(key, record._replace(answers=self._freeze_answers(answers)))

    @property
    def must_flush(self) -> bool:
        return bool(self._notes) and not self.at_exit

    def flush(self) -> None:
        if self.must_flush:
            self._write()

    def close(self) -> None:
        if self._notes or (self.at_exit and self.current is not self._stored):
            self._write()
        saved, state = self.current, self._state
        # A chain that is named after a task is not returned to.
        if saved and state and state.value is saved.values and ":" not in self.namespace:
            recent, chain = self.saver.recent, (self.thread, self.namespace)
            recent.pop(chain, None)
            recent[chain] = saved.id, self._fields
            for stale in list(recent)[:-_RECENT_CHAINS]:
                recent.pop(stale, None)

    def _write(self) -> None:
        assert self.current
        notes = []
        while self._notes:
            notes.append(self._notes.popleft())
        new = None if self.current is self._stored else self.current
        if new and self.at_exit:
            notes = []
        self.saver.write(self.thread, self.namespace, self.head, notes, new)
        if new:
            self.head, self._stored = new.id, new

    def _freeze_outcome(self, node: str, writes: Writes, targets: Sequence[Target]) -> TaskRecord:
        frozen = []
        for field, update in writes:
            value = self._freeze_write(field, update)
            if type(value) is Box and not value.exact:
                self._check(value, field, f"{wording.code(node)} wrote")
            frozen.append((field, value))
        if not targets:
            return TaskRecord(frozen)
        names = [target.node for target in targets if not target.sent]
        if len(names) == len(targets):
            return TaskRecord(frozen, names)
        sends = [target for target in targets if target.sent]
        return TaskRecord(
            frozen, names, self._freeze_sends(sends, f"A Send of {wording.code(node)}")
        )

    def _freeze_write(self, field: str, update: Any) -> Value:
        """A write often repeats much of the field, or is passed on as it came."""
        known = self._written.get(field)
        if known is None or known.live is not update:
            appends = field in self.program.state.reducers and type(update) is list
            known = None if appends and len(update) <= CHUNK else self._fields.get(field)
        captured = self._written[field] = capture(update, known)
        return captured.value

    def _freeze_sends(self, sends: Sequence[Target], sender: str) -> Value:
        captured = self._sends = capture(
            [part for s in sends for part in (s.node, s.arg)], self._sends
        )
        if first_flaw(captured.value):
            for send in sends:
                self._check(capture(send.arg).value, "arg", f"{sender} to `{send.node}` carries")
        return captured.value

    def _freeze_input(self, input: Any) -> Value:
        if type(input) is dict and not self.program.state.is_root:
            # Other keys are dropped, and need not be values that can be saved.
            fields = [key for key in input if key in self.program.start.writable]
            input = {field: self._freeze_write(field, input[field]) for field in fields}
        value = capture(input).value
        self._check(value, "input", "The call was given")
        return value

    def _freeze_answers(self, answers: Sequence[Any] | None) -> Value:
        value = capture(list(answers)).value if answers else None
        self._check(value, "resume", "An interrupt was answered with")
        return value

    def _check(self, value: Value, name: str, subject: str) -> None:
        if flaw := first_flaw(value):
            raise TypeError(
                f"{subject} {flaw[1]} at `{name}{flaw[0]}`, which a checkpoint cannot hold. Keep "
                "plain data in the state, and pass live objects in `context`."
            )


_last_id = 0


def _next_id(head: int | None) -> int:
    global _last_id
    id = _last_id = max(time.time_ns(), _last_id + 1, (head or 0) + 1)
    return id


def members_of(values: Value) -> dict[str, Value]:
    assert isinstance(values, Box)
    return {thaw(field, "a field's name"): value for field, value in values.members()}


def commands_of(checkpoint: Checkpoint) -> list[TaskRecord]:
    records: list[TaskRecord] = []
    while record := checkpoint.progress.get(f":{len(records)}"):
        records.append(record)
    return records


def thaw(value: Value, name: str) -> Any:
    if type(value) is not Box:
        return value
    from graphdbg.core.values.restore import RestoreError, restore
    from graphdbg.core.values.storage import DamagedError

    try:
        return restore(value, name=name)
    except (RestoreError, DamagedError) as error:
        raise CheckpointError(f"The checkpoint cannot be loaded: {error}.") from error


def thaw_task(record: TaskRecord) -> tuple[Writes, list[Target]]:
    writes = [(field, thaw(value, field)) for field, value in record.writes or ()]
    return writes, [*map(Target, record.names), *_thaw_sends(record.sends)]


def thaw_schedule(checkpoint: Checkpoint, program: Program) -> Schedule:
    schedule = Schedule()
    schedule.names, schedule.writers = checkpoint.names, checkpoint.writers
    schedule.sends = _thaw_sends(checkpoint.sends)
    if START in checkpoint.names:
        schedule.input = thaw(checkpoint.input, "input")
    schedule.joins = {
        k: frozenset(seen) for k, seen in checkpoint.joins.items() if k in program.joins
    }
    schedule.deferred, schedule.released = (
        frozenset(checkpoint.deferred),
        frozenset(checkpoint.released),
    )
    return schedule


def _thaw_sends(sends: Value) -> list[Target]:
    parts = thaw(sends, "Send") or ()
    return [Target(node, True, arg) for node, arg in zip(parts[::2], parts[1::2], strict=True)]
