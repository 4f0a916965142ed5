"""Find the graphs, builders and graph factories in a module, and make a graph of one."""

from __future__ import annotations

import contextlib
import dis
import inspect
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

from graphdbg.core import wording
from graphdbg.core.attributes import stored_attributes
from graphdbg.core.debuggee.loading.outline import GRAPH_CALLS, GRAPH_MAKERS
from graphdbg.core.debuggee.runner import Runner
from graphdbg.core.engines import Engines
from graphdbg.core.engines.compiling import origin_of
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import LoadError
from graphdbg.core.values.objects import own_modules
from graphdbg.core.versions import annotations_of, signature_of

_RUNS = GRAPH_CALLS | {"input", "parse_args"}
_OPEN = contextlib.ExitStack()
"""A factory's resources stay open for as long as the process may run its graph."""


def candidates(module: ModuleType, engines: Engines, factories: bool = True) -> dict[str, Any]:
    """The outermost graphs or builders at module level; failing those, the graph factories.

    A builder is given as itself, and only if the module has no graph compiled from it.
    """
    values = dict(vars(module))
    builders = {name: value for name, value in values.items() if engines.is_builder(value)}
    graphs = {
        name: graph
        for name, value in values.items()
        if name not in builders and (graph := engines.adopt(value))
    }
    inner = [each for graph in graphs.values() for each in _subgraphs(graph)]
    compiled = {
        id(getattr(graph.compiled, "builder", None)) for graph in (*graphs.values(), *inner)
    }
    for name, builder in builders.items():
        if id(builder) not in compiled:
            try:
                graphs[name] = engines.adopt(builder)  # type: ignore[assignment]
            except Exception:
                if not graphs and len(builders) == 1:
                    raise
            else:
                inner += _subgraphs(graphs[name])
    nested = {_identity(graph) for graph in inner}
    outer = {
        graph: name for name, graph in reversed(graphs.items()) if _identity(graph) not in nested
    }
    found = {name: values[name] for name in reversed(outer.values())}
    makers = _factories(module) if factories else {}
    # A factory that uses the graphs at module level builds the graph around them.
    around = {
        name: f
        for name, f in makers.items()
        if found.keys() <= set(_names(inspect.unwrap(f).__code__))
    }
    if found and not (around and all(name in graphs and name not in builders for name in found)):
        return found
    return around or makers or _held(module, engines)


def outermost(graphs: Sequence[Graph]) -> list[Graph]:
    """Those that are no subgraph of another."""
    nested = {_identity(inner) for graph in graphs for inner in _subgraphs(graph)}
    return [graph for graph in graphs if _identity(graph) not in nested]


def named(module: ModuleType, name: str, address: str = "") -> Any:
    """A module's attribute, by a dotted name. `address` is how a langgraph.json gave it."""
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            public = [each for each in dir(found) if not each.startswith("_")]
            near = wording.nearest(part, public)
            advice = f"Correct {address}." if address else "Leave out `:name` to have it found."
            advice = f"Did you mean `{near}`?" if near else advice
            raise LoadError(f"The program defines no `{name}`. {advice}")
        found = getattr(found, part)
    return found


def build(
    name: str, value: Any, engines: Engines, runner: Runner, config: Mapping[str, Any]
) -> Graph:
    """Make a graph of a compiled graph, a builder, or a factory of any kind."""
    if graph := engines.adopt(value):
        return graph
    made = value
    # A context manager that a factory has returned is callable too, as a decorator.
    is_made = any(hasattr(value, name) for name in ("invoke", "__enter__", "__aenter__"))
    if callable(value) and not isinstance(value, type) and not is_made:
        made = value(**_factory_arguments(name, value, config))
    made = opened(made, runner)
    parts = made if isinstance(made, tuple) else [made]
    if graph := next(filter(None, map(engines.adopt, parts)), None):
        return graph
    kind = f"{'is of type' if made is value else 'returned'} {type(made).__name__}"
    kind = "is a class" if isinstance(value, type) else kind
    raise LoadError(f"`{name}` {kind}, not a graph or a graph builder.")


def opened(made: Any, runner: Runner) -> Any:
    """Await and enter what a factory returned."""
    if inspect.isawaitable(made):
        made = runner.wait_for(made)
        runner.keeps_loop = True
    runner.keeps_loop |= hasattr(made, "__aenter__")
    return entered(made, runner)


