"""A graph in Graphviz's language. Names are never identifiers, so any name stays text."""

from html import escape
from math import sqrt

import graphviz

from graphdbg.core.diagram import (
    Diagram,
    Link,
    Traffic,
    Trail,
    Vertex,
    describe,
    diagram_of,
    traffic_on,
)
from graphdbg.core.topology import END, START, EdgeKind, NodePath, Topology
from graphdbg.renderers.graph.ranks import rank_vertices
from graphdbg.renderers.text import visible

INK, MUTED, LINE, FAINT = "#0f172a", "#475569", "#64748b", "#94a3b8"
TAKEN, VISITED, PAPER, FRAME = "#15803d", "#ecfdf3", "#ffffff", "#f8fafc"
FONT = "Helvetica,Arial,sans-serif"
# Line style, arrowhead, and how the legend shows and names them.
KINDS: dict[EdgeKind, tuple[str, str, str, str]] = {
    "fixed": ("solid", "normal", "──▶", "always"),
    "route": ("dashed", "empty", "╌╌▷", "conditional"),
    "join": ("solid", "normalnonetee", "─┤▶", "join: waits for all"),
    "command": ("dashed", "diamond", "╌╌◆", "Command(goto)"),
    "send": ("dashed", "normalnormal", "╌▶▶", "Send"),
}
# Beyond this many links, curved lines and the best positions take minutes.
LARGE = 400
# Cairo draws nothing longer than 32,767 pixels.
DPI, LONGEST_PNG_PIXELS, MOST_PNG_PIXELS = 144, 32_000, 80_000_000
_SPACE = "&#160;"


def dot_source(topology: Topology, trail: Trail | None) -> str:
    return _Writer(topology, trail or Trail()).source()


def run_graphviz(source: str, format: str) -> bytes:
    import pygraphviz

    graph = pygraphviz.AGraph(string=source)
    graph.layout("dot")
    if format == "png":
        width, height = (float(points) / 72 + 1 for points in graph.graph_attr["bb"].split(",")[2:])
        sharpest = min(
            LONGEST_PNG_PIXELS / max(width, height), sqrt(MOST_PNG_PIXELS / width / height)
        )
        graph.graph_attr["dpi"] = min(DPI, sharpest)
    return bytes(graph.draw(format=format))


