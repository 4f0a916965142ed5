"""A widget that scrolls through a feed of any length."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import ClassVar, NamedTuple

from rich.style import Style
from rich.text import Text
from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from graphdbg.renderers.values import line
from graphdbg.tui.rows.base import FIRST, Block, Feed, Key, Rows
from graphdbg.tui.screen_state import error_text
from graphdbg.tui.widgets.row_view import MOVES, strip_of


class FeedLine(NamedTuple):
    """A row in sight, with its block and its place in that."""

    key: Key
    offset: int
    text: Text


class FeedView(Widget, can_focus=True):
    """A window on a feed. It follows the feed's end until the user scrolls away."""

    BINDINGS: ClassVar = MOVES
    DEFAULT_CSS = "FeedView { height: 1fr; }"

    def __init__(self, when_empty: str) -> None:
        super().__init__()
        self._when_empty = when_empty
        self._feed: Feed | None = None
        self._top: tuple[Key, int] | None = None
        """A block and one of its rows; None while the end is followed."""
        self.lines: list[FeedLine] = []
        self._row_style = Style()

    @property
    def room(self) -> int:
        """The columns that a row may take."""
        return self.size.width

    @property
    def follows_end(self) -> bool:
        return self._top is None

    @property
    def page_height(self) -> int:
        """The rows of the feed that are in sight. Away from the end, the last says so instead."""
        return self.size.height - (not self.follows_end)

    def hold_still(self) -> None:
        """Keep the top row where it is when the feed next grows."""
        self._top = self.lines[0][:2] if self.lines else None

    def reveal(self, key: Key) -> None:
        """Scroll no further than it takes to show a block, or the near end of a tall one."""
        assert self._feed
        _, rows = next(self._feed.onwards(key, self.room))
        in_sight = sum(each.key == key for each in self.lines[: self.page_height])
        if in_sight == min(len(rows), self.page_height):
            return
        spare, is_above = self.size.height - 1 - len(rows), key <= self.lines[0].key
        self._top = key, max(-spare, 0) if is_above else 0
        if not is_above and spare > 0:
            earlier = _lines_of(self._feed.backwards(key, self.room), backwards=True)
            self._top = next((each[:2] for each in list(islice(earlier, spare))[-1:]), self._top)
        self._read()

    def set_feed(self, feed: Feed) -> None:
        self._feed = feed
        self._read()

    def on_resize(self) -> None:
        self._read()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._row_style = self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        text = self.lines[y].text if y < len(self.lines) else line()
        if self._top and self.lines and y == self.size.height - 1:
            text = line(("↓ more below; End goes there", "muted"))
        return strip_of(self, text, self.room).apply_style(self._row_style)

    def action_move(self, rows: int) -> None:
        if not (self._feed and self.lines):
            return
        key, offset, _ = self.lines[0]
        try:
            if rows > 0:
                passed = list(islice(self._from(key, offset), rows + 1))
            else:
                own = list(islice(self._from(key, 0), offset))[::-1]
                earlier = _lines_of(self._feed.backwards(key, self.room), backwards=True)
                passed = list(islice(chain(own, earlier), -rows))
        except Exception:
            return
        if passed:
            self._top = passed[-1][:2]
            self._read()

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(self.size.height - 2, 1))

    def action_edge(self, direction: int) -> None:
        self._top = (FIRST, 0) if direction < 0 else None
        self._read()

    def on_mouse_scroll_up(self, _: events.MouseScrollUp) -> None:
        self.action_move(-3)

    def on_mouse_scroll_down(self, _: events.MouseScrollDown) -> None:
        self.action_move(3)

    def _from(self, key: Key, offset: int) -> Iterator[FeedLine]:
        assert self._feed
        return islice(_lines_of(self._feed.onwards(key, self.room)), offset, None)

    def _read(self) -> None:
        width, height = self.room, self.size.height
        if self._feed is None or not height:
            return
        words = self._when_empty
        try:
            lines = list(islice(self._from(*self._top), height + 1)) if self._top else []
            if len(lines) <= height:
                last = _lines_of(self._feed.backwards(None, width), backwards=True)
                self._top, lines = None, list(islice(last, height))[::-1]
        except Exception as error:
            lines, words = [], error_text(error)
        if not lines:
            said = Rows.saying(words, width)
            lines = [FeedLine(FIRST, n, said[n].text) for n in range(len(said))]
        self.lines = lines
        self.refresh()


def _lines_of(blocks: Iterable[Block], backwards: bool = False) -> Iterator[FeedLine]:
    for key, texts in blocks:
        for offset in range(len(texts))[:: -1 if backwards else 1]:
            yield FeedLine(key, offset, texts[offset])
