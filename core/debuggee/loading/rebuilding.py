"""Build a recorded run's graph again, by slices of the functions that built it."""

from __future__ import annotations

import ast
import contextlib
import gc
import importlib
import inspect
import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from types import FunctionType, SimpleNamespace
from typing import Any

from graphdbg.core import wording
from graphdbg.core.debuggee.graphs import node_names
from graphdbg.core.debuggee.identity import Compilations
from graphdbg.core.debuggee.loading import discovery, slices
from graphdbg.core.debuggee.loading.loader import Loader
from graphdbg.core.debuggee.loading.messages import say
from graphdbg.core.debuggee.loading.outline import names_used
from graphdbg.core.debuggee.loading.slices import Function
from graphdbg.core.debuggee.loading.web_app import is_web_app
from graphdbg.core.debuggee.runner import Runner
from graphdbg.core.engines import Engines
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import LoadError, Refused
from graphdbg.core.events import BuildingStep
from graphdbg.core.topology import Topology
from graphdbg.core.values.restore import RestoreError, restore
from graphdbg.core.values.scrubbing import masks_in
from graphdbg.core.versions import signature_of

ADVICE = (
    "To get the graph another way, name a function that takes nothing and returns it:"
    " `reload app.py:NAME`, or --program app.py:NAME."
)
_EMPTY = inspect.Parameter.empty


class Rebuilder:
    """Builds graphs in a program that has been loaded. It runs the program's code."""

    def __init__(
        self, loader: Loader, engines: Engines, runner: Runner, compilations: Compilations
    ) -> None:
        self._loader, self._engines, self._runner = loader, engines, runner
        self._compilations = compilations
        self.request = SimpleNamespace(app=None, state=SimpleNamespace())
        """It stands in for a web request."""
        self._built: dict[tuple[BuildingStep, ...], Graph] = {}

    def find(self, address: str) -> Any:
        """A module, or one's `module:name`."""
        name, _, member = address.partition(":")
        module = self._loader.module if name == "__main__" else sys.modules.get(name)
        module = module or importlib.import_module(name)
        found = None
        with contextlib.suppress(LoadError):
            found = discovery.named(module, member) if member else module
        if found is None:
            raise Refused(f"The run used {address}, which loading does not make. {ADVICE}")
        return found

    def graph(
        self, steps: Sequence[BuildingStep], recorded: Topology, config: Mapping[str, Any]
    ) -> Graph | None:
        key = () if any(step.values for step in steps) else tuple(steps)
        if key in self._built:
            return self._built[key]
        before = len(self._compilations.all)
        building = _Building(self.find, self._runner, self._request_with_app, config)
        try:
            made = building.run(steps)
        finally:
            self._compilations.rebuilt.update(map(id, new := self._compilations.all[before:]))
        graphs = map(self._engines.compiled, [made, *(each.compiled for each in reversed(new))])
        names = node_names(recorded)
        alike = [each for each in graphs if each and names & node_names(each.topology)]
        graph = max(alike, key=lambda each: len(names & node_names(each.topology)), default=None)
        if building.recorded:
            say(f"The graph is built with {wording.listing(building.recorded)} as recorded.")
        if graph and key and not building.has_used_config:
            self._built[key] = graph
        return graph

    def _request_with_app(self) -> Any:
        """A server that is debugged has started its application by itself."""
        if self.request.app is None:
            apps = [
                each for each in gc.get_objects() if is_web_app(each) and hasattr(each, "state")
            ]
            self.request.app = apps[0] if len(apps) == 1 else None
        return self.request


