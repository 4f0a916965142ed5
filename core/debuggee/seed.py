"""What an engine needs to go on from a cursor, in every graph call that is open there."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from graphdbg.core.calls.errors import rebuild_error
from graphdbg.core.errors import Refused
from graphdbg.core.events import (
    Checkpoint,
    Choice,
    Edited,
    Failed,
    Finding,
    Interrupted,
    StoreUsed,
    Task,
    Value,
)
from graphdbg.core.recording.position import CallState, call_state
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.tap import HANDLER, UNSET, Outcome, Seed, Snapshot, Target
from graphdbg.core.topology import Topology
from graphdbg.core.values.capture import capture
from graphdbg.core.values.restore import RestoreError, is_lost
from graphdbg.core.values.revival import Revival
from graphdbg.core.values.tree import same


@dataclass
class Resumption:
    """The seed of one graph call, with what its tasks had done, by task key.

    It holds fresh live values, so it is good for one start.
    """

    call_state: CallState
    seed: Seed | None = None
    """None if the frame never reached its first checkpoint, and starts from its input."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    answers: dict[str, list[Any]] = field(default_factory=dict)
    calls: dict[tuple[str, int], Resumption] = field(default_factory=dict)
    questions: dict[tuple[str, int], Value] = field(default_factory=dict)
    """By task and position, those that were answered before the latest edit or reload."""
    findings: list[Finding] = field(default_factory=list)

    def answer_counts(self, task: str, position: int, question: Any) -> bool:
        """Nobody approves one payment and gets another: a changed question is asked again."""
        asked = self.questions.get((task, position), UNSET)
        return asked is UNSET or same(capture(question).value, asked)

    def check(self, topology: Topology) -> None:
        """Refuse to go on in a graph that lacks a pending node."""
        checkpoint = self.call_state.checkpoint
        pending = (*checkpoint.tasks, *checkpoint.deferred) if checkpoint else ()
        names = {node.name for node in topology.nodes}
        if gone := sorted({task.node for task in pending} - names):
            listed = ", ".join(f"`{'/'.join((*self.call_state.path, name))}`" for name in gone)
            raise Refused(
                f"The plan here holds {listed}, which the graph no longer has. Rewind to before"
                " it was planned, or give the node its name back."
            )
        for call in self.calls.values():
            node = topology.node(call.call_state.path[-1])
            if node and node.subgraph:
                call.check(node.subgraph)


def revive(value: Value, name: str, revival: Revival | None = None) -> Any:
    """Values that go together take one `revival`, so that what they shared stays shared."""
    try:
        return (revival or Revival()).restore(value, name)
    except RestoreError as error:
        raise Refused(f"Cannot go on from here: {error}. Give it a new value with `set`.") from None


def live_values(
    values: Any, changed: dict[str, Value] | None = None, revival: Revival | None = None
) -> dict[str, Any]:
    """A private field that this process does not have is unset, as after the program's restart."""
    revival = revival or Revival()
    boxed = {revive(name, "a field's name"): value for name, value in values.members()}
    boxed |= changed or {}
    revival.unset |= {name: None for name, value in boxed.items() if is_lost(value)}
    return {name: revive(v, name, revival) for name, v in boxed.items() if not is_lost(v)}


def snapshot_of(
    checkpoint: Checkpoint,
    values: dict[str, Any],
    last_step: int | None,
    revival: Revival | None = None,
) -> Snapshot:
    tasks = [_target(task, revival) for task in checkpoint.tasks]
    deferred = [task.node for task in checkpoint.deferred]
    return Snapshot(checkpoint.step, values, tasks, dict(checkpoint.joins), deferred, last_step)


def resumption(recording: Recording, frame: int, cursor: Cursor) -> Resumption:
    answers = call_state(recording, recording.ancestry(frame)[-1], cursor).progress.answers
    return _resumption(recording, frame, cursor, answers)


