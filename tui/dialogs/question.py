"""The dialog that answers an `interrupt()`."""

from __future__ import annotations

from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from graphdbg.core.analysis.messages import is_text
from graphdbg.core.values.tree import text_of
from graphdbg.renderers.text import visible
from graphdbg.renderers.values import line, literal
from graphdbg.tui.client import Submit
from graphdbg.tui.dialogs.base import Dialog
from graphdbg.tui.rows.value_text import LONGEST_EDIT, in_full, literal_or_text
from graphdbg.tui.widgets.inputs import LineInput

_HINT = 'Plain text, or a Python or JSON literal such as True or {"ok": 1}'


class QuestionDialog(Dialog[None]):
    """What an `interrupt()` asks, and a line for the answer."""

    AUTO_FOCUS = "Input"
    DEFAULT_CSS = """
    QuestionDialog VerticalScroll { height: auto; max-height: 50vh; margin-bottom: 1; }
    """

    def __init__(self, title: str, question: Any, submit: Submit[Any]) -> None:
        super().__init__(title, "enter answer and continue · esc look around first")
        self._payload, self._submit = question, submit
        self._input, self._reading = LineInput("your answer"), Static()

    def body(self) -> ComposeResult:
        if is_text(self._payload):
            shown = Text(visible(text_of(self._payload, LONGEST_EDIT), multiline=True))
        else:
            shown = Text("\n").join(map(literal, in_full(self._payload)[:LONGEST_EDIT].split("\n")))
        yield VerticalScroll(Static(shown))
        yield self._input
        yield self._reading

    def on_mount(self) -> None:
        self._explain("")

    def on_input_changed(self) -> None:
        self._explain(self._input.text)

    def on_input_submitted(self) -> None:
        if self._input.text:
            self._submit(literal_or_text(self._input.text), self.settle)

    def _explain(self, typed: str) -> None:
        value = literal_or_text(typed)
        kind = "text" if isinstance(value, str) else type(value).__name__
        hint = (_HINT, "faint")
        taken = line((f"Taken as {kind}: ", "muted"), literal(repr(value)[:200]))
        self._reading.update(taken if typed else line(hint))
