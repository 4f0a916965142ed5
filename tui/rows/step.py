"""The rows of the Step pane: the latest super-steps, each as plan, execute and commit."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby, islice

from graphdbg.core import wording
from graphdbg.core.analysis.approvals import read_approval
from graphdbg.core.analysis.messages import ToolUse
from graphdbg.core.events import Committed, Edited, Question, Task
from graphdbg.core.recording.position import CallState, Position, locate
from graphdbg.core.topology import NodePath
from graphdbg.core.values.capture import capture
from graphdbg.renderers.values import line, literal, prose, wrap
from graphdbg.tui.rows.base import NamedValue, Rows
from graphdbg.tui.rows.failure import Locals, add_failure
from graphdbg.tui.rows.labelled import LabelledRows
from graphdbg.tui.rows.merges import add_merges
from graphdbg.tui.rows.one_line import value_text
from graphdbg.tui.rows.tasks import MOST_IN_DETAIL, TaskRows, add_route, are_folded
from graphdbg.tui.screen_state import CommittedStep, ScreenState


def step_rows(state: ScreenState, width: int, height: int = 0, locals_: Locals = ()) -> Rows:
    rows, at = LabelledRows(width, height), state.at
    assert at
    for is_folded, steps in groupby(state.steps, key=lambda step: step.is_folded):
        if is_folded:
            _idle_middleware(rows, list(steps))
        else:
            for step in steps:
                rows.top = len(rows)
                _committed(rows, state, at, step)
                _edits(rows, step.edits)
    if at.progress.committed is not None:
        _plan(rows, state, "NEXT", at.here.unfinished)
    else:
        # `n` goes from plan to plan, so a plan keeps in sight the step that led to it.
        rows.top = rows.top if at.phase == "plan" else len(rows)
        if at.plan:
            rows.heading(f"Step {at.step}", state.inside)
            _plan(rows, state, "PLAN", at.plan)
        TaskRows(rows, state, at.progress, at).add(at.plan)
    _edits(rows, at.here.progress.waiting_edits)
    _waiting(rows, at.here)
    if at.status == "finished" or state.script_failed or state.test_failed:
        _end(rows, at)
    if at.failure:
        label = "EXITED" if state.script_failed else "FAILED"
        add_failure(rows, label, at.failure, at.explanation, locals_)
    for question in at.questions:
        _question(rows, question)
    if rows.focus is None or at.status == "interrupted":
        rows.focus = len(rows) - 1
    return rows


def node_rows(state: ScreenState, node: NodePath, width: int, height: int = 0) -> Rows:
    """The last step, up to the cursor, in which a node ran."""
    assert state.recording and state.at
    cursor = state.at.cursor
    commits = state.recording.walk(Committed, at=cursor, backwards=True, node=node[-1])
    last = next((moment for moment in islice(commits, 1000) if moment.path == node[:-1]), None)
    if last is None:
        name = wording.node_text(node[-1])
        return Rows.saying(f"`{name}` has not run up to here. `W` says why.", width)
    then = locate(state.recording, cursor._replace(moment=last.id))
    rows = LabelledRows(width, height)
    _committed(rows, state, then, CommittedStep(last, last.event, (), then.plan, then.progress))
    rows.focus = 0
    return rows


def _idle_middleware(rows: Rows, steps: Sequence[CommittedStep]) -> None:
    first, last = (step.event.checkpoint.step for step in (steps[0], steps[-1]))
    span = f"Step {first}" if first == last else f"Steps {first}–{last}"
    rows.add(prose(f"{span}: idle middleware (`m`)", "muted"))


def _committed(rows: LabelledRows, state: ScreenState, at: Position, step: CommittedStep) -> None:
    checkpoint, progress = step.event.checkpoint, step.progress
    if checkpoint.source == "step":
        inside = state.inside if at is state.at else "/".join(at.path)
        rows.heading(f"Step {checkpoint.step}", inside)
    else:
        assert state.recording
        given = state.recording.frame(step.moment.frame).input
        rows.section("INPUT" if checkpoint.source == "input" else "RESUME")
        rows.put_value(line(), given, NamedValue("input", given))
    if progress is None:
        rows.section("EXECUTE")
        ran = f"{', '.join(step.event.ran)} ×{step.event.tasks:,}"
        rows.put(("✓ ", "good"), (ran, "strong"), ("  S steps back into them", "muted"))
    else:
        _plan(rows, state, "PLAN", step.plan)
        for route in progress.routes.get(None, ()):
            add_route(rows, route)
        TaskRows(rows, state, progress).add(step.plan)
    if checkpoint.source == "step":
        rows.section("COMMIT")
        add_merges(rows, progress.merges if progress else (), at.here.topology)
        if not step.event.changed:
            rows.put(("nothing changed", "muted"))
        elif not (progress and progress.merges):
            rows.put((", ".join(step.event.changed), "name"))


def _plan(rows: LabelledRows, state: ScreenState, label: str, tasks: Sequence[Task]) -> None:
    by_node: dict[str, list[Task]] = {}
    for task in tasks:
        by_node.setdefault(task.node, []).append(task)
    rows.section(label)
    for group in by_node.values():
        causes = list({cause: None for task in group[:MOST_IN_DETAIL] for cause in task.causes})
        is_folded = are_folded(state, [cause.source for cause in causes])
        why = "  after middleware" if is_folded else "  " + wording.causes_text(causes)
        text = line((wording.plan_text(group), "name.strong"), (why, "muted"))
        rows.put_all(wrap(text, rows.room))
    rows.section("")


def _edits(rows: LabelledRows, edits: Sequence[Edited]) -> None:
    for edit in edits:
        rows.section("EDIT", "edit.strong")
        lead = line((f"{edit.action} ", "edit"), (edit.target, "name"))
        if edit.action in ("goto", "delete"):
            rows.put(lead)
        else:
            rows.put_value(line(lead, " = "), edit.value, NamedValue(edit.target, edit.value))
        if edit.checkpoint is None:
            rows.put(("applies when this step commits", "muted"))
        for route in edit.routes:
            add_route(rows, route)


def _waiting(rows: LabelledRows, here: CallState) -> None:
    arrived = dict(here.checkpoint.joins) if here.checkpoint else {}
    rows.section("WAITING")
    for join in here.topology.joins:
        if needed := [s for s in join.sources if s not in arrived.get(join.key, join.sources)]:
            rows.put((join.target, "name"), (f"  still needs {', '.join(needed)}", "muted"))
    for task in here.checkpoint.deferred if here.checkpoint else ():
        rows.put((task.node, "name"), ("  deferred until the others finish", "muted"))


def _end(rows: LabelledRows, at: Position) -> None:
    if at.status == "finished" or (at.ended and at.ended.status == "finished"):
        rows.section("END", "good.strong")
        rows.put((f"finished after step {at.step}", "muted"))


def _question(rows: LabelledRows, question: Question) -> None:
    text = value_text(question.value, 4 * rows.room)
    if approval := read_approval(question.value):
        uses = [ToolUse("", each.name, capture(each.args).value) for each in approval.requests]
        calls = ", ".join(f"{use.name}({use.arguments()})" for use in uses)
        text = line("may it call ", literal(calls), "?")
    rows.section("ASKS", "edit.strong")
    rows.put_all(wrap(text, rows.room), NamedValue("question", question.value))
