"""Everything that is true at a cursor, read from the recording. Every view starts here."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from graphdbg.core.events import (
    SEVERITIES,
    CallEnded,
    Checkpoint,
    Committed,
    Edited,
    Exited,
    Failure,
    Finding,
    Moment,
    Phase,
    Question,
    RunEnded,
    Task,
)
from graphdbg.core.recording.calls import RecordedCall, call_moments, ended_at
from graphdbg.core.recording.filters import CALL_STOPS
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.schemas import default_values
from graphdbg.core.tap import RETURN, UNSET
from graphdbg.core.topology import ROOT, NodePath, Topology
from graphdbg.core.values.capture import capture
from graphdbg.core.values.paths import lookup

Status = Literal["paused", "finished", "interrupted", "failed"]

NO_VALUES: Any = capture({}).value


class CallState(NamedTuple):
    """The state of one graph call at a cursor."""

    checkpoint_moment: Moment
    """The moment that made its checkpoint; before the first, the one that began the frame."""
    checkpoint: Checkpoint | None
    progress: Progress
    """Of the round that follows the checkpoint."""
    topology: Topology

    @property
    def frame(self) -> int:
        return self.checkpoint_moment.frame

    @property
    def path(self) -> NodePath:
        return self.checkpoint_moment.path

    @property
    def values(self) -> Any:
        return self.checkpoint.values if self.checkpoint else NO_VALUES

    @property
    def unfinished(self) -> list[Task]:
        plan = self.checkpoint.tasks if self.checkpoint else ()
        return [task for task in plan if task.key not in self.progress.finished]


def as_nodes_see(values: Any, topology: Topology) -> Any:
    """With the schema's defaults in the fields that nothing has set."""
    defaults = default_values(topology)
    return capture(defaults | dict(values.members())).value if defaults else values


def call_state(recording: Recording, frame: int, cursor: Cursor) -> CallState:
    made = recording.latest_in(frame, cursor)
    checkpoint = None if made.checkpoint is None else recording.checkpoint(made.checkpoint)
    progress = recording.progress(checkpoint.round if checkpoint else frame, cursor)
    return CallState(made, checkpoint, progress, recording.topology(made))


def edits_before(recording: Recording, made: Moment) -> tuple[Moment, list[Edited]]:
    """The commit that a checkpoint stems from, and the edits made since, oldest first."""
    edits: list[Edited] = []
    while made.checkpoint is not None:
        checkpoint = recording.checkpoint(made.checkpoint)
        if checkpoint.round == made.id or checkpoint.parent is None:
            break
        if isinstance(made.event, Edited):
            edits.append(made.event)
        made = recording.checkpoint_moment(checkpoint.parent)
    return made, edits[::-1]


@dataclass(frozen=True)
class Position:
    """What a cursor is at: its frames, their checkpoints, and the step in view."""

    cursor: Cursor
    moment: Moment
    frames: tuple[CallState, ...]
    """From the root to the frame in view. At a run's end that is the one that caused it."""
    graph: Topology
    """The root graph, with every subgraph seen so far."""
    phase: Phase
    plan: tuple[Task, ...]
    progress: Progress
    """With `plan`, the step in view: at a commit, the one just committed."""
    edits: tuple[Edited, ...]
    """Those made since the last commit."""
    ended: RunEnded | None
    call: RecordedCall | None = None
    """The model or tool call that is starting or ending."""
    explanation: Finding | None = None
    """At a failure, the finding that names its cause."""

    @property
    def here(self) -> CallState:
        return self.frames[-1]

    @property
    def path(self) -> NodePath:
        return self.here.path

    @property
    def number(self) -> int | None:
        """The checkpoint in view."""
        return self.here.checkpoint_moment.checkpoint

    @property
    def step(self) -> int:
        checkpoint = self.here.checkpoint
        if checkpoint is None:
            return 0
        under_way = self.phase != "commit" and bool(checkpoint.tasks)
        return checkpoint.step + under_way

    @property
    def status(self) -> Status:
        if self.failure:
            return "failed"
        if self.ended is None:
            return "paused"
        return "interrupted" if self.ended.status == "interrupted" else "finished"

    @property
    def failure(self) -> Failure | None:
        if isinstance(self.moment.event, Exited):
            return self.moment.event.failure
        return self.ended.failure if self.ended else None

    @property
    def questions(self) -> list[Question]:
        return self.frames[0].progress.questions if self.ended else []

    @property
    def task(self) -> str | None:
        """The task that is starting or ending, or that failed or asked."""
        if self.ended:
            progress = self.here.progress
            stuck = [*progress.failed, *progress.interrupted]
            return next((key for key in stuck if key and key not in progress.finished), None)
        return getattr(self.moment.event, "task", None)

    @property
    def next(self) -> list[str]:
        """The node of each task that has yet to finish."""
        return [task.node for task in self.here.unfinished]

    @property
    def state(self) -> Any:
        """The values in view; the lone value of a plain state; what an `@entrypoint` returned."""
        values = self.here.values
        returned = values.get(RETURN if self.here.topology.functional else ROOT, UNSET)
        return values if returned is UNSET else returned

    def frame_with(self, field: str) -> CallState | None:
        """The innermost frame whose state has the field."""
        for frame in reversed(self.frames):
            if frame.topology.field(field) or frame.values.get(field, UNSET) is not UNSET:
                return frame
        return None

    def send_with(self, name: str) -> Task | None:
        """The unfinished Send in view, if `name` is `arg` or a member of its argument."""
        sends = [
            task for task in self.here.unfinished if task.sent and self.task in (None, task.key)
        ]
        if len(sends) == 1 and (name == "arg" or lookup(sends[0].arg, (name,)) is not UNSET):
            return sends[0]
        return None

    @property
    def fields(self) -> list[str]:
        return list({f.name: None for frame in self.frames[::-1] for f in frame.topology.fields})


