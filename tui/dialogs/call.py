"""The dialog that shows a call's request beside its reply."""

from __future__ import annotations

import json
from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Vertical
from textual.content import Content
from textual.widgets import Static

from graphdbg.core import wording
from graphdbg.core.analysis.call_detail import CallDetail
from graphdbg.core.analysis.calls import CallRow
from graphdbg.renderers.text import visible
from graphdbg.renderers.values import line
from graphdbg.tui.client import Client
from graphdbg.tui.dialogs.base import Dialog
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.call import RequestFeed, reply_rows
from graphdbg.tui.rows.calls import call_title
from graphdbg.tui.rows.value_text import LONGEST_COPY
from graphdbg.tui.widgets.feed_view import FeedView
from graphdbg.tui.widgets.row_view import Page

CallAction = Literal["edit_reply", "edit_request", "jump"]

_ROOM_FOR_COLUMNS = 100
_READ_FROM_THE_TOP = 4
"""In a longer conversation, the last messages are what is new."""


class CallView(Dialog[tuple[CallAction, CallRow]]):
    """One call in full. It returns what the user wants done with the call, if anything."""

    AUTO_FOCUS = "FeedView"
    BINDINGS: ClassVar = [
        Binding("q,enter", "close"),
        Binding("left,[", "turn(-1)"),
        Binding("right,]", "turn(1)"),
        Binding("y", "copy"),
        Binding("e", "leave_for('edit_reply')"),
        Binding("E", "leave_for('edit_request')"),
        Binding("J", "leave_for('jump')"),
    ]
    DEFAULT_CSS = """
    CallView {
        background: $background;
        &.-large #frame { width: 100%; max-width: 170; height: 100%; }
        #sides { layout: horizontal; }
        .side { border-top: solid $foreground 22%; border-title-color: $text-quiet; }
        .side:focus-within { border-top: solid $primary; border-title-color: $primary; }
        #request { width: 3fr; margin-right: 2; }
        #reply { width: 2fr; }
        &.-narrow #sides { layout: vertical; }
        &.-narrow #request { width: 100%; height: 2fr; margin: 0; }
        &.-narrow #reply { width: 100%; height: 1fr; }
    }
    """

    def __init__(self, client: Client, detail: CallDetail) -> None:
        changes = "e other reply · E other request · " * client.state.has_program
        super().__init__("", f"{changes}y copy · ←→ call · J jump · esc", large=True)
        self._client, self._detail = client, detail
        self._facts, self._request = Static(), FeedView("It was given nothing.")
        self._reply = Page(self._reply_rows)

    def body(self) -> ComposeResult:
        yield self._facts
        with Container(id="sides"):
            for name, view in ("request", self._request), ("reply", self._reply):
                side = Vertical(view, id=name, classes="side")
                side.border_title = name.title()
                yield side

    def on_mount(self) -> None:
        self.on_resize()
        self._show(self._detail)

    def on_resize(self) -> None:
        self.set_class(self.app.size.width < _ROOM_FOR_COLUMNS, "-narrow")

    def action_turn(self, direction: int) -> None:
        here, calls = self._detail.number, self._client.state.calls[::direction]
        if call := next((each for each in calls if (each.number - here) * direction > 0), None):
            self._show(CallDetail(self._detail.ledger, call.number, self._detail.branch))

    def action_copy(self) -> None:
        whole = self._detail.to_json()
        text = json.dumps({side: whole[side] for side in ("request", "reply")}, indent=2)
        if len(text) > LONGEST_COPY:
            self.complain("It is too long for the clipboard. `graphdbg run --json` can print it.")
        else:
            self.app.copy_to_clipboard(text)
            self._facts.update(line(("Copied the request and the reply as JSON.", "good")))

    def action_leave_for(self, action: CallAction) -> None:
        if self.is_active:
            self.dismiss((action, self._detail.row))

    def _reply_rows(self, width: int) -> Rows:
        rows = reply_rows(self._detail, width)
        # Below the request, a short reply leaves it the rest of the room.
        side = self.query_one("#reply")
        styles = side.styles
        side.border_title = "Reply" + "; tab to scroll it" * (len(rows) > self._reply.size.height)
        if self.has_class("-narrow"):
            styles.max_height = len(rows) + 1
        elif styles.max_height:  # Clearing it lays the dialog out again, even if it was not set.
            styles.max_height = None
        return rows

    def _show(self, detail: CallDetail) -> None:
        self._detail, call = detail, detail.row
        place = "/".join((*call.path, wording.node_text(call.node)))
        self.frame.border_title = Content(
            visible(f"Call {call.number} · {place} · step {call.step}")
        )
        facts = [each for each in call.facts() if not each.startswith("live: ")]
        if call.end and call.source == "live" and call.end.event.first_token is not None:
            facts.append(f"first token after {wording.duration_text(call.end.event.first_token)}")
        self._facts.update(line(call_title(call), (f"  {' · '.join(facts)}", "muted")))
        feed = RequestFeed(call)
        is_long = feed.count > _READ_FROM_THE_TOP
        title = (
            f"Request: {feed.count:,} messages; Home goes to the first" if is_long else "Request"
        )
        self.query_one("#request").border_title = title
        self._request.set_feed(feed)
        self._request.action_edge(1 if is_long else -1)
        self._reply.remake()
