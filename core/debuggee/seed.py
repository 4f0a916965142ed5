"""What an engine needs to go on from a cursor, in every graph call that is open there."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from graphdbg.core.errors import Refused
from graphdbg.core.events import Checkpoint, Choice, Task, Value
from graphdbg.core.recording.position import CallState, call_state
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.tap import Outcome, Seed, Snapshot, Target
from graphdbg.core.topology import Topology
from graphdbg.core.values.restore import RestoreError, restore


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


def revive(value: Value, name: str) -> Any:
    try:
        return restore(value, name=name, imports=True)
    except RestoreError as error:
        raise Refused(f"Cannot go on from here: {error}. Give it a new value with `set`.") from None


def live_values(values: Any, changed: dict[str, Value] | None = None) -> dict[str, Any]:
    boxed = {revive(name, "a field's name"): value for name, value in values.members()}
    return {name: revive(value, name) for name, value in (boxed | (changed or {})).items()}


def snapshot_of(checkpoint: Checkpoint, values: dict[str, Any], last_step: int | None) -> Snapshot:
    tasks = [_target(task) for task in checkpoint.tasks]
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
    # A plain run gets a new recursion allowance whenever it is called again.
    last_step = None if progress.halted else checkpoint.last_step
    snapshot = snapshot_of(checkpoint, live_values(checkpoint.values, progress.mutated), last_step)
    hold = checkpoint.holds and not (progress.halted or progress.planned)
    found.seed = Seed(snapshot, hold=hold, approved=progress.approved)
    for key, done in progress.finished.items():
        if not done.left:
            writes = [(name, revive(value, f"{key}'s {name}")) for name, value in done.writes]
            routed = [c for route in progress.routes.get(key, ()) for c in route.choices or ()]
            found.outcomes[key] = Outcome(writes, [_target(c) for c in (*done.goto, *routed)])
    for key in progress.interrupted:
        given = progress.given(key, answers)
        found.answers[key] = [revive(answer, f"an answer to {key}") for answer in given]
    for (key, ordinal), call in progress.calls.items():
        if key not in found.outcomes:
            found.calls[key, ordinal] = _resumption(recording, call, cursor, answers)
    return found


def _target(choice: Choice | Task) -> Target:
    return Target(choice.node, choice.sent, revive(choice.arg, f"the argument for {choice.node}"))
