"""The Graph pane."""

from __future__ import annotations

from typing import Literal

from graphdbg.core.debug.commands.files import parse_file
from graphdbg.core.debug.results import BreakpointChanged, FileWritten
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import Breakpoint
from graphdbg.core.recording.file import SUFFIX
from graphdbg.core.topology import END, START, NodePath
from graphdbg.tui.client import Client, Settle
from graphdbg.tui.panes.base import Pane
from graphdbg.tui.rows.marks import marks_of
from graphdbg.tui.screen_state import ScreenState
from graphdbg.tui.widgets.graph_view import GraphView

_LEFT_FOR_OTHERS = 48
_ROWS_OF_OTHERS = 8
_COMFORTABLE = 40


class GraphPane(Pane):
    """The picture of the graph with the run marked on it, and the actions on its nodes."""

    DEFAULT_CSS = "GraphPane { width: 34%; }"

    def __init__(self, client: Client) -> None:
        self.picture = GraphView()
        super().__init__(client, "graph", self.picture)
        self._heat = False
        self._followed: object = None
        self._fitted: object = None

    @property
    def is_drawn(self) -> bool:
        return self.state.topology is None or self.picture.drawing is not None

    def action_heat(self) -> None:
        self._heat = not self._heat
        self.set_note("shaded by time" if self._heat else "")
        self.draw()

    def show(self, state: ScreenState) -> None:
        # The selection drives other panes, so it is kept up even while this one is out of sight.
        self.state = state
        self.draw()

    def draw(self) -> None:
        state = self.state
        if state.topology is None:
            return
        self.picture.show(state.topology, marks_of(state, self._heat))
        self._fit()
        place = state.at and (state.at.cursor if state.mode != "running" else state.active_node)
        if place != self._followed and state.active_node:
            self.picture.select(state.active_node)
        self._followed = place

    def _fit(self) -> None:
        """Take the width that the graph needs, up to half of the screen."""
        fitted = self.state.topology, self.app.size, self.is_maximized, self.is_drawn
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

    @property
    def _node(self) -> NodePath:
        if self.selected is None or self.selected[-1] in (START, END):
            raise Refused("Select a node in the graph first, with the arrow keys or the mouse.")
        return self.selected

    def action_fold(self) -> None:
        self.picture.toggle_fold()

    def action_density(self) -> None:
        self.say(f"The graph's density is {self.picture.cycle_density()}.")

    def action_run_to(self) -> None:
        node = self._node
        self.client.do("until", lambda session: session.until(node), "/".join(node))

    def action_why(self) -> None:
        node = self._node
        self.client.do("why", lambda session: session.why(node), "/".join(node))

    def action_toggle_break(self, kind: Literal["before", "after"]) -> None:
        node = self._node

        def toggle(session: Session) -> BreakpointChanged:
            points = [p for p in session.breakpoints().points if (p.kind, p.node) == (kind, node)]
            deleted = [session.delete_breakpoint(point.number) for point in points]
            return deleted[-1] if deleted else session.add_breakpoint(Breakpoint(0, kind, node))

        self.client.ask(toggle, self.client.report)

    def on_graph_view_breakpoint_toggled(self, event: GraphView.BreakpointToggled) -> None:
        self.action_toggle_break("after" if event.after else "before")

    def action_export(self, recording: bool = False) -> None:
        from graphdbg.tui.dialogs.export import Export, ExportChoice

        node = self.selected[-1] if self.selected else None

        def write(choice: ExportChoice, settle: Settle) -> None:
            def work(session: Session) -> FileWritten:
                path = parse_file(choice.file, "graph.svg")
                if path.suffix == SUFFIX:
                    return session.save(path)
                return session.export(path, plain=choice.plain, node=node)

            name = "save" if choice.file.endswith(SUFFIX) else "export"
            self.client.do(name, work, "plain " * choice.plain + choice.file, settle)

        self.app.push_screen(Export(self.state.program, node, recording, write))
