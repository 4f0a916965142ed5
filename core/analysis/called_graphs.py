"""The graphs that nodes and tools call, which a topology shows only one at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from graphdbg.core.events import Moment
from graphdbg.core.recording.reader import Recording, descend
from graphdbg.core.topology import Node, NodePath, Topology


def with_called_graphs(topology: Topology, recording: Recording) -> Topology:
    """Under each node, the nodes of every graph that it has called. It serves only for names."""
    for recorded in recording.graphs():
        topology = _with_inner(topology, recorded)
    return topology


def _with_inner(topology: Topology, other: Topology) -> Topology:
    inner = {node.name: node.subgraph for node in other.nodes if node.subgraph}
    nodes = [
        _joined(node, inner[node.name]) if node.name in inner else node for node in topology.nodes
    ]
    # A `@task` is a node only once it has called a graph.
    if topology.functional and other.name == topology.name:
        nodes += [node for node in other.nodes if not topology.node(node.name)]
    return topology._replace(nodes=tuple(nodes))


def _joined(node: Node, called: Topology) -> Node:
    own = _with_inner(node.subgraph, called) if node.subgraph else called
    if not node.is_subgraph:
        own = own._replace(
            nodes=(*own.nodes, *(each for each in called.nodes if not own.node(each.name))),
            fields=(*own.fields, *(each for each in called.fields if not own.field(each.name))),
        )
    return node._replace(subgraph=own)


def inner_graphs(topology: Topology) -> Iterator[Topology]:
    for node in topology.nodes:
        if node.subgraph:
            yield node.subgraph
            yield from inner_graphs(node.subgraph)


def readings(topology: Topology, others: Sequence[Topology]) -> Iterator[Topology]:
    """Graphs in which to look for a name that `topology` lacks, the best first.

    A node of another graph is `node`, `graph/node` or `caller/node`.
    """
    shown = set(topology.paths())
    inside = {path[depth:] for path in shown for depth in range(len(path))}
    unseen = [each for each in others if not inside.issuperset(each.paths())]
    yield from unseen
    named = [Node(each.name, subgraph=each) for each in others if not topology.node(each.name)]
    yield topology._replace(nodes=(*topology.nodes, *named))
    for each in unseen:
        yield _called_everywhere(topology, each)
    # A tool may build its graph when it is called.
    yield _without_tools_graphs(topology)


def _called_everywhere(topology: Topology, called: Topology) -> Topology:
    def calling(node: Node) -> Node:
        if node.is_subgraph and node.subgraph:
            return node._replace(subgraph=_called_everywhere(node.subgraph, called))
        return _joined(node, called)

    return topology._replace(nodes=tuple(map(calling, topology.nodes)))


def _without_tools_graphs(topology: Topology) -> Topology:
    nodes = [
        node._replace(subgraph=None if node.tools else _without_tools_graphs(node.subgraph))
        if node.subgraph
        else node
        for node in topology.nodes
    ]
    return topology._replace(nodes=tuple(nodes))


def is_named(recording: Recording, moment: Moment, node: NodePath) -> bool:
    """Whether the graph call of a moment is one that a node's path means.

    A path that does not start in the run's own graph is of a called graph, wherever that runs.
    """
    holder, path = node[:-1], moment.path
    if path == holder:
        return True
    root = recording.graph(moment.graph)
    if root.node(node[0]) or len(holder) > len(path) + 1:
        return False
    outer = len(path) - len(holder)
    if outer >= 0 and path[outer:] == holder:
        return True
    return path[outer + 1 :] == holder[1:] and descend(root, path[: outer + 1]).name == holder[0]
