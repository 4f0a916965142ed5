"""The state at the cursor, as a tree."""

from __future__ import annotations

from typing import ClassVar

from textual import events
from textual.binding import Binding

from graphdbg.core.recording.position import CallState
from graphdbg.core.values.paths import Path
from graphdbg.tui.panes.base import ListPane
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.state_tree import Entry, StateTree
from graphdbg.tui.widgets.row_view import RowView


class _Tree(RowView):
    def clicked(self, event: events.Click) -> None:
        entry, at = self.subject, event.get_content_offset(self)
        on_arrow = entry and at and at.x <= 2 * entry.depth + 2
        if on_arrow or event.chain == 2:
            self.action_choose()


class StatePane(ListPane):
    BINDINGS: ClassVar = [
        Binding("right,l", "open", show=False),
        Binding("left,h", "close", show=False),
    ]

    def __init__(self) -> None:
        super().__init__("state", _Tree())
        self._tree = StateTree()

    def rows(self, width: int) -> Rows:
        if self.view.at is None:
            return Rows.saying("The state appears when the run starts.", width)
        rows = self._tree.rows(self.view, width, self.size.height)
        return rows or Rows.saying("The state is empty.", width)

    def draw(self) -> None:
        selected = self.subject
        super().draw()
        if selected:
            self._select(selected.key, scroll=False)
        number = self.view.at.number if self.view.at else None
        self.set_note("" if number is None else f"checkpoint {number}")

    def reveal(self, frame: CallState, path: Path) -> None:
        self._tree.reveal(frame, path)
        self.draw()
        self._select((frame.path, path, None), scroll=True)

    def on_row_view_chosen(self, event: RowView.Chosen) -> None:
        if event.subject.can_open:
            event.stop()
            self._toggle(event.subject)

    def action_open(self) -> None:
        entry = self.subject
        if entry and self._tree.is_open(entry):
            self.list.action_move(1)
        elif entry and entry.can_open:
            self._toggle(entry)

    def action_close(self) -> None:
        entry, index = self.subject, self.list.index
        if entry and self._tree.is_open(entry):
            self._toggle(entry)
        elif entry and entry.depth:
            above = reversed(range(index))
            parent = next(n for n in above if self._tree.entries[n].depth < entry.depth)
            self.list.action_move(parent - index)

    def _toggle(self, entry: Entry) -> None:
        self._tree.toggle(entry)
        self.draw()

    def _select(self, key: object, scroll: bool) -> None:
        index = next((n for n, each in enumerate(self._tree.entries) if each.key == key), None)
        if index is not None and (scroll or index != self.list.index):
            self.list.select(index)
