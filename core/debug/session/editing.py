"""Change a value, a plan, an answer or a call."""

from __future__ import annotations

from collections.abc import Sequence

from graphdbg.core.analysis import approvals, conversation
from graphdbg.core.analysis.call_detail import CallDetail
from graphdbg.core.analysis.conversation import Chat
from graphdbg.core.analysis.evaluation import (
    compile_expression,
)
from graphdbg.core.analysis.store_contents import (
    StoreEdited,
    store_edited,
)
from graphdbg.core.debug.edit_result import EditResult
from graphdbg.core.debug.results import (
    Blocked,
    Resumed,
)
from graphdbg.core.debug.session.looking import Looking
from graphdbg.core.debug.session.moving import Moving
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import (
    EditAction,
    Goal,
)
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.values.paths import Path as StatePath
from graphdbg.core.values.paths import from_field


class Editing(Moving, Looking):
    """In the past, each edit starts a branch."""

    def edit(self, action: EditAction, path: StatePath, source: str = "") -> EditResult:
        """Change the value at a path to that of an expression, or with `delete` take it out."""
        before = self._still_position()
        path = from_field(path, before.fields)
        if action == "update" and len(path) > 1:
            raise Refused("A reducer takes a whole field's update. To change a part, use `set`.")
        if action != "delete":
            compile_expression(source)
        self.move(self._process.debuggee.edit(before.cursor, action, path, source))
        return EditResult(action, path, before, self.position)

    def edit_message(self, chat: Chat, index: int, text: str) -> EditResult:
        """Go back to where a message of a conversation at the cursor arrived, and reword it."""
        at = self._still_position()
        checkpoint, path = conversation.text_to_edit(self.recording, at, chat, index)
        self.rewind(checkpoint)
        try:
            return self.edit("set", path, repr(text))
        except Refused:
            self.move(at.cursor)
            raise

    def edit_store(
        self, namespace: Sequence[str], key: str, source: str | None, store: str = ""
    ) -> StoreEdited:
        """Set an item to an expression's value, or with None remove it, for this branch alone."""
        before, address = self._still_position().cursor, (tuple(namespace), key)
        if source is not None:
            compile_expression(source)
        after = self._process.debuggee.edit_store(before, store, address, source)
        self.move(after)
        return store_edited(self.recording, before, after)

    def goto(self, nodes: Sequence[str]) -> EditResult:
        """Replace the plan with nodes of the graph in view. END empties it."""
        before = self._still_position()
        if not nodes:
            raise Refused("Name a node.")
        self.move(self._process.debuggee.goto(before.cursor, nodes))
        return EditResult("goto", (), before, self.position)

    def resume(self, source: str = "") -> Resumed | Blocked:
        """Answer an `interrupt()` with an expression's value, and continue if no other waits."""
        at = self._still_position()
        if not (at.status == "interrupted" and at.ended and not at.ended.questions):
            if not source:
                raise Refused("Give the answer, as in `resume 'yes'`.")
            cursor, question = conversation.question_meant(self.recording, at)
            approvals.check_answer(question.value, source)
            self.move(self._process.debuggee.answer(cursor, source))
        here = self.position
        resumed = Resumed(here.cursor.branch, len(here.questions), self._lacks_checkpointer(at))
        return resumed if resumed.waiting else self.forward("continue") or resumed

    def decide(self, decision: approvals.Decision, reason: str = "") -> Resumed | Blocked:
        """Approve or reject all the tool calls that an agent asks about."""
        _, question = conversation.question_meant(self.recording, self._still_position())
        return self.resume(repr(approvals.decide_all(question.value, decision, reason)))

    def edit_reply(self, number: int, source: str) -> CallDetail:
        """Start a branch on which a call is answered with an expression's value."""
        start, end = self._editable_call(number, source)
        self.move(self._process.debuggee.edit_reply(start, end, source))
        return CallDetail(self.ledger, number, self.position.cursor.branch, is_short=True)

    def edit_request(self, number: int, path: StatePath, source: str) -> CallDetail:
        """Make a call live on a new branch, with a part of its request changed. See `wait`."""
        start, end = self._editable_call(number, source)
        path, goal = path[1:] if path[0] == "request" else path, Goal("into", call=number)
        branch = self._process.run(
            lambda debuggee: debuggee.edit_request(start, end, path, source, goal),
            goal,
            start.branch,
        )
        return CallDetail(self.ledger, number, branch, is_short=True)

    def _editable_call(self, number: int, source: str) -> tuple[Cursor, int | None]:
        self._still_position()
        compile_expression(source)
        detail = self.call(number)
        start, end = detail.row.call
        if detail.why_fixed:
            raise Refused(f"Call {number} can only be looked at: {detail.why_fixed}.")
        return Cursor(start.id, detail.jump.branch), end and end.id

    def _lacks_checkpointer(self, at: Position) -> bool:
        return self.recording.frame(at.moment.run).thread is None
