"""A snapshot of a session, from which every pane is drawn."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import sub
from pathlib import Path
from typing import Literal, NamedTuple

from graphdbg.core.analysis.branch_changes import branch_name
from graphdbg.core.analysis.branch_comparison import related_branches
from graphdbg.core.analysis.calls import CallLedger, CallRow, CallTotals, total
from graphdbg.core.analysis.conversation import Chat, main_chat
from graphdbg.core.analysis.middleware import idle_hooks, is_idle_step
from graphdbg.core.analysis.sub_agents import caller_name, sub_agents, tool_visits
from graphdbg.core.debug.results import BreakpointList
from graphdbg.core.debug.session import Session
from graphdbg.core.diagram import Trail
from graphdbg.core.errors import Refused
from graphdbg.core.events import (
    CallStarted,
    Committed,
    Edited,
    Exited,
    Line,
    Moment,
    RunEnded,
    StoreUsed,
    Task,
)
from graphdbg.core.protocol import EarlyOutput, InputKind, ToolQuestion
from graphdbg.core.recording.position import Position, edits_before, locate
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Branch, Cursor, RecordedFinding, Recording
from graphdbg.core.recording.trails import trail_at
from graphdbg.core.topology import NodePath, Topology
from graphdbg.core.values.storage import DamagedError

Mode = Literal[
    "loading", "choosing", "ready", "unloaded", "damaged",
    "running", "reading", "paused", "past", "interrupted", "failed", "finished",
]  # fmt: skip

_RECENT_STEPS = 4
_MOST_STEPS_READ = 60
_WIDE_STEP = 200
"""A step with more tasks than this is read only when the cursor is in it."""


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


def read_screen_state(session: Session, running_since: float, folds: bool = True) -> ScreenState:
    state = replace(_without_position(session, running_since), folds_agents=folds)
    try:
        state = replace(_with_position(state, session), breakpoints=session.breakpoints())
        return replace(_with_own(state), hidden_hooks=_hidden_hooks(state))
    except Exception as error:
        return replace(state, mode="damaged", problem=error_text(error))


def _without_position(session: Session, running_since: float) -> ScreenState:
    # The activity is read first: a stop sets it and then the cursor, and announces both.
    activity, is_running, problem = session.activity, session.is_running, session.problem
    interpreter = session.interpreter
    return ScreenState(
        "paused" if activity == "idle" else activity,
        Path(session.launch.target).name,
        session.loaded.title if session.loaded else "",
        interpreter.label if interpreter else "",
        session.input_kind,
        session.loaded.topology if session.loaded else None,
        problem=problem.message if problem else "",
        problem_lines=problem.lines if problem else (),
        changed_files=tuple(session.changed_files()),
        early_output=tuple(session.early_output),
        listening=session.listening,
        is_running=is_running,
        is_reloading=session.is_reloading,
        has_program=session.has_program,
        running_since=running_since,
        now=time.time(),
    )


def _with_position(state: ScreenState, session: Session) -> ScreenState:
    stop = session.stop
    live = state.mode == "running" and session.following
    cursor = (session.live_cursor() if live else None) or session.cursor
    if cursor is None or not session.has_recording:
        return state
    recording = session.recording
    at = locate(recording, cursor) if live else session.position
    past = not live and session.in_the_past
    mode, newest = state.mode, recording.newest()
    if not live and (mode != "reading" or past):
        behind = (past and at.status != "failed") or mode == "running"
        mode = "past" if behind else at.status
    chat, origin = main_chat(recording, at), recording.frame(at.moment.run).origin
    branches = tuple(related_branches(recording.branches(), cursor.branch))
    about = {} if session.loaded else recording.about()
    return replace(
        state,
        mode=mode,
        program=state.program or Path(about.get("program") or recording.path).name,
        run_name=(origin.test.split("::", 1)[-1] or branches[0].label) if origin else "",
        engine=state.engine or about.get("title", ""),
        topology=at.graph,
        recording=recording,
        at=at,
        steps=_recent_steps(recording, at, state.folds_agents),
        chat=chat,
        sub_agents=sub_agents(recording, at.cursor) if chat else {},
        tool_visits=tool_visits(recording, at),
        inside="/".join(caller_name(recording, frame.frame) for frame in at.frames[1:]),
        calls=session.ledger.rows(at.cursor),
        totals=session.ledger.totals(at.cursor),
        has_calls=recording.first(CallStarted, after=Cursor(0, at.cursor.branch)) is not None,
        spent=_spent_since_fork(session.ledger, at.cursor)
        if cursor.branch != branches[0].id
        else None,
        tool_question=stop.question if stop and mode == "paused" and not live else None,
        has_store=recording.first(StoreUsed, after=Cursor(0, at.cursor.branch)) is not None,
        trail=trail_at(recording, at.moment.run, at.cursor),
        branches=branches,
        branch_names={each.id: branch_name(recording, each) for each in branches},
        findings=tuple(recording.findings(at.cursor.branch)),
        reason=stop.reason if stop and not live else "",
        at_breakpoint=bool(stop and not live and stop.breakpoint),
        output_until=at.cursor.moment if past else newest,
        newest=newest,
    )


def _with_own(state: ScreenState) -> ScreenState:
    """Runs belong together if they are of one test or thread, or are the turns of one chat."""
    recording, at = state.recording, state.at
    if not (recording and at):
        return state
    is_one_chat = state.is_chat and not state.listening

    def group(run: int) -> object:
        start = recording.frame(run)
        return (start.origin and start.origin.test) or start.thread or (not is_one_chat and run)

    here = group(at.moment.run)
    findings = [f for f in state.findings if group(recording.moment(f.moment).run) == here]
    state = replace(state, own_calls=state.calls, own_findings=tuple(findings))
    if others := {run for run in {c.start.run for c in state.calls} if group(run) != here}:
        calls = [call for call in state.calls if call.start.run not in others]
        return replace(state, own_calls=calls, totals=total(calls))
    return state


def _spent_since_fork(ledger: CallLedger, cursor: Cursor) -> CallTotals:
    fork = min(ledger.recording.branch(cursor.branch).fork, cursor.moment)
    return CallTotals(*map(sub, ledger.totals(cursor), ledger.totals(cursor._replace(moment=fork))))


def _hidden_hooks(state: ScreenState) -> frozenset[NodePath]:
    if not (state.folds_agents and state.topology):
        return frozenset()
    idle = idle_hooks(state.topology, state.recording, state.at)
    return idle - {point.node for point in state.breakpoints.points}


def _recent_steps(recording: Recording, at: Position, folds: bool) -> tuple[CommittedStep, ...]:
    steps, shown = [], 0
    for step in islice(_committed_steps(recording, at, folds), _MOST_STEPS_READ):
        steps.append(step)
        if (shown := shown + (not step.is_folded)) == _RECENT_STEPS:
            break
    return tuple(steps[::-1])


def _committed_steps(recording: Recording, at: Position, folds: bool) -> Iterator[CommittedStep]:
    moment, edits = edits_before(recording, at.here.checkpoint_moment)
    while isinstance(event := moment.event, Committed):
        step = CommittedStep(moment, event, tuple(edits))
        is_idle = folds and not edits and is_idle_step(event)
        if at.progress.committed == event and not (is_idle and at.ended):
            step = step._replace(plan=at.plan, progress=at.progress)
        elif is_idle:
            step = step._replace(is_folded=True)
        elif event.tasks <= _WIDE_STEP:
            then = locate(recording, Cursor(moment.id, at.cursor.branch))
            step = step._replace(plan=then.plan, progress=then.progress)
        yield step
        if event.checkpoint.parent is None:
            return
        moment, edits = edits_before(
            recording, recording.checkpoint_moment(event.checkpoint.parent)
        )
