"""A text box of several lines. It is slow to import, so the first frame does without it."""

from __future__ import annotations

from typing import ClassVar

from textual import events
from textual.binding import Binding
from textual.message import Message
from textual.widgets import TextArea

from graphdbg.renderers.text import visible


class TextBox(TextArea):
    """Enter submits, as on any other prompt, and ctrl+j starts a new line."""

    BINDINGS: ClassVar = [
        Binding("ctrl+j,shift+enter", "new_line", show=False),
        Binding("ctrl+a", "select_all", show=False),
    ]
    DEFAULT_CSS = "TextBox { height: auto; min-height: 3; max-height: 55vh; }"

    class Submitted(Message):
        pass

    def __init__(self, text: str = "", placeholder: str = "") -> None:
        self._given, self._shown = text, visible(text, multiline=True)
        super().__init__(
            self._shown, compact=True, highlight_cursor_line=False, placeholder=placeholder
        )

    def start_from(self, text: str) -> None:
        self._given, self._shown = text, visible(text, multiline=True)
        self.load_text(self._shown)

    @property
    def is_changed(self) -> bool:
        return self.text != self._shown

    @property
    def typed(self) -> str:
        """The text. If it was not touched, that is with its tabs and control characters."""
        return self.text if self.is_changed else self._given

    def on_key(self, event: events.Key) -> None:
        if event.key == "enter":
            event.prevent_default().stop()
            self.post_message(self.Submitted())

    def on_paste(self, event: events.Paste) -> None:
        # Terminals send a pasted line's end as a carriage return.
        event.prevent_default().stop()
        self.replace(
            "\n".join(event.text.splitlines()), *self.selection, maintain_selection_offset=False
        )

    def action_new_line(self) -> None:
        self.insert("\n")
