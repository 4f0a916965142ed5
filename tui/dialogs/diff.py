"""The dialog that compares two checkpoints."""

from __future__ import annotations

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Input, Label

from graphdbg.core.analysis.compare import Comparison
from graphdbg.core.debug.commands import Refusal
from graphdbg.core.recording.checkpoints import timeline_entry
from graphdbg.renderers.values import line, wrap
from graphdbg.tui.client import Client
from graphdbg.tui.dialogs.base import Dialog
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.changes import comparison_lines
from graphdbg.tui.widgets.row_view import Page


class Diff(Dialog[None]):
    """The changes between two checkpoints, whose numbers can be changed on the spot."""

    BINDINGS: ClassVar = [
        Binding("up", "count(1)"),
        Binding("down", "count(-1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
    ]
    DEFAULT_CSS = """
    Diff {
        Horizontal { height: 1; }
        Page { margin-top: 1; }
        Label { padding-right: 1; }
        Input { width: 9; margin-right: 1; }
    }
    """

    def __init__(self, client: Client, a: int, b: int) -> None:
        super().__init__("Diff", "type or ↑↓ a number · tab the other · esc close", large=True)
        self._client = client
        self._numbers = [Input(str(n), restrict=r"[0-9]{0,18}", compact=True) for n in (a, b)]
        self._names = [Label(), Label()]
        self._page = Page(self._rows)
        self._page.can_focus = False
        self._lines: list[Text] = []

    def body(self) -> ComposeResult:
        for words, number, name in zip(("From", "to"), self._numbers, self._names, strict=True):
            yield Horizontal(Label(f"{words:>4} checkpoint"), number, name)
        yield self._page

    def on_input_changed(self) -> None:
        a, b = (each.value for each in self._numbers)
        if a and b:
            self._client.ask(lambda session: session.diff(int(a), int(b)), self._show, self._show)

    def action_count(self, change: int) -> None:
        if isinstance(number := self.focused, Input):
            number.value = str(max(int(number.value or 0) + change, 0))

    def action_page(self, direction: int) -> None:
        self._page.action_page(direction)

    def _show(self, diff: Comparison | Refusal) -> None:
        self._lines = (
            [line(diff.message)] if isinstance(diff, Refusal) else comparison_lines(diff)[1:]
        )
        for end, name in enumerate(self._names):
            words = "" if isinstance(diff, Refusal) else self._describe((diff.a, diff.b)[end])
            name.update(line((words, "muted")))
        if self.is_attached:
            self._page.remake()

    def _describe(self, number: int) -> str:
        recording, names = self._client.session.recording, self._client.state.branch_names
        entry, step = timeline_entry(recording, number), recording.checkpoint(number).step
        branch = f", on {names[entry.branch]}" if len(names) > 1 and entry.branch in names else ""
        return f"step {step}, {entry.name or entry.source}{branch}"

    def _rows(self, width: int) -> Rows:
        rows = Rows()
        rows.add_all(row for each in self._lines for row in wrap(each, width))
        return rows
