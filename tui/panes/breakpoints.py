"""The Breakpoints pane."""

from __future__ import annotations

import contextlib
from functools import partial

from graphdbg.core.debug.results import BreakpointChanged
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import Breakpoint
from graphdbg.tui.client import Client, Settle
from graphdbg.tui.panes.base import ListPane
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.lists import breakpoint_rows
from graphdbg.tui.screen_state import ScreenState
from graphdbg.tui.widgets.row_view import RowView


class BreakpointsPane(ListPane):
    """The user's breakpoints, which are saved for the next launch, and those compiled in."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, "breakpoints")
        self._is_restoring = False
        self._saved: list[list[object]] | None = None
        """As they were last saved. None until those of the last launch are restored."""

    @property
    def is_empty(self) -> bool:
        return not (self.state.breakpoints.points or self.state.breakpoints.compiled)

    def rows(self, width: int) -> Rows:
        self.set_note("enter switches on or off" if self.state.breakpoints.points else "")
        return breakpoint_rows(self.state.breakpoints, width)

    def react(self, before: ScreenState, state: ScreenState) -> None:
        settings = self.client.settings
        if state.at and state.has_program and not self._is_restoring:
            self._is_restoring = True
            self.client.ask(partial(_restore, settings.get("breakpoints", [])), self._restored)
        elif self._saved is not None:
            now = self.client.session.breakpoints().points
            if (points := [[str(each), each.enabled] for each in now]) != self._saved:
                settings.set("breakpoints", points)
                self._saved = points

    def _restored(self, count: int) -> None:
        self._saved = []
        if count:
            plural = "breakpoint" if count == 1 else "breakpoints"
            self.say(f"Kept {count} {plural} from last time. Press `8` for the list.")

    def on_row_view_chosen(self, event: RowView.Chosen) -> None:
        event.stop()
        number, enable = event.subject.number, not event.subject.enabled
        name = "enable" if enable else "disable"
        self.client.do(name, lambda s: s.enable_breakpoint(number, enable), str(number))

    def action_remove(self) -> None:
        number = self.subject.number
        self.client.do("delete", lambda session: session.delete_breakpoint(number), str(number))

    def action_edit(self) -> None:
        from graphdbg.tui.dialogs.editor import ExpressionEditor

        point: Breakpoint = self.subject
        verb = "watch" if point.kind == "watch" else "break"

        def replace(typed: str, session: Session) -> BreakpointChanged:
            spec = session.parse_breakpoint(f"{verb} {typed}")
            return session.add_breakpoint(spec, replaces=point.number)

        def submit(typed: str, settle: Settle) -> None:
            self.client.do(verb, partial(replace, typed), typed, settle)

        about = "Add `if EXPR` for a condition, and before it `hit N` to stop from the Nth time."
        text = str(point).removeprefix(f"{verb} ")
        self.app.push_screen(ExpressionEditor(verb, about, text, submit, selected=False))


def _restore(saved: list[object], session: Session) -> int:
    """Returns how many were set. Those whose node or field has left the program are dropped."""
    count = 0
    for each in saved:
        match each:
            case [str(text), bool(enabled)] if text.startswith(("break ", "watch ")):
                with contextlib.suppress(Refused):
                    added = session.add_breakpoint(session.parse_breakpoint(text))
                    session.enable_breakpoint(added.point.number, enabled)
                    count += 1
    return count
