"""The rows of a commit: each write, as old + update → new."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from rich.text import Text

from graphdbg.core.events import Merged
from graphdbg.core.topology import Topology
from graphdbg.renderers.values import line, whole_or_summary
from graphdbg.tui.rows.base import NamedValue, Row
from graphdbg.tui.rows.labelled import LabelledRows
from graphdbg.tui.rows.one_line import value_text


def add_merges(rows: LabelledRows, merges: Sequence[Merged], topology: Topology) -> None:
    by_field: dict[str, list[Merged]] = {}
    for merge in merges:
        by_field.setdefault(merge.field, []).append(merge)
    for name, group in by_field.items():
        field = topology.field(name)
        if field and field.reducer:
            rows.put((name, "name.strong"), (f"  by {field.reducer.name}", "muted"))
        text = _reduction if field and field.reducer else _replacement
        rows.put_lazily(len(group), partial(_row, group, partial(text, rows.room)))


def _row(merges: Sequence[Merged], text: partial[Text], index: int) -> Row:
    merge = merges[index]
    parts = {"old": merge.old, "update": merge.update, "new": merge.new}
    return Row(
        line(text(merge), (f"  {merge.task}", "muted")),
        NamedValue(f"{merge.field}, written by {merge.task}", parts),
    )


def _replacement(width: int, merge: Merged) -> Text:
    name = line((merge.field, "name.strong"), "  ")
    room = width - name.cell_len - len(merge.task) - 5
    old = _old(merge, room // 2)
    return line(name, old, (" → ", "muted"), whole_or_summary(merge.new, room - old.cell_len))


def _reduction(width: int, merge: Merged) -> Text:
    room = width - len(merge.task) - 10
    old, new = _old(merge, room // 4), whole_or_summary(merge.new, room // 4)
    update = value_text(merge.update, room - old.cell_len - new.cell_len)
    return line("  ", old, (" + ", "muted"), update, (" → ", "muted"), new)


def _old(merge: Merged, room: int) -> Text:
    return whole_or_summary(merge.old, room) if merge.was_set else line(("unset", "faint"))