class _Writer:
    """Builds the DOT text of one graph."""

    def __init__(self, topology: Topology, trail: Trail) -> None:
        self._trail = trail
        self._diagram = diagram_of(topology, trail.hops)
        self._links = self._diagram.all_links()
        self._traffic = traffic_on(self._links, trail.hops)
        self._ids = {vertex.path: f"n{i}" for i, vertex in enumerate(self._diagram.all_vertices())}

    def source(self) -> str:
        graph = graphviz.Digraph("graph")
        graph.attr(compound="true", newrank="true", bgcolor=PAPER, pad="0.3", fontname=FONT)
        graph.attr(nodesep="0.45", ranksep="0.4")
        if len(self._links) > LARGE:
            graph.attr(splines="line", nslimit="0.2", mclimit="0.2")
        graph.attr("node", shape="box", style="rounded,filled", fillcolor=PAPER, color=LINE)
        graph.attr("node", fontname=FONT, fontsize="12", fontcolor=INK, margin="0.2,0.08")
        graph.attr("edge", fontname=FONT, fontsize="10", fontcolor=MUTED, arrowsize="0.75")
        self._add_vertices(graph, self._diagram)
        for link in self._links:
            self._add_link(graph, link)
        for level in self._diagram.levels():
            for upper, lower in rank_vertices(level).ties:
                ends = self._inside(upper, END), self._inside(lower, START)
                graph.edge(*(self._ids[end] for end in ends), style="invis")
        # Set last, or the clusters would inherit it.
        graph.attr(label=self._legend(), labelloc="b", fontsize="10", fontcolor=MUTED)
        return str(graph.source)

    def _add_vertices(self, graph: graphviz.Digraph, diagram: Diagram) -> None:
        for vertex in diagram.vertices:
            id_, ran = self._ids[vertex.path], self._trail.visits[vertex.path] > 0
            label = self._label(vertex)
            if vertex.inner:
                with graph.subgraph(name=f"cluster_{id_}") as cluster:
                    cluster.attr(label=label, labelloc="t", labeljust="l", fontcolor=INK)
                    cluster.attr(style="rounded,filled", fillcolor=FRAME, margin="14")
                    cluster.attr(color=TAKEN if ran else FAINT, fontsize="12")
                    self._add_vertices(cluster, vertex.inner)
            elif vertex.terminal and len(vertex.path) > 1 and not diagram.links:
                # A frame of tools has no way through it, but its edges must end at a node.
                graph.node(id_, "", shape="point", style="invis", width="0")
            elif vertex.terminal:
                fill = INK if len(vertex.path) == 1 else LINE
                colours = {"color": fill, "fillcolor": fill, "fontcolor": PAPER}
                graph.node(id_, label, fontsize="9", height="0.28", margin="0.12,0.04", **colours)
            elif ran:
                graph.node(id_, label, color=TAKEN, fillcolor=VISITED, penwidth="1.6")
            else:
                graph.node(id_, label)

    def _label(self, vertex: Vertex) -> str:
        name, *facts = map(_html, describe(vertex, self._trail))
        small = f'<font point-size="9" color="{MUTED}">{" · ".join(facts)}</font>'
        if not facts:
            return f"<{name or ' '}>"
        if vertex.inner:
            return f"<{name}{_SPACE * 2}{small}>"
        return _table([[name or " "], [small]], align="center")

    def _add_link(self, graph: graphviz.Digraph, link: Link) -> None:
        travel = self._travel(link)
        style, arrowhead, *_ = KINDS[travel.kind]
        look = {"style": style, "arrowhead": arrowhead, "color": FAINT if self._traffic else LINE}
        if travel.times:
            look |= {"color": TAKEN, "fontcolor": TAKEN, "penwidth": "2"}
        if caption := travel.caption(link):
            look["label"] = f"<{_SPACE * 2}{_html(caption)}{_SPACE}>"
        tail, head = self._inside(link.source, END), self._inside(link.target, START)
        # Graphviz cannot clip a loop to the frame that holds both its ends.
        if link.source != link.target:
            for side, end, node in (("ltail", link.source, tail), ("lhead", link.target, head)):
                if node != end:
                    # The frame's title takes up the room of one rank.
                    look |= {side: f"cluster_{self._ids[end]}", "minlen": "2"}
        graph.edge(self._ids[tail], self._ids[head], **look)

    def _travel(self, link: Link) -> Traffic:
        return self._traffic.get(link, Traffic(link.kind, 0))

    def _inside(self, path: NodePath, terminal: str) -> NodePath:
        """An edge of a cluster is tied to a node inside it, and clipped at its frame."""
        return next(p for p in ((*path, terminal), (*path, START), path) if p in self._ids)

    def _legend(self) -> str:
        kinds = {self._travel(link).kind for link in self._links}
        entries = [f"{sign} {name}" for kind, (*_, sign, name) in KINDS.items() if kind in kinds]
        columns = 2 if len(entries) == 4 else 3
        rows = [entries[i : i + columns] for i in range(0, len(entries), columns)]
        if self._traffic:
            rows.append([f'<font color="{TAKEN}">━━━ path taken</font>', "×N times · total time"])
        padded = [[f"{_SPACE * 2}{entry}{_SPACE * 2}" for entry in row] for row in rows]
        return _table([[" "], *padded], align="left")


def _table(rows: list[list[str]], align: str) -> str:
    cells = ("".join(f'<td align="{align}">{cell}</td>' for cell in row) for row in rows)
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{body}</table>>'


def _html(text: str) -> str:
    # Graphviz expands `\N` and its like even in HTML labels.
    return escape(visible(text)).replace("\\", "\\\\").replace("]", "&#93;")
