"""The base classes of the panes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from textual.containers import Vertical
from textual.content import Content
from textual.geometry import Region
from textual.message import Message
from textual.style import Style
from textual.widget import Widget

from graphdbg.core.analysis.messages import is_text
from graphdbg.core.analysis.store_contents import StoredItem
from graphdbg.core.debug.results import BreakpointChanged
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import Breakpoint, EditAction
from graphdbg.core.tap import UNSET
from graphdbg.core.values.paths import Path, format_path
from graphdbg.core.values.tree import text_of
from graphdbg.tui.actions import PANES
from graphdbg.tui.client import Client, Settle, Submit
from graphdbg.tui.rows.base import NamedValue, Rows
from graphdbg.tui.rows.value_text import LONGEST_COPY, editable, in_full
from graphdbg.tui.screen_state import ScreenState, error_text
from graphdbg.tui.widgets.row_view import RowView

_RAISED = str.maketrans("1234567890=", "¹²³⁴⁵⁶⁷⁸⁹⁰⁼")

Forward = Callable[["Pane"], None]


class Pane(Vertical):
    """A titled part of the screen. One that is out of sight is drawn only when it appears."""

    @dataclass
    class Said(Message):
        """Words for the line above the footer."""

        words: str
        role: str = ""

    DEFAULT_CSS = """
    Pane {
        border: round $foreground 22%;
        border-title-color: $foreground;
        border-subtitle-color: $text-quiet;
        &:focus-within { border: round $primary; }
    }
    """

    def __init__(self, client: Client, name: str, body: Widget) -> None:
        super().__init__(body, id=name)
        self.client, self.kind, self.body = client, name, body
        self.state = ScreenState()
        self._tabs: object = None
        self._place: Region | None = None
        self.display = False

    @property
    def is_empty(self) -> bool:
        """Whether it has nothing to show, and so needs no tab."""
        return False

    @property
    def subject(self) -> Any:
        """What the selected row stands for."""
        return None

    def badge(self) -> str:
        """Added to the pane's tab, to tell of something in it."""
        return ""

    def react(self, before: ScreenState, state: ScreenState) -> None:
        """Do what a new state calls for besides drawing it, whether or not the pane is in sight."""

    def announce(self, before: ScreenState, state: ScreenState, bring_forward: Forward) -> None:
        """Ask for the user, if the state needs them. Not called while they are typing elsewhere."""

    def show(self, state: ScreenState) -> None:
        self.state = state
        if self.display and self.size.width:
            self.draw()

    def draw(self) -> None:
        raise NotImplementedError

    def on_resize(self) -> None:
        self.show(self.state)

    def on_show(self) -> None:
        self.show(self.state)

    @property
    def focused_subject(self) -> Any:
        """That of whichever pane has the focus."""
        return getattr(self.screen, "pane", self).subject

    def action_view_value(self) -> None:
        from graphdbg.tui.dialogs.viewer import Viewer

        self.app.push_screen(Viewer(*self._selected_value))

    def action_copy_value(self) -> None:
        title, value = self._selected_value
        text = text_of(value, LONGEST_COPY + 1) if is_text(value) else in_full(value)
        self.app.copy_to_clipboard(text[:LONGEST_COPY].encode(errors="replace").decode())
        part = f"the first {LONGEST_COPY:,} characters of " if len(text) > LONGEST_COPY else ""
        self.say(f"Copied {part}`{title}`.")

    @property
    def _selected_value(self) -> NamedValue:
        subject = self.subject
        if isinstance(subject, StoredItem):
            return NamedValue(subject.path, subject.value)
        if subject.value is UNSET:
            raise Refused(f"`{subject.title}` is not set here.")
        return NamedValue(subject.title, subject.value)

    def say(self, words: str, role: str = "") -> None:
        self.post_message(self.Said(words, role))

    def pick(self, title: str, options: Mapping[str, str], then: Callable[[str], object]) -> None:
        """Ask for one of several names, each with a note."""
        from graphdbg.tui.dialogs.picker import Picker

        def picked(choice: str | None) -> None:
            if choice is not None:
                with self.client.reporting_errors():
                    then(choice)

        self.app.push_screen(Picker(title, options), picked)

    def toggle_break(self, spec: Breakpoint) -> None:
        """Set a breakpoint, or clear those that are at its place."""

        def toggle(session: Session) -> BreakpointChanged:
            points = [each for each in session.breakpoints().points if each.place == spec.place]
            deleted = [session.delete_breakpoint(point.number) for point in points]
            return deleted[-1] if deleted else session.add_breakpoint(spec)

        self.client.ask(toggle, self.client.report)

    def edit_value(self, action: EditAction, path: Path, value: Any, about: str) -> None:
        """Ask for an expression, starting from the value, and make the edit."""

        def submit(source: str, settle: Settle) -> None:
            self.submit_edit(action, path, source, settle)

        text = "" if value is UNSET else editable(value)
        self.ask_expression(f"{action} {format_path(path)}", about, text, submit)

    def submit_edit(self, action: EditAction, path: Path, source: str, settle: Settle) -> None:
        echo = f"{format_path(path)} = {source}"
        self.client.do(action, lambda session: session.edit(action, path, source), echo, settle)

    def ask_expression(self, title: str, about: str, text: str, submit: Submit[str]) -> None:
        from graphdbg.tui.dialogs.editor import ExpressionEditor

        branching = "starts a new branch" if self.state.mode == "past" else ""
        about = " · ".join(filter(None, [about, branching]))
        self.app.push_screen(ExpressionEditor(title, about, text, submit))

    def place(self, region: Region, tabs: Sequence[Pane]) -> None:
        """Take a part of the workspace, with a tab for each pane that shares it."""
        if region != self._place:
            self._place, styles = region, self.styles
            styles.offset, styles.width, styles.height = region.offset, *region.size
        self.set_tabs([(pane.kind, pane.badge()) for pane in tabs], region.width - 6)

    def set_tabs(self, tabs: Sequence[tuple[str, str]], room: int) -> None:
        if (tabs, room) == self._tabs:
            return
        self._tabs = tabs, room
        for gap, letters in ("  ", None), (" ", None), (" ", 4), (" ", 0):
            title = Content(gap).join(self._tab(kind, badge, letters) for kind, badge in tabs)
            if title.cell_length <= room:
                break
        self.border_title = title

    def set_note(self, note: str) -> None:
        if note != (self._border_subtitle.plain if self._border_subtitle else ""):
            self.border_subtitle = Content(note) if note else None

    def _tab(self, kind: str, badge: str, letters: int | None) -> Content:
        own = kind == self.kind
        name = (kind.title(), "bold $primary") if own else (kind.title()[:letters], "$text-quiet")
        key = PANES[kind].translate(_RAISED)
        tab = Content.assemble((key, "$text-quiet"), name, (badge, "$warning"))
        return tab.stylize(Style.from_meta({"pane": kind}))


class ListPane(Pane):
    """A pane of rows."""

    def __init__(self, client: Client, name: str, body: RowView | None = None) -> None:
        self.list = body or RowView()
        super().__init__(client, name, self.list)
        self._about: object = None

    @property
    def subject(self) -> Any:
        return self.list.subject

    def rows(self, width: int) -> Rows:
        raise NotImplementedError

    def about(self) -> object:
        """While this stays the same, the rows stay where the user has scrolled them."""
        return self.state.at and self.state.at.cursor, self.size

    def draw(self) -> None:
        try:
            rows = self.rows(self.list.room)
        except Exception as error:
            rows = Rows.saying(error_text(error), self.list.room, "bad")
        before, self._about = self._about, self.about()
        self.list.set_rows(rows, follow=before != self._about)
        if self.has_focus_within:
            # The footer offers the keys for the selected row, which may only now exist.
            self.post_message(RowView.Highlighted())
