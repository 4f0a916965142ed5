"""The tree of checkpoints. Selecting one moves the cursor there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.binding import Binding
from textual.message import Message

from graphdbg.tui.panes.base import Asked, ListPane
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.timeline import Timeline
from graphdbg.tui.screen_state import ScreenState
from graphdbg.tui.widgets.row_view import RowView


class _Lanes(RowView, inherit_bindings=False):
    BINDINGS: ClassVar = [
        Binding("left,h", "screen.press('[')", show=False),
        Binding("right,l", "screen.press(']')", show=False),
        Binding("up,k", "screen.press('{')", show=False),
        Binding("down,j", "screen.press('}')", show=False),
    ]


class TimelinePane(ListPane):
    BINDINGS: ClassVar = [Binding("home", "start", show=False), Binding("end", "end", show=False)]
    DEFAULT_CSS = "TimelinePane { height: 3; }"

    @dataclass
    class Compared(Message):
        checkpoint: int

    def __init__(self) -> None:
        super().__init__("timeline", _Lanes(has_cursor=False))
        self._timeline: Timeline | None = None

    def show(self, view: ScreenState) -> None:
        lanes = min(max(len(view.branches), 1), max(self.app.size.height // 9, 2))
        self.styles.height = "1fr" if self.is_maximized else lanes + 2
        super().show(view)

    def rows(self, width: int) -> Rows:
        if self.view.at is None:
            return Rows.saying("Checkpoints appear here as the run goes on.", width)
        branches = len(self.view.branches)
        self.set_note(f"{branches} branches" if branches > self.list.size.height else "")
        self._timeline = Timeline(self.view, width)
        return self._timeline.rows()

    def on_click(self, event: events.Click) -> None:
        x, y = event.screen_offset - self.list.region.offset
        branch = y + self.list.scroll_offset.y
        if not (self._timeline and 0 <= y < self.size.height and branch < len(self.view.branches)):
            return
        number = self._timeline.checkpoint_at(branch, x)
        if number is None:
            self.post_message(Asked(f"branch {branch}"))
        elif event.ctrl or event.button == 3:
            self.post_message(self.Compared(number))
        else:
            self.post_message(Asked(f"rewind {number}"))

    def action_start(self) -> None:
        self.post_message(Asked("rewind 0"))

    def action_end(self) -> None:
        if self.view.at:
            self.post_message(Asked(f"branch {self.view.at.cursor.branch}"))
