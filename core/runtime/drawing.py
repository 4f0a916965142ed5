"""What `get_graph()` returns: nodes and edges under LangGraph's names, and Mermaid text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from graphdbg.core import structure
from graphdbg.core.runtime.errors import lacks, refuse
from graphdbg.core.topology import END, START, Topology


class DrawnNode(NamedTuple):
    id: str
    """A subgraph's node has its path, as in "outer:inner"."""
    name: str


class DrawnEdge(NamedTuple):
    source: str
    target: str
    data: str | None
    conditional: bool


class Drawing:
    def __init__(self, topology: Topology, xray: bool | int) -> None:
        self.nodes: dict[str, DrawnNode] = {}
        self.edges: list[DrawnEdge] = []
        self._outline = list(self._add(topology, "", -1 if xray is True else int(xray)))

    def draw_mermaid(self, *, with_styles: bool = True, **unsupported: Any) -> str:
        refuse(unsupported, "draw_mermaid")
        lines = ["graph TD;", *(f"\t{line}" for line in self._outline)]
        for source, target, label, conditional in self.edges:
            arrow = ("-.->" if conditional else "-->") + (f'|"{_text(label)}"|' if label else "")
            lines.append(f"\t{_id(source)} {arrow} {_id(target)};")
        if with_styles:
            lines += ["\tclassDef ends stroke-dasharray:3", f"\tclass {START},{END} ends"]
        return "\n".join(lines) + "\n"

    def _add(self, topology: Topology, prefix: str, depth: int) -> Iterator[str]:
        """Take in one graph, and yield the lines that declare its nodes."""
        opened = {n.name: n.subgraph for n in topology.nodes if n.subgraph and depth}
        for name in (START, *(node.name for node in topology.nodes), END):
            id, text = prefix + name, _text(name)
            if name in opened:
                yield f'subgraph {_id(id)} ["{text}"]'
                yield from (f"\t{line}" for line in self._add(opened[name], f"{id}:", depth - 1))
                yield "end"
            else:
                self.nodes[id] = DrawnNode(id, name)
                yield f'{_id(id)}(["{text}"])' if name in (START, END) else f'{_id(id)}("{text}")'
        # The ends that a run can come to without a declared edge.
        open_routers = [router.source for router in topology.routers if router.labels is None]
        for source, target, label, conditional in (
            *(
                (e.source, e.target, e.label, e.kind not in ("fixed", "join"))
                for e in topology.edges
            ),
            *((name, END, None, False) for name in structure.dead_ends(topology)),
            *((name, END, None, True) for name in open_routers),
        ):
            start = f"{source}:{END}" if source in opened else source
            end = f"{target}:{START}" if target in opened else target
            self.edges.append(DrawnEdge(prefix + start, prefix + end, label, conditional))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            refusal = lacks(f"`get_graph().{name}`")
            raise AttributeError(f"{refusal} Or draw the graph with `graphdbg export`.")


def _id(name: str) -> str:
    """Mermaid takes letters, digits and underscores, and none of its own words."""
    safe = re.sub(r"[^A-Za-z0-9_]", lambda match: f"_{ord(match[0]):x}_", name)
    return f"{safe}_" if safe in _KEYWORDS else safe


def _text(name: str) -> str:
    return re.sub(r'["#<>&`\n]', lambda match: f"#{ord(match[0])};", name)


_KEYWORDS = (
    "call",
    "class",
    "classDef",
    "click",
    "default",
    "end",
    "flowchart",
    "graph",
    "style",
    "subgraph",
)
