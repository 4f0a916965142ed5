"""What a picture of a graph holds, whichever format draws it.

A topology says what was declared and a trail says what happened. A diagram is their union: every
declared edge, and every hop that no declared edge explains. It has one level for each subgraph,
and a link always joins two vertices of the same level.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from graphdbg.core.topology import END, START, EdgeKind, Node, NodePath, Topology

KIND_WORDS: dict[EdgeKind, str] = {"join": "join", "command": "goto", "send": "Send"}
TASK_CALL = "@task"
"""The label of a call from an `@entrypoint`, which is recorded as a Send."""
CONDITIONAL: frozenset[EdgeKind] = frozenset({"route", "command", "send"})

# A router or a `destinations` list declares where a run may go, but not always how.
_EXPLAINED_BY: dict[EdgeKind, tuple[EdgeKind, ...]] = {
    "fixed": ("fixed",),
    "join": ("join",),
    "route": ("route", "send"),
    "command": ("command", "route"),
    "send": ("send", "route", "command"),
}


class Link(NamedTuple):
    """All the edges of one kind from one vertex to another."""

    source: NodePath
    target: NodePath
    kind: EdgeKind
    label: str = ""

    def caption(self, kind: EdgeKind | None = None) -> str:
        """The label, after the word for its kind or for the kind that a run showed it to be."""
        word = KIND_WORDS.get(kind or self.kind, "")
        return self.label if self.label in (word, TASK_CALL) else f"{word} {self.label}".strip()


class Vertex(NamedTuple):
    """A node, START or END."""

    path: NodePath
    inner: Diagram | None = None
    open_ended: bool = False
    """It has a router that may name any node."""
    note: str = ""

    @property
    def terminal(self) -> bool:
        return self.path[-1] in (START, END)

    @property
    def name(self) -> str:
        return {START: "START", END: "END"}.get(self.path[-1], self.path[-1])


class Diagram(NamedTuple):
    """One level. START comes first, and END is there only if a link touches it."""

    vertices: tuple[Vertex, ...]
    links: tuple[Link, ...]

    def levels(self) -> Iterator[Diagram]:
        yield self
        for vertex in self.vertices:
            if vertex.inner:
                yield from vertex.inner.levels()

    def all_vertices(self) -> list[Vertex]:
        return [vertex for level in self.levels() for vertex in level.vertices]

    def all_links(self) -> list[Link]:
        return [link for level in self.levels() for link in level.links]


class Traffic(NamedTuple):
    """How a link was travelled, and how often."""

    kind: EdgeKind
    times: int

    def caption(self, link: Link) -> str:
        return f"{link.caption(self.kind)} {count(self.times)}".strip()


def diagram_of(topology: Topology, hops: Iterable[Hop] = ()) -> Diagram:
    hops_by_level: dict[NodePath, list[Hop]] = defaultdict(list)
    for hop in map(_on_one_level, hops):
        hops_by_level[hop[0][:-1]].append(hop)
    return _level(topology, (), hops_by_level)


def traffic_on(links: Iterable[Link], hops: Mapping[Hop, int]) -> dict[Link, Traffic]:
    """The links that the hops went over."""
    by_hop = {(link.source, link.target, link.kind): link for link in links}
    traffic: dict[Link, Traffic] = {}
    for hop, times in hops.items():
        if times > 0 and (known := _explanation(_on_one_level(hop), by_hop)):
            link = by_hop[known]
            before = traffic.get(link, Traffic(hop[2], 0))
            kind = before.kind if hop[2] == "route" else hop[2]
            traffic[link] = Traffic(kind, before.times + times)
    return traffic


def describe(vertex: Vertex, trail: Trail) -> list[str]:
    """The vertex's name, then whatever else a document says of it."""
    visits, seconds = trail.visits[vertex.path], trail.seconds.get(vertex.path)
    facts = [
        vertex.note,
        "may route anywhere" if vertex.open_ended else "",
        count(visits),
        "" if seconds is None else duration(seconds),
    ]
    return [vertex.name, *filter(None, facts)]


