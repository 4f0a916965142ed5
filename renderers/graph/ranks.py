"""Which vertices stand side by side: each gets a rank, and edges lead down unless they loop."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from graphdbg.core.diagram import Diagram
from graphdbg.core.topology import END, NodePath

Successors = Mapping[NodePath, list[NodePath]]


class Ranking(NamedTuple):
    """The row of each vertex, and the ties that hold those which no edge reaches."""

    rank: dict[NodePath, int]
    ties: list[tuple[NodePath, NodePath]]
    """Never drawn. They hang what no edge reaches below the router that may choose it, or START."""


def rank_vertices(diagram: Diagram) -> Ranking:
    successors: dict[NodePath, list[NodePath]] = defaultdict(list)
    for link in diagram.links:
        if link.source != link.target:
            successors[link.source].append(link.target)
    ties = _tie_strays(diagram, successors)

    # In reverse postorder, only the edges that close a cycle lead backwards.
    order = list(_postorder(diagram.vertices[0].path, successors, set()))[::-1]
    position = {path: i for i, path in enumerate(order)}
    rank = dict.fromkeys(order, 0)
    for path in order:
        for target in successors[path]:
            if position[target] > position[path]:
                rank[target] = max(rank[target], rank[path] + 1)
    return Ranking(rank, ties)


def in_one_column(diagram: Diagram, ranking: Ranking) -> list[NodePath]:
    """Each vertex after those that lead down to it, one branch at a time, and END last."""
    steps = [(link.source, link.target) for link in diagram.links] + ranking.ties
    below: dict[NodePath, list[NodePath]] = defaultdict(list)
    # Branches keep the order of their nodes, so that none moves as a run reveals its edges.
    declared = {vertex.path: i for i, vertex in enumerate(diagram.vertices)}
    for upper, lower in sorted(dict.fromkeys(steps), key=lambda step: declared[step[1]]):
        if ranking.rank[upper] < ranking.rank[lower]:
            below[upper].append(lower)
    # A node that only leads back, as a model's tools do, stays next to the one that it serves.
    for paths in below.values():
        paths.sort(key=lambda path: path in below)
    awaited = Counter(path for paths in below.values() for path in paths)
    order, ready = [], [diagram.vertices[0].path]
    while ready:
        order.append(ready.pop())
        awaited.subtract(below[order[-1]])
        ready += [path for path in reversed(below[order[-1]]) if not awaited[path]]
    return sorted(order, key=lambda path: path[-1] == END)


def _tie_strays(
    diagram: Diagram, successors: dict[NodePath, list[NodePath]]
) -> list[tuple[NodePath, NodePath]]:
    holder = diagram.vertices[0].path
    reached: set[NodePath] = set()
    found = list(_postorder(holder, successors, reached))
    open_ended = {vertex.path for vertex in diagram.vertices if vertex.open_ended}
    targets = {target for paths in successors.values() for target in paths}
    ties = []
    for stray in sorted((vertex.path for vertex in diagram.vertices), key=targets.__contains__):
        if stray not in reached:
            holder = next((path for path in found if path in open_ended), holder)
            ties.append((holder, stray))
            successors[holder].append(stray)
            found = list(_postorder(stray, successors, reached))
    return ties


def _postorder(root: NodePath, successors: Successors, seen: set[NodePath]) -> Iterator[NodePath]:
    seen.add(root)
    stack = [(root, iter(successors[root]))]
    while stack:
        _, targets = stack[-1]
        if target := next((target for target in targets if target not in seen), None):
            seen.add(target)
            stack.append((target, iter(successors[target])))
        else:
            yield stack.pop()[0]
