"""Dialogs that are only read: a value in full, and the help."""

from __future__ import annotations

from collections.abc import Callable
from itertools import zip_longest
from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from graphdbg.core.debug.commands import COMMANDS
from graphdbg.core.values.text import summary
from graphdbg.core.values.tree import Box, kind_of, text_of
from graphdbg.renderers.values import line, literal, paragraphs, prose, wrap
from graphdbg.tui.actions import GROUPS
from graphdbg.tui.dialogs.base import Dialog
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.value_text import in_full
from graphdbg.tui.widgets.row_view import RowView

_PAGE = 40_000
_TWO_COLUMNS = 100
_INTRODUCTION = (
    "`n` runs one super-step, `b` sets a breakpoint and `c` runs to it. `[` goes back in time,"
    " which runs nothing. `e` edits the state, and in the past that starts a branch."
)
_IN_PANES = {
    "1 … 9": "Show the pane with that number",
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


class Page(RowView):
    """Rows that are made again whenever the width changes."""

    def __init__(self, make: Callable[[int], Rows]) -> None:
        super().__init__(has_cursor=False)
        self._make = make

    def on_resize(self) -> None:
        self.remake()

    def remake(self) -> None:
        self.set_rows(self._make(self.room))


class Viewer(Dialog[None]):
    """A long text is shown a part at a time."""

    BINDINGS: ClassVar = [
        Binding("q,v,enter", "close"),
        Binding("right,]", "turn(1)"),
        Binding("left,[", "turn(-1)"),
    ]

    def __init__(self, title: str, value: Any) -> None:
        kind = "" if isinstance(value, dict) else f"  {summary(value)}"
        super().__init__(title + kind, "↑↓ scroll · esc close", large=True)
        self._is_text = kind_of(value) == "str"
        self._text = value if self._is_text else in_full(value)
        self._length = self._text.size if type(self._text) is Box else len(self._text)
        self._start = 0
        self._page = Page(self._rows)

    def body(self) -> ComposeResult:
        yield self._page

    def action_turn(self, direction: int) -> None:
        if self._length > _PAGE:
            parts = -(-self._length // _PAGE)
            self._start = (self._start + direction * _PAGE) % (parts * _PAGE)
            self._page.remake()

    def _rows(self, width: int) -> Rows:
        end, rows = min(self._start + _PAGE, self._length), Rows()
        if self._length > _PAGE:
            place = f"characters {self._start:,} to {end:,} of {self._length:,}"
            self.frame.border_subtitle = Content(f"{place} · ← → turn · esc close")
        part = text_of(self._text, end)[self._start :]
        if self._is_text:
            rows.add_all(paragraphs(part, width))
        else:
            rows.add_all(row for each in part.split("\n") for row in wrap(literal(each), width))
        rows.focus = 0
        return rows


class Help(Dialog[None]):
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
    blocks = [_table(title, pairs, 10, column - 1) for title, pairs in tables.items()]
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
    for keys, words in pairs:
        for number, text in enumerate(wrap(line(words), width - margin)):
            rows.append(line((f"{'' if number else keys:{margin}}", "name.strong"), text))
    return rows
