"""The dialog that compares two branches."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from graphdbg.core.analysis.branch_comparison import BranchComparison
from graphdbg.tui.client import Client
from graphdbg.tui.dialogs.base import Dialog
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.branch_comparison import comparison_rows, heading
from graphdbg.tui.widgets.row_view import Page


class CompareView(Dialog[None]):
    """Two branches side by side. The arrows put another on the left."""

    BINDINGS: ClassVar = [
        Binding("q,d,enter", "close"),
        Binding("left,{", "turn(-1)"),
        Binding("right,}", "turn(1)"),
    ]
    DEFAULT_CSS = """
    CompareView {
        background: $background;
        &.-large #frame { width: 100%; max-width: 170; height: 100%; }
        #names { height: 1; }
    }
    """

    def __init__(self, client: Client, comparison: BranchComparison) -> None:
        others = "←→ another branch · " * (len(client.state.branches) > 2)
        super().__init__("Compare", f"↑↓ scroll · {others}esc close", large=True)
        self._client, self._comparison = client, comparison
        self._names, self._page = Static(id="names"), Page(self._rows)

    def body(self) -> ComposeResult:
        yield self._names
        yield self._page

    def action_turn(self, direction: int) -> None:
        a, b = self._comparison.a.number, self._comparison.b.number
        others = [each.id for each in self._client.state.branches if each.id != b]
        if a not in others:  # It is another thread's.
            return
        a = others[(others.index(a) + direction) % len(others)]
        self._client.ask(lambda session: session.compare(a, b), self._show)

    def _show(self, comparison: BranchComparison) -> None:
        self._comparison = comparison
        if self.is_attached:
            self._page.remake()

    def _rows(self, width: int) -> Rows:
        self._names.update(heading(self._comparison, width), layout=False)
        return comparison_rows(self._comparison, width)
