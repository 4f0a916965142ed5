"""A widget that shows a list of any length."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from graphdbg.renderers.values import line
from graphdbg.tui.rows.base import Row, Rows
from graphdbg.tui.screen_state import error_text

MOVES: list[BindingType] = [
    Binding("up,k", "move(-1)", show=False),
    Binding("down,j", "move(1)", show=False),
    Binding("pageup", "page(-1)", show=False),
    Binding("pagedown", "page(1)", show=False),
    Binding("home", "edge(-1)", show=False),
    Binding("end", "edge(1)", show=False),
]


def strip_of(widget: Widget, text: Text, width: int) -> Strip:
    if text.cell_len > width:
        text = text.copy()
        text.truncate(width, overflow="ellipsis")
    return Strip(text.render(widget.app.console)).adjust_cell_length(width)


class RowView(ScrollView, can_focus=True, inherit_bindings=False):
    """A scrolling list with a selected row. Only the rows in sight are made."""

    BINDINGS: ClassVar = [*MOVES, Binding("enter", "choose", show=False)]
    COMPONENT_CLASSES: ClassVar = {"row-view--cursor"}
    DEFAULT_CSS = """
    RowView {
        overflow-x: hidden;
        scrollbar-gutter: stable;
        & > .row-view--cursor { background: $primary 20%; }
    }
    """

    class Highlighted(Message):
        pass

    @dataclass
    class Chosen(Message):
        subject: Any

    def __init__(self, *, has_cursor: bool = True, id: str | None = None) -> None:
        super().__init__(id=id)
        self.rows = Rows()
        self.index = 0
        self.has_cursor = has_cursor
        self._row_style = Style()

    @property
    def room(self) -> int:
        """The columns that a row may take."""
        return max(self.size.width - 1, 20)

    @property
    def subject(self) -> Any:
        return self._row(self.index).subject if self.index < len(self.rows) else None

    def set_rows(self, rows: Rows, *, follow: bool = True) -> None:
        """With `follow`, go to where the rows say that their interest lies."""
        self.rows = rows
        self.virtual_size = Size(0, len(rows))
        if follow and rows.focus is not None:
            self._scroll_to_row(rows.top or 0)
            self.select(rows.focus)
        else:
            self.index = max(min(self.index, len(rows) - 1), 0)
            self._scroll_to_row(self.scroll_offset.y)
        self.refresh()

    def select(self, index: int) -> None:
        self.index = max(min(index, len(self.rows) - 1), 0)
        lowest = self.index - max(self.size.height, 1) + 1
        self._scroll_to_row(max(min(self.scroll_offset.y, self.index), lowest))
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        # Textual works a widget's style out anew each time that it is asked.
        self._row_style = self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        index, width = y + self.scroll_offset.y, self.scrollable_content_region.width
        if index >= len(self.rows):
            return Strip.blank(width, self._row_style)
        selected = index == self.index and self.has_focus and self.has_cursor
        style = self.get_component_rich_style("row-view--cursor") if selected else self._row_style
        return strip_of(self, self._row(index).text, width).apply_style(style)

    def action_move(self, rows: int) -> None:
        if self.has_cursor:
            self.select(self.index + rows)
            self.post_message(self.Highlighted())
        else:
            self._scroll_to_row(self.scroll_offset.y + rows)

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(self.size.height - 1, 1))

    def action_edge(self, direction: int) -> None:
        self.action_move(direction * len(self.rows))

    def action_choose(self) -> None:
        if (subject := self.subject) is not None:
            self.post_message(self.Chosen(subject))

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at is not None and at.y + self.scroll_offset.y < len(self.rows) and self.has_cursor:
            self.action_move(at.y + self.scroll_offset.y - self.index)
            self.clicked(event)

    def clicked(self, event: events.Click) -> None:
        """The selected row was clicked."""
        if event.chain == 2:
            self.action_choose()

    def _scroll_to_row(self, top: int) -> None:
        top = max(min(top, len(self.rows) - self.size.height), 0)
        self.scroll_target_y = self.scroll_y = top
        if len(self.rows) > self.size.height > 0:
            # A scrollbar that is about to appear has not been told of the scroll.
            self.vertical_scrollbar.position = top

    def _row(self, index: int) -> Row:
        try:
            return self.rows[index]
        except Exception as error:
            return Row(line((error_text(error), "bad")))


class Page(RowView):
    """A list with no selection, whose rows are made again whenever the width changes."""

    def __init__(self, make: Callable[[int], Rows]) -> None:
        super().__init__(has_cursor=False)
        self._make = make

    def on_resize(self) -> None:
        self.remake()

    def remake(self) -> None:
        if self.size.width:
            self.set_rows(self._make(self.room))
            if len(self.rows) > self.size.height:
                # Left to Textual, the scrollbar would take a second layout and frame.
                self.show_vertical_scrollbar = self.vertical_scrollbar.display = True
