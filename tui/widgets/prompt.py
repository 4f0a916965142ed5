"""One line to type on, with history and completion."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.message import Message
from textual.suggester import Suggester
from textual.widgets import Input, Label

from graphdbg.renderers.values import line
from graphdbg.tui.widgets.inputs import LineInput

Complete = Callable[[str], list[str]]


class _FirstCompletion(Suggester):
    def __init__(self, complete: Complete) -> None:
        super().__init__(use_cache=False, case_sensitive=True)
        self._complete = complete

    async def get_suggestion(self, value: str) -> str | None:
        return next((each for each in self._complete(value) if each.isprintable()), None)


class Prompt(Horizontal):
    """A sign and an input beside it. It is hidden until it is offered."""

    BINDINGS: ClassVar = [
        Binding("escape", "leave", show=False),
        Binding("up", "recall(-1)", show=False),
        Binding("down", "recall(1)", show=False),
        Binding("tab", "complete", show=False),
    ]
    DEFAULT_CSS = """
    Prompt {
        height: 1;
        background: $panel;
        Label { color: $primary; text-style: bold; padding: 0 1; }
        Input, Input:focus { width: 1fr; background: $panel; background-tint: transparent; }
    }
    """

    class Left(Message):
        """The user pressed Escape."""

    class Offered(Message):
        def __init__(self, words: list[str]) -> None:
            super().__init__()
            self.words = words

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._label = Label()
        self.input = LineInput()
        self._sign = ""
        self._submit: Callable[[str], None] = lambda _: None
        self._complete: Complete = lambda _: []
        self._histories: dict[str, list[str]] = defaultdict(list)
        self._back = 0
        self.input.suggester = _FirstCompletion(lambda text: self._complete(text))
        self.display = False

    def compose(self) -> ComposeResult:
        yield self._label
        yield self.input

    def offer(
        self,
        sign: str,
        submit: Callable[[str], None],
        placeholder: str = "",
        complete: Complete = lambda _: [],
    ) -> None:
        """Show the prompt. Each sign has a history of its own."""
        self._sign, self._submit, self._complete = sign, submit, complete
        self._label.update(line(sign))
        self.input.placeholder = placeholder
        self.display = True

    def start_typing(self, text: str | None = None) -> None:
        self._back = 0
        if text is not None:
            self._type(text)
        # At once, or keys that are already on their way would be taken for commands.
        self.screen.set_focus(self.input)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        history = self._histories[self._sign]
        if (text := self.input.text).strip() and history[-1:] != [text] and not self.input.password:
            history.append(text)
        self._back, self.input.value = 0, ""
        self._submit(text)

    def on_click(self, _: events.Click) -> None:
        self.start_typing()

    def action_leave(self) -> None:
        self.post_message(self.Left())

    def action_recall(self, direction: int) -> None:
        history = self._histories[self._sign]
        self._back = max(min(self._back - direction, len(history)), 0)
        self._type(history[-self._back] if self._back else "")

    def action_complete(self) -> None:
        typed = self.input.value
        options = [each for each in self._complete(typed) if each.isprintable()]
        if len(options) == 1:
            self._type(options[0] + ("" if " " in typed else " "))
        elif options:
            self._type(os.path.commonprefix(options))  # noqa: RUF071
            self.post_message(self.Offered([each[typed.rfind(" ") + 1 :] for each in options]))

    def _type(self, text: str) -> None:
        self.input.text = text
