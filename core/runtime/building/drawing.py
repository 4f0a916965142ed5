"""The drawing that `get_graph()` returns: nodes, edges and Mermaid text."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from graphdbg.core.diagram import CONDITIONAL, diagram_of
from graphdbg.core.mermaid import mermaid
from graphdbg.core.runtime.errors import lacking, lacks, refuse
from graphdbg.core.topology import Topology


@lacking("copy data metadata")
class DrawnNode(NamedTuple):
    id: str
    """A subgraph's node has its path, as in "outer:inner"."""
    name: str


@lacking("copy")
class DrawnEdge(NamedTuple):
    source: str
    target: str
    data: str | None
    conditional: bool


class Drawing:
    """A graph's nodes and edges under LangGraph's names, with subgraphs opened to depth `xray`."""

    def __init__(self, topology: Topology, xray: bool | int) -> None:
        self._topology = topology if xray is True else _opened(topology, xray)
        diagram = diagram_of(self._topology)
        nodes = [DrawnNode(":".join(v.path), v.path[-1]) for v in diagram.all_vertices()]
        self.nodes = {node.id: node for node in nodes}
        self.edges = [
            DrawnEdge(":".join(source), ":".join(target), label or None, kind in CONDITIONAL)
            for source, target, kind, label in diagram.all_links()
        ]

    def draw_mermaid(self, **unsupported: Any) -> str:
        refuse(unsupported, "draw_mermaid")
        return mermaid(self._topology)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            refusal = lacks(f"`get_graph().{name}`")
            raise AttributeError(f"{refusal} Or draw the graph with `graphdbg export`.")


def _opened(topology: Topology, depth: int) -> Topology:
    """The topology without the subgraphs that lie deeper than `depth`."""
    return topology._replace(
        nodes=tuple(
            node._replace(subgraph=_opened(node.subgraph, depth - 1) if depth else None)
            if node.subgraph
            else node
            for node in topology.nodes
        )
    )
