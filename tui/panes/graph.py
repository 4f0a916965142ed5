"""The picture of the graph, with the run marked on it."""

from __future__ import annotations

from graphdbg.core.topology import NodePath
from graphdbg.tui.panes.base import Pane
from graphdbg.tui.rows.marks import marks_of
from graphdbg.tui.screen_state import ScreenState
from graphdbg.tui.widgets.graph_view import GraphView

_LEFT_FOR_OTHERS = 48
_ROWS_OF_OTHERS = 8
_COMFORTABLE = 40


class GraphPane(Pane):
    DEFAULT_CSS = "GraphPane { width: 34%; }"

    def __init__(self) -> None:
        self.picture = GraphView()
        super().__init__("graph", self.picture)
        self._heat = False
        self._followed: object = None
        self._fitted: object = None

    @property
    def is_drawn(self) -> bool:
        return self.view.topology is None or self.picture.drawing is not None

    def toggle_heat(self) -> None:
        self._heat = not self._heat
        self.set_note("shaded by time" if self._heat else "")
        self.draw()

    def show(self, view: ScreenState) -> None:
        # The selection drives other panes, so it is kept up even while this one is out of sight.
        self.view = view
        self.draw()

    def draw(self) -> None:
        view = self.view
        if view.topology is None:
            return
        self.picture.show(view.topology, marks_of(view, self._heat))
        self._fit()
        place = view.at and (view.at.cursor if view.mode != "running" else view.active_node)
        if place != self._followed and view.active_node:
            self.picture.select(view.active_node)
        self._followed = place

    def _fit(self) -> None:
        """Take the width that the graph needs, up to half of the screen."""
        fitted = self.view.topology, self.app.size, self.is_maximized, self.is_drawn
        if fitted == self._fitted:
            return
        self._fitted, screen = fitted, self.app.size.width
        wanted = self.picture.natural_size("full")
        if wanted.height > self.app.size.height - _ROWS_OF_OTHERS:
            wanted = self.picture.natural_size("compact")
        narrowest = min(screen // 3, _COMFORTABLE)
        width = max(min(wanted.width + 6, screen // 2, screen - _LEFT_FOR_OTHERS), narrowest)
        self.styles.width = "1fr" if self.is_maximized else width

    @property
    def selected(self) -> NodePath | None:
        return self.picture.selected
