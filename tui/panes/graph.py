"""The Graph pane."""

from __future__ import annotations

from typing import Literal

from textual.geometry import Size

from graphdbg.core.analysis.agent_graph import AgentGraph
from graphdbg.core.debug.commands.table import parse_file
from graphdbg.core.debug.results import FileWritten
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import Breakpoint
from graphdbg.core.recording.file import SUFFIX
from graphdbg.core.topology import END, START, NodePath, Topology
from graphdbg.tui.client import Client, Settle
from graphdbg.tui.layout import room_for_graph
from graphdbg.tui.panes.base import Pane
from graphdbg.tui.rows.agent_marks import as_agent
from graphdbg.tui.rows.marks import Heat, marks_of
from graphdbg.tui.screen_state import ScreenState
from graphdbg.tui.widgets.graph_view import GraphView

_BARS, _BORDER = (0, 3), (2, 2)
_MARGINS = 4
_COMFORTABLE = 40


class GraphPane(Pane):
    """The picture of the graph with the run marked on it, and the actions on its nodes."""

    def __init__(self, client: Client) -> None:
        self.picture = GraphView()
        super().__init__(client, "graph", self.picture)
        self._heat: Heat | None = None
        self._followed: object = None
        self._fitted: object = None
        self._wanted = Size()
        self._entered: NodePath = ()
        self._agent: AgentGraph | None = None
        self._topology = Topology("")

    @property
    def is_drawn(self) -> bool:
        return self.state.topology is None or not self.display or self.picture.drawing is not None

    def action_heat(self) -> None:
        views: list[Heat | None] = ["time", "tokens", "cost"] if self.state.has_calls else ["time"]
        self._heat = dict(zip([None, *views], views, strict=False)).get(self._heat)
        self.set_note(f"shaded by {self._heat}" if self._heat else "")
        self.draw()

    def show(self, state: ScreenState) -> None:
        # The selection drives other panes, so it is kept up even while this one is out of sight.
        self.state = state
        self.draw()

    def draw(self) -> None:
        state = self.state
        if state.topology is None:
            return
        marks = marks_of(state, self._heat)
        agent, marks = as_agent(state, marks) if state.folds_agents else (None, marks)
        self._agent, self._topology = agent, agent.topology if agent else state.topology
        # A run goes in and out of subgraphs too fast for the picture to open and close them.
        if state.mode != "running" and state.at:
            # A chat shows what goes on inside a sub-agent in the conversation.
            self._entered = () if state.is_chat or state.mode == "finished" else state.at.path
        self.picture.show(self._topology, marks, self._entered)
        place = state.at and (state.at.cursor if state.mode != "running" else state.active_node)
        if place != self._followed and state.active_node:
            self.picture.select(agent.shown(state.active_node) if agent else state.active_node)
        self._followed = place

    @property
    def wanted_size(self) -> Size:
        """What the graph needs with its border, of the room that it may have."""
        fitted = self._topology, self.app.size, self.picture.drawing is None, self.picture.folds
        if fitted != self._fitted:
            self._fitted, screen, is_chat = fitted, self.app.size, self.state.is_chat
            room = room_for_graph(screen - _BARS, is_chat)
            wanted = self.picture.size_within(room - _BORDER) + _BORDER
            if is_chat and wanted.height > room.height * 3 // 4:
                # Boxes with outlines are not worth the rows that they would take from the calls.
                wanted = self.picture.size_within(room - _BORDER, "compact") + _BORDER
            narrowest = min(screen.width // (5 if is_chat else 3), _COMFORTABLE)
            width = max(min(wanted.width + _MARGINS, room.width), narrowest)
            self._wanted = Size(width, wanted.height)
        return self._wanted

    @property
    def selected(self) -> NodePath | None:
        """The program's node that the selected box stands for."""
        path = self.picture.selected
        return self._agent.real(path)[0] if self._agent and path else path

    @property
    def selected_tool(self) -> str | None:
        path = self.picture.selected
        return self._agent.real(path)[1] if self._agent and path else None

    @property
    def _node(self) -> NodePath:
        if self.selected is None or self.selected[-1] in (START, END):
            raise Refused("Select a node in the graph first, with the arrow keys or the mouse.")
        return self.selected

    def action_fold(self) -> None:
        self.picture.toggle_fold()

    def action_fold_agents(self) -> None:
        self.client.fold_agents(not self.state.folds_agents)

    def action_density(self) -> None:
        self.say(f"The graph's density is {self.picture.cycle_density()}.")

    def action_run_to(self) -> None:
        node = self._node
        self.client.do("until", lambda session: session.until(node), "/".join(node))

    def action_why(self) -> None:
        node = self._node
        self.client.do("why", lambda session: session.why(node), "/".join(node))

    def action_toggle_break(self, kind: Literal["before", "after"]) -> None:
        if tool := self.selected_tool:
            self.toggle_break(
                Breakpoint(0, "call" if kind == "before" else "after call", call=tool)
            )
        else:
            self.toggle_break(Breakpoint(0, kind, self._node))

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
                if choice.run and path.suffix == ".py":
                    return session.export_run(path)
                return session.export(path, plain=choice.plain, node=node)

            name = "save" if choice.file.endswith(SUFFIX) else "export"
            option = "plain " * choice.plain + "run " * (choice.run and choice.file.endswith(".py"))
            self.client.do(name, work, option + choice.file, settle)

        first = "Recording" if recording else "Report" if self.state.has_calls else "SVG"
        self.app.push_screen(Export(self.state.program, node, first, write))
