"""The libraries that can run a program, behind one interface."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from graphdbg.core.clock import use_asyncio_for_uvloop
from graphdbg.core.engines.compiling import watch_compiles
from graphdbg.core.engines.interface import Engine, EngineError, Graph
from graphdbg.core.engines.isolation import Isolation
from graphdbg.core.faults import OnFault, raise_again
from graphdbg.core.imports import after_import, cancel_after_import
from graphdbg.core.tap import Call, Tap

GraphWatcher = Callable[[Graph, Call], Tap | None]


class Engines:
    """The engines of a process. Each attaches only once the program imports its library."""

    def __init__(
        self,
        watcher: GraphWatcher,
        is_debugging: Callable[[], bool] | None = lambda: True,
        *,
        owns_process: bool = False,
        on_fault: OnFault = raise_again,
    ) -> None:
        """The last three are described in `Isolation`. With no `is_debugging`, they only listen."""
        self.attached: list[Engine] = []
        self._watcher = watcher
        self._isolation = Isolation(
            is_debugging or bool, owns_process, is_debugging is None, on_fault
        )
        self.on_compile: Callable[[Any], None] | None = None
        """Gets each graph that is compiled, if it is set before `install`."""

    def install(self, choice: str) -> None:
        """Decide what `import langgraph` means in this process."""
        installed = is_installed("langgraph.graph")
        if choice == "langgraph" and not installed:
            raise EngineError(
                f"LangGraph is not installed for {sys.executable}. Install it there, name another"
                " interpreter with --python, or use --engine native."
            )
        if self._isolation.owns_process:
            self._prepare_process()
        self.attach_native()
        if choice == "native" or not installed:
            from graphdbg.core.engines.aliases import install_aliases

            install_aliases()
        else:
            after_import("langgraph", self.attach_langgraph)

    def _prepare_process(self) -> None:
        """The program may make these before it imports a graph library."""
        from graphdbg.core.engines import sqlite_connections

        sqlite_connections.watch(self._isolation.is_debugging, ExitStack())
        after_import("uvloop", use_asyncio_for_uvloop)

    def uninstall(self) -> None:
        cancel_after_import("langgraph", self.attach_langgraph)
        while self.attached:
            self.attached.pop().detach()

    def attach_native(self) -> None:
        from graphdbg.core.engines.native.engine import NativeEngine

        self._attach(NativeEngine())

    def attach_langgraph(self, _: ModuleType | None = None) -> None:
        from graphdbg.core.engines.langgraph import LangGraphEngine

        self._attach(LangGraphEngine())

    def adopt(self, candidate: object) -> Graph | None:
        return next(filter(None, (engine.adopt(candidate) for engine in self.attached)), None)

    def compiled(self, candidate: object) -> Graph | None:
        """As `adopt`, but a builder is left alone: it may be only half built."""
        return None if self.is_builder(candidate) else self.adopt(candidate)

    def is_builder(self, candidate: object) -> bool:
        return any(engine.is_builder(candidate) for engine in self.attached)

    def _attach(self, engine: Engine) -> None:
        def watch(compiled: Any, call: Call) -> Tap | None:
            try:
                graph = engine.adopt(compiled)
                tap = self._watcher(graph, call) if graph else None
            except Exception as error:
                self._isolation.on_fault(error)
                return None
            if tap and tap.controller:
                tap.controller.clock.drive_running_loop()
            return tap

        engine.attach(watch, self._isolation)
        self.attached.append(engine)
        if self.on_compile:
            watch_compiles(engine.name, self.on_compile)


def is_installed(module: str) -> bool:
    """Imports nothing, not even the package that holds the module."""
    package, _, name = module.partition(".")
    spec = importlib.util.find_spec(package)
    folders = list(spec.submodule_search_locations or ()) if spec else []
    return importlib.machinery.PathFinder.find_spec(name, folders) is not None


def describe_engine(engine: Engine) -> tuple[str, str]:
    """Its name, and a title that says so if it stands in for LangGraph."""
    stands_in = engine.name == "native" and "graphdbg.core.engines.aliases" in sys.modules
    suffix = " as LangGraph drop-in" if stands_in and "langgraph" in sys.modules else ""
    return engine.name, engine.title + suffix
