"""The rows of the Step pane: the latest super-steps, each as plan, execute and commit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from rich.text import Text

from graphdbg.core import wording
from graphdbg.core.analysis.approvals import read_approval
from graphdbg.core.analysis.messages import ToolUse
from graphdbg.core.analysis.sub_agents import sent_tool_use
from graphdbg.core.debug import describe
from graphdbg.core.events import (
    Choice,
    Committed,
    Edited,
    Failure,
    Line,
    Merged,
    Routed,
    Task,
    TaskStarted,
)
from graphdbg.core.recording.position import Position, locate
from graphdbg.core.recording.progress import Progress
from graphdbg.core.tap import UNSET
from graphdbg.core.topology import NodePath
from graphdbg.core.values.capture import capture
from graphdbg.core.values.diff import changes
from graphdbg.core.values.paths import format_path
from graphdbg.renderers.values import (
    line,
    literal,
    paragraphs,
    prose,
    value_text,
    whole_or_summary,
    wrap,
)
from graphdbg.tui.rows.base import NamedValue, Row, Rows
from graphdbg.tui.rows.headline import spinner
from graphdbg.tui.rows.source import FileLocation, library_of
from graphdbg.tui.rows.task_activity import task_activity
from graphdbg.tui.screen_state import CommittedStep, ScreenState

_DETAILED = 40
"""With more tasks than this, only the one at the cursor gets more than a row."""
_MOST_CHANGES = 4
_MESSAGE_ROWS = 3
_MARGIN = " " * 8

Locals = Sequence[Mapping[str, str]]


class Write(NamedTuple):
    """What the task at the cursor wrote to a field. It can be changed until the merge."""

    title: str
    value: Any


def step_rows(state: ScreenState, width: int, height: int = 0, locals_: Locals = ()) -> Rows:
    assert state.at
    return _StepRowsBuilder(state, state.at, width, height).build(locals_)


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
    step = CommittedStep(last, last.event, (), then.plan, then.progress)
    return _StepRowsBuilder(state, then, width, height).build_one(step, node[-1])


class _StepRowsBuilder:
    """Adds rows in order, with each section's label in the margin of its first row."""

    def __init__(self, state: ScreenState, at: Position, width: int, height: int) -> None:
        self._state, self._at, self._width = state, at, width
        self._room = width - len(_MARGIN)
        self._rows_for_a_value = max(height // 10, 1)
        self._rows = Rows()
        self._label = line(_MARGIN)

    def build(self, locals_: Locals) -> Rows:
        at, rows = self._at, self._rows
        committed = at.progress.committed is not None
        for is_folded, group in groupby(self._state.steps, key=lambda step: step.is_folded):
            steps = list(group)
            if is_folded:
                self._middleware(steps)
            for step in () if is_folded else steps:
                rows.top = len(rows)
                self._committed(step)
                self._edits(step.edits)
        # `n` goes from plan to plan, so a plan keeps in sight the step that led to it.
        if not committed and at.phase != "plan":
            rows.top = len(rows)
        if committed:
            self._plan("NEXT", at.here.unfinished)
        elif at.plan:
            self._heading(f"Step {at.step}")
            self._plan("PLAN", at.plan)
        if not committed:
            self._tasks(at.plan, at.progress, current=True)
        self._edits(at.here.progress.waiting_edits)
        self._waiting()
        self._ending(locals_)
        if rows.focus is None:
            rows.focus = len(rows) - 1
        return rows

    def build_one(self, step: CommittedStep, node: str) -> Rows:
        self._rows.add(prose(f"What `{node}` last did. `esc` returns to the cursor.", "muted"))
        self._committed(step)
        self._rows.focus = 0
        return self._rows

    def _middleware(self, steps: Sequence[CommittedStep]) -> None:
        first, last = (step.event.checkpoint.step for step in (steps[0], steps[-1]))
        span = f"Step {first}" if first == last else f"Steps {first}–{last}"
        self._rows.add(prose(f"{span}: middleware changed nothing. `m` shows it.", "muted"))

    def _heading(self, title: str) -> None:
        inside = f" in {where}" if (where := self._where()) else ""
        text = line((title, "strong"), (inside, "muted"), (" " + "─" * self._width, "rule"))
        text.truncate(self._width, overflow="crop")
        self._rows.add(text)

    def _where(self) -> str:
        return self._state.inside if self._at is self._state.at else "/".join(self._at.path)

    def _section(self, label: str, role: str = "muted.strong") -> None:
        self._label = line((f"{label:{len(_MARGIN)}}", role))

    def _add(self, *parts: Any, subject: Any = None) -> None:
        self._rows.add(line(self._label, *parts), subject)
        self._label = line(_MARGIN)

    def _add_wrapped(self, texts: Iterable[Text], subject: Any = None) -> None:
        for text in texts:
            self._add(text, subject=subject)

    def _add_value(self, lead: Text, value: Any, subject: Any) -> None:
        room, most = self._room - lead.cell_len, self._rows_for_a_value
        text = value_text(value, room * most)
        first, *rest = wrap(text, room)[:most] if most > 1 else [text]
        if rest and not text.plain.endswith(rest[-1].plain):
            rest[-1].append("…")
        self._add(lead, first, subject=subject)
        self._add_wrapped((line(" " * lead.cell_len, row) for row in rest), subject)

    def _committed(self, last: CommittedStep) -> None:
        checkpoint, progress = last.event.checkpoint, last.progress
        if checkpoint.source != "step":
            assert self._state.recording
            given = self._state.recording.frame(last.moment.frame).input
            self._section("INPUT" if checkpoint.source == "input" else "RESUME")
            self._add_value(line(), given, NamedValue("input", given))
        else:
            self._heading(f"Step {checkpoint.step}")
        if progress is None:
            self._section("EXECUTE")
            ran = f"{', '.join(last.event.ran)} ×{last.event.tasks:,}"
            self._add(("✓ ", "good"), (ran, "strong"), ("  S steps back into them", "muted"))
        else:
            self._plan("PLAN", last.plan)
            for route in progress.routes.get(None, ()):
                self._route(route, "")
            self._tasks(last.plan, progress, current=False)
        if checkpoint.source == "step":
            self._section("COMMIT")
            self._merges(progress.merges if progress else ())
            unchanged = "" if last.event.changed else ", nothing changed"
            self._add((f"checkpoint {last.moment.checkpoint}{unchanged}", "muted"))

    def _plan(self, label: str, tasks: Sequence[Task]) -> None:
        by_node: dict[str, list[Task]] = {}
        for task in tasks:
            by_node.setdefault(task.node, []).append(task)
        self._section(label)
        for group in by_node.values():
            causes = list({cause: None for task in group[:_DETAILED] for cause in task.causes})
            why = "  " + wording.causes_text(causes)
            text = line((wording.plan_text(group), "name.strong"), (why, "muted"))
            self._add_wrapped(wrap(text, self._room))
        self._label = line(_MARGIN)

    def _tasks(self, plan: Sequence[Task], progress: Progress, current: bool) -> None:
        if not (progress.started or progress.finished):
            return
        starts = [moment.event for moment in progress.started.values()]
        spawned = [e for e in starts if isinstance(e, TaskStarted) and e.spawned]
        tasks = [*plan, *(Task(e.task, e.node, sent=True, arg=e.input) for e in spawned)]
        in_view = self._at.task if current else None
        place = next((n for n, task in enumerate(tasks) if task.key == in_view), 0)
        detailed = range(len(tasks)) if len(tasks) <= _DETAILED else range(place, place + 1)
        self._section("EXECUTE")
        self._task_lines(tasks[: detailed.start], progress)
        for task in tasks[detailed.start : detailed.stop]:
            self._add(self._task_line(task, progress))
            self._task_details(task, progress, task.key == in_view)
            if task.key == in_view:
                self._rows.focus = len(self._rows) - 1
        self._task_lines(tasks[detailed.stop :], progress)

    def _task_lines(self, tasks: Sequence[Task], progress: Progress) -> None:
        first = self._label

        def make(index: int) -> Row:
            done = progress.finished.get(tasks[index].key)
            writes = literal("  " + describe.writes_text(done.writes, self._room)) if done else ""
            text = self._task_line(tasks[index], progress)
            return Row(line(_MARGIN if index else first, text, writes))

        self._rows.add_lazily(len(tasks), make)
        self._label = line(_MARGIN) if tasks else first

    def _task_line(self, task: Task, progress: Progress) -> Text:
        key, mark, note = task.key, ("· ", "faint"), "waiting"
        if done := progress.finished.get(key):
            mark = "✓ ", "good"
            note = "reused" if done.seconds is None else wording.duration_text(done.seconds)
        elif key in progress.running:
            mark, note = ("▶ ", "warn"), "starting" if key == self._at.task else "under way"
            if (seconds := self._state.elapsed(progress.running[key])) is not None:
                mark, note = (f"{spinner(seconds)} ", "warn"), wording.duration_text(seconds)
        elif key in progress.failed:
            mark, note = ("✗ ", "bad.strong"), progress.failed[key].failure.type
            note += "" if progress.ended or progress.running else " last time"
        elif key in progress.interrupted:
            mark, note = ("? ", "edit.strong"), "interrupted"
        return line(mark, (key, "strong"), (f"  {note}", "muted"))

    def _task_details(self, task: Task, progress: Progress, in_view: bool) -> None:
        started, done = progress.started.get(task.key), progress.finished.get(task.key)
        if task.sent or (started and started.checkpoint is not None):
            self._input(task, started.checkpoint or 0 if started else 0)
        for text, subject in task_activity(self._state, task.key, progress, self._room):
            self._add(text, subject=subject)
        for number, (field, value) in enumerate(done.writes if done else ()):
            editable = in_view and self._at.phase == "task_end"
            subject = Write(field, value) if editable else NamedValue(field, value)
            lead = line(("      " if number else "  out ", "muted"), (field, "name"), " = ")
            self._add_value(lead, value, subject)
        if done and not done.writes:
            self._add(("  out ", "muted"), ("nothing", "faint"))
        for field, _, after in done.mutated if done else ():
            lead = line(("  ~   ", "warn"), (field, "name"), (" changed in place: ", "warn"))
            self._add_value(lead, after, NamedValue(field, after))
        if done and done.dropped:
            self._add(("  ✗   not in the state: " + ", ".join(done.dropped), "warn"))
        if done and done.goto:
            self._add(("  →   ", "muted"), _targets(done.goto), ("  by Command", "muted"))
        for route in progress.routes.get(task.key, ()):
            self._route(route, "  ")

    def _input(self, task: Task, number: int) -> None:
        """The state is much the same at every step, so its latest change stands for it."""
        recording, lead = self._state.recording, line(("  in  ", "muted"))
        assert recording
        given = task.arg if task.sent else recording.checkpoint(number).values
        subject = NamedValue(f"input of {task.key}", given)
        if task.sent and (use := sent_tool_use(given)):
            self._add(
                lead, (use.name, "type.strong"), literal(f"({use.arguments()})"), subject=subject
            )
        elif task.sent or (parent := recording.checkpoint(number).parent) is None:
            self._add_value(lead, given, subject)
        else:
            found = islice(changes(recording.checkpoint(parent).values, given), _MOST_CHANGES)
            news = [
                line((format_path(c.path), "name"), " ", _new_value(c.new, self._room))
                for c in found
            ]
            since = line((", ", "muted")).join(news)
            self._add(
                lead,
                ("state, with " if news else "the same state", "muted"),
                since,
                subject=subject,
            )

    def _route(self, route: Routed, indent: str) -> None:
        targets = ("rejected", "bad") if route.choices is None else _targets(route.choices)
        lead = line((f"{indent}→   ", "muted"), targets, (f"  {route.router} returned ", "muted"))
        self._add_value(lead, route.result, NamedValue(f"result of {route.router}", route.result))

    def _merges(self, merges: Sequence[Merged]) -> None:
        by_field: dict[str, list[Merged]] = {}
        for merge in merges:
            by_field.setdefault(merge.field, []).append(merge)
        for name, group in by_field.items():
            field = self._at.here.topology.field(name)
            if not (field and field.reducer):
                for merge in group:
                    self._add(self._replacement(merge), subject=_in_full(merge))
                continue
            self._add((name, "name.strong"), (f"  by {field.reducer.name}", "muted"))
            self._rows.add_lazily(len(group), lambda n, group=group: self._merge_row(group[n]))  # type: ignore[misc]

    def _replacement(self, merge: Merged) -> Text:
        name, writer = line((merge.field, "name.strong"), "  "), f"  {merge.task}"
        room = self._room - name.cell_len - len(writer) - 3
        old = whole_or_summary(merge.old, room // 2) if merge.was_set else line(("unset", "faint"))
        new = value_text(merge.new, room - old.cell_len)
        return line(name, old, (" → ", "muted"), new, (writer, "muted"))

    def _merge_row(self, merge: Merged) -> Row:
        writer = f"  {merge.task}"
        room = self._room - len(writer) - 8
        old = whole_or_summary(merge.old, room // 4) if merge.was_set else line(("unset", "faint"))
        new = whole_or_summary(merge.new, room // 4)
        update = value_text(merge.update, room - old.cell_len - new.cell_len)
        parts = old, (" + ", "muted"), update, (" → ", "muted"), new, (writer, "muted")
        return Row(line(_MARGIN, "  ", *parts), _in_full(merge))

    def _edits(self, edits: Sequence[Edited]) -> None:
        for edit in edits:
            self._section("EDIT", "edit.strong")
            lead = line((f"{edit.action} ", "edit"), (edit.target, "name"))
            if edit.action in ("goto", "delete"):
                self._add(lead)
            else:
                self._add_value(line(lead, " = "), edit.value, NamedValue(edit.target, edit.value))
            if edit.checkpoint is None:
                self._add(("applies when this step commits", "muted"))
            for route in edit.routes:
                self._route(route, "")

    def _waiting(self) -> None:
        here = self._at.here
        arrived = dict(here.checkpoint.joins) if here.checkpoint else {}
        self._section("WAITING")
        for join in here.topology.joins:
            if needed := [s for s in join.sources if s not in arrived.get(join.key, join.sources)]:
                self._add((join.target, "name"), (f"  still needs {', '.join(needed)}", "muted"))
        for task in here.checkpoint.deferred if here.checkpoint else ():
            self._add((task.node, "name"), ("  deferred until the others finish", "muted"))

    def _ending(self, locals_: Locals) -> None:
        at = self._at
        if at.failure:
            self._failure(at.failure, locals_)
        for question in at.questions:
            self._section("ASKS", "edit.strong")
            text = value_text(question.value, 4 * self._room)
            if approval := read_approval(question.value):
                calls = [
                    ToolUse("", each.name, capture(each.args).value) for each in approval.requests
                ]
                text = line(
                    "may it call ",
                    literal(", ".join(f"{c.name}({c.arguments()})" for c in calls)),
                    "?",
                )
            self._add_wrapped(wrap(text, self._room), NamedValue("question", question.value))
        if at.status == "interrupted":
            self._rows.focus = None
        elif at.status == "finished":
            self._section("END", "good.strong")
            self._add((f"finished after step {at.step}", "muted"))

    def _failure(self, failure: Failure, locals_: Locals) -> None:
        """The message first and then innermost first, so that a short pane shows what matters."""
        self._section("FAILED", "bad.strong")
        start = len(self._rows)
        message = paragraphs(str(failure), self._room, "bad")
        self._add_wrapped(message[:_MESSAGE_ROWS], NamedValue("error", str(failure)))
        if finding := self._at.explanation:
            self._section("CAUSE", "warn.strong")
            self._add_wrapped(wrap(prose(finding.message, "warn"), self._room))
        frames = list(enumerate(failure.lines))[::-1]
        has_own = any(not library_of(frame.file) for _, frame in frames)
        for in_library, group in groupby(frames, lambda f: has_own and bool(library_of(f[1].file))):
            if in_library:
                self._library_frames([frame for _, frame in group])
            else:
                self._own_frames(group, locals_)
        if len(message) > _MESSAGE_ROWS:
            self._section("IN FULL", "bad.strong")
            self._add_wrapped(message, NamedValue("error", str(failure)))
        if failure.cause:
            self._add_wrapped(paragraphs(f"Caused by {failure.cause}", self._room, "muted"))
        self._rows.focus, self._rows.top = start, max(start - 1, self._rows.top or 0)

    def _library_frames(self, frames: Sequence[Line]) -> None:
        names = ", ".join({library_of(frame.file): None for frame in frames})
        traceback = "\n".join(f"{f.file}:{f.number} in {f.function}\n    {f.text}" for f in frames)
        count = f"{len(frames)} frame{'s' * (len(frames) > 1)}"
        self._add((f"… {count} in {names}", "muted"), subject=NamedValue(count, traceback))

    def _own_frames(self, frames: Iterable[tuple[int, Line]], locals_: Locals) -> None:
        for depth, frame in frames:
            spot, place = (
                FileLocation(frame.file, frame.number),
                f"{Path(frame.file).name}:{frame.number}",
            )
            self._add((place, "name"), prose(f" in {frame.function}", "muted"), subject=spot)
            self._add_wrapped(wrap(literal(frame.text), self._room, "  "), spot)
            for name, value in locals_[depth].items() if depth < len(locals_) else ():
                self._add(
                    (f"    {name} = ", "muted"), literal(value), subject=NamedValue(name, value)
                )


def _new_value(value: Any, room: int) -> Text:
    return line(("removed", "muted")) if value is UNSET else value_text(value, room)


def _targets(choices: Sequence[Choice]) -> Text:
    tasks = [Task("", wording.node_text(choice.node)) for choice in choices]
    return line((wording.plan_text(tasks) if tasks else "nowhere", "name"))


def _in_full(merge: Merged) -> NamedValue:
    parts = {"old": merge.old, "update": merge.update, "new": merge.new}
    return NamedValue(f"{merge.field}, written by {merge.task}", parts)
