"""The dialog that shows a value in full."""

from __future__ import annotations

from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from graphdbg.core.analysis.messages import is_text
from graphdbg.core.values.text import summary
from graphdbg.core.values.tree import text_of
from graphdbg.renderers.values import literal, paragraphs, wrap
from graphdbg.tui.dialogs.base import Dialog
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.value_text import in_full
from graphdbg.tui.widgets.row_view import Page

_PAGE = 40_000


class Viewer(Dialog[None]):
    """A value in full. A long one is shown a part at a time."""

    BINDINGS: ClassVar = [
        Binding("q,v,enter", "close"),
        Binding("right,]", "turn(1)"),
        Binding("left,[", "turn(-1)"),
    ]

    def __init__(self, title: str, value: Any) -> None:
        kind = "" if isinstance(value, dict) else f"  {summary(value)}"
        super().__init__(title + kind, "↑↓ scroll · esc close", large=True)
        self._is_text = is_text(value)
        self._text = text_of(value) if self._is_text else in_full(value)
        self._length = len(self._text)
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
        part = self._text[self._start : end]
        if self._is_text:
            rows.add_all(paragraphs(part, width))
        else:
            rows.add_all(row for each in part.split("\n") for row in wrap(literal(each), width))
        rows.focus = 0
        return rows
