"""The registry that says which live graph belongs to which part of the recording."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

from graphdbg.core.debuggee.editing.recorded_graph import RecordedGraph
from graphdbg.core.debuggee.identity import Compilations, GraphIdentity
from graphdbg.core.debuggee.runner import CallSite
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import Refused
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.recording.reader import Recording, descend
from graphdbg.core.recording.writer import Recorder
from graphdbg.core.tap import Call
from graphdbg.core.topology import Node, NodePath, Topology


class GraphRegistry:
    """The program's live graphs, by the run and the path at which the recording has them."""

    def __init__(self) -> None:
        self.compilations = Compilations()
        self.loaded: list[tuple[Graph, Call]] = []
        """The graphs that the program offers, the chosen one first, each with how to call it."""
        self.runs: dict[int, tuple[Graph, Call]] = {}
        self.frames: dict[int, Graph] = {}
        """The graph of each call that this process has made."""
        self.sites: dict[int, CallSite] = {}
        """Where each run was called, and so where its forks and later turns are."""
        self.locate: Callable[[Recording, int], tuple[Graph, Call]] = self._locate_among_loaded
        """Finds the graph of a run that this process did not make."""
        self.prepare: Callable[[Graph, Call, bool], tuple[Graph, Call]] = lambda *run: run[:2]
        """Readies a graph and a call for a new run, given whether the user changed its settings."""
        self._indexes: dict[Graph, TopologyIndex] = {}
        self._drawn: dict[Graph, tuple[Topology, int]] = {}
        self._inside: dict[tuple[Graph, NodePath], Graph] = {}

    def topology_index(self, graph: Graph) -> TopologyIndex:
        if graph not in self._indexes:
            self._indexes[graph] = TopologyIndex(graph.topology)
        return self._indexes[graph]

    def record(self, recorder: Recorder, root: Graph, path: NodePath, graph: Graph) -> int:
        """The id of a topology of `root` that has `graph` at `path`.

        A node can call any graph, so some subgraphs are known only once they are entered.
        """
        if root not in self._drawn:
            self._drawn[root] = root.topology, recorder.graph(root.topology)
        if path and self._inside.get((root, path)) is not graph:
            self._inside[root, path] = graph
            drawn = self._drawn[root][0]
            if descend(drawn, path) != graph.topology:
                # What the last graph here had called is no longer drawn.
                for deeper in [key for key in self._inside if key[1][:-1][: len(path)] == path]:
                    del self._inside[deeper]
                drawn = _graft(drawn, path, graph.topology)
                self._drawn[root] = drawn, recorder.graph(drawn)
        return self._drawn[root][1]

    def identity(self, graph: Graph) -> str:
        made = self.compilations.of(graph)
        return str(made.identity) if made else ""

    def root(self, recording: Recording, run: int) -> tuple[Graph, Call]:
        """The graph to continue a run on, which may have been recorded by another process."""
        if run not in self.runs:
            self.runs[run] = self.locate(recording, run)
        return self.runs[run]

    def chosen(self, recording: Recording) -> Graph:
        """A recorded server offers no graph until one of its runs has needed it."""
        if self.loaded:
            return self.loaded[0][0]
        return self.root(recording, recording.moment(recording.newest()).run)[0]

    def _locate_among_loaded(self, recording: Recording, run: int) -> tuple[Graph, Call]:
        recorded = recording.graph(recording.moment(run).graph)
        return most_like(recorded, [graph for graph, _ in self.loaded]), self.loaded[0][1]

    def graph(self, recording: Recording, frame: int) -> Graph:
        """The graph of a recorded call. One node may call several, and build them as it runs."""
        start, moment = recording.frame(frame), recording.moment(frame)
        root = self.root(recording, moment.run)[0]
        if start.parent is None:
            return root
        if frame in self.frames:
            return self.frames[frame]
        outer, caller = self.graph(recording, start.parent), start.path[-1]
        node, declared = outer.topology.node(caller), outer.subgraph(caller)
        if declared and node and node.is_subgraph:
            return declared
        recorded, identity = recording.topology(moment), GraphIdentity.parse(start.identity)
        # The very one, then another from the same line.
        made = [
            each for each in self.compilations.all if identity and each.identity[:2] == identity[:2]
        ]
        made.sort(key=lambda each: each.identity != identity)
        for graph in filter(None, (root.engine.adopt(each.compiled) for each in made)):
            if node_names(graph.topology) & node_names(recorded):
                return graph
        others = [root.engine.adopt(each.compiled) for each in self.compilations.recent]
        for graph in filter(None, [declared, *(() if identity else others)]):
            if _outline(graph.topology) == _outline(recorded):
                return graph
        return cast(Graph, RecordedGraph(recorded, root, caller))


def _outline(topology: Topology) -> tuple[str, frozenset[str]]:
    return topology.name, node_names(topology)


def most_like(recorded: Topology, graphs: Sequence[Graph]) -> Graph:
    """The graph that shares the most node names with a recorded one, for want of its identity."""
    names = node_names(recorded)
    graph = max(graphs, key=lambda each: len(names & node_names(each.topology)), default=None)
    if not (graph and names & node_names(graph.topology)):
        raise Refused(f"The program has no graph like the recorded one, with {_listing(names)}.")
    return graph


def node_names(topology: Topology) -> frozenset[str]:
    return frozenset(node.name for node in topology.nodes)


def _listing(names: frozenset[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names)[:5])


def _graft(topology: Topology, path: Sequence[str], inner: Topology) -> Topology:
    if not path:
        return inner
    node = topology.node(path[0]) or Node(path[0])
    grafted = node._replace(subgraph=_graft(node.subgraph or Topology(node.name), path[1:], inner))
    others = [grafted if each is node else each for each in topology.nodes]
    return topology._replace(nodes=tuple(others if node in topology.nodes else [*others, grafted]))