def locate(recording: Recording, cursor: Cursor) -> Position:
    moment = recording.moment(cursor.moment)
    phase, frame, ended = _phase(moment), moment.frame, None
    if phase == "end":
        ended = call_state(recording, moment.run, cursor).progress.ended
        caught = isinstance(moment.event, Exited) and not moment.event.failure
        frame = ended.focus if ended and ended.focus and not caught else moment.run
    frames = tuple(call_state(recording, id, cursor) for id in reversed(recording.ancestry(frame)))
    here = frames[-1]
    commit, edits = edits_before(recording, here.checkpoint_moment)
    plan, progress = here.checkpoint.tasks if here.checkpoint else (), here.progress
    if (phase == "commit" or not plan) and isinstance(commit.event, Committed):
        before = commit.event.checkpoint
        stepped = before.source == "step" and before.parent is not None
        plan = recording.checkpoint(before.parent or 0).tasks if stepped else ()
        progress = recording.progress(commit.round, Cursor(commit.id, cursor.branch))
    branch = recording.branch(cursor.branch)
    reloaded = branch.graph if branch.fork == cursor.moment else None
    graph = recording.graph(reloaded or moment.graph)
    call = _call_at(recording, moment, cursor) if phase in CALL_STOPS else None
    at = Position(cursor, moment, frames, graph, phase, plan, progress, tuple(edits), ended, call)
    return replace(at, explanation=_explanation(recording, at)) if at.failure else at


def _call_at(recording: Recording, moment: Moment, cursor: Cursor) -> RecordedCall | None:
    found: Moment[Any] | None = moment
    if isinstance(moment.event, Edited):  # It was made at the call's stop.
        earlier = call_moments(recording, cursor, backwards=True)
        place = moment.frame, moment.phase, moment.event.task
        found = next((m for m in earlier if (m.frame, m.phase, m.event.task) == place), None)
    if found and type(found.event) is CallEnded:
        return ended_at(recording, found.id)
    return RecordedCall(found) if found else None


def _explanation(recording: Recording, at: Position) -> Finding | None:
    """The gravest, and of those the first: rules that name a cause come before the others."""
    text = f"{at.failure} {at.failure.cause if at.failure else ''}"
    fitting = [
        each.finding
        for each in recording.findings(at.cursor.branch)
        if each.moment <= at.cursor.moment and any(mark in text for mark in each.finding.explains)
    ]
    return max(fitting, key=lambda each: SEVERITIES.index(each.severity), default=None)


def _phase(moment: Moment) -> Phase:
    """A moment that is no stop, as while the program runs, counts with the nearest kind."""
    if moment.phase:
        return moment.phase
    if isinstance(moment.event, RunEnded) and not moment.path:
        return "end"
    return (
        "task_end"
        if getattr(moment.event, "task", None) and moment.checkpoint is not None
        else "commit"
    )
