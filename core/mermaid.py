"""A graph as a Mermaid flowchart. Names are never identifiers, so any name stays text."""

import re
from collections.abc import Iterator, Mapping

from graphdbg.core.diagram import (
    CONDITIONAL,
    Diagram,
    Traffic,
    Trail,
    describe,
    diagram_of,
    traffic_on,
)
from graphdbg.core.topology import NodePath, Topology

# Whatever Mermaid, Markdown or HTML could read as syntax. Inside a word, `_.-` are harmless;
# "direction TB" is taken for a statement even between quotes.
_SYNTAX = re.compile(r"(?<![^\W_])[_.-]|[_.-](?![^\W_])|(?<=direction) |[!-,/:-@\[-^`{-~]")


def mermaid(topology: Topology, trail: Trail | None = None) -> str:
    """The flowchart's source; with a trail, the path taken is marked with counts and times."""
    trail = trail or Trail()
    diagram = diagram_of(topology, trail.hops)
    ids = {vertex.path: f"n{i}" for i, vertex in enumerate(diagram.all_vertices())}
    lines = ["flowchart TD", *_vertices(diagram, ids, trail)]

    links = diagram.all_links()
    traffic = traffic_on(links, trail.hops)
    for link in links:
        travel = traffic.get(link, Traffic(link.kind, 0))
        caption, arrow = travel.caption(link), "-.->" if travel.kind in CONDITIONAL else "-->"
        label = f"|{_quoted(caption)}|" if caption else ""
        lines.append(f"{ids[link.source]} {arrow}{label} {ids[link.target]}")

    if taken := [str(i) for i, link in enumerate(links) if link in traffic]:
        lines.append(f"linkStyle {','.join(taken)} stroke:#15803d,stroke-width:3px")
    if visited := [id_ for path, id_ in ids.items() if trail.visits[path]]:
        lines.append("classDef visited fill:#ecfdf3,stroke:#15803d,color:#0f172a")
        lines.append(f"class {','.join(visited)} visited")
    return "\n    ".join(lines) + "\n"


def _vertices(diagram: Diagram, ids: Mapping[NodePath, str], trail: Trail) -> Iterator[str]:
    for vertex in diagram.vertices:
        id_, label = ids[vertex.path], _quoted(" · ".join(describe(vertex, trail)))
        if vertex.inner:
            yield f"subgraph {id_} [{label}]"
            yield from (f"    {line}" for line in _vertices(vertex.inner, ids, trail))
            yield "end"
        else:
            yield f"{id_}([{label}])" if vertex.terminal else f"{id_}[{label}]"


def _quoted(text: str) -> str:
    printable = "".join(c if c.isprintable() or c == "\u200d" else ascii(c)[1:-1] for c in text)
    escaped = _SYNTAX.sub(lambda match: f"#{ord(match[0])};", printable)
    return f'"{escaped or " "}"'
