"""The Store pane."""

from __future__ import annotations

from graphdbg.core.analysis.store_contents import StoredItem, store_contents
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.tui.client import Client, Settle
from graphdbg.tui.panes.base import ListPane
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.store import store_rows
from graphdbg.tui.rows.value_text import editable, split_pair

_ONLY_HERE = "It holds on this branch; the real store is not changed"


class StorePane(ListPane):
    """The long-term memory at the cursor, and the actions on its items."""

    def __init__(self, client: Client) -> None:
        super().__init__(client, "store")

    @property
    def is_empty(self) -> bool:
        return not self.state.has_store

    def rows(self, width: int) -> Rows:
        recording, at = self.state.recording, self.state.at
        if not (recording and at and self.state.has_store):
            return Rows.saying(
                "What the program reads from and writes to a store appears here.", width
            )
        contents = store_contents(recording, at.cursor)
        self.set_note("only what was read or written" if contents.is_partial else "")
        rows = store_rows(contents, width, self.size.height)
        rows.focus = self.list.index or 1  # The first row is a namespace.
        return rows

    def action_edit(self) -> None:
        item: StoredItem = self.subject

        def submit(source: str, settle: Settle) -> None:
            self._put(item, item.key, source, settle)

        self.ask_expression(f"store {item.path}", _ONLY_HERE, editable(item.value), submit)

    def action_add(self) -> None:
        item: StoredItem = self.subject

        def submit(typed: str, settle: Settle) -> None:
            key, source = split_pair(typed)
            self._put(item, str(key), source, settle)

        about = "a key and its value, as in `'name': {'likes': 'tea'}`"
        self.ask_expression(f"add to {'/'.join(item.namespace)}", about, "", submit)

    def action_remove(self) -> None:
        self._put(self.subject, self.subject.key, None, None)

    def action_jump(self) -> None:
        write, at = self.subject.write, self.state.at
        if not (write and at):
            raise Refused("It was there before the recording began.")

        def jump(session: Session) -> None:
            here = at.cursor._replace(moment=write.id)
            stop = session.recording.first(after=here, phases=["task_end", "plan", "end"])
            session.move(
                here._replace(moment=min(stop.id, at.cursor.moment)) if stop else at.cursor
            )

        self.client.ask(jump)

    def _put(self, near: StoredItem, key: str, source: str | None, settle: Settle | None) -> None:
        echo = "/".join((*near.namespace, key)) + (f" = {source}" if source else "")
        self.client.do(
            "store", lambda s: s.edit_store(near.namespace, key, source, near.store), echo, settle
        )
