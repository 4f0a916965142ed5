"""A one-line input that loses nothing of what is pasted into it."""

from __future__ import annotations

from typing import ClassVar

from textual import events
from textual.binding import Binding
from textual.widgets import Input

_LINE_END = "⏎"


class LineInput(Input):
    """An input in which a line's end shows as a sign. Textual's keeps only a paste's first line."""

    BINDINGS: ClassVar = [Binding("ctrl+j,shift+enter", "new_line", show=False)]

    def __init__(self, placeholder: str = "", *, password: bool = False) -> None:
        super().__init__(placeholder=placeholder, password=password, compact=True)
        self.select_on_focus = False

    @property
    def text(self) -> str:
        return self.value.replace(_LINE_END, "\n")

    @text.setter
    def text(self, text: str) -> None:
        self.value = text.replace("\n", _LINE_END)
        self.cursor_position = len(self.value)

    def on_paste(self, event: events.Paste) -> None:
        event.prevent_default().stop()
        self.replace(_LINE_END.join(event.text.splitlines()), *self.selection)

    def action_new_line(self) -> None:
        self.replace(_LINE_END, *self.selection)
