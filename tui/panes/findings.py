"""The Findings pane."""

from __future__ import annotations

from graphdbg.core.recording.reader import Cursor
from graphdbg.tui.client import Client
from graphdbg.tui.panes.base import ListPane
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.lists import finding_rows
from graphdbg.tui.screen_state import ScreenState
from graphdbg.tui.widgets.row_view import RowView


class FindingsPane(ListPane):
    """The mistakes found on this branch."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, "findings")
        self._announced: set[tuple[str, str]] = set()

    @property
    def is_empty(self) -> bool:
        return not self.state.findings

    def badge(self) -> str:
        return f" {len(self.state.findings)}" if self.state.findings else ""

    def react(self, before: ScreenState, state: ScreenState) -> None:
        found = (each.finding for each in state.own_findings)
        new = [each for each in found if (each.rule, each.key) not in self._announced]
        if new and not state.is_running and self.client.is_idle and self.screen.is_active:
            self._announced.update((each.rule, each.key) for each in new)
            # The earliest mistake is the likeliest cause of the others.
            if first := next((each for each in new if each.severity != "hint"), None):
                self.say(f"{first.message} Press `6` for the findings.", "warn")

    def rows(self, width: int) -> Rows:
        self.set_note("enter jumps there" if self.state.findings else "")
        return finding_rows(self.state, width)

    def on_row_view_chosen(self, event: RowView.Chosen) -> None:
        event.stop()
        if at := self.state.at:
            self.client.go(Cursor(event.subject.moment, at.cursor.branch))