def _resumption(
    recording: Recording, frame: int, cursor: Cursor, answers: dict[int, Value]
) -> Resumption:
    here = call_state(recording, frame, cursor)
    checkpoint, progress, found = here.checkpoint, here.progress, Resumption(here)
    if checkpoint is None:
        return found
    revival = Revival()
    values = live_values(checkpoint.values, _changed_in_round(here), revival)
    # A plain run gets a new recursion allowance whenever it is called again.
    last_step = None if progress.halted else checkpoint.last_step
    snapshot = snapshot_of(checkpoint, values, last_step, revival)
    hold = checkpoint.holds and not (progress.halted or progress.planned)
    found.seed = Seed(snapshot, hold=hold, approved=progress.approved)
    for key, done in progress.finished.items():
        if not done.left:
            found.outcomes[key] = outcome_of(progress, key, revival)
    for index, task in enumerate(checkpoint.tasks if progress.failed else ()):
        handler = f"{task.node}[{index}]/{HANDLER}" if task.sent else f"{task.node}/{HANDLER}"
        failed = progress.failed.get(task.key)
        if failed and failed.error and handler in progress.started:
            found.outcomes[task.key] = Outcome((), (), _error_of(failed))
    for key, (moment, _) in progress.interrupted.items():
        given = progress.given(key, answers)
        found.answers[key] = [revive(answer, f"an answer to {key}") for answer in given]
        if given and _was_changed_since(recording, moment, cursor):
            for each in recording.walk(Interrupted, at=cursor, round=checkpoint.round):
                if each.event.task == key and each.event.questions:
                    found.questions[key, len(each.event.answers)] = each.event.questions[0][1]
    for (key, ordinal), call in progress.calls.items():
        if key not in found.outcomes:
            found.calls[key, ordinal] = _resumption(recording, call, cursor, answers)
    found.findings = _differences(revival) if cursor.branch else []
    return found


def outcome_of(progress: Progress, key: str, revival: Revival | None = None) -> Outcome:
    """What a finished task wrote and where it went, with the user's edits."""
    done, revival = progress.finished[key], revival or Revival()
    kept = [(name, value) for name, value in done.writes if not is_lost(value)]
    writes = [(name, revive(value, f"{key}'s {name}", revival)) for name, value in kept]
    routed = [choice for route in progress.routes.get(key, ()) for choice in route.choices or ()]
    return Outcome(writes, [_target(choice, revival) for choice in (*done.goto, *routed)])


def _error_of(failed: Failed) -> BaseException:
    """The exception itself while this process has it, or else one like it."""
    itself, data = failed.error.flat()
    error = getattr(itself, "live", None) or (data and rebuild_error(revive(data, "the error")))
    if not isinstance(error, BaseException):
        raise Refused(
            f"Cannot go on from here: the {failed.failure.type} that is being handled cannot be"
            f" made again. Go back to before `{failed.node}` failed."
        )
    return error


def _changed_in_round(here: CallState) -> dict[str, Value]:
    """Fields that tasks changed in place, or that turned out to share an object with a write."""
    changed = dict(here.progress.mutated)
    for done in here.progress.finished.values():
        for name, value in done.shared:
            if same(value, changed.get(name, here.values.get(name))):
                changed[name] = value
    return changed


def _was_changed_since(recording: Recording, moment: int, cursor: Cursor) -> bool:
    """Whether the user has edited a value or a store, or reloaded the code."""
    branches = [recording.branch(id) for id, _ in recording.lineage(cursor.branch)]
    is_reloaded = any(each.label == "reload" and each.fork >= moment for each in branches)
    return is_reloaded or any(
        not isinstance(each.event, StoreUsed) or each.event.source == "edit"
        for each in recording.walk(Edited, StoreUsed, at=cursor, after=moment)
    )


def _differences(revival: Revival) -> list[Finding]:
    """What a fork could not have as it was."""
    messages = [
        f"This branch takes {what} as it is now, not as it was here: it cannot be copied."
        for what in revival.as_they_are
    ]
    messages += [
        f"`{name}` was kept out of the recording, so it is not set on this branch."
        for name in revival.unset
    ]
    return [Finding("not-as-it-was", "warning", message, message) for message in messages]


def _target(choice: Choice | Task, revival: Revival | None) -> Target:
    arg = revive(choice.arg, f"the argument for {choice.node}", revival)
    return Target(choice.node, choice.sent, arg, revive(choice.timeout, "a timeout"))
