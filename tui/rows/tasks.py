"""The rows of a step's tasks: how each stands, what it was given and wrote, and where it led."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from rich.text import Text

from graphdbg.core import wording
from graphdbg.core.analysis.sub_agents import sent_tool_use
from graphdbg.core.debug import describe
from graphdbg.core.events import Choice, Routed, Task, TaskFinished, TaskStarted
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.progress import Progress
from graphdbg.core.tap import UNSET
from graphdbg.core.values.diff import changes
from graphdbg.core.values.paths import format_path
from graphdbg.renderers.values import line, literal
from graphdbg.tui.rows.base import NamedValue, Row
from graphdbg.tui.rows.header import spinner
from graphdbg.tui.rows.labelled import LabelledRows
from graphdbg.tui.rows.one_line import value_text
from graphdbg.tui.rows.task_activity import task_activity
from graphdbg.tui.screen_state import ScreenState

MOST_IN_DETAIL = 40
"""With more tasks than this, only the one at the cursor gets more than a row."""
_MOST_CHANGES = 4


class Write(NamedTuple):
    """What the task at the cursor wrote to a field. It can be changed until the merge."""

    title: str
    value: Any


class TaskRows(NamedTuple):
    """Adds the tasks of one step."""

    rows: LabelledRows
    state: ScreenState
    progress: Progress
    at: Position | None = None
    """The cursor's position, if it is in this step."""

    def add(self, plan: Sequence[Task]) -> None:
        rows, progress, in_view = self.rows, self.progress, self.at and self.at.task
        if not (progress.started or progress.finished):
            return
        starts = [moment.event for moment in progress.started.values()]
        spawned = [e for e in starts if isinstance(e, TaskStarted) and e.spawned]
        tasks = [*plan, *(Task(e.task, e.node, sent=True, arg=e.input) for e in spawned)]
        place = next((n for n, task in enumerate(tasks) if task.key == in_view), 0)
        first, end = (0, len(tasks)) if len(tasks) <= MOST_IN_DETAIL else (place, place + 1)
        rows.section("EXECUTE")
        rows.put_lazily(first, lambda index: self._in_brief(tasks[index]))
        for task in tasks[first:end]:
            self._in_detail(task)
            if task.key == in_view:
                rows.focus = len(rows) - 1
        rows.put_lazily(len(tasks) - end, lambda index: self._in_brief(tasks[end + index]))

    def _in_brief(self, task: Task) -> Row:
        done = self.progress.finished.get(task.key)
        writes = literal("  " + describe.writes_text(done.writes, self.rows.room)) if done else ""
        return Row(line(self._title(task.key), writes))

    def _title(self, key: str) -> Text:
        progress, mark, note = self.progress, ("· ", "faint"), "waiting"
        if done := progress.finished.get(key):
            mark = "✓ ", "good"
            note = "reused" if done.seconds is None else wording.duration_text(done.seconds)
        elif key in progress.running:
            is_starting = self.at and key == self.at.task
            mark, note = ("▶ ", "warn"), "starting" if is_starting else "under way"
            if (seconds := self.state.elapsed(progress.running[key])) is not None:
                mark, note = (f"{spinner(seconds)} ", "warn"), wording.duration_text(seconds)
        elif key in progress.failed:
            mark, note = ("✗ ", "bad.strong"), progress.failed[key].failure.type
            note += "" if progress.ended or progress.running else " last time"
        elif key in progress.interrupted:
            mark, note = ("? ", "edit.strong"), "interrupted"
        return line(mark, (key, "strong"), (f"  {note}", "muted"))

    def _in_detail(self, task: Task) -> None:
        rows, progress = self.rows, self.progress
        rows.put(self._title(task.key))
        started = progress.started.get(task.key)
        if task.sent or (started and started.checkpoint is not None):
            self._input(task, started.checkpoint or 0 if started else 0)
        for text, subject in task_activity(self.state, task.key, progress, rows.room):
            rows.put(text, subject=subject)
        if done := progress.finished.get(task.key):
            self._output(done)
        for route in progress.routes.get(task.key, ()):
            if not are_folded(self.state, [choice.node for choice in route.choices or ()]):
                add_route(rows, route, "  ")

    def _input(self, task: Task, number: int) -> None:
        """The state is much the same at every step, so its latest change stands for it."""
        rows, recording, lead = self.rows, self.state.recording, line(("  in  ", "muted"))
        assert recording
        given = task.arg if task.sent else recording.checkpoint(number).values
        subject = NamedValue(f"input of {task.key}", given)
        if task.sent and (use := sent_tool_use(given)):
            call = line((use.name, "type.strong"), literal(f"({use.arguments()})"))
            rows.put(lead, call, subject=subject)
        elif task.sent or (parent := recording.checkpoint(number).parent) is None:
            rows.put_value(lead, given, subject)
        else:
            found = islice(changes(recording.checkpoint(parent).values, given), _MOST_CHANGES)
            news = line((", ", "muted")).join(
                line((format_path(c.path), "name"), _became(c.new, rows.room)) for c in found
            )
            words = "state, with " if news else "the state, as before"
            rows.put(lead, (words, "muted"), news, subject=subject)

    def _output(self, done: TaskFinished) -> None:
        rows, at = self.rows, self.at
        kind = Write if at and (at.task, at.phase) == (done.task, "task_end") else NamedValue
        for number, (field, value) in enumerate(done.writes):
            lead = line(("      " if number else "  out ", "muted"), (field, "name"), " = ")
            rows.put_value(lead, value, kind(field, value))
        if not done.writes:
            rows.put(("  out ", "muted"), ("nothing", "faint"))
        for field, _, after in done.mutated:
            lead = line(("  ~   ", "warn"), (field, "name"), (" changed in place: ", "warn"))
            rows.put_value(lead, after, NamedValue(field, after))
        if done.dropped:
            rows.put(("  ✗   not in the state: " + ", ".join(done.dropped), "warn"))
        if done.goto:
            rows.put(("  →   ", "muted"), _targets(done.goto), ("  by Command", "muted"))


def are_folded(state: ScreenState, nodes: Sequence[str]) -> bool:
    """Whether they are all middleware that is left out of the picture."""
    return bool(nodes) and {path[-1] for path in state.hidden_hooks}.issuperset(nodes)


def add_route(rows: LabelledRows, route: Routed, indent: str = "") -> None:
    targets = ("rejected", "bad") if route.choices is None else _targets(route.choices)
    lead = line((f"{indent}→   ", "muted"), targets, (f"  {route.router} returned ", "muted"))
    rows.put_value(lead, route.result, NamedValue(f"result of {route.router}", route.result))


def _became(value: Any, room: int) -> Text:
    return line((" removed", "muted")) if value is UNSET else line(" = ", value_text(value, room))


def _targets(choices: Sequence[Choice]) -> Text:
    tasks = [Task("", wording.node_text(choice.node)) for choice in choices]
    return line((wording.plan_text(tasks) if tasks else "nowhere", "name"))
