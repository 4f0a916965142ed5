"""An agent's middleware hooks, and its graph as it looks without those that did nothing."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from itertools import islice

from graphdbg.core.diagram import Hop
from graphdbg.core.events import Committed, Event
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.reader import Recording
from graphdbg.core.topology import Edge, EdgeKind, NodePath, Topology
from graphdbg.core.values.tree import Box

_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")
_BOOKKEEPING = re.compile(r"(thread|run)_\w+_count|pii_\w+_fingerprints|_.*")
_OWN_FIELDS = re.compile(rf"{_BOOKKEEPING.pattern}|jump_to|(pii|hitl)_\w+")
_STEPS_SEARCHED = 1000


def is_hook(node: str) -> bool:
    """Both engines name a hook's node `Class.hook`."""
    return node.endswith(_HOOKS)


def own_fields(topology: Topology) -> list[str]:
    """The fields in which the standard middleware keeps its notes."""
    has_hooks = any(is_hook(node.name) for node in topology.nodes)
    return [each.name for each in topology.fields if has_hooks and _OWN_FIELDS.fullmatch(each.name)]


def is_idle_step(event: Event) -> bool:
    """Whether a hook ran alone in the step, and at most kept count."""
    if not (isinstance(event, Committed) and len(event.ran) == 1 and is_hook(event.ran[0])):
        return False
    values = event.checkpoint.values
    changed = [values.get(name) for name in event.changed if not _BOOKKEEPING.fullmatch(name)]
    return all(value is None or (type(value) is Box and not value.size) for value in changed)


def idle_hooks(
    topology: Topology, recording: Recording | None = None, at: Position | None = None
) -> frozenset[NodePath]:
    """Those that have not changed anything in this run so far, and have not stopped it."""
    hooks = {path for path in topology.paths() if is_hook(path[-1])}
    if not (hooks and recording and at):
        return frozenset(hooks)
    run = at.moment.run
    commits = recording.walk(Committed, at=at.cursor, after=run, backwards=True, run=run)
    for moment in islice(commits, _STEPS_SEARCHED):
        if not is_idle_step(moment.event):
            hooks -= {(*moment.path, node) for node in moment.event.ran}
    for frame in at.frames:
        stopped = [each.node for _, each in frame.progress.interrupted.values()]
        stopped += [each.node or "" for each in frame.progress.failed.values()]
        hooks -= {(*frame.path, node) for node in stopped}
    return frozenset(hooks)


def without_hooks(topology: Topology, hidden: Set[NodePath], path: NodePath = ()) -> Topology:
    """The graph with edges that lead straight past the hidden hooks, and with no hook's jumps."""
    if not any(is_hook(each[-1]) for each in topology.paths()):
        return topology
    names = {each[-1] for each in hidden if each[:-1] == path}
    leaving: dict[str, list[Edge]] = defaultdict(list)
    for edge in topology.edges:
        leaving[edge.source].append(edge)

    def onward(edge: Edge, seen: frozenset[str]) -> Iterator[Edge]:
        if edge.target not in names:
            yield edge
        elif edge.target not in seen:
            following = _usual_edges(leaving[edge.target])
            for each in following:
                kind = each.kind if len(following) > 1 else edge.kind
                yield from onward(Edge(edge.source, each.target, kind), seen | {edge.target})

    kept = [
        edge
        for source, edges in list(leaving.items())
        if source not in names
        for edge in (_usual_edges(edges) if is_hook(source) else edges)
    ]
    edges = [end for edge in kept for end in onward(edge, frozenset())]
    nodes = [
        node._replace(subgraph=without_hooks(node.subgraph, hidden, (*path, node.name)))
        if node.subgraph
        else node
        for node in topology.nodes
        if node.name not in names
    ]
    return topology._replace(nodes=tuple(nodes), edges=tuple(dict.fromkeys(edges)))


def hops_past(hops: Mapping[Hop, int], hidden: Set[NodePath]) -> Counter[Hop]:
    """The same journeys, from each node that is shown to the next."""
    leaving: dict[NodePath, list[tuple[Hop, int]]] = defaultdict(list)
    for hop, times in hops.items():
        leaving[hop[0]].append((hop, times))

    def onward(
        node: NodePath, kind: EdgeKind, times: int, seen: frozenset[NodePath]
    ) -> Iterator[tuple[NodePath, EdgeKind, int]]:
        if node not in hidden:
            yield node, kind, times
        elif node not in seen:
            for (_, target, how), count in leaving[node]:
                # One pass through a hook can make many Sends.
                share = count if how == "send" else min(times, count)
                yield from onward(target, how if how == "send" else kind, share, seen | {node})

    past = Counter[Hop]()
    for (source, first, kind), times in hops.items():
        for target, how, count in (
            () if source in hidden else onward(first, kind, times, frozenset())
        ):
            past[source, target, how] += count
    return past


def as_declared(hops: Mapping[Hop, int], topology: Topology) -> Counter[Hop]:
    """A way past hooks may be taken by a router and be declared as fixed, or the reverse."""
    kinds = dict(_declared(topology, ()))
    renamed = Counter[Hop]()
    for (source, target, kind), times in hops.items():
        known = kinds.get((source, target), [kind])
        renamed[source, target, kind if kind == "send" or kind in known else known[0]] += times
    return renamed


def _declared(
    topology: Topology, path: NodePath
) -> Iterator[tuple[tuple[NodePath, NodePath], list[EdgeKind]]]:
    kinds: dict[tuple[NodePath, NodePath], list[EdgeKind]] = defaultdict(list)
    for edge in topology.edges:
        kinds[(*path, edge.source), (*path, edge.target)].append(edge.kind)
    yield from kinds.items()
    for node in topology.nodes:
        if node.subgraph:
            yield from _declared(node.subgraph, (*path, node.name))


def _usual_edges(edges: list[Edge]) -> list[Edge]:
    """A hook's first edge is its usual one, and the rest are jumps.

    But the last hook after the model also carries the model's own choice between tools and end.
    """
    after_model = [name.endswith(".after_model") for edge in edges[:1] for name in edge[:2]]
    if after_model != [True, False]:
        return edges[:1]
    return [e for e in edges if e.target != "model" and not e.target.endswith(".before_model")]
