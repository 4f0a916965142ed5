"""The topology of one of the runtime's own graphs, and the subgraphs that its nodes name."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any

from graphdbg.core import topology
from graphdbg.core.prompts import prompt_of
from graphdbg.core.runtime.building.program import Node, Program
from graphdbg.core.runtime.building.state import FieldSpec, View
from graphdbg.core.runtime.messages import is_add_messages
from graphdbg.core.schemas import default_texts, type_name
from graphdbg.core.source import locate, tools_of
from graphdbg.core.topology import END, START, Edge, Topology

if TYPE_CHECKING:
    from graphdbg.core.runtime.graph import CompiledStateGraph


def outline(program: Program) -> Topology:
    """Only what the structural checks need, which is quick to find."""
    order = {name: place for place, name in enumerate([*program.nodes, END])}
    edges = [Edge(*ends) for ends in sorted(program.edges, key=lambda ends: order[ends[1]])]
    joins = tuple(sorted(program.joins.values()))
    for join in joins:
        edges += [Edge(source, join.target, "join") for source in join.sources]
    routers = []
    for source, node in program.nodes.items():
        for router in node.routers:
            routes = [(str(label), target) for label, target in (router.path_map or {}).items()]
            edges += [Edge(source, to, "route", None if by == to else by) for by, to in routes]
            routers.append(topology.Router(source, router.name, tuple(dict(routes)) or None))
        declared = node.spec.destinations.items()
        edges += [Edge(source, to, "command", None if by == to else by) for to, by in declared]
    return Topology(
        "",
        tuple(topology.Node(name) for name in program.names),
        tuple(sorted(dict.fromkeys(edges), key=lambda edge: order[edge.source])),
        tuple(routers),
        joins,
    )


def describe(graph: CompiledStateGraph) -> Topology:
    program = graph.program
    plain = outline(program)
    routers = [router for node in program.nodes.values() for router in node.routers]
    defaults = default_texts(program.schema.schema)
    return plain._replace(
        name=graph.name,
        nodes=tuple(_node(program.nodes[name], graph) for name in program.names),
        routers=tuple(
            shown._replace(code=locate(router.action.written), view=_view(router.view))
            for shown, router in zip(plain.routers, routers, strict=True)
        ),
        fields=tuple(
            _field(name, spec, defaults.get(name)) for name, spec in program.state.fields.items()
        ),
        schema=program.schema.name,
        schema_kind=program.schema.kind,
        interrupt_before=_pauses(graph.interrupt_before_nodes, program),
        interrupt_after=_pauses(graph.interrupt_after_nodes, program),
    )


def find_subgraphs(graph: CompiledStateGraph) -> dict[str, CompiledStateGraph]:
    """The graph that each node is, or that its function names.

    Only graphs that were compiled earlier count, so that none can contain itself.
    """
    found = {}
    for name, node in graph.program.nodes.items():
        if name != START and node.spec.action:
            for candidate in _referenced(node.spec.action.written):
                if (
                    type(candidate) is type(graph)
                    and candidate.program.serial < graph.program.serial
                ):
                    found[name] = candidate
                    break
    return found


def _referenced(action: Any) -> Iterator[Any]:
    """The action, what it has bound, the variables that its code names, and their attributes."""
    yield action
    while isinstance(action, functools.partial):
        yield from (*action.args, *action.keywords.values())
        action = action.func
    if type(action).__name__ == "RunnableSequence":
        yield from action.steps
    method = action if inspect.isroutine(action) else getattr(action, "__call__", None)  # noqa: B004
    function = inspect.unwrap(getattr(method, "__func__", method))  # type: ignore[arg-type]
    if not inspect.isfunction(function):
        return
    names = list(dict.fromkeys(_names_in(function.__code__)))
    values = [getattr(method, "__self__", None), *(function.__defaults__ or ())]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):
            values.append(cell.cell_contents)
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    yield from values
    for value in values:
        if hasattr(type(value), "__dict__") and type(value).__dictoffset__:
            yield from (inspect.getattr_static(value, name, None) for name in names)


def _names_in(code: CodeType) -> Iterable[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _node(node: Node, graph: CompiledStateGraph) -> topology.Node:
    action, subgraph = node.spec.action, graph.subgraphs.get(node.name)
    assert action
    is_subgraph = subgraph is action.given
    return topology.Node(
        node.name,
        None if is_subgraph else locate(action.written),
        _view(node.spec.view),
        subgraph.topology if subgraph else None,
        is_subgraph,
        node.spec.defer,
        tools=tools_of(action.given),
        prompt=prompt_of(action.given),
    )


def _view(view: View) -> topology.View:
    return topology.View(view.name, tuple(view.fields))


def _field(name: str, spec: FieldSpec, default: str | None) -> topology.Field:
    return topology.Field(
        name,
        type_name(spec.annotation),
        locate(spec.reducer) if spec.reducer else None,
        is_add_messages(spec.reducer),
        default,
        spec.managed is not None,
    )


def _pauses(names: Sequence[str], program: Program) -> tuple[str, ...]:
    return tuple(program.names if names == "*" else names)
