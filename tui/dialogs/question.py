"""The dialog that answers an `interrupt()`."""

from __future__ import annotations

from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Input, Static

from graphdbg.core.analysis.conversation import decisions, tool_calls_to_decide
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.reader import Recording
from graphdbg.core.values.tree import kind_of, text_of
from graphdbg.renderers.text import visible
from graphdbg.renderers.values import line, literal
from graphdbg.tui.client import Submit
from graphdbg.tui.dialogs.base import Dialog
from graphdbg.tui.rows.value_text import LONGEST_EDIT, in_full, literal_or_text

_HINT = 'Plain text, or a Python or JSON literal such as True or {"ok": 1}'
_DECISION_HINT = 'approve; reject, with a reason if you like; or {"decisions": [...]}'


class QuestionDialog(Dialog[None]):
    """What an `interrupt()` asks, and a line for the answer."""

    AUTO_FOCUS = "Input"
    DEFAULT_CSS = """
    QuestionDialog VerticalScroll { height: auto; max-height: 50vh; margin-bottom: 1; }
    """

    def __init__(self, recording: Recording, at: Position, submit: Submit[Any]) -> None:
        asked, waiting = at.questions[0], len(at.questions)
        moment = recording.moment(asked.moment)
        asker = "/".join((*moment.path, getattr(moment.event, "task", "a node")))
        more = f" (and {waiting - 1} more after this)" if waiting > 1 else ""
        super().__init__(f"{asker} asks{more}", "enter answer and continue · esc look around first")
        self._question, self._payload, self._submit = asked, asked.value, submit
        self._tool_calls = tool_calls_to_decide(asked)
        self._reading = Static()

    def body(self) -> ComposeResult:
        if kind_of(self._payload) == "str":
            shown = Text(visible(text_of(self._payload, LONGEST_EDIT), multiline=True))
        else:
            shown = Text("\n").join(map(literal, in_full(self._payload)[:LONGEST_EDIT].split("\n")))
        yield VerticalScroll(Static(shown))
        yield Input(placeholder="your answer", compact=True)
        yield self._reading

    def on_mount(self) -> None:
        self._explain("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._explain(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value:
            self._submit(self._read(event.value), self.settle)

    def _read(self, typed: str) -> Any:
        """For an agent's tool calls, one word decides them all."""
        verdict, _, reason = typed.strip().partition(" ")
        if self._tool_calls and (verdict == "reject" or (verdict == "approve" and not reason)):
            return decisions(self._question, "reject" if verdict == "reject" else "approve", reason)
        return literal_or_text(typed)

    def _explain(self, typed: str) -> None:
        value = self._read(typed)
        kind = "text" if isinstance(value, str) else type(value).__name__
        hint = (_DECISION_HINT if self._tool_calls else _HINT, "faint")
        taken = line((f"Taken as {kind}: ", "muted"), literal(repr(value)[:200]))
        self._reading.update(taken if typed else line(hint))
