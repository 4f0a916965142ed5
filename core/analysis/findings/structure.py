"""Rules that need no run: unreachable nodes, loops with no exit, and jumps that go astray.

LangGraph lets a `Command` or `Send` go to a node that no edge declares. So before a node is called
unreachable, the jumps that the functions' source shows or may hide are added to the graph's edges.
"""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator

from graphdbg.core import graph_checks, wording
from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch, node_source, routers_of
from graphdbg.core.analysis.findings.function_source import COPIERS, FunctionSource, source_of
from graphdbg.core.analysis.findings.routing import also_run, beside_edge, not_a_node
from graphdbg.core.analysis.findings.syntax import callee, text_in
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.topology import END, START, Edge, Node, Router, Topology
from graphdbg.core.wording import code, listing

_JUMPING = re.compile(r"\bgoto\b|\bSend\(")


def unreachable_in_run(context: RuleContext) -> list[RuleMatch]:
    return unreachable(context.topology_index)


@functools.lru_cache(maxsize=256)
def unreachable(topology_index: TopologyIndex) -> list[RuleMatch]:
    if not (nodes := unreachable_nodes(topology_index)):
        return []
    led_to = {edge.target for edge in topology_index.topology.edges if edge.source != edge.target}
    first, *others = sorted(nodes, key=led_to.__contains__)
    message = wording.unreachable(first)
    if others:
        message += f" The same goes for {listing(others)}."
    for join in topology_index.topology.joins:
        if not set(nodes).isdisjoint(join.sources):
            message += f" {code(join.target)} waits for {listing(join.sources)} in vain."
    return [RuleMatch(first, message, (first, *others), node_source(topology_index, first).start)]


def unreachable_nodes(topology_index: TopologyIndex) -> list[str]:
    return graph_checks.unreachable(topology_index.topology) and graph_checks.unreachable(
        _with_jumps(topology_index)
    )


def closed_loop(topology_index: TopologyIndex) -> Iterator[RuleMatch]:
    """A loop that pauses on its way round is a conversation, and need not end."""
    topology = topology_index.topology
    pauses = {*topology.interrupt_before, *topology.interrupt_after}
    for loop in graph_checks.endless_loops(topology) and graph_checks.endless_loops(
        _with_jumps(topology_index)
    ):
        sources = [each for name in loop for each in _sources(topology_index.nodes[name])]
        may_leave = any(
            not source.function
            or "interrupt(" in source.file.text
            or any(isinstance(part, ast.Raise) for part in source.parts)
            or any(_targets(source))
            for source in sources
        )
        if pauses.isdisjoint(loop) and not may_leave:
            where = node_source(topology_index, loop[0]).start
            yield RuleMatch("+".join(sorted(loop)), wording.endless_loop(loop), loop, where)


def goto_beside_edge(topology_index: TopologyIndex) -> Iterator[RuleMatch]:
    for node, fixed in topology_index.fixed.items():
        source = node_source(topology_index, node)
        if any(callee(part) == "Send" for part in source.parts) or _leaves_graph(source):
            continue
        chosen = [name for name in dict.fromkeys(_targets(source)) if name and name not in fixed]
        chosen = [name for name in chosen if name in topology_index.nodes or name == END]
        if chosen and (others := also_run(topology_index, fixed, chosen)):
            yield beside_edge(topology_index, node, chosen, others)


def unknown_target(topology_index: TopologyIndex) -> Iterator[RuleMatch]:
    choosers: list[tuple[str, Router | None]] = [(node, None) for node in topology_index.nodes]
    choosers += [(router.source, router) for router in topology_index.topology.routers]
    for node, router in choosers:
        source = source_of(router.code) if router else node_source(topology_index, node)
        for name in () if _leaves_graph(source) else dict.fromkeys(_targets(source)):
            if name and name not in topology_index.nodes and name != END:
                yield not_a_node(topology_index, node, router, name)


def _with_jumps(topology_index: TopologyIndex) -> Topology:
    declared = {edge.source for edge in topology_index.topology.edges if edge.kind == "command"}
    jumps = []
    for name in START, *topology_index.nodes:
        targets: set[str | None] = set()
        for source in _sources(topology_index.nodes[name]) if name != START else ():
            own = source is node_source(topology_index, name)
            if _may_hide_a_jump(source):
                targets.add(None)
            elif own or _leaves_graph(source):
                targets.update(_targets(source))
        if name in declared:
            targets.discard(None)
        for router in routers_of(topology_index, name):
            source = source_of(router.code)
            targets.update(_targets(source))
            if "Send(" in source.file.text and _may_hide_a_jump(source):
                targets.add(None)
        # A misspelt target has a finding of its own.
        targets.update(
            [wording.nearest(t, topology_index.nodes) or t for t in targets if t and t != END]
        )
        anywhere = [*topology_index.nodes, END] if None in targets else filter(None, targets)
        jumps += [Edge(name, target, "command") for target in anywhere]
    return topology_index.topology._replace(edges=(*topology_index.topology.edges, *jumps))


def _sources(node: Node) -> Iterator[FunctionSource]:
    """The node's function, and those of its subgraph."""
    if not node.is_subgraph:
        yield source_of(node.code)
    for inner in node.subgraph.nodes if node.subgraph else ():
        yield from _sources(inner)


def _leaves_graph(source: FunctionSource) -> bool:
    return any(isinstance(part, ast.keyword) and part.arg == "graph" for part in source.parts)


def _targets(source: FunctionSource) -> Iterator[str | None]:
    """What each `goto` and `Send` names; None for a name that is computed."""
    for part in source.parts:
        if isinstance(part, ast.keyword) and part.arg == "goto":
            for target in source.outcomes(part.value):
                if callee(target) != "Send":
                    yield END if getattr(target, "id", None) == "END" else text_in(target)
        elif isinstance(part, ast.Call) and callee(part) == "Send":
            yield text_in(part.args[0]) if part.args else None


def _may_hide_a_jump(source: FunctionSource) -> bool:
    """Whether it returns what other code made, which could be a `Command` or a `Send`."""
    foreign = [
        part
        for value in source.returns
        for part in source.outcomes(value)
        if _is_made_elsewhere(source, part)
    ]
    imported = any(isinstance(p, ast.Call) and not source.file.helper(p) for p in foreign)
    return not source.function or imported or bool(foreign and _JUMPING.search(source.file.text))


def _is_made_elsewhere(source: FunctionSource, value: ast.expr) -> bool:
    match value:
        case ast.Call():
            name = callee(value) or "?"
            return not (name in COPIERS or name[0].isupper() or source.field_in(value))
        case ast.Name(name):
            return name != "END" and not source.is_state(value)
    return isinstance(value, ast.Subscript | ast.Attribute) and not source.field_in(value)
