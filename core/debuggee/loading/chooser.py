"""Decide which of a loaded program's graphs to debug, and how to call it."""

from __future__ import annotations

import queue
from collections.abc import Mapping
from typing import Any

from graphdbg.core.debuggee.host import Host
from graphdbg.core.debuggee.loading import discovery
from graphdbg.core.debuggee.loading.loader import Loader
from graphdbg.core.debuggee.loading.messages import say
from graphdbg.core.debuggee.loading.project import ServedProject
from graphdbg.core.debuggee.runner import UNWATCHED
from graphdbg.core.engines import Engines
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import LoadError, Refused
from graphdbg.core.protocol import Choices
from graphdbg.core.recording.failures import describe_failure, format_failure
from graphdbg.core.tap import Call


class GraphChooser:
    """Finds the graph in a program that has been imported, halted or run to its end."""

    def __init__(
        self, host: Host, engines: Engines, loader: Loader, answers: queue.SimpleQueue[str]
    ) -> None:
        """`answers` brings the user's pick whenever there are several."""
        self._host, self._engines, self._loader, self._answers = host, engines, loader, answers
        self._sources: dict[Graph, tuple[str, Any]] = {}
        """The name and value that each graph was built from, unless the script called it."""
        self._served: ServedProject | None = None
        self._is_unused = False
        """The chosen graph was built for a run that has yet to start."""
        if loader.program.project:
            self._served = ServedProject(loader.program, engines, host.runner)
            for warning in self._served.warnings():
                say(warning)

    def offered(self, *, final: bool, factories: bool = True) -> dict[str, Any]:
        """What a graph could be made of. With `final`, a name that is missing is an error."""
        module, name = self._loader.module, self._loader.program.name
        if module is None:
            return {}
        if name:
            is_there = final or hasattr(module, name.partition(".")[0])
            return {name: discovery.named(module, name)} if is_there else {}
        found = discovery.candidates(module, self._engines, factories)
        return self._compiled_elsewhere(found) or found

    def has_only_builders(self, offered: Mapping[str, Any]) -> bool:
        """A builder lacks the checkpointer and the interrupts that its script compiles it with."""
        is_named = self._loader.program.name is not None
        return not is_named and all(map(self._engines.is_builder, offered.values()))

    def choose(
        self, offered: Mapping[str, Any], called: tuple[Graph, Call] | None
    ) -> list[tuple[Graph, Call]]:
        """The graph to debug, then the program's others, which a recorded run may belong to."""
        host, launch = self._host, self._host.launch
        call = host.with_settings(called[1] if called else Call())
        if called and not self._loader.program.name:
            chosen = [(called[0], call)]
        else:
            names = list(offered)
            names = names if launch.continues else [ask(names, host, self._answers)]
            will_run = launch.continues or launch.input is not None or launch.thread is not None
            to_run = will_run or not (launch.console or launch.graph_only)
            chosen = [self._build(name, offered[name], call, to_run) for name in names]
            self._is_unused = to_run and not (launch.continues or launch.thread)
        others = filter(None, map(self._engines.adopt, offered.values()))
        return [*chosen, *((graph, call) for graph in others if not self._served)]

    def prepare(self, graph: Graph, call: Call, has_new_settings: bool) -> tuple[Graph, Call]:
        """Implements `GraphRegistry.prepare`. A server asks a factory again for every run."""
        is_ready, self._is_unused = self._is_unused and not has_new_settings, False
        if is_ready or graph not in self._sources or not (self._served or has_new_settings):
            return graph, call
        name, value = self._sources[graph]
        if not self._served and self._engines.adopt(value):
            return graph, call
        try:
            return self._host.at_home(lambda: self._build(name, value, call, True))
        except LoadError as error:
            raise Refused(str(error)) from None
        except Exception as error:
            failure = format_failure(describe_failure(error))
            raise Refused(f"`{name}` could not build the graph.\n{failure}") from None

    def _build(self, name: str, value: Any, call: Call, to_run: bool) -> tuple[Graph, Call]:
        token = UNWATCHED.set(True)
        try:
            if self._served:
                graph, call = self._served.build(name, value, call, to_run=to_run)
            else:
                runner = self._host.runner
                graph = discovery.build(name, value, self._engines, runner, call.config or {})
        finally:
            UNWATCHED.reset(token)
        self._sources[graph] = name, value
        return graph, call

    def _compiled_elsewhere(self, found: Mapping[str, Any]) -> dict[str, Any]:
        """Graphs that the script compiled in a function, or in a module that it imported.

        They have the options that it chose, so they come before a builder or a factory.
        """
        registry, engines = self._host.registry, self._engines
        named = {n: graph for n, value in found.items() if (graph := engines.compiled(value))}
        if found and not self._loader.is_main:
            return {}
        made = {
            id(each.compiled.builder): (each.variable, graph)
            for each in registry.compilations.all
            if each.identity.place and (graph := engines.adopt(each.compiled))
        }
        if named:
            shown = {id(each) for each in vars(self._loader.module).values()}
            later = {
                name: made[key][1].compiled
                for name, graph in named.items()
                if (key := id(getattr(graph.compiled, "builder", None))) in made
                and id(made[key][1].compiled) not in shown
                and registry.compilations.of(made[key][1]) is not registry.compilations.of(graph)
            }
            return {**found, **later}
        outer = discovery.outermost([graph for _, graph in made.values()])
        builders = {id(value) for value in found.values() if engines.is_builder(value)}
        if builders - made.keys():
            return {}  # What has been compiled so far may be only the subgraphs of that one.
        return {name: graph.compiled for name, graph in made.values() if graph in outer}


def ask(names: list[str], host: Host, answers: queue.SimpleQueue[str]) -> str:
    """The only name, or the user's pick."""
    if len(names) == 1:
        return names[0]
    host.notify(Choices(tuple(names)))
    return answers.get()
