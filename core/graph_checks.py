"""Faults that show in a graph's shape, before anything runs.

A router with no map may reach any node or END. Subgraphs are not entered: check each by itself.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from graphdbg.core import wording
from graphdbg.core.topology import END, START, Topology


class Fault(NamedTuple):
    kind: Literal["unreachable", "dead_end", "endless_loop"]
    nodes: tuple[str, ...]
    message: str


def faults(topology: Topology) -> list[Fault]:
    return [
        *(Fault("unreachable", (n,), wording.unreachable(n)) for n in unreachable(topology)),
        *(Fault("dead_end", (n,), wording.dead_end(n)) for n in dead_ends(topology)),
        *(Fault("endless_loop", n, wording.endless_loop(n)) for n in endless_loops(topology)),
    ]


def unreachable(topology: Topology) -> list[str]:
    """The nodes that no path from START leads to."""
    handlers = [node.name for node in topology.nodes if node.handles_errors]
    reached = _reach([START, *handlers], _links(topology))
    if not reached.isdisjoint(_openly_routed(topology)):
        return []
    return [node.name for node in topology.nodes if node.name not in reached]


def dead_ends(topology: Topology) -> list[str]:
    """The nodes that have no outgoing edge."""
    sources = {edge.source for edge in topology.edges} | _openly_routed(topology)
    return [n.name for n in topology.nodes if n.name not in sources and not n.handles_errors]


def endless_loops(topology: Topology) -> list[tuple[str, ...]]:
    """The nodes of each loop that a run can never leave.

    A loop that leads only to another such loop, or to a dead end, is cured with it and left out.
    """
    forwards, backwards = _links(topology), _links(topology, backwards=True)
    names = [node.name for node in topology.nodes]
    exits = [END, *_openly_routed(topology), *(name for name in names if name not in forwards)]
    settled = _reach(exits, backwards)
    loops = []
    for name in reversed(names):
        if name not in settled:
            ahead, behind = _reach([name], forwards), _reach([name], backwards)
            settled |= behind
            if ahead <= behind:
                loops.append(tuple(member for member in names if member in ahead))
    return loops[::-1]


def upstream(topology: Topology, node: str, avoiding: str | None = None) -> set[str]:
    """The nodes, START among them, from which `node` can be reached without passing `avoiding`."""
    links = {**_links(topology, backwards=True), avoiding or END: []}
    return _reach([*links.get(node, ()), *_openly_routed(topology)], links)


def _openly_routed(topology: Topology) -> set[str]:
    return {router.source for router in topology.routers if router.labels is None}


def _links(topology: Topology, backwards: bool = False) -> Mapping[str, list[str]]:
    links = defaultdict(list)
    for edge in topology.edges:
        start, end = (edge.target, edge.source) if backwards else (edge.source, edge.target)
        links[start].append(end)
    return links


def _reach(starts: Iterable[str], links: Mapping[str, list[str]]) -> set[str]:
    reached = set(starts)
    frontier = list(reached)
    while frontier:
        for name in links.get(frontier.pop(), ()):
            if name not in reached:
                reached.add(name)
                frontier.append(name)
    return reached
