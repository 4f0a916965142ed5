"""The State pane."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual import events
from textual.binding import Binding

from graphdbg.core.debug.edit_result import EditResult
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import Breakpoint
from graphdbg.core.recording.position import CallState
from graphdbg.core.tap import UNSET
from graphdbg.core.values.paths import Path, format_path
from graphdbg.core.values.text import brief
from graphdbg.tui.client import Client, Settle
from graphdbg.tui.forks import where_it_matters
from graphdbg.tui.panes.base import ListPane
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.parts import EditablePart, setting_parts
from graphdbg.tui.rows.state_tree import Entry, StateTree, fields_of, find, folded_fields
from graphdbg.tui.rows.value_text import split_pair
from graphdbg.tui.widgets.row_view import RowView


class _Tree(RowView):
    """Rows that a click on their arrow opens."""

    def clicked(self, event: events.Click) -> None:
        entry, at = self.subject, event.get_content_offset(self)
        on_arrow = entry and at and at.x <= 2 * entry.depth + 2
        if on_arrow or event.chain == 2:
            self.action_choose()


class StatePane(ListPane):
    """The values at the cursor, as a tree, and the actions that edit and trace them."""

    BINDINGS: ClassVar = [
        Binding("right,l", "open", show=False),
        Binding("left,h", "close", show=False),
    ]

    def __init__(self, client: Client) -> None:
        super().__init__(client, "state", _Tree())
        self._tree = StateTree()

    def rows(self, width: int) -> Rows:
        if self.state.at is None:
            return Rows.saying("The state appears when the run starts.", width)
        rows = self._tree.rows(self.state, width, self.size.height)
        return rows or Rows.saying("The state is empty.", width)

    def draw(self) -> None:
        selected = self.subject
        super().draw()
        if selected:
            self._select(selected.key, scroll=False)

    def search(self, text: str) -> None:
        """Select the next row whose key or value holds the text."""
        at, entry = self.state.at, self.subject
        assert at
        frame = next((each for each in at.frames if entry and each.path == entry.frame), at.here)

        def reveal(path: Path | None) -> None:
            if path is None:
                self.say(f"Nothing in the state has `{text}`.", "warn")
            else:
                self._reveal(frame, path)
                self.say(f"`{format_path(path)}`. `/` `enter` finds the next.")

        after, hidden = entry.path if entry else None, folded_fields(self.state, frame)
        self.client.ask(lambda _: find(frame.values, text, after, hidden), reveal)

    def _reveal(self, frame: CallState, path: Path) -> None:
        self._tree.reveal(frame, path)
        self.draw()
        self._select((frame.path, path, None), scroll=True)

    def on_row_view_chosen(self, event: RowView.Chosen) -> None:
        if event.subject.can_open:
            event.stop()
            self._toggle(event.subject)

    def action_open(self) -> None:
        entry = self.subject
        if entry and self._tree.is_open(entry):
            self.list.action_move(1)
        elif entry and entry.can_open:
            self._toggle(entry)

    def action_close(self) -> None:
        entry, index = self.subject, self.list.index
        if entry and self._tree.is_open(entry):
            self._toggle(entry)
        elif entry and entry.depth:
            above = reversed(range(index))
            parent = next(n for n in above if self._tree.entries[n].depth < entry.depth)
            self.list.action_move(parent - index)

    def action_watch(self) -> None:
        def watch(entry: Entry) -> None:
            spec = Breakpoint(0, "watch", path=entry.path)
            self.client.do("watch", lambda session: session.add_breakpoint(spec), entry.title)

        self._with_entry("Watch", watch)

    def action_blame(self) -> None:
        def blame(entry: Entry) -> None:
            self.client.do("blame", lambda session: session.blame(entry.path), entry.title)

        self._with_entry("Blame", blame)

    def action_copy_path(self) -> None:
        self.app.copy_to_clipboard(self.subject.title.encode(errors="replace").decode())
        self.say(f"Copied the path `{self.subject.title}`.")

    def action_edit(self) -> None:
        self._with_entry("Edit", self._edit)

    def action_edit_settings(self) -> None:
        def read(session: Session) -> list[EditablePart]:
            # First, since it loads a recording's program, without which there are no settings.
            declared = session.context_fields()
            values = (session.evaluate(f"runtime.{name}").value for name in ("context", "config"))
            return setting_parts(next(values), next(values), declared)

        self.client.ask(read, self._edit_settings)

    def _edit_settings(self, parts: list[EditablePart]) -> None:
        from graphdbg.tui.dialogs.part_editor import PartEditor

        def submit(part: EditablePart, settle: Settle) -> None:
            def edit(session: Session) -> EditResult:
                change = partial(session.edit, "set", part.path, repr(part.value))
                return where_it_matters(session, change)

            self.client.do_and_go_on("set", edit, f"{part.title} = {part.value!r}", settle)

        if not parts:
            raise Refused("This run has no context or config. `E` on a call tries another model.")
        start = "again from its start" if self.state.mode == "finished" else "on from here"
        self.app.push_screen(PartEditor(parts, f"The run goes {start}.", submit))

    def action_add(self) -> None:
        entry: Entry = self.subject

        def set_key(typed: str, settle: Settle) -> None:
            key, source = split_pair(typed)
            self.submit_edit("set", (*entry.path, key), source, settle)

        if entry.value.kind == "dict":
            about = "a key and its value, as in `'name': 1`"
            self.ask_expression(f"add to {entry.title}", about, "", set_key)
        else:
            self.edit_value("set", (*entry.path, entry.value.length), UNSET, "a new item")

    def action_remove(self) -> None:
        entry: Entry = self.subject
        if entry.page is None:
            self.client.do("remove", lambda s: s.edit("delete", entry.path), entry.title)

    def _edit(self, entry: Entry) -> None:
        assert self.state.at
        holder = self.state.at.frame_with(str(entry.path[0]))
        if holder and holder.path != entry.frame:
            raise Refused(f"The subgraph has its own `{entry.path[0]}`. Step out to edit this one.")
        field = holder.topology.field(str(entry.path[0])) if holder else None
        facts = [field.type] if field and len(entry.path) == 1 else []
        facts += [f"bypasses the reducer {field.reducer.name}"] if field and field.reducer else []
        self.edit_value("set", entry.path, entry.value, " · ".join(facts))

    def _with_entry(self, verb: str, then: Callable[[Entry], None]) -> None:
        """Act on the selected row if this pane has the focus, or else ask which field."""
        if self.has_focus_within and self.subject:
            then(self.subject)
            return
        assert self.state.at
        entries: dict[str, Entry] = {}
        for frame in reversed(self.state.at.frames):
            entries |= {e.title: e for e in fields_of(self.state, frame) if e.title not in entries}
        options = {
            name: (entry.default or "not set") if entry.value is UNSET else brief(entry.value)
            for name, entry in entries.items()
        }
        self.pick(f"{verb} which field?", options, lambda name: then(entries[name]))

    def _toggle(self, entry: Entry) -> None:
        self._tree.toggle(entry)
        self.draw()

    def _select(self, key: object, scroll: bool) -> None:
        index = next((n for n, each in enumerate(self._tree.entries) if each.key == key), None)
        if index is not None and (scroll or index != self.list.index):
            self.list.select(index)
