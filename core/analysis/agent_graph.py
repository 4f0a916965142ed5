"""An agent's graph as people think of it: with its tools by name, and without idle middleware."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import replace
from typing import TypeVar

from graphdbg.core.analysis import middleware
from graphdbg.core.diagram import Hop, Trail
from graphdbg.core.topology import Node, NodePath, Topology

T = TypeVar("T")

_MOST_TOOLS = 12
"""Of more than this, only those that have been used are listed."""


class AgentGraph:
    """The topology to draw, and the way between its paths and the program's.

    A `ToolNode` becomes a frame around its tools. A graph that a tool calls is not drawn: the
    tool stands for it. For a graph that is no agent, nothing changes.
    """

    def __init__(
        self, topology: Topology, hidden: Set[NodePath], tool_visits: Mapping[NodePath, int]
    ) -> None:
        """`hidden` holds the middleware's hooks that are to be left out."""
        self.hidden, self._tool_visits = hidden, tool_visits
        self.tool_nodes: set[NodePath] = set()
        self.topology = self._with_tools(middleware.without_hooks(topology, hidden))

    def shown(self, path: NodePath) -> NodePath:
        """The box that stands for a node of the program."""
        if holder := self._tool_node_of(path):
            return holder
        return (*path[:-1], "model") if path in self.hidden else path

    def real(self, path: NodePath) -> tuple[NodePath, str | None]:
        """The node that a box stands for, and the name of the tool if it is one."""
        holder = self._tool_node_of(path)
        return (holder, path[-1]) if holder and holder != path else (path, None)

    def trail(self, trail: Trail) -> Trail:
        if not (self.hidden or self.tool_nodes):
            return trail
        visits = Counter(self.own(trail.visits) | self.of_tools(self._tool_visits))
        return replace(
            trail, visits=visits, seconds=self.own(trail.seconds), hops=self.hops(trail.hops)
        )

    def hops(self, hops: Mapping[Hop, int]) -> Counter[Hop]:
        outside = {h: n for h, n in hops.items() if not any(self.real(p)[1] for p in h[:2])}
        past = Counter[Hop]()
        for (source, target, kind), times in middleware.hops_past(outside, self.hidden).items():
            # That an agent calls its tools by Sends is LangChain's business, and not the user's.
            is_tool_call = kind == "send" and target in self.tool_nodes
            past[source, target, "route" if is_tool_call else kind] += times
        return middleware.as_declared(past, self.topology)

    def own(self, by_path: Mapping[NodePath, T]) -> dict[NodePath, T]:
        """The entries of the nodes that have a box to themselves."""
        return {path: each for path, each in by_path.items() if self.shown(path) == path}

    def of_tools(self, by_path: Mapping[NodePath, T]) -> dict[NodePath, T]:
        return {path: each for path, each in by_path.items() if path[:-1] in self.tool_nodes}

    def _tool_node_of(self, path: NodePath) -> NodePath | None:
        return next((each for each in self.tool_nodes if path[: len(each)] == each), None)

    def _with_tools(self, topology: Topology, path: NodePath = ()) -> Topology:
        nodes = []
        for node in topology.nodes:
            here, inner = (*path, node.name), node.subgraph
            if node.tools:
                self.tool_nodes.add(here)
                inner = Topology(node.name, tuple(map(Node, self._listed_tools(node, here))))
            elif inner:
                inner = self._with_tools(inner, here)
            nodes.append(node._replace(subgraph=inner))
        return topology._replace(nodes=tuple(nodes))

    def _listed_tools(self, node: Node, path: NodePath) -> list[str]:
        names = [tool.name for tool in node.tools]
        if len(names) <= _MOST_TOOLS:
            return names
        used = [name for name in names if (*path, name) in self._tool_visits]
        return used + [f"{len(names) - len(used)} unused"] * (used != names)
