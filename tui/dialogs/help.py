"""The help dialog: every key, mark and command."""

from __future__ import annotations

from itertools import zip_longest
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding

from graphdbg.core.debug.commands import COMMANDS
from graphdbg.renderers.values import line, prose, wrap
from graphdbg.tui.actions import GROUPS
from graphdbg.tui.dialogs.base import Dialog
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.widgets.row_view import Page

_TWO_COLUMNS = 100
_INTRODUCTION = (
    "`n` runs one super-step, `b` sets a breakpoint and `c` runs to it. `[` goes back in time,"
    " which runs nothing. `e` edits what is selected, and in the past that starts a branch."
)
_IN_PANES = {
    "0 … 9 =": "Show the pane whose tab has that key",
    "tab": "Focus the next pane",
    "arrows": "Select a node, a row or a checkpoint",
    "enter": "Open the selected row",
    "esc": "Leave a prompt, a dialog or a maximised pane",
}
_IN_THE_GRAPH = {
    "▶ ◐ ✓": "Planned, running, done",
    "✗ ‖": "Failed, interrupted",
    "×3  2/5": "Visits; tasks done in a fan-out",
    "● ◆ ◉": "Breakpoint: yours, compiled in, both. On the left it is before, on the right after",
    "○": "A breakpoint inside a folded subgraph",
    "‼ ⚠ ☞": "A finding: error, warning, hint",
    "│ ▼": "A fixed edge; labelled join, one that waits for all its sources",
    "┆ ▽": "A router's edge; labelled goto, a Command's",
    "┆ ⇊": "A Send, or a call of a @task",
    "┃ ┇": "An edge that was taken",
    "↺  ⇢?": "A self loop; a router that may go anywhere",
}


class Help(Dialog[None]):
    """The tables of keys, marks and commands."""

    BINDINGS: ClassVar = [Binding("q,?", "close")]

    def __init__(self) -> None:
        super().__init__("Help", "↑↓ scroll · esc close", large=True)

    def body(self) -> ComposeResult:
        yield Page(_help_rows)


def _help_rows(width: int) -> Rows:
    tables = {
        title: [(" ".join(action.key_names), action.help) for action in actions]
        for title, actions in GROUPS.items()
    }
    tables["Panes"] = list(_IN_PANES.items())
    tables["In the graph"] = list(_IN_THE_GRAPH.items())
    tables["Answer"] = tables.pop("Answer")
    column = width // 2 if width >= _TWO_COLUMNS else width
    blocks = [_table(title, pairs, 10, column - 3) for title, pairs in tables.items()]
    half = len(blocks) // 2 if column < width else len(blocks)
    left, right = (
        [row for block in side for row in block] for side in (blocks[:half], blocks[half:])
    )
    rows = Rows()
    rows.add_all(wrap(prose(_INTRODUCTION), width))
    for first, second in zip_longest(left, right, fillvalue=line()):
        rows.add(line(first, " " * (column - first.cell_len), second))
    usages = [(each.usage, each.help) for each in COMMANDS.values()]
    rows.add_all(_table("Commands, after :", usages, max(len(u) for u, _ in usages) + 2, width))
    return rows


def _table(title: str, pairs: list[tuple[str, str]], margin: int, width: int) -> list[Text]:
    rows = [line(), line((title, "edit.strong"))]
    order = list(dict(pairs))
    for keys, words in sorted(pairs, key=lambda pair: order.index(pair[0])):
        for number, text in enumerate(wrap(line(words), width - margin)):
            rows.append(line((f"{'' if number else keys:{margin}}", "name.strong"), text))
    return rows
