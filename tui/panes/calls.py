"""The Calls pane."""

from __future__ import annotations

from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from graphdbg.core.analysis.call_detail import CallDetail
from graphdbg.core.analysis.calls import CallRow
from graphdbg.core.analysis.outcome import spelled
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import Breakpoint, ReplayChoices, ToolChoice
from graphdbg.core.values.text import brief
from graphdbg.tui.client import Client, Settle
from graphdbg.tui.panes.base import Forward, ListPane
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.calls import CallTree, has_result
from graphdbg.tui.rows.parts import EditablePart, request_parts
from graphdbg.tui.rows.reply_text import reply_text
from graphdbg.tui.screen_state import ScreenState

if TYPE_CHECKING:
    from graphdbg.tui.dialogs.call import CallAction

_MOST_OFFERED, _NAME_ROOM = 500, 38


class CallsPane(ListPane):
    """The calls to models and tools up to the cursor, and the actions on a call of any pane."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, "calls")
        self._tree = CallTree(())
        self._launched_live = client.session.launch.replay.live
        self._saved: ReplayChoices | None = None
        """As they were last saved. None until those of the last launch are restored."""
        self._is_restoring = False
        self._asked: object = None

    @property
    def is_empty(self) -> bool:
        return not self.state.has_calls

    def rows(self, width: int) -> Rows:
        calls, at = self.state.own_calls, self.state.at
        self.set_note(f"{len(calls):,} call{'s' * (len(calls) > 1)} · enter opens" * bool(calls))
        if not (calls and at):
            return Rows.saying("Calls to models and tools appear here.", width)
        if calls is not self._tree.calls:
            self._tree = CallTree(calls, self.state.mode == "running")
        rows = self._tree.rows(width)
        rows.focus = self._tree.index_of(at.call.number) if at.call else len(rows) - 1
        return rows

    def react(self, before: ScreenState, state: ScreenState) -> None:
        """Keep what the user has said of each tool for the next launch."""
        choices, settings = self.client.session.launch.replay, self.client.settings
        if state.at and state.has_program and not self._is_restoring:
            self._is_restoring = True
            self.client.ask(self._restore)
        elif self._saved and choices != self._saved:
            self._saved = choices
            settings.set("live", sorted(choices.live - self._launched_live))
            settings.set("recorded", sorted(choices.recorded))

    def announce(self, before: ScreenState, state: ScreenState, bring_forward: Forward) -> None:
        question = state.tool_question
        if question and question is not self._asked and self.client.is_current(state):
            self._asked = question
            self.action_answer()

    def _restore(self, session: Session) -> None:
        kept = (self.client.settings.get(key, list[object]()) for key in ("live", "recorded"))
        live, recorded = (frozenset(map(str, names)) for names in kept)
        session.choose_replay(ReplayChoices(live | self._launched_live, recorded, asks=True))
        self._saved = session.launch.replay

    def action_answer(self) -> None:
        from graphdbg.tui.dialogs.tool_question import ToolQuestionCard

        def answer(choice: ToolChoice | None) -> None:
            if choice:
                self.client.do("continue", lambda session: session.answer_tool(choice))

        state, question = self.state, self.state.tool_question
        assert question
        call = next(each for each in reversed(state.calls) if each.number == question.call)
        card = ToolQuestionCard(question, call, partial(self.client.could_see, state))
        self.app.push_screen(card, answer)

    def open(self, call: CallRow) -> None:
        self.client.ask(lambda session: session.call(call.number), self.show_call)

    def show_call(self, detail: CallDetail) -> None:
        from graphdbg.tui.dialogs.call import CallView

        def act(wanted: tuple[CallAction, CallRow] | None) -> None:
            if wanted:
                with self.client.reporting_errors():
                    getattr(self, f"action_{wanted[0]}")(wanted[1])

        self.app.push_screen(CallView(self.client, detail), act)

    @property
    def _selected(self) -> CallRow:
        call: CallRow = self.focused_subject
        return call

    def action_open(self) -> None:
        self.open(self._selected)

    def action_open_behind(self) -> None:
        if call := self.focused_subject.call_in(self.state):
            self.open(call)

    def action_pick_result(self) -> None:
        results = (call for call in reversed(self.state.own_calls) if has_result(call))
        calls = {f"{c.number} {_cut(spelled(c))}": c for c in islice(results, _MOST_OFFERED)}
        notes = {name: call.error or brief(call.call.reply, 60) for name, call in calls.items()}
        title = "Try another result of which call?"
        self.pick(title, notes, lambda name: self.action_edit_reply(calls[name]))

    def action_jump(self, call: CallRow | None = None) -> None:
        number = (call or self._selected).number
        self.client.ask(lambda session: session.move(session.call(number).jump))

    def action_edit_reply(self, call: CallRow | None = None) -> None:
        from graphdbg.tui.dialogs.editor import TextEditor

        if (call := self._changeable(call)) is None:
            return
        text, to_source, hint = reply_text(call)

        def submit(typed: str, settle: Settle) -> None:
            def edit(session: Session) -> None:
                session.edit_reply(call.number, to_source(typed))

            self.client.do_and_go_on("reply", edit, str(call.number), settle)

        about = f"The run goes on from this reply, on a new branch. {hint}"
        self.app.push_screen(TextEditor(f"What if {call.name} had answered…", about, text, submit))

    def action_edit_request(self, call: CallRow | None = None) -> None:
        from graphdbg.tui.dialogs.part_editor import PartEditor

        if (call := self._changeable(call)) is None:
            return
        if not (parts := request_parts(call)):
            raise Refused(f"`{call.name}` was given nothing that can be changed.")

        def submit(part: EditablePart, settle: Settle) -> None:
            def edit(session: Session) -> CallDetail:
                return session.edit_request(call.number, part.path, repr(part.value))

            self.client.do("request", edit, str(call.number), settle)

        about = f"`{call.name}` is called again, live, on a new branch."
        self.app.push_screen(PartEditor(parts, about, submit))

    def _changeable(self, call: CallRow | None) -> CallRow | None:
        if self.state.has_program:
            return call or self._selected
        self.call_later(self.screen.run_action, "explain_recording")
        return None

    def action_toggle_break(self, after: bool) -> None:
        self.toggle_break(
            Breakpoint(0, "after call" if after else "call", call=self._selected.name)
        )


def _cut(name: str) -> str:
    return name if len(name) <= _NAME_ROOM else f"{name[: _NAME_ROOM - 1]}…"
