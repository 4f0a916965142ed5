"""Rules for a router, `Command` or `Send` that does not lead where it says."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator

from graphdbg.core import wording
from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch, node_source
from graphdbg.core.analysis.findings.function_source import FunctionSource, SourceLine, source_of
from graphdbg.core.events import Routed, TaskFinished
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.topology import END, START, Router
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import kind_of, text_of
from graphdbg.core.wording import code, listing


def not_in_map(context: RuleContext) -> Iterator[RuleMatch]:
    for routes in context.progress.routes.values():
        for route in routes:
            router = context.router(route.node, route.router)
            if route.choices is None and router.labels is not None:
                results = _results(route)
                result = next((each for each in results if each not in router.labels), results[0])
                message = wording.not_in_map(route.node, route.router, result, router.labels)
                where = _line_naming(source_of(router.code), result)
                yield RuleMatch(f"{route.node}:{route.router}", message, _nodes(route.node), where)


def unknown_target(context: RuleContext) -> Iterator[RuleMatch]:
    topology_index, nodes = context.topology_index, context.topology_index.nodes
    for done in context.progress.finished.values():
        for choice in done.goto:
            if choice.node not in nodes and choice.node != END:
                yield not_a_node(topology_index, done.node, None, choice.node)
    for routes in context.progress.routes.values():
        for route in routes:
            for choice in route.choices or ():
                if choice.node not in nodes and choice.node != END:
                    router = context.router(route.node, route.router)
                    yield not_a_node(topology_index, route.node, router, choice.node)
            if (
                route.choices is None
                and not (router := context.router(route.node, route.router)).labels
            ):
                unknown = [result for result in _results(route) if result not in (*nodes, END)]
                yield from (
                    not_a_node(topology_index, route.node, router, name) for name in unknown[:1]
                )


@functools.lru_cache(maxsize=256)
def not_a_node(
    topology_index: TopologyIndex, node: str, router: Router | None, target: str
) -> RuleMatch:
    message = wording.unknown_target(router.name if router else node, target, topology_index.nodes)
    if router:
        message = f"After {code(node)}, the router {message}"
    source = source_of(router.code) if router else node_source(topology_index, node)
    return RuleMatch(f"{node}:{target}", message, _nodes(node), _line_naming(source, target))


def _results(route: Routed) -> list[str]:
    """What a router returned, as text."""
    several = kind_of(route.result) in ("list", "tuple") and route.result.size
    results = route.result.flat() if several else [route.result]
    return [text_of(result) or brief(result) for result in results]


def _line_naming(source: FunctionSource, result: str) -> SourceLine:
    if result == END:
        return source.find(lambda part: isinstance(part, ast.Name) and part.id == "END")
    return source.mention(result)


def _nodes(node: str) -> tuple[str, ...]:
    return () if node == START else (node,)


def goto_beside_edge(context: RuleContext) -> Iterator[RuleMatch]:
    for done in context.progress.finished.values():
        # For a task that was cached, `goto` holds its routers' choices too.
        if done.goto and done.seconds is not None:
            yield from _beside(context, done)


def _beside(context: RuleContext, done: TaskFinished) -> Iterator[RuleMatch]:
    topology_index = context.topology_index
    chosen = [
        name
        for name in {c.node: None for c in done.goto}
        if name in topology_index.nodes or name == END
    ]
    routes = context.progress.routes.get(done.task, ())
    routed = [choice.node for route in routes for choice in route.choices or ()]
    fixed = also_run(topology_index, topology_index.fixed.get(done.node, []), chosen)
    if chosen and (others := fixed or also_run(topology_index, routed, chosen)):
        # A fan-out beside an edge, or a goto beside a router, may well be meant.
        certain = bool(fixed) and not all(choice.sent for choice in done.goto)
        yield beside_edge(topology_index, done.node, chosen, others)._replace(certain=certain)


def also_run(topology_index: TopologyIndex, targets: list[str], chosen: list[str]) -> list[str]:
    """The targets that run though they were not chosen. A deferred one is there to come last."""
    return [
        name
        for name in dict.fromkeys(targets)
        if name not in chosen
        and name in topology_index.nodes
        and not topology_index.nodes[name].deferred
    ]


def beside_edge(
    topology_index: TopologyIndex, node: str, chosen: list[str], others: list[str]
) -> RuleMatch:
    message = (
        f"{code(node)} goes to {listing(chosen)} by `Command(goto=...)`, but its edge to "
        f"{listing(others)} is followed as well: `goto` adds a destination and removes none. "
        "Remove the edge, and choose every route with `goto`."
    )
    return RuleMatch(
        node, message, (node, *others), node_source(topology_index, node).mention("goto")
    )
