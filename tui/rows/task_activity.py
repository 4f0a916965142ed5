"""The rows for what a task did on its way: failed attempts, calls, and uses of a store."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import Any

from rich.text import Text

from graphdbg.core.events import CallStarted, Moment, StoreUsed, TaskFinished
from graphdbg.core.recording.progress import Progress
from graphdbg.renderers.values import line, paragraphs
from graphdbg.tui.rows.base import NamedValue, Row
from graphdbg.tui.rows.calls import call_title
from graphdbg.tui.rows.one_line import value_text
from graphdbg.tui.screen_state import ScreenState

_MOST_ROWS = 8
_MOST_USES_READ = 500


def task_activity(state: ScreenState, task: str, progress: Progress, width: int) -> list[Row]:
    rows = [
        Row(line(("  ↻   ", "warn"), (f"attempt {each.attempt} failed: {each.failure}", "warn")))
        for each in progress.attempts.get(task, ())[-_MOST_ROWS:]
    ]
    starts = [m for m in progress.inner_calls.get(task, ()) if type(m.event) is CallStarted]
    moments: list[Moment[Any]] = [*starts, *_store_uses(state, task, progress)]
    moments.sort(key=lambda each: each.id)
    for moment in moments[:_MOST_ROWS]:
        is_call = type(moment.event) is CallStarted
        rows += _call(state, moment, width) if is_call else [_store_use(moment, width)]
    more = len(moments) - _MOST_ROWS
    return rows + [Row(line((f"      … and {more:,} more", "muted")))] * (more > 0)


def _call(state: ScreenState, start: Moment[CallStarted], width: int) -> list[Row]:
    at = bisect_left(state.calls, start.event.number, key=lambda call: call.number)
    if at == len(state.calls):
        return []
    call = state.calls[at]
    facts = call.facts()
    why = (
        paragraphs(facts.pop(), width, "warn", "    ") if call.end and call.end.event.reason else []
    )
    title = line("  ", call_title(call), (f"  {' · '.join(facts)}", "muted"))
    return [Row(text, call) for text in (title, *why)]


def _store_uses(state: ScreenState, task: str, progress: Progress) -> Iterator[Moment]:
    recording, at, started = state.recording, state.at, progress.started.get(task)
    if not (recording and at and started and state.has_store):
        return
    ends = (m.id for m in recording.round(started.round, at.cursor) if _ends(m, task))
    end = at.cursor._replace(moment=max(ends, default=at.cursor.moment))
    for use in islice(recording.walk(StoreUsed, at=end, after=started.id), _MOST_USES_READ):
        if (use.frame, use.event.task) == (started.frame, task):
            yield use


def _ends(moment: Moment, task: str) -> bool:
    return type(moment.event) is TaskFinished and moment.event.task == task


def _store_use(moment: Moment[StoreUsed], width: int) -> Row:
    use = moment.event
    lead = line((f"  ≡ store.{use.action} ", "keyword"))
    found = {"/".join((*item.namespace, item.key)): item.value for item in use.items}
    if use.action in ("search", "list"):
        names = list(found) or ["/".join(each) for each in use.namespaces]
        said = f"{'/'.join(use.namespace)} → {len(names)}: {', '.join(names[:20])}"
        return Row(line(lead, said.removesuffix(": ")), NamedValue(use.action, found))
    path, value = next(iter(found.items()), ("", None))
    text: Text = value_text(value, width - lead.cell_len - len(path) - 3)
    sign = {"get": " → ", "put": " = "}.get(use.action)
    return Row(
        line(lead, (path, "name"), line(sign, text) if sign else ""), NamedValue(path, value)
    )
