"""The dialog for typing a value, here or in $EDITOR. It stays until the value is accepted."""

from __future__ import annotations

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.message import Message
from textual.widgets import Static, TextArea

from graphdbg.core.errors import Refused
from graphdbg.renderers.text import visible
from graphdbg.tui import external
from graphdbg.tui.client import Submit
from graphdbg.tui.dialogs.base import Dialog, sentences


class Lines(TextArea):
    """A text box of several lines. Enter submits, and ctrl+j starts a new line."""

    BINDINGS: ClassVar = [Binding("ctrl+j,shift+enter", "new_line", show=False)]
    DEFAULT_CSS = "Lines { height: auto; min-height: 3; max-height: 55vh; }"

    class Submitted(Message):
        pass

    def __init__(self, text: str = "", placeholder: str = "") -> None:
        super().__init__(
            visible(text, multiline=True),
            compact=True,
            highlight_cursor_line=False,
            placeholder=placeholder,
        )

    def on_key(self, event: events.Key) -> None:
        if event.key == "enter":
            event.prevent_default().stop()
            self.post_message(self.Submitted())

    def action_new_line(self) -> None:
        self.insert("\n")


class ExpressionEditor(Dialog[None]):
    """A text box for a Python expression."""

    BINDINGS: ClassVar = [Binding("ctrl+o", "external", show=False)]
    DEFAULT_CSS = "ExpressionEditor #about { margin-bottom: 1; }"

    def __init__(
        self,
        title: str,
        about: str,
        text: str,
        submit: Submit[str],
        *,
        selected: bool = True,
    ) -> None:
        super().__init__(title, "enter apply · ctrl+j new line · ctrl+o $EDITOR · esc cancel")
        self._about, self._submit, self._selected = about, submit, selected
        self._lines = Lines(text, "a Python expression, with the state's fields in scope")

    def body(self) -> ComposeResult:
        if self._about:
            yield Static(sentences(self._about, "muted"), id="about")
        yield self._lines

    def on_mount(self) -> None:
        lines = self._lines
        # Typing replaces a short value. A long one is more likely to be touched up.
        if lines.document.line_count > 1:
            return
        if self._selected:
            lines.select_all()
        else:
            lines.move_cursor(lines.document.end)

    def on_lines_submitted(self) -> None:
        self._submit(self._lines.text.strip(), self.settle)

    def action_external(self) -> None:
        try:
            text = external.edit_text(self.app, self._lines.text, ".py")
        except Refused as refusal:
            self.complain(str(refusal))
        else:
            self._lines.load_text(visible(text, multiline=True))
