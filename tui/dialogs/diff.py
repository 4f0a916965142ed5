"""Compare two checkpoints, whose numbers can be changed on the spot."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Input, Label

from graphdbg.core.debug import commands
from graphdbg.core.debug.commands.table import Answer
from graphdbg.renderers.values import change_text, wrap
from graphdbg.tui.desk import Desk
from graphdbg.tui.dialogs.base import Dialog
from graphdbg.tui.dialogs.reading import Page
from graphdbg.tui.driver import CommandOutcome
from graphdbg.tui.rows.base import Rows


class Diff(Dialog[None]):
    BINDINGS: ClassVar = [
        Binding("up", "count(1)"),
        Binding("down", "count(-1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
    ]
    DEFAULT_CSS = """
    Diff {
        Horizontal { height: 1; margin: 1 0; }
        Label { padding-right: 1; }
        Input { width: 9; margin-right: 1; }
    }
    """

    def __init__(self, desk: Desk, a: int, b: int) -> None:
        super().__init__("Diff", "type or ↑↓ a number · tab the other · esc close", large=True)
        self._desk = desk
        self._numbers = [Input(str(n), restrict=r"[0-9]*", compact=True) for n in (a, b)]
        self._page = Page(self._rows)
        self._page.can_focus = False
        self._lines: list[str] = []

    def body(self) -> ComposeResult:
        first, second = self._numbers
        yield Horizontal(Label("From checkpoint"), first, Label("to"), second)
        yield self._page

    def on_input_changed(self) -> None:
        a, b = (each.value for each in self._numbers)
        if a and b:
            line = f"diff {a} {b}"
            self._desk.call(
                lambda session: Answer(value=commands.execute(session, line)), self._show
            )

    def action_count(self, change: int) -> None:
        if isinstance(number := self.focused, Input):
            number.value = str(max(int(number.value or 0) + change, 0))

    def action_page(self, direction: int) -> None:
        self._page.action_page(direction)

    def _show(self, outcome: CommandOutcome) -> None:
        ok, answer = outcome.answer.value or (outcome.ok, outcome.answer)
        self._lines = answer.text.split("\n")[ok:]
        if self.is_attached:
            self._page.remake()

    def _rows(self, width: int) -> Rows:
        rows = Rows()
        rows.add_all(row for each in self._lines for row in wrap(change_text(each), width))
        return rows
