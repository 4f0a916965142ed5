"""Choices of the next node that did not do what they say."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator

from graphdbg.core import wording
from graphdbg.core.debug.findings.scene import Clue, Scene, node_source
from graphdbg.core.debug.findings.source import Source, Spot, source_of
from graphdbg.core.events import Routed, TaskFinished
from graphdbg.core.recording.causes import Wiring
from graphdbg.core.recording.display import brief
from graphdbg.core.recording.values import kind_of, text_of
from graphdbg.core.topology import END, START, Router
from graphdbg.core.wording import code, listing


def not_in_map(scene: Scene) -> Iterator[Clue]:
    for routes in scene.progress.routes.values():
        for route in routes:
            router = scene.router(route.node, route.router)
            if route.choices is None and router.labels is not None:
                results = _results(route)
                result = next((each for each in results if each not in router.labels), results[0])
                message = wording.not_in_map(route.node, route.router, result, router.labels)
                spot = _naming(source_of(router.code), result)
                yield Clue(f"{route.node}:{route.router}", message, _nodes(route.node), spot)


def unknown_target(scene: Scene) -> Iterator[Clue]:
    wiring, nodes = scene.wiring, scene.wiring.nodes
    for done in scene.progress.finished.values():
        for choice in done.goto:
            if choice.node not in nodes and choice.node != END:
                yield not_a_node(wiring, done.node, None, choice.node)
    for routes in scene.progress.routes.values():
        for route in routes:
            for choice in route.choices or ():
                if choice.node not in nodes and choice.node != END:
                    router = scene.router(route.node, route.router)
                    yield not_a_node(wiring, route.node, router, choice.node)
            if (
                route.choices is None
                and not (router := scene.router(route.node, route.router)).labels
            ):
                strays = [result for result in _results(route) if result not in (*nodes, END)]
                yield from (not_a_node(wiring, route.node, router, name) for name in strays[:1])


@functools.lru_cache(maxsize=256)
def not_a_node(wiring: Wiring, node: str, router: Router | None, target: str) -> Clue:
    message = wording.unknown_target(router.name if router else node, target, wiring.nodes)
    if router:
        message = f"After {code(node)}, the router {message}"
    source = source_of(router.code) if router else node_source(wiring, node)
    return Clue(f"{node}:{target}", message, _nodes(node), _naming(source, target))


def _results(route: Routed) -> list[str]:
    """What a router returned, as text."""
    several = kind_of(route.result) in ("list", "tuple") and route.result.size
    results = route.result.flat() if several else [route.result]
    return [text_of(result) or brief(result) for result in results]


def _naming(source: Source, result: str) -> Spot:
    if result == END:
        return source.find(lambda part: isinstance(part, ast.Name) and part.id == "END")
    return source.mention(result)


def _nodes(node: str) -> tuple[str, ...]:
    return () if node == START else (node,)


def goto_beside_edge(scene: Scene) -> Iterator[Clue]:
    for done in scene.progress.finished.values():
        # For a task that was cached, `goto` holds its routers' choices too.
        if done.goto and done.seconds is not None:
            yield from _beside(scene, done)


def _beside(scene: Scene, done: TaskFinished) -> Iterator[Clue]:
    wiring = scene.wiring
    chosen = [
        name for name in {c.node: None for c in done.goto} if name in wiring.nodes or name == END
    ]
    routes = scene.progress.routes.get(done.task, ())
    routed = [choice.node for route in routes for choice in route.choices or ()]
    fixed = also_run(wiring, wiring.fixed.get(done.node, []), chosen)
    if chosen and (others := fixed or also_run(wiring, routed, chosen)):
        # A fan-out beside an edge, or a goto beside a router, may well be meant.
        certain = bool(fixed) and not all(choice.sent for choice in done.goto)
        yield beside_edge(wiring, done.node, chosen, others)._replace(certain=certain)


def also_run(wiring: Wiring, targets: list[str], chosen: list[str]) -> list[str]:
    """The targets that run though they were not chosen. A deferred one is there to come last."""
    return [
        name
        for name in dict.fromkeys(targets)
        if name not in chosen and name in wiring.nodes and not wiring.nodes[name].deferred
    ]


def beside_edge(wiring: Wiring, node: str, chosen: list[str], others: list[str]) -> Clue:
    message = (
        f"{code(node)} goes to {listing(chosen)} by `Command(goto=...)`, but its edge to "
        f"{listing(others)} is followed as well: `goto` adds a destination and removes none. "
        "Remove the edge, and choose every route with `goto`."
    )
    return Clue(node, message, (node, *others), node_source(wiring, node).mention("goto"))