def count(times: int) -> str:
    """Once goes without saying."""
    return f"×{times}" if times > 1 else ""


def duration(seconds: float) -> str:
    """A time in five characters or fewer."""
    if seconds < 0.001:
        return "<1ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 9.95:
        return f"{seconds:.1f}s"
    if seconds < 120:
        return f"{seconds:.0f}s"
    return f"{seconds / 60:.0f}m" if seconds < 7200 else f"{seconds / 3600:.0f}h"


def _on_one_level(hop: Hop) -> Hop:
    """A hop that crosses a subgraph's wall, as `Command.PARENT` does, is drawn from that wall."""
    source, target, kind = hop
    if source[:-1] == target[:-1]:
        return hop
    if target[: len(source)] == source:
        return (*source, START), target[: len(source) + 1], kind
    shared = min(len(source), len(target)) - 1
    depth = next((i for i in range(shared) if source[i] != target[i]), shared)
    return source[: depth + 1], target[: depth + 1], kind


def _explanation(hop: Hop, known: Container[Hop]) -> Hop | None:
    source, target, kind = hop
    return next((way for k in _EXPLAINED_BY[kind] if (way := (source, target, k)) in known), None)


def _level(topology: Topology, path: NodePath, hops: Mapping[NodePath, list[Hop]]) -> Diagram:
    links = _declared_links(topology, path)
    for hop in hops.get(path, ()):
        if not _explanation(hop, links):
            links[hop] = Link(*hop, TASK_CALL if topology.functional and hop[2] == "send" else "")

    nodes = {START: Node(START)} | {node.name: node for node in topology.nodes}
    entered = [level[len(path)] for level in hops if level != path and level[: len(path)] == path]
    for name in [end[-1] for hop in links for end in hop[:2]] + entered:
        if name not in nodes:
            nodes[name] = Node(name)

    open_ended = {router.source for router in topology.routers if router.labels is None}
    vertices = []
    for name, node in nodes.items():
        # A run may enter a graph that nobody knew the node to call.
        subgraph = node.subgraph or (Topology(name) if name in entered else None)
        inner = _level(subgraph, (*path, name), hops) if subgraph else None
        note = "on error" if node.handles_errors else "deferred" if node.deferred else ""
        vertices.append(Vertex((*path, name), inner, name in open_ended, note))
    return Diagram(tuple(vertices), tuple(links.values()))


def _declared_links(topology: Topology, path: NodePath) -> dict[Hop, Link]:
    labels: dict[Hop, list[str]] = defaultdict(list)
    for edge in topology.edges:
        found = labels[(*path, edge.source), (*path, edge.target), edge.kind]
        for label in _join_numbers(topology, edge.source, edge.target, edge.kind) or [edge.label]:
            if label and label not in found:
                found.append(label)
    # A label that only repeats the target's name says nothing.
    return {
        hop: Link(*hop, "" if found == [hop[1][-1]] else " | ".join(found))
        for hop, found in labels.items()
    }


def _join_numbers(topology: Topology, source: str, target: str, kind: EdgeKind) -> list[str | None]:
    """Where several joins lead to one node, those that an edge belongs to."""
    rivals = [join for join in topology.joins if join.target == target] if kind == "join" else []
    if len(rivals) < 2:
        return []
    return [str(number) for number, join in enumerate(rivals, 1) if source in join.sources]


Hop = tuple[NodePath, NodePath, EdgeKind]
"""Source, target and how. Inside a subgraph, START and END carry its path like any node."""


@dataclass
class Trail:
    """The path that a run has taken so far."""

    visits: Counter[NodePath] = field(default_factory=Counter)
    """Finished tasks by node, in the order in which nodes first finished."""
    seconds: dict[NodePath, float] = field(default_factory=dict)
    hops: Counter[Hop] = field(default_factory=Counter)
    """May hold edges that the topology does not declare."""
    latest: dict[str, None] = field(default_factory=dict)
    """The root graph's nodes that finished since it was last called, as an ordered set."""
