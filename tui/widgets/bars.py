"""The lines above and below the panes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from rich.text import Text
from textual import events
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from graphdbg.renderers.values import line, prose, wrap
from graphdbg.tui.actions import Action, Context, available
from graphdbg.tui.rows.header import header
from graphdbg.tui.screen_state import ScreenState
from graphdbg.tui.widgets.row_view import strip_of

_MOST_NOTICE_ROWS = 4
_ARROWS = {"up": "↑", "left": "←", "right": "→"}


class Bar(Widget):
    """A few rows of text, which are repainted only when they change."""

    DEFAULT_CSS = "Bar { height: 1; }"

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Text] = []

    def rows(self, width: int) -> list[Text]:
        raise NotImplementedError

    def redraw(self) -> None:
        rows = self.rows(self.size.width or self.app.size.width)
        if rows != self._rows:
            if len(rows) != len(self._rows):
                self.styles.height = len(rows)
            self._rows = rows
            self.refresh()

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        text = self._rows[y] if y < len(self._rows) else line()
        return strip_of(self, text, self.size.width).apply_style(self.rich_style)


class Header(Bar):
    """The top line: the run's status, its step and the program."""

    DEFAULT_CSS = "Header { dock: top; background: $panel; }"

    _state, _playing = ScreenState(), False

    def show(self, state: ScreenState, playing: bool) -> None:
        self._state, self._playing = state, playing
        self.redraw()

    def rows(self, width: int) -> list[Text]:
        return [header(self._state, width, self._playing)]


class Notice(Bar):
    """The last reply, or else advice."""

    _words = _role = ""
    _sentences: Sequence[str] = ()

    def advise(self, sentences: Sequence[str]) -> None:
        """On one row, with as many of the sentences as fit."""
        self._words, self._sentences = "", sentences
        self.redraw()

    def show(self, words: str, role: str) -> None:
        self._words, self._role, self._sentences = words, role, ()
        self.redraw()

    def rows(self, width: int) -> list[Text]:
        if not self._words:
            starts = accumulate(prose(f" {each[:2000]}", "muted") for each in self._sentences)
            first, *longer = list(starts) or [line()]
            return [first, *(each for each in longer if each.cell_len <= width)][-1:]
        text = prose(self._words[:2000].replace("\n", " "), self._role)
        if self._role == "muted":
            return [line(" ", text)]
        rows = wrap(text, width - 1, " ")
        if len(rows) > _MOST_NOTICE_ROWS:
            rows[_MOST_NOTICE_ROWS - 1 :] = [
                prose(" … Press `7` for the rest, in the Console.", "muted")
            ]
        return rows


class Footer(Bar):
    """The actions that apply now, as many as fit."""

    DEFAULT_CSS = "Footer { background: $panel; }"

    @dataclass
    class Pressed(Message):
        action: Action

    def __init__(self) -> None:
        super().__init__()
        self._offered: list[Action] = []
        self._typing = False
        self._places: list[tuple[int, int, Action]] = []

    def show(self, context: Context, typing: bool) -> None:
        self.offer([action for action in available(context) if action.offered(context)], typing)

    def offer(self, actions: list[Action], typing: bool = False) -> None:
        self._offered, self._typing = actions, typing
        self.redraw()

    def rows(self, width: int) -> list[Text]:
        if self._typing:
            self._places = []
            return [prose(" `enter` send  `ctrl+j` new line  `esc` back to the debugger's keys")]
        labels, spare = {each: _label(each) for each in self._offered}, width
        for action in sorted(self._offered, key=lambda each: each.rank):
            if labels[action].cell_len <= spare:
                spare -= labels[action].cell_len
            else:
                del labels[action]
        text, self._places = line(), []
        for action, label in labels.items():
            if action.does == "help":
                text.append(" " * spare)
            self._places.append((text.cell_len, text.cell_len + label.cell_len, action))
            text.append_text(label)
        return [text]

    def on_click(self, event: events.Click) -> None:
        for start, end, action in self._places:
            if start <= event.x < end:
                self.post_message(self.Pressed(action))


def _label(action: Action) -> Text:
    key = action.key_names[0]
    return line(" ", (_ARROWS.get(key, key), "name.strong"), f" {action.label} ")
