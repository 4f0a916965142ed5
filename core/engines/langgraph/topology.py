"""The topology of a LangGraph graph, read from its builder.

`get_graph()` draws an undeclared route as an edge to END, and a join as ordinary edges.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.runnables import RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langgraph.graph.message import add_messages

from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.engines.langgraph.channels import ChannelMap
from graphdbg.core.prompts import prompt_of
from graphdbg.core.schemas import bare, default_texts, hints_of, schema_kind, type_name
from graphdbg.core.source import locate, tools_of
from graphdbg.core.topology import (
    END,
    ROOT,
    START,
    Code,
    Edge,
    Field,
    Join,
    Node,
    Router,
    Topology,
    View,
)

Subgraphs = Callable[[str], Topology | None]

_MIDDLEWARE_DECORATORS = "langchain.agents.middleware.types"


def topology_of(compiled: Any, channels: ChannelMap, subgraph: Subgraphs) -> Topology:
    names = [name for name in compiled.nodes if name != START]
    before, after = (
        tuple(names if "*" in marked else marked)
        for marked in (compiled.interrupt_before_nodes, compiled.interrupt_after_nodes)
    )
    nodes = tuple(_node(compiled, name, subgraph(name)) for name in names)
    topology = Topology(compiled.get_name(), nodes, interrupt_before=before, interrupt_after=after)
    if channels.functional:
        fields = [
            Field(f, type_name(channels.specs[c].ValueType)) for c, f in channels.fields.items()
        ]
        through = (Edge(START, names[0]), Edge(names[0], END))
        return topology._replace(
            name=names[0], edges=through, fields=tuple(fields), functional=True
        )
    builder = compiled.builder
    order = {name: place for place, name in enumerate([START, *names, END])}
    # The builder may have been added to since it was compiled.
    joins = tuple(
        Join(tuple(sources), target)
        for sources, target in sorted(builder.waiting_edges)
        if order.keys() >= {*sources, target}
    )
    edges = [e for e in _edges(builder, joins, order) if e.source in order and e.target in order]
    return topology._replace(
        edges=tuple(sorted(edges, key=lambda edge: order[edge.source])),
        routers=tuple(router for router in _routers(builder) if router.source in order),
        joins=joins,
        fields=tuple(_fields(builder)),
        schema=type_name(builder.state_schema),
        schema_kind=schema_kind(builder.state_schema),
    )


def unwrapped(runnable: Any) -> Any:
    """What `with_retry`, `with_config` or `with_fallbacks` was called on.

    The last passes attributes on, but raises for a method whose hints it cannot resolve.
    """
    while isinstance(runnable, RunnableBindingBase | RunnableWithFallbacks):
        runnable = (
            runnable.bound if isinstance(runnable, RunnableBindingBase) else runnable.runnable
        )
    return runnable


def function_of(runnable: Any) -> Any:
    runnable = unwrapped(runnable)
    function = getattr(runnable, "func", None) or getattr(runnable, "afunc", None) or runnable
    # Decorators such as `@before_model` hide the user's function in a method of their own.
    if inspect.ismethod(function) and function.__module__ == _MIDDLEWARE_DECORATORS:
        return inspect.getclosurevars(function).nonlocals.get("func", function)
    return function


def _code(runnable: Any) -> Code | None:
    return None if isinstance(runnable, private_api.Pregel) else locate(function_of(runnable))


def _node(compiled: Any, name: str, subgraph: Topology | None) -> Node:
    action = compiled.nodes[name].bound
    node = Node(name, _code(action), None, subgraph, isinstance(action, private_api.Pregel))
    node = node._replace(tools=tools_of(unwrapped(action)), prompt=prompt_of(unwrapped(action)))
    if not hasattr(compiled, "builder"):
        return node
    spec = compiled.builder.nodes[name]
    return node._replace(
        view=_view(compiled.builder, spec.input_schema),
        deferred=spec.defer,
        handles_errors=getattr(spec, "is_error_handler", False),
    )


def _view(builder: Any, schema: Any) -> View:
    return View(type_name(schema), tuple(builder.schemas[schema]))


def _edges(builder: Any, joins: tuple[Join, ...], order: dict[str, int]) -> Iterator[Edge]:
    # They are a set, whose order changes from one process to the next.
    for source, target in sorted(builder.edges, key=lambda edge: order.get(edge[1], 0)):
        yield Edge(source, target)
    for join in joins:
        yield from (Edge(source, join.target, "join") for source in join.sources)
    for source, branches in builder.branches.items():
        for branch in branches.values():
            for result, target in (branch.ends or {}).items():
                yield Edge(source, target, "route", _label(result, target))
    for source, spec in builder.nodes.items():
        labels = spec.ends if isinstance(spec.ends, dict) else {}
        for target in spec.ends or ():
            yield Edge(source, target, "command", _label(labels.get(target) or target, target))


def _label(result: Any, target: str) -> str | None:
    return None if str(result) == target else str(result)


def router_schema(builder: Any, source: str, branch: Any) -> Any:
    """The schema through which a router reads the state."""
    node = builder.nodes.get(source)
    return branch.input_schema or (node.input_schema if node else builder.state_schema)


def _routers(builder: Any) -> Iterator[Router]:
    for source, branches in builder.branches.items():
        for name, branch in branches.items():
            labels = tuple(map(str, branch.ends)) if branch.ends else None
            view = _view(builder, router_schema(builder, source, branch))
            yield Router(source, name, labels, _code(branch.path), view)


def _fields(builder: Any) -> Iterator[Field]:
    types, merge_messages = field_types(builder), private_api.undecorated(add_messages)
    defaults = {
        name: text
        for schema in reversed(builder.schemas)
        for name, text in default_texts(schema).items()
    }
    for name, channel in builder.channels.items():
        reducer = getattr(channel, "operator", None) or getattr(channel, "reducer", None)
        if isinstance(channel, private_api.TranscriptChannel):
            reducer = add_messages
        plain = reducer.func if isinstance(reducer, functools.partial) else reducer
        if plain is add_messages or plain is merge_messages:
            reducer = plain = merge_messages
        messages = plain is merge_messages or plain is private_api.messages_delta_reducer
        code = reducer and locate(reducer)
        yield Field(name, type_name(types[name]), code, messages, defaults.get(name))
    for name in builder.managed:
        yield Field(name, type_name(types[name]), managed=True)


def field_types(builder: Any) -> dict[str, Any]:
    """The annotation of every field, managed ones too. The state's own schema has the last word."""
    types: dict[str, Any] = {}
    for schema in reversed(builder.schemas):
        types |= {ROOT: schema} if ROOT in builder.schemas[schema] else hints_of(schema)
    return {name: bare(types.get(name, Any)) for name in (*builder.channels, *builder.managed)}
