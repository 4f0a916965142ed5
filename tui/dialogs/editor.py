"""The dialog for typing a value, here or in $EDITOR. It stays until the value is accepted."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from graphdbg.core.errors import Refused
from graphdbg.renderers.text import visible
from graphdbg.tui import external
from graphdbg.tui.client import Settle, Submit
from graphdbg.tui.dialogs.base import Dialog, sentences
from graphdbg.tui.widgets.text_box import TextBox


class TextEditor(Dialog[None]):
    """A text box, with a line about what it is for."""

    BINDINGS: ClassVar = [Binding("ctrl+o", "external", show=False)]
    DEFAULT_CSS = "TextEditor #about { margin-bottom: 1; }"
    PLACEHOLDER, SUFFIX = "plain text", ".md"

    def __init__(
        self, title: str, about: str, text: str, submit: Submit[str], *, selected: bool = True
    ) -> None:
        super().__init__(title, "enter apply · ctrl+j new line · ctrl+a all · ctrl+o $EDITOR · esc")
        self._about, self._submit, self._selected = about, submit, selected
        self.box = TextBox(text, self.PLACEHOLDER)

    def body(self) -> ComposeResult:
        if self._about:
            yield Static(sentences(self._about, "muted"), id="about")
        yield self.box

    def on_mount(self) -> None:
        self.place_cursor()

    def place_cursor(self) -> None:
        box = self.box
        # Typing replaces a short value. A long one is more likely to be touched up.
        if box.document.line_count > 1:
            return
        if self._selected:
            box.select_all()
        else:
            box.move_cursor(box.document.end)

    def on_text_box_submitted(self) -> None:
        self._submit(self.box.typed, self.settle)

    def action_external(self) -> None:
        try:
            text = external.edit_text(self.app, self.box.text, self.SUFFIX)
        except Refused as refusal:
            self.complain(str(refusal))
        else:
            self.box.load_text(visible(text, multiline=True))


class ExpressionEditor(TextEditor):
    """A text box for a Python expression."""

    PLACEHOLDER, SUFFIX = "a Python expression, with the state's fields in scope", ".py"

    def __init__(
        self, title: str, about: str, text: str, submit: Submit[str], *, selected: bool = True
    ) -> None:
        def stripped(typed: str, settle: Settle) -> None:
            submit(typed.strip(), settle)

        super().__init__(title, about, text, stripped, selected=selected)
