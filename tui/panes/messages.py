"""The Messages pane."""

from __future__ import annotations

from graphdbg.tui.actions import Context, is_chatting
from graphdbg.tui.client import Client
from graphdbg.tui.panes.base import FeedPane
from graphdbg.tui.rows.conversation import Conversation
from graphdbg.tui.screen_state import ScreenState


class MessagesPane(FeedPane):
    """The conversation, and a prompt for its next turn."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, "messages", "This state holds no messages.")

    def show(self, state: ScreenState) -> None:
        if is_chatting(Context(state)):
            self.prompt.offer("you ›", self._send, "i types the next turn")
        elif state.mode != "running":
            self.close_prompt()
        super().show(state)

    def draw(self) -> None:
        conversation = Conversation(self.state)
        self.feed.set_feed(conversation)
        self.set_note(f"{conversation.count:,} messages" if conversation.count > 1 else "")

    def action_say(self) -> None:
        self.start_typing()

    def _send(self, text: str) -> None:
        if text := text.strip():
            self.feed.action_edge(1)
            self.say("")
            self.client.do("say", lambda session: session.say(text), text)
