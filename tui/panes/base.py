"""The base classes of the panes, and the group in which several panes share one place."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.message import Message
from textual.style import Style
from textual.widget import Widget

from graphdbg.core.protocol import EditAction
from graphdbg.core.tap import UNSET
from graphdbg.core.values.paths import Path, format_path
from graphdbg.tui.actions import PANES
from graphdbg.tui.client import Client, Settle, Submit
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.value_text import editable
from graphdbg.tui.screen_state import ScreenState, error_text
from graphdbg.tui.widgets.feed_view import FeedView
from graphdbg.tui.widgets.prompt import Prompt
from graphdbg.tui.widgets.row_view import RowView

_KEYS = "¹²³⁴⁵⁶⁷⁸⁹"
_ROOMY = 110


class Pane(Vertical):
    """A titled part of the screen. One that is out of sight is drawn only when it appears."""

    @dataclass
    class Said(Message):
        """Words for the line above the footer."""

        words: str
        role: str = ""

    ALLOW_MAXIMIZE = True
    DEFAULT_CSS = """
    Pane {
        border: round $foreground 22%;
        border-title-color: $foreground;
        border-subtitle-color: $foreground 60%;
        &:focus-within { border: round $primary; }
    }
    """

    def __init__(self, client: Client, name: str, body: Widget) -> None:
        super().__init__(body, id=name)
        self.client, self.kind, self.body = client, name, body
        self.state = ScreenState()
        self._tabs: object = None

    def on_mount(self) -> None:
        if self._tabs is None:
            self.set_tabs([self])

    @property
    def subject(self) -> Any:
        """What the selected row stands for."""
        return None

    def badge(self) -> str:
        """Added to the pane's tab, to tell of something in it."""
        return ""

    def react(self, before: ScreenState, state: ScreenState) -> None:
        """Do what a new state calls for besides drawing it, whether or not the pane is in sight."""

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

    def set_tabs(self, panes: Sequence[Pane]) -> None:
        tabs = [(pane.kind, pane.badge()) for pane in panes]
        gap = "  " if self.app.size.width >= _ROOMY else " "
        if (tabs, gap) != self._tabs:
            self._tabs = tabs, gap
            self.border_title = Content(gap).join(self._tab(*tab) for tab in tabs)

    def set_note(self, note: str) -> None:
        if note != (self._border_subtitle.plain if self._border_subtitle else ""):
            self.border_subtitle = Content(note) if note else None

    def _tab(self, kind: str, badge: str) -> Content:
        look = "bold $primary" if kind == self.kind else "$foreground 60%"
        tab = Content.assemble(
            (_KEYS[PANES.index(kind)], "$foreground 50%"), (kind.title(), look), (badge, "$warning")
        )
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


class FeedPane(Pane):
    """A pane that grows at its end, with a prompt below it."""

    def __init__(self, client: Client, name: str, when_empty: str) -> None:
        self.feed, self.prompt = FeedView(when_empty), Prompt()
        super().__init__(client, name, self.feed)

    def compose(self) -> ComposeResult:
        yield self.prompt

    def on_prompt_left(self, event: Prompt.Left) -> None:
        event.stop()
        self.feed.focus()

    def start_typing(self) -> None:
        if isinstance(self.parent, PaneGroup):
            self.parent.bring_forward(self)
        if self.screen.maximized:
            self.screen.maximize(self, container=False)
        self.prompt.start_typing()

    def close_prompt(self) -> None:
        if self.prompt.input.has_focus:
            self.screen.set_focus(self.feed)
        self.prompt.display = False


class PaneGroup(Horizontal):
    """Panes that take turns in one place. With room for two, the first stays beside the others."""

    def __init__(self, *panes: Pane) -> None:
        super().__init__(*panes)
        self.panes = panes
        self._front, self._beside = panes[:2]
        self._split = False
        for pane in panes[1:]:
            pane.display = False

    def on_mount(self) -> None:
        self.arrange_panes()

    def bring_forward(self, pane: Pane) -> None:
        self._front = pane
        if pane is not self.panes[0]:
            self._beside = pane
        self.arrange_panes()

    def prefer(self, pane: Pane) -> None:
        """Choose the pane that goes beside the first."""
        self._beside = pane
        if self.is_mounted:
            self.arrange_panes()

    def split(self, split: bool) -> None:
        self._split = split
        self.arrange_panes()

    def arrange_panes(self) -> None:
        first, *others = self.panes
        shown = {first: [first], self._beside: others} if self._split else {self._front: self.panes}
        for pane in self.panes:
            pane.display = pane in shown
        for pane, tabs in shown.items():
            pane.set_tabs(tabs)
