"""Reads a session into the snapshot that the screen draws."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from operator import sub
from pathlib import Path

from graphdbg.core.analysis.branch_changes import branch_name
from graphdbg.core.analysis.branch_comparison import related_branches
from graphdbg.core.analysis.calls import CallLedger, CallTotals, total
from graphdbg.core.analysis.conversation import main_chat
from graphdbg.core.analysis.middleware import idle_hooks, is_idle_step
from graphdbg.core.analysis.sub_agents import caller_name, sub_agents, tool_visits
from graphdbg.core.debug.session import Session
from graphdbg.core.events import (
    CallStarted,
    Committed,
    StoreUsed,
)
from graphdbg.core.recording.position import Position, edits_before, locate
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.recording.trails import trail_at
from graphdbg.core.topology import NodePath
from graphdbg.tui.screen_state import CommittedStep, ScreenState, error_text

_RECENT_STEPS = 4
_MOST_STEPS_READ = 60
_WIDE_STEP = 200
"""A step with more tasks than this is read only when the cursor is in it."""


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