class _Building:
    """One building of a graph. What it opens stays open until the user quits."""

    def __init__(
        self,
        find: Callable[[str], Any],
        runner: Runner,
        request: Callable[[], Any],
        config: Mapping[str, Any],
    ) -> None:
        self._find, self._runner, self._request, self._config = find, runner, request, config
        self.has_used_config = False
        self.recorded: list[str] = []
        """The variables that got their recorded values."""

    def run(
        self,
        steps: Sequence[BuildingStep],
        inner: Function | None = None,
        wanted: Sequence[str] = (),
    ) -> Any:
        """The first step's goal; or the `wanted` arguments that it gives to an `inner` function."""
        step, names = steps[0], vars(self._find(steps[0].module))
        function, goal = _located(step, names["__file__"])
        given = self._given(step)
        part = slices.whole(function)
        if goal:
            value = slices.value_of(function, goal, inner, frozenset(wanted))
            part = slices.slice_to(function, goal, value, frozenset(given))
        given = _closure(step, names, part.needs) | given
        lacking = [n for n in slices.parameters_of(function) if n in part.needs and n not in given]
        if function.name == "__init__" and "self" in lacking:
            owner = self._find(f"{step.module}:{step.function.rpartition('.')[0]}")
            given[lacking.pop(0)] = object.__new__(owner)
        if lacking and steps[1:]:
            given |= self.run(steps[1:], function, lacking)
        for name in lacking:
            if name not in given:
                given[name] = self._stand_in(step.function, _parameter(function, name, names))
        return self._call(part.compiled(names, given), given)

    def _given(self, step: BuildingStep) -> dict[str, Any]:
        try:
            values = restore(step.values, imports=True) or {}
        except RestoreError as error:
            raise Refused(
                f"`{step.function}` cannot be given what it had: {error}. {ADVICE}"
            ) from None
        self.recorded += [_spelled(path) for path in values]
        if secret := [_spelled(path) for path, value in values.items() if masks_in(repr(value))]:
            raise Refused(
                f"`{step.function}` builds the graph from a secret, {wording.listing(secret)},"
                f" which a recording does not keep. {ADVICE}"
            )
        values |= {path: self._find(place) for path, place in step.globals}
        given: dict[str, Any] = {}
        for path in sorted(values, key=len):
            holder = given
            for key, following in pairwise(path):
                empty: Any = SimpleNamespace() if following.startswith(".") else {}
                member = holder.setdefault(key.removeprefix("."), empty)
                holder = member if type(member) is dict else vars(member)
            holder[path[-1].removeprefix(".")] = values[path]
        return given

    def _stand_in(self, function: str, parameter: inspect.Parameter) -> Any:
        """What a web framework would give a parameter, where that takes no request."""
        marks = [parameter.default, *typing.get_args(parameter.annotation)[1:]]
        if provider := next(filter(None, (getattr(m, "dependency", None) for m in marks)), None):
            parameters = signature_of(provider).parameters.values()
            return self._call(provider, {p.name: self._stand_in(function, p) for p in parameters})
        if parameter.name in ("request", "websocket") or "Request" in _bases(parameter.annotation):
            return self._request()
        if parameter.name == "config":
            self.has_used_config = True
            return {"configurable": {}, **self._config}
        if parameter.default is _EMPTY or "FieldInfo" in _bases(type(parameter.default)):
            raise Refused(
                f"`{function}` builds the graph from `{parameter.name}`, which was not recorded"
                f" and cannot be made again. {ADVICE}"
            )
        return parameter.default

    def _call(self, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
        if inspect.isasyncgenfunction(function):
            function = contextlib.asynccontextmanager(function)
        elif inspect.isgeneratorfunction(function):
            function = contextlib.contextmanager(function)
        elif not inspect.iscoroutinefunction(function):
            return function(**arguments)
        made = function(**arguments)
        if inspect.isawaitable(made):
            return self._runner.wait_for(made)
        return discovery.entered(made, self._runner)


def _located(step: BuildingStep, file: str) -> tuple[Function, ast.expr | None]:
    for function in slices.functions_named(file, step.function):
        if not step.goal:
            return function, None
        if goals := slices.namesakes(function, step.goal):
            return function, goals[min(step.ordinal, len(goals) - 1)]
    call = f", by calling `{step.goal}`" if step.goal else ""
    raise Refused(f"`{step.function}` built the graph{call}. {file} no longer has that. {ADVICE}")


def _closure(step: BuildingStep, names: dict[str, Any], needs: set[str]) -> dict[str, Any]:
    """The variables that a handler has from the factory which defined it."""
    for each in gc.get_objects() if "<locals>" in step.function else ():
        is_near = type(each) is FunctionType and each.__globals__ is names
        if is_near and each.__code__.co_qualname == step.function and each.__closure__:
            cells = zip(each.__code__.co_freevars, each.__closure__, strict=True)
            return {name: cell.cell_contents for name, cell in cells if name in needs}
    return {}


def _parameter(function: Function, name: str, names: dict[str, Any]) -> inspect.Parameter:
    given = function.args
    defaults = dict(
        zip([*given.posonlyargs, *given.args][::-1], given.defaults[::-1], strict=False)
    )
    defaults |= {a: d for a, d in zip(given.kwonlyargs, given.kw_defaults, strict=True) if d}
    declared = next(each for each in ast.walk(given) if getattr(each, "arg", "") == name)
    assert isinstance(declared, ast.arg)

    def value(source: ast.expr | None) -> Any:
        if source is None or names_used(source) - names.keys() - names["__builtins__"].keys():
            return _EMPTY
        return eval(ast.unparse(source), names)

    kind = inspect.Parameter.KEYWORD_ONLY
    default, annotation = value(defaults.get(declared)), value(declared.annotation)
    return inspect.Parameter(name, kind, default=default, annotation=annotation)


def _bases(kind: Any) -> list[str]:
    return [each.__name__ for each in getattr(kind, "__mro__", ())]


def _spelled(path: Sequence[str]) -> str:
    return path[0] + "".join(key if key.startswith(".") else f"[{key!r}]" for key in path[1:])
