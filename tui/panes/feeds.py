"""The panes that grow at their end, and that the user can type in: Console and Messages."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.message import Message

from graphdbg.core.events import (
    Printed,
)
from graphdbg.tui.actions import Context, is_chatting
from graphdbg.tui.panes.base import Asked, Pane
from graphdbg.tui.rows.console import ConsoleFeed, Exchange, next_key
from graphdbg.tui.rows.conversation import Conversation
from graphdbg.tui.screen_state import ScreenState
from graphdbg.tui.widgets.feed_view import FeedView
from graphdbg.tui.widgets.prompt import Prompt


class _FeedPane(Pane):
    def __init__(self, name: str, when_empty: str) -> None:
        self.feed, self.prompt = FeedView(when_empty), Prompt()
        super().__init__(name, self.feed)

    def compose(self) -> ComposeResult:
        yield self.prompt

    def on_prompt_left(self, event: Prompt.Left) -> None:
        event.stop()
        self.feed.focus()

    def close_prompt(self) -> None:
        if self.prompt.input.has_focus:
            self.screen.set_focus(self.feed)
        self.prompt.display = False


class ConsolePane(_FeedPane):
    BINDINGS: ClassVar = [Binding("ctrl+d", "end_of_file", show=False, priority=True)]

    @dataclass
    class Typed(Message):
        line: str | None
        """None for the end of the file."""

    def __init__(self) -> None:
        super().__init__("console", "What the program prints appears here. `p` prints a value.")
        self._exchanges: list[Exchange] = []
        self._seen = self._latest = (0, 0)

    def add(self, prompt: str, reply: str = "", kind: str = "", after: int = 0) -> None:
        key = next_key(self.view, self._exchanges, after)
        self._exchanges.append(Exchange(key, prompt, reply, kind))
        self.show(self.view)
        self.feed.action_edge(1)

    def badge(self) -> str:
        return "•" if self._latest > self._seen and not self.display else ""

    def show(self, view: ScreenState) -> None:
        printed = None
        if view.recording and view.at:
            with contextlib.suppress(Exception):
                horizon = view.at.cursor._replace(moment=view.horizon)
                printed = view.recording.last(Printed, at=horizon)
        self._latest = printed.id if printed else 0, len(view.early_output)
        if self.display:
            self._seen = max(self._seen, self._latest)
        if view.mode == "reading":
            self.prompt.offer("›", self._send, "a line for the program; ctrl+d ends")
        elif view.mode != "running":
            self.close_prompt()
        super().show(view)

    def draw(self) -> None:
        self.feed.set_feed(ConsoleFeed(self.view, self._exchanges))

    def action_end_of_file(self) -> None:
        if self.view.mode == "reading":
            self.post_message(self.Typed(None))

    def _send(self, text: str) -> None:
        self.add(text)
        self.post_message(self.Typed(text))


class MessagesPane(_FeedPane):
    def __init__(self) -> None:
        super().__init__("messages", "This state holds no messages.")

    def show(self, view: ScreenState) -> None:
        if is_chatting(Context(view)):
            self.prompt.offer("you ›", self._say, "i types the next turn")
        elif view.mode != "running":
            self.close_prompt()
        super().show(view)

    def draw(self) -> None:
        conversation = Conversation(self.view)
        self.feed.set_feed(conversation)
        self.set_note(f"{conversation.count:,} messages" if conversation.count > 1 else "")

    def _say(self, text: str) -> None:
        if text.strip():
            self.feed.action_edge(1)
            self.post_message(Asked(f"say {text}"))
