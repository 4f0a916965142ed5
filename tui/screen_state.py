"""A snapshot of a session, from which every pane is drawn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from graphdbg.core.analysis.calls import CallRow, CallTotals
from graphdbg.core.analysis.conversation import Chat
from graphdbg.core.debug.results import BreakpointList
from graphdbg.core.diagram import Trail
from graphdbg.core.errors import Refused
from graphdbg.core.events import (
    Committed,
    Edited,
    Exited,
    Line,
    Moment,
    RunEnded,
    Task,
)
from graphdbg.core.protocol import EarlyOutput, InputKind, ToolQuestion
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Branch, RecordedFinding, Recording
from graphdbg.core.topology import NodePath, Topology
from graphdbg.core.values.storage import DamagedError

Mode = Literal[
    "loading", "choosing", "ready", "unloaded", "damaged",
    "running", "reading", "paused", "past", "interrupted", "failed", "finished",
]  # fmt: skip


class CommittedStep(NamedTuple):
    """A step that has been committed, and the edits that followed it."""

    moment: Moment
    event: Committed
    edits: tuple[Edited, ...]
    plan: tuple[Task, ...] = ()
    progress: Progress | None = None
    is_folded: bool = False
    """It is middleware that changed nothing."""


@dataclass(frozen=True)
class ScreenState:
    """All that the screen shows of a session at one time."""

    mode: Mode = "loading"
    program: str = ""
    engine: str = ""
    interpreter: str = ""
    input_kind: InputKind = "line"
    """What the program waits for, while the mode is `reading`."""
    topology: Topology | None = None
    recording: Recording | None = None
    at: Position | None = None
    steps: tuple[CommittedStep, ...] = ()
    """The last few of the frame in view, up to the one that made its checkpoint."""
    chat: Chat | None = None
    sub_agents: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """The frames of the graphs that tools called, by the ids of the message and its call."""
    tool_visits: Mapping[NodePath, int] = field(default_factory=dict)
    folds_agents: bool = True
    """Middleware that has done nothing is left out, and a sub-agent is drawn as its tool."""
    hidden_hooks: frozenset[NodePath] = frozenset()
    inside: str = ""
    """The subgraph calls that the cursor is in, each by its tool or task."""
    calls: Sequence[CallRow] = ()
    """Those on the way to the cursor."""
    own_calls: Sequence[CallRow] = ()
    """Without those of other tests, threads or requests."""
    totals: CallTotals = field(default_factory=CallTotals)
    """Of `own_calls`."""
    has_calls: bool = False
    """The branch has some, if only after the cursor."""
    spent: CallTotals | None = None
    """On a fork, by the calls that have ended since it began."""
    tool_question: ToolQuestion | None = None
    has_store: bool = False
    trail: Trail = field(default_factory=Trail)
    branches: tuple[Branch, ...] = ()
    """The cursor's, and those that share its root."""
    branch_names: Mapping[int, str] = field(default_factory=dict)
    run_name: str = ""
    """The run's test, or in what `graphdbg record` wrote, its thread or graph."""
    findings: tuple[RecordedFinding, ...] = ()
    own_findings: tuple[RecordedFinding, ...] = ()
    breakpoints: BreakpointList = field(default_factory=BreakpointList)
    reason: str = ""
    """Why the cursor stopped here, if the user did not simply ask for it."""
    at_breakpoint: bool = False
    problem: str = ""
    problem_lines: tuple[Line, ...] = ()
    """The traceback of a program that did not load."""
    changed_files: tuple[str, ...] = ()
    listening: tuple[str, ...] = ()
    """The addresses of a program that is a server."""
    early_output: tuple[EarlyOutput, ...] = ()
    output_until: int = 0
    """The last moment whose output is shown."""
    newest: int = 0
    is_reloading: bool = False
    is_running: bool = False
    """The program is at work, though the user may be looking at the past."""
    has_program: bool = True
    running_since: float = 0
    """When the program was last set running."""
    now: float = 0

    @property
    def active_node(self) -> NodePath | None:
        """The node that the cursor is about."""
        if (at := self.at) is None:
            return None
        started = at.progress.started.get(at.task or "")
        tasks = at.plan if at.phase == "commit" else at.here.unfinished or at.plan
        running = [moment.event for moment in at.progress.running.values()]
        choices = [started.event] if started and not (self.mode == "running" and running) else []
        node = next((getattr(each, "node", None) for each in [*choices, *running, *tasks]), None)
        return (*at.path, node) if node else at.path or None

    @property
    def script_goes_on(self) -> bool:
        """The run has ended, and the script that called the graph waits for its outcome."""
        event = self.at.moment.event if self.at and self.at.ended else None
        waiting = self.has_program and self.mode != "reading"
        return waiting and bool(
            self.test_failed or (isinstance(event, RunEnded) and event.returned)
        )

    @property
    def test_failed(self) -> bool:
        """Whether the cursor is at a test's failure."""
        event = self.at and self.at.moment.event
        return isinstance(event, Exited) and event.returned

    @property
    def script_failed(self) -> bool:
        """Whether the script ended badly for a reason that is not its last run's."""
        at = self.at
        if not (at and at.failure and at.ended and isinstance(at.moment.event, Exited)):
            return False
        own = at.ended.failure
        return not (self.test_failed or (own and own.type == at.failure.type))

    @property
    def has_exited(self) -> bool:
        """Whether it did so by `sys.exit`, as pytest does. Then its output says why."""
        failure = self.at and self.at.failure
        return bool(failure and failure.type == "SystemExit" and self.script_failed)

    @property
    def awaits_request(self) -> bool:
        """Whether the program is a server that is left to run, and has no run under way."""
        is_idle = self.at is None or self.at.frames[0].progress.ended is not None
        return bool(self.listening) and self.mode in ("loading", "running") and is_idle

    @property
    def has_other_runs(self) -> bool:
        """As far as is known without reading: the first run is the recording's first moment."""
        return bool(self.at and (self.at.moment.run > 1 or self.listening))

    @property
    def is_chat(self) -> bool:
        """Whether the root graph holds a conversation."""
        declared = self.topology and any(each.messages for each in self.topology.fields)
        return bool(declared or (self.chat and not self.chat.frame.path))

    @property
    def waits_for_user(self) -> bool:
        """Whether going on would decide something: a retry, an approval, or a tool's run."""
        return bool(self.tool_question or (self.at and self.at.status in ("failed", "interrupted")))

    @property
    def can_compare(self) -> bool:
        """Whether this is the end of one of several branches."""
        return self.has_ended and len(self.branches) > 1

    @property
    def has_ended(self) -> bool:
        return self.mode in ("failed", "interrupted", "finished")

    @property
    def drawn_from(self) -> tuple[object, ...]:
        """What the panes depend on. While it stays the same they need no redrawing."""
        place = self.at and self.at.cursor, self.newest, len(self.branches), len(self.early_output)
        marks = (
            self.folds_agents,
            self.input_kind,
            self.tool_question,
            self.breakpoints,
            self.changed_files,
        )
        return (
            self.mode,
            self.mode == "running" and self.now,
            self.topology,
            self.problem,
            place,
            marks,
        )

    def elapsed(self, started: Moment) -> float | None:
        """How long a task has been at work. Time spent paused at its start does not count."""
        return (
            max(self.now - max(started.time, self.running_since), 0)
            if self.mode == "running"
            else None
        )


def error_text(error: Exception) -> str:
    """For whatever reading a recording has raised.

    A damaged file can break a reader in any way, and the user's history is worth more than any one
    pane or command. So the screen catches everything, says this, and carries on.
    """
    if isinstance(error, Refused):
        return str(error)
    if isinstance(error, DamagedError | RecursionError):
        return f"The recording is damaged: {error}."
    return f"graphdbg failed to read this part of the recording: {error!r}"
