"""The frame that all dialogs share: a title, the keys that work, and room for an error."""

from __future__ import annotations

from typing import ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from graphdbg.core.debug.commands import Refusal
from graphdbg.renderers.text import visible
from graphdbg.renderers.values import prose

T = TypeVar("T")


def sentences(words: str, role: str = "") -> Text:
    return Text("\n").join(prose(each, role) for each in words.split("\n"))


class Dialog(ModalScreen[T | None]):
    """A framed box in front of the screen. It returns None if it is cancelled."""

    BINDINGS: ClassVar = [Binding("escape", "close", show=False)]
    DEFAULT_CSS = """
    Dialog {
        align: center middle;
        background: $background 55%;
        #frame {
            width: 76;
            max-width: 100%;
            height: auto;
            max-height: 100%;
            padding: 1 2;
            background: $surface;
            border: round $primary;
            border-title-style: bold;
            border-subtitle-color: $text-quiet;
        }
        &.-large #frame { width: 100%; max-width: 130; height: 90%; padding: 0 1; }
        RowView { scrollbar-background: $surface; }
        #error { display: none; margin-top: 1; max-height: 8; }
        Input, Input:focus, TextArea, TextArea:focus { background: $panel; }
        OptionList, OptionList:focus { background: $surface; background-tint: transparent; }
    }
    """

    def __init__(self, title: str, keys: str, *, large: bool = False) -> None:
        super().__init__(classes="-large" if large else None)
        self.frame = Vertical(id="frame")
        self.frame.border_title = Content(visible(title))
        self.frame.border_subtitle = Content(keys)
        self._error = Static(id="error")

    def compose(self) -> ComposeResult:
        with self.frame:
            yield from self.body()
            yield self._error

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def complain(self, words: str) -> None:
        self._error.update(sentences(words, "bad"))
        self._error.display = bool(words)

    def settle(self, refusal: Refusal | None) -> None:
        """Close if what was submitted went through. If not, say why and keep what was typed."""
        if refusal is None:
            self.action_close()
        else:
            self.complain(refusal.message)

    def action_close(self) -> None:
        if self.is_active:
            self.dismiss(None)