def entered(made: Any, runner: Runner) -> Any:
    """The value of a context manager of either kind. Anything else is given back."""
    if hasattr(made, "__aenter__"):
        value = runner.wait_for(made.__aenter__())
        _OPEN.callback(lambda: runner.wait_for(made.__aexit__(None, None, None)))
        return value
    return _OPEN.enter_context(made) if hasattr(made, "__enter__") else made


def close_factories() -> None:
    _OPEN.close()


def programs_copy(compiled: Any, engines: Engines) -> Graph | None:
    """A graph, or the copy of it that the program keeps, which has what `with_config` added."""
    values = [value for _, module in own_modules() for value in list(vars(module).values())]
    kept = [each for each in values if type(each) is type(compiled)]
    copies = [each for each in kept if origin_of(each) == origin_of(compiled)]
    is_kept = any(each is compiled for each in copies)
    return engines.adopt(copies[0] if copies and not is_kept else compiled)


def _held(module: ModuleType, engines: Engines) -> dict[str, Any]:
    """Graphs that are attributes of the module's own objects, as in `bot.graph`."""
    return {
        f"{name}.{attribute}": member
        for name, value in vars(module).items()
        if type(value).__module__ == module.__name__
        for attribute, member in stored_attributes(value).items()
        if engines.compiled(member)
    }


def _identity(graph: Graph) -> int:
    return id(getattr(graph.compiled, "builder", None) or graph)


def _subgraphs(graph: Graph) -> Iterator[Graph]:
    for node in graph.topology.nodes:
        if node.subgraph and (inner := graph.subgraph(node.name)):
            yield inner
            yield from _subgraphs(inner)


def _factories(module: ModuleType) -> dict[str, Any]:
    """Functions of the module that build a graph, return something, run none and need nothing."""
    own = {
        name: inner
        for name, value in vars(module).items()
        if type(value) is FunctionType or type(value).__name__ == "_lru_cache_wrapper"
        if type(inner := inspect.unwrap(value)) is FunctionType
        and inner.__globals__ is vars(module)
    }
    builders = {name for name, function in own.items() if _builds(function)}
    builders |= {
        n
        for n, f in own.items()
        if "compile" in f.__code__.co_names and builders & set(f.__code__.co_names)
    }
    plain = {
        name: own[name]
        for name in own
        if name in builders
        and not _RUNS.intersection(own[name].__code__.co_names)
        and _gives_a_value(own[name].__code__)
        and not _missing(own[name])
    }
    used = {name for maker, f in plain.items() for name in _names(f.__code__) if name != maker}
    return {name: vars(module)[name] for name in plain if name not in used}


def _builds(function: FunctionType) -> bool:
    names, returns = set(function.__code__.co_names), str(annotations_of(function).get("return"))
    compiles = "compile" in names and "re" not in names and "graph" in function.__name__
    return bool(GRAPH_MAKERS & names) or compiles or "StateGraph" in returns or "Pregel" in returns


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _gives_a_value(code: CodeType) -> bool:
    if code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
        return True
    steps = list(dis.get_instructions(code))
    return any(
        step.opname == "RETURN_VALUE" and before.opname != "LOAD_CONST"
        for before, step in pairwise(steps)
    )


def _is_config(parameter: inspect.Parameter) -> bool:
    needed = parameter.default is parameter.empty
    return "RunnableConfig" in str(parameter.annotation) or (needed and parameter.name == "config")


def _missing(factory: Any) -> list[str]:
    return [
        name
        for name, parameter in signature_of(factory).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and not _is_config(parameter)
    ]


def _factory_arguments(name: str, factory: Any, config: Mapping[str, Any]) -> dict[str, Any]:
    parameters = signature_of(factory).parameters
    missing = _missing(factory)
    # A lone parameter with a config's usual name gets the config.
    lone = len(parameters) == 1
    if missing and not (lone and missing[0].strip("_") in ("", "c", "cfg", "conf", "config")):
        raise LoadError(
            f"`{name}` needs {wording.listing(missing)}, which graphdbg cannot supply. Name a"
            " function that takes nothing or only a config."
        )
    given = {"configurable": {}, **config}
    return {
        key: given
        for key, parameter in parameters.items()
        if key in missing or _is_config(parameter)
    }
