"""The Step pane."""

from __future__ import annotations

from functools import partial

from graphdbg.core.analysis.approvals import read_approval
from graphdbg.core.analysis.middleware import is_hook
from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.results import Location
from graphdbg.core.debug.session import Session
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.topology import NodePath
from graphdbg.tui.client import Client, Settle
from graphdbg.tui.forks import where_it_matters
from graphdbg.tui.panes.base import Forward, ListPane
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.failure import Locals
from graphdbg.tui.rows.step import node_rows, step_rows
from graphdbg.tui.rows.tasks import Write
from graphdbg.tui.screen_state import ScreenState


class StepPane(ListPane):
    """The latest super-steps, and the actions that decide how this one goes on."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, "step")
        self._node: NodePath | None = None
        self._failure: Cursor | None = None
        self._locals: tuple[Cursor | None, Locals] = None, ()
        self._announced: set[int] = set()
        """The failures and interrupts that have been brought forward, by moment."""

    def react(self, before: ScreenState, state: ScreenState) -> None:
        if (before.at and before.at.cursor) != (state.at and state.at.cursor):
            self._node = None
        # A failure's locals are not recorded, so they come from the live program.
        failed = state.mode == "failed" and not state.is_running and self.client.is_idle
        if failed and state.at and state.at.cursor != self._failure:
            self._failure = state.at.cursor
            self.client.ask(Session.where, self._show_locals, lambda _: None)

    def announce(self, before: ScreenState, state: ScreenState, bring_forward: Forward) -> None:
        at = state.at
        if not (at and state.mode in ("failed", "interrupted") and self.client.is_current(state)):
            return
        if at.cursor.moment not in self._announced and not state.has_exited:
            self._announced.add(at.cursor.moment)
            # The conversation shows what an agent asks about, so its calls stay in sight.
            if state.mode == "failed" or not (state.is_chat and state.has_calls):
                bring_forward(self)
            if state.mode == "interrupted" and at.questions and state.has_program:
                self.action_answer()

    def select(self, node: NodePath | None) -> None:
        """Show what a node last did, until the cursor moves, unless the cursor is at that node."""
        is_current = node == self.state.active_node and self.state.mode != "finished"
        self._node = None if is_current else node
        self.show(self.state)

    def _show_locals(self, location: Location) -> None:
        self._locals = location.at.cursor, location.locals
        self.show(self.state)

    def about(self) -> object:
        return super().about(), self._locals, self._node

    def rows(self, width: int) -> Rows:
        at = self.state.at
        self.set_note("its last visit · esc returns" if self._node else "")
        if at is None:
            return Rows.saying("Each step's plan, tasks and commit appear here.", width)
        if self._node:
            return node_rows(self.state, self._node, width, self.size.height)
        locals_ = self._locals[1] if self._locals[0] == at.cursor else ()
        return step_rows(self.state, width, self.size.height, locals_)

    def action_edit(self) -> None:
        write: Write = self.subject
        self.edit_value("write", (write.title,), write.value, "before the merge")

    def action_goto(self) -> None:
        assert self.state.at
        options = {node.name: "" for node in self.state.at.here.topology.nodes}

        def goto(name: str) -> None:
            self.client.do("goto", lambda session: session.goto([name]), name)

        self.pick("Run which node next?", options | {"END": "plan nothing"}, goto)

    def action_retry(self) -> None:
        def retry(session: Session) -> Result | None:
            if not session.changed_files():
                return session.retry()
            reloaded = session.reload()
            return session.forward("continue") or reloaded

        self.client.do("retry", retry)

    def action_rerun(self) -> None:
        if self.client.session.changed_files():
            self.client.do("reload", lambda session: where_it_matters(session, session.reload))
        else:
            self.client.do("rerun", lambda session: where_it_matters(session, session.rerun))

    def action_pdb(self) -> None:
        self.client.do("pdb", Session.enter_pdb)

    def action_answer(self) -> None:
        from graphdbg.tui.dialogs.approval import ApprovalCard
        from graphdbg.tui.dialogs.question import QuestionDialog

        def resume(answer: object, settle: Settle) -> None:
            self.client.do("resume", lambda s: s.resume(repr(answer)), repr(answer), settle)

        state = self.state
        assert state.recording and state.at
        asked, *others = state.at.questions
        moment = state.recording.moment(asked.moment)
        task = getattr(moment.event, "task", "a node")
        asker = "/".join((*moment.path, "The agent" if is_hook(task) else task))
        title = f"{asker} asks" + (f" (and {len(others)} more after this)" if others else "")
        if approval := read_approval(asked.value):
            could_see = partial(self.client.could_see, state)
            self.app.push_screen(ApprovalCard(title, approval, resume, could_see))
        else:
            self.app.push_screen(QuestionDialog(title, asked.value, resume))
