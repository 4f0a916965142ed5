"""What all panes have in common, and the deck in which several take turns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.message import Message
from textual.style import Style
from textual.widget import Widget

from graphdbg.tui.actions import PANES
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.screen_state import ScreenState, trouble_text
from graphdbg.tui.widgets.row_view import RowView

_KEYS = "¹²³⁴⁵⁶⁷⁸⁹"
_ROOMY = 110


@dataclass
class Asked(Message):
    """The user has done something with the mouse or in a pane that amounts to a command."""

    line: str


class Pane(Vertical):
    """A pane that is out of sight does no work: it is drawn when it appears."""

    ALLOW_MAXIMIZE = True
    DEFAULT_CSS = """
    Pane {
        border: round $foreground 22%;
        border-title-color: $foreground;
        border-subtitle-color: $foreground 60%;
        &:focus-within { border: round $primary; }
    }
    """

    def __init__(self, name: str, body: Widget) -> None:
        super().__init__(body, id=name)
        self.kind, self.body = name, body
        self.view = ScreenState()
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

    def show(self, view: ScreenState) -> None:
        self.view = view
        if self.display and self.size.width:
            self.draw()

    def draw(self) -> None:
        raise NotImplementedError

    def on_resize(self) -> None:
        self.show(self.view)

    def on_show(self) -> None:
        self.show(self.view)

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

    def __init__(self, name: str, body: RowView | None = None) -> None:
        self.list = body or RowView()
        super().__init__(name, self.list)
        self._about: object = None

    @property
    def subject(self) -> Any:
        return self.list.subject

    def rows(self, width: int) -> Rows:
        raise NotImplementedError

    def about(self) -> object:
        """While this stays the same, the rows stay where the user has scrolled them."""
        return self.view.at and self.view.at.cursor, self.size

    def draw(self) -> None:
        try:
            rows = self.rows(self.list.room)
        except Exception as error:
            rows = Rows.saying(trouble_text(error), self.list.room, "bad")
        before, self._about = self._about, self.about()
        self.list.set_rows(rows, follow=before != self._about)


class Deck(Horizontal):
    """Shows one of its panes. Where there is room for two, the first stays beside the others."""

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
