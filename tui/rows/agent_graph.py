"""An agent's graph as people think of it: with its tools by name, and without idle middleware."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from graphdbg.core.analysis import middleware
from graphdbg.core.analysis.conversation import chat_of
from graphdbg.core.analysis.messages import tool_uses_of
from graphdbg.core.analysis.sub_agents import sent_tool_use
from graphdbg.core.diagram import Hop
from graphdbg.core.recording.position import CallState
from graphdbg.core.topology import Node, NodePath, Topology
from graphdbg.renderers.graph.facts import BY_URGENCY
from graphdbg.renderers.graph.marks import Marks, Status
from graphdbg.tui.screen_state import ScreenState

T = TypeVar("T")

_MOST_TOOLS = 12
"""Of more than this, only those that have been used are listed."""


class AgentGraph:
    """The topology to draw, and the way between its paths and the program's.

    A `ToolNode` becomes a frame around its tools. A graph that a tool calls is not drawn: the
    tool stands for it. With folding off, or for a graph that is no agent, nothing changes.
    """

    def __init__(self, state: ScreenState) -> None:
        assert state.topology
        self._state, self._hidden = state, state.hidden_hooks
        self._tool_nodes: set[NodePath] = set()
        self._tool_status: dict[NodePath, Status] = {}
        self.topology = state.topology
        if state.folds_agents:
            for frame in state.at.frames if state.at else ():
                by_urgency = sorted(_tool_statuses(frame), key=lambda p: -BY_URGENCY.index(p[1]))
                self._tool_status |= by_urgency
            self.topology = self._with_tools(middleware.without_hooks(self.topology, self._hidden))

    def shown(self, path: NodePath) -> NodePath:
        """The box that stands for a node of the program."""
        if holder := self._tool_node_of(path):
            return holder
        return (*path[:-1], "model") if path in self._hidden else path

    def real(self, path: NodePath) -> tuple[NodePath, str | None]:
        """The node that a box stands for, and the name of the tool if it is one."""
        holder = self._tool_node_of(path)
        return (holder, path[-1]) if holder and holder != path else (path, None)

    def marks(self, marks: Marks) -> Marks:
        if not (self._hidden or self._tool_nodes):
            return marks
        by_urgency = sorted(marks.status.items(), key=lambda pair: -BY_URGENCY.index(pair[1]))
        status = {self.shown(p): s for p, s in by_urgency if s != "done" or p == self.shown(p)}
        tools = {p: n for p, n in self._state.tool_visits.items() if p[:-1] in self._tool_nodes}
        trail = replace(
            marks.trail,
            visits=Counter(self._own(marks.trail.visits) | tools),
            seconds=self._own(marks.trail.seconds),
            hops=self._hops(marks.trail.hops),
        )
        arrivals = {hop[1] for hop in marks.just_taken}
        return replace(
            marks,
            status=status
            | {p: s for p, s in self._tool_status.items() if p[:-1] in self._tool_nodes},
            trail=trail,
            just_taken=self._last_hops(marks, arrivals),
            progress=self._own(marks.progress),
            break_before={self.shown(path) for path in marks.break_before},
            break_after={self.shown(path) for path in marks.break_after},
            findings={self.shown(path): each for path, each in marks.findings.items()},
            running_for={self.shown(path): each for path, each in marks.running_for.items()},
        )

    def _last_hops(self, marks: Marks, arrivals: set[NodePath]) -> frozenset[Hop]:
        """The last hop may start at a hidden hook, whose way in is known if there is only one."""
        into_hooks = {hop: n for hop, n in marks.trail.hops.items() if hop[1] in self._hidden}
        joined = self._hops(into_hooks | dict.fromkeys(marks.just_taken, 1))
        sources = Counter(hop[1] for hop in joined)
        direct = {hop[:2] for hop in marks.just_taken}
        return frozenset(
            hop
            for hop in joined
            if hop[:2] in direct or (hop[1] in arrivals and sources[hop[1]] == 1)
        )

    def _hops(self, hops: Mapping[Hop, int]) -> Counter[Hop]:
        outside = {h: n for h, n in hops.items() if not any(self._is_inside(p) for p in h[:2])}
        return middleware.as_declared(middleware.hops_past(outside, self._hidden), self.topology)

    def _own(self, by_path: Mapping[NodePath, T]) -> dict[NodePath, T]:
        return {path: each for path, each in by_path.items() if self.shown(path) == path}

    def _is_inside(self, path: NodePath) -> bool:
        return self._tool_node_of(path) not in (None, path)

    def _tool_node_of(self, path: NodePath) -> NodePath | None:
        return next((each for each in self._tool_nodes if path[: len(each)] == each), None)

    def _with_tools(self, topology: Topology, path: NodePath = ()) -> Topology:
        nodes = []
        for node in topology.nodes:
            here, inner = (*path, node.name), node.subgraph
            if node.tools:
                self._tool_nodes.add(here)
                inner = Topology(node.name, tuple(map(Node, self._listed_tools(node, here))))
            elif inner:
                inner = self._with_tools(inner, here)
            nodes.append(node._replace(subgraph=inner))
        return topology._replace(nodes=tuple(nodes))

    def _listed_tools(self, node: Node, path: NodePath) -> list[str]:
        names = [tool.name for tool in node.tools]
        if len(names) <= _MOST_TOOLS:
            return names
        known = self._state.tool_visits.keys() | self._tool_status.keys()
        used = [name for name in names if (*path, name) in known]
        return used + [f"{len(names) - len(used)} unused"] * (used != names)


def _tool_statuses(frame: CallState) -> Iterator[tuple[NodePath, Status]]:
    """The tools that the frame's unfinished tasks call."""
    progress = frame.progress
    for task in frame.unfinished:
        node = frame.topology.node(task.node)
        if not (node and node.tools):
            continue
        uses = list(filter(None, [sent_tool_use(task.arg)]))
        if not uses and (chat := chat_of(frame)):
            uses = list(tool_uses_of(chat.messages.get(-1)))
        holders: list[tuple[Status, Mapping[Any, Any]]] = [
            ("running", progress.running),
            ("failed", progress.failed),
            ("interrupted", progress.interrupted),
        ]
        status: Status = next((name for name, tasks in holders if task.key in tasks), "planned")
        yield from (((*frame.path, task.node, use.name), status) for use in uses)
