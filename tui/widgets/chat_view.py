"""A widget that shows a conversation, in which a message can be selected."""

from __future__ import annotations

from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.strip import Strip

from graphdbg.tui.rows.base import Key
from graphdbg.tui.rows.conversation import Conversation, MessageRef
from graphdbg.tui.widgets.feed_view import FeedView
from graphdbg.tui.widgets.row_view import RowView


class ChatView(FeedView):
    """The arrows go from message to message, and through one that is taller than the pane."""

    BINDINGS: ClassVar = [
        Binding("up,k", "select(-1)", show=False),
        Binding("down,j", "select(1)", show=False),
        Binding("enter", "choose", show=False),
        Binding("escape", "let_go", show=False),
    ]
    COMPONENT_CLASSES: ClassVar = {"chat-view--selected", "chat-view--thumb"}
    DEFAULT_CSS = """
    ChatView > .chat-view--selected { background: $primary 20%; }
    ChatView > .chat-view--thumb { color: $foreground 30%; }
    """

    def __init__(self, when_empty: str) -> None:
        super().__init__(when_empty)
        self.subject: MessageRef | None = None
        self._conversation: Conversation | None = None
        self._selected: Key | None = None
        self._thumb_rows = range(0)

    @property
    def room(self) -> int:
        return self.size.width - 1

    def set_conversation(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self.set_feed(conversation)
        if self._selected:
            self._set_selected(self._selected)

    def action_select(self, direction: int) -> None:
        feed, selected = self._conversation, self._selected
        if not (feed and self.lines):
            return
        in_sight = [each for each in self.lines[: self.page_height] if each.key == selected]
        if not (selected and in_sight):
            keys = [each.key for each in self.lines[: self.page_height]][::direction]
            self._select(next((key for key in keys if feed.subject(key)), None))
            return
        _, rows = next(feed.onwards(selected, self.room))
        hidden = in_sight[0].offset if direction < 0 else len(rows) - 1 - in_sight[-1].offset
        if hidden:
            self.action_move(direction * min(hidden, max(self.page_height // 2, 1)))
        elif direction < 0:
            earlier = (key for key, _ in feed.backwards(selected, self.room) if feed.subject(key))
            self._select(next(earlier, selected))
        elif later := next(
            (k for k, _ in feed.onwards(selected, self.room) if k > selected and feed.subject(k)),
            None,
        ):
            self._select(later)
        else:
            self.action_edge(1)

    def action_edge(self, direction: int) -> None:
        super().action_edge(direction)
        self._select(None)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "let_go" or self.subject is not None

    def action_let_go(self) -> None:
        self._select(None)

    def action_choose(self) -> None:
        if self.subject:
            self.post_message(RowView.Chosen(self.subject))

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) and at.y < len(self.lines):
            self._select(self.lines[at.y].key)
            if event.chain == 2:
                self.action_choose()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._thumb_rows = self._thumb()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        strip = super().render_line(y)
        is_row = y < min(len(self.lines), self.page_height)
        if is_row and self.has_focus and self.lines[y].key == self._selected:
            tint = self.get_component_rich_style("chat-view--selected").background_style
            strip = Strip(Segment.apply_style(strip, post_style=tint))
        thumb = self.get_component_rich_style("chat-view--thumb")
        return Strip([*strip, Segment("▐" if y in self._thumb_rows else " ", thumb)])

    def _thumb(self) -> range:
        """The rows of the scroll bar's thumb, which goes by messages since rows are not counted."""
        height, count = self.size.height, self._conversation.count if self._conversation else 0
        if len(self.lines) < height or not count:
            return range(0)
        first, last = (min(self.lines[n].key[0], count - 1) for n in (0, -1))
        size = min(max(height * (last + 1 - first) // count, 1), height - 1)
        top = height - size if self.follows_end else min(height * first // count, height - size)
        return range(top, top + size)

    def _select(self, key: Key | None) -> None:
        self._set_selected(key)
        if self._selected:
            self.reveal(self._selected)
        self.refresh()
        self.post_message(RowView.Highlighted())

    def _set_selected(self, key: Key | None) -> None:
        self.subject = self._conversation.subject(key) if self._conversation and key else None
        self._selected = key if self.subject else None
