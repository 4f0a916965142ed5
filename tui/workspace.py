"""The container that puts the panes in their places."""

from __future__ import annotations

from collections.abc import Mapping

from textual import events
from textual.geometry import Offset, Size
from textual.widget import Widget

from graphdbg.tui.layout import Needs, Place, arrange
from graphdbg.tui.panes.base import Pane
from graphdbg.tui.settings import SavedSettings


class Workspace(Widget):
    """Shows, in each place of the layout, the pane that was last brought forward there."""

    DEFAULT_CSS = """
    Workspace { height: 1fr; & > Pane { position: absolute; } }
    """

    def __init__(self, panes: Mapping[str, Pane], settings: SavedSettings) -> None:
        super().__init__(*panes.values())
        self.needs = Needs()
        self.alone: Pane | None = None
        """The pane that has all the room, if one has."""
        self._panes, self._settings = panes, settings
        self._recent: list[str] = []
        self._dividers = self._shift = Offset()
        self._dragging: Offset | None = None
        """1 along the axis on which a divider is being dragged."""
        match settings.get("dividers", list[object]()):
            case [int(x), int(y)]:
                self._shift = Offset(x, y)

    def bring_forward(self, pane: Pane) -> None:
        self._recent = [pane.kind, *(kind for kind in self._recent if kind != pane.kind)]
        self.alone = self.alone and pane
        self.place_panes()

    def move_dividers(self, by: Offset) -> None:
        before = self._dividers
        unshifted = arrange(self._room, self.needs, Offset()).dividers
        self._shift = arrange(self._room, self.needs, before + by - unshifted).dividers - unshifted
        self.place_panes()
        if self._dragging is None:
            self._settings.set("dividers", self._shift)

    @property
    def _room(self) -> Size:
        return self.size if self.size else self.app.size

    def place_panes(self) -> None:
        places, self._dividers = arrange(self._room, self.needs, self._shift)
        if self.alone:
            places = [Place(self._room.region, (self.alone.kind,))]
        fronts = [
            next(self._panes[kind] for kind in [*self._recent, *kinds] if kind in kinds)
            for _, kinds in places
        ]
        for pane in self._panes.values():
            if pane in fronts and not pane.display:
                # Textual may tell it nothing, if it was out of sight for less than a frame.
                self.call_after_refresh(pane.on_show)
            pane.display = pane in fronts
        for front, (region, kinds) in zip(fronts, places, strict=True):
            here = [self._panes[kind] for kind in kinds]
            front.place(region, [pane for pane in here if pane is front or not pane.is_empty])

    def on_resize(self) -> None:
        self.place_panes()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        x, y = event.screen_offset - self.region.offset - self._dividers
        if not self.alone and (x in (-1, 0) or (y == -1 and x > 0)):
            self._dragging = Offset(0, 1) if x > 0 else Offset(1, 0)
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if axis := self._dragging:
            x, y = event.screen_offset - self.region.offset - self._dividers
            self.move_dividers(Offset(x * axis.x, (y + 1) * axis.y))

    def on_mouse_up(self) -> None:
        if self._dragging:
            self._dragging = None
            self.release_mouse()
            self.move_dividers(Offset())
