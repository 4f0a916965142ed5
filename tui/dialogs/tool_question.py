"""The card that asks whether a tool should run again."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import Static

from graphdbg.core.analysis.calls import CallRow
from graphdbg.core.analysis.outcome import spelled
from graphdbg.core.protocol import ToolChoice, ToolQuestion
from graphdbg.renderers.values import line, literal
from graphdbg.tui.dialogs.base import Dialog, sentences

_KEYS: dict[ToolChoice, tuple[str, str]] = {
    "recorded": ("r", "use the recorded result"),
    "live": ("l", "run it live"),
}


class ToolQuestionCard(Dialog[ToolChoice]):
    """The call that is about to be repeated, and a key for each choice."""

    BINDINGS: ClassVar = [Binding(key, f"choose({each!r})") for each, (key, _) in _KEYS.items()]
    DEFAULT_CSS = """
    ToolQuestionCard VerticalScroll { height: auto; max-height: 8; }
    ToolQuestionCard .below { margin-top: 1; }
    """

    def __init__(
        self, question: ToolQuestion, call: CallRow, could_see: Callable[[], bool]
    ) -> None:
        super().__init__("Recorded, or live?", "esc look around first")
        self._question, self._call, self._could_see = question, call, could_see

    def body(self) -> ComposeResult:
        question = self._question
        yield VerticalScroll(Static(literal(f"⚙ {spelled(self._call)}")))
        kept = " Your answer is kept for this program." * (question.topic == "repeat")
        yield Static(sentences(question.text + kept), classes="below")
        keys = [_KEYS[each] for each in question.choices]
        choices = (line((f" {key} ", "name.badge"), f" {words}") for key, words in keys)
        yield Static(line("   ").join(choices), classes="below")

    def action_choose(self, choice: ToolChoice) -> None:
        if choice in self._question.choices and self._could_see() and self.is_active:
            self.dismiss(choice)
