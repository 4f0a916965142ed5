"""The Console pane."""

from __future__ import annotations

import contextlib
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.events import Printed
from graphdbg.tui.client import Client
from graphdbg.tui.panes.base import Forward, Pane
from graphdbg.tui.rows.console import ConsoleFeed, Exchange, next_key
from graphdbg.tui.screen_state import ScreenState
from graphdbg.tui.widgets.feed_view import FeedView
from graphdbg.tui.widgets.prompt import Prompt


class ConsolePane(Pane):
    """The program's output and the debugger's replies, and a prompt for `input()` and pdb."""

    BINDINGS: ClassVar = [Binding("ctrl+d", "end_of_file", show=False, priority=True)]

    def __init__(self, client: Client) -> None:
        self.feed = FeedView("What the program prints appears here. `p` prints a value.")
        self.prompt = Prompt()
        super().__init__(client, "console", self.feed)
        self._exchanges: list[Exchange] = []
        self._seen = self._latest = (0, 0)

    def compose(self) -> ComposeResult:
        yield self.prompt

    def on_prompt_left(self, event: Prompt.Left) -> None:
        event.stop()
        self.feed.focus()

    def add(
        self, prompt: str, reply: str = "", result: Result | None = None, after: int = 0
    ) -> None:
        key = next_key(self.state, self._exchanges, after)
        self._exchanges.append(Exchange(key, prompt, reply, result))
        self.show(self.state)
        self.feed.action_edge(1)

    @property
    def has_output(self) -> bool:
        return any(self._latest) or any(each.reply for each in self._exchanges)

    def announce(self, before: ScreenState, state: ScreenState, bring_forward: Forward) -> None:
        if state.has_exited and not before.has_exited:
            bring_forward(self)
        if state.mode != "reading":
            return
        if state.input_kind == "keys":
            # Between runs, a chat loop asks again at once, and would keep the user from looking.
            if state.is_running or state.at is None:
                self.action_type_line()
        elif before.mode not in ("reading", "past") or before.input_kind != state.input_kind:
            bring_forward(self)
            self.action_type_line()

    def badge(self) -> str:
        return "•" if self._latest > self._seen and not self.display else ""

    def show(self, state: ScreenState) -> None:
        printed = None
        if state.recording and state.at:
            with contextlib.suppress(Exception):
                end = state.at.cursor._replace(moment=state.output_until)
                printed = state.recording.last(Printed, at=end)
        self._latest = printed.id if printed else 0, len(state.early_output)
        if self.display:
            self._seen = max(self._seen, self._latest)
        if state.mode == "reading" and state.input_kind != "keys":
            is_secret = self.prompt.input.password = state.input_kind == "secret"
            what = "a secret, not shown" if is_secret else "the program's line"
            self.prompt.offer("›", self._send, f"{what}; ctrl+d ends")
        elif state.mode != "running":
            if self.prompt.input.has_focus:
                self.screen.set_focus(self.feed)
            self.prompt.display = False
        super().show(state)

    def draw(self) -> None:
        self.feed.set_feed(ConsoleFeed(self.state, self._exchanges))

    def action_type_line(self) -> None:
        session = self.client.session
        if session.input_kind != "keys":
            self.prompt.start_typing()
        elif session.activity == "reading":
            with self.app.suspend(), self.client.reporting_errors():
                session.lend_terminal()

    def action_end_of_file(self) -> None:
        if self.state.mode == "reading":
            self.client.ask(partial(_send_line, None))

    def _send(self, text: str) -> None:
        if not self.prompt.input.password:
            self.add(text)
        self.client.ask(partial(_send_line, text))


def _send_line(text: str | None, session: Session) -> None:
    if session.activity != "reading":
        raise Refused("The program is not waiting for a line.")
    session.send_line(text)
