"""Come by a run's graph as the process did that `graphdbg record` recorded."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import os
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphdbg.core.debuggee.graphs import node_names
from graphdbg.core.debuggee.identity import Compilation, Compilations, GraphIdentity
from graphdbg.core.debuggee.loading import discovery, web_app
from graphdbg.core.debuggee.loading.loader import Loader
from graphdbg.core.debuggee.loading.messages import say
from graphdbg.core.debuggee.loading.own_files import is_own
from graphdbg.core.debuggee.loading.rebuilding import Rebuilder
from graphdbg.core.debuggee.runner import Runner
from graphdbg.core.engines import Engines
from graphdbg.core.engines.compiling import watch_compiles
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import LoadError
from graphdbg.core.events import ProgramEntry, RunStarted
from graphdbg.core.recording.reader import Recording
from graphdbg.core.targets import ProgramSpec
from graphdbg.core.topology import Topology


class CallNotMade(LoadError):
    """Stands for a graph call that the program makes while only its definitions are wanted."""


def entry_of(started: RunStarted, program: ProgramSpec) -> ProgramEntry | None:
    """None if the user has named a graph, or another program than the recorded one."""
    origin = started.origin
    if not (origin and program.file) or program.name or program.project:
        return None
    return origin.entry if program.file.name == os.path.basename(origin.program) else None


class RecordedEntries:
    """Imports the modules, starts the application and builds the graph, each when first needed."""

    def __init__(
        self,
        recording: Recording,
        loader: Loader,
        engines: Engines,
        runner: Runner,
        compilations: Compilations,
    ) -> None:
        self._loader, self._engines, self._runner = loader, engines, runner
        self._compilations = compilations
        every = (m.event for m in recording.since(RunStarted, after=0, until=recording.newest()))
        # A debugged script's runs have no origin, and there may be very many.
        roots = (each for each in every if each.parent is None)
        starts = itertools.takewhile(lambda each: each.origin, roots)
        self._runs = [
            (GraphIdentity.parse(each.identity), entry)
            for each in starts
            if (entry := entry_of(each, loader.program))
        ]
        self._rebuilder = Rebuilder(loader, engines, runner, compilations)
        self._lacks_arguments = False
        self._started: dict[str, Exception | None] = {}

    def __bool__(self) -> bool:
        return bool(self._runs)

    def prepare(self) -> None:
        """Before the program is imported."""
        entry = self._runs[0][1]
        self._loader.import_as(entry.modules[0])
        self._lacks_arguments = entry.had_arguments and not sys.argv[1:]
        if self._lacks_arguments:
            say("The script's arguments were not recorded. If it needs them, give them after `--`.")
        for file in filter(os.path.isfile, entry.env_files):
            importlib.import_module("dotenv").load_dotenv(file)

    def is_within_reach(self) -> bool:
        """Whether the program has got far enough for every run's graph."""
        return all(self._is_within_reach(*run) for run in self._runs)

    def can_spare_main(self) -> bool:
        """Whether some runs can be forked although the script fails without its arguments."""
        return self._lacks_arguments and any(self._is_within_reach(*run) for run in self._runs)

    def _is_within_reach(self, identity: GraphIdentity | None, entry: ProgramEntry) -> bool:
        if address := entry.app or entry.graph:
            module, _, name = address.partition(":")
            return module != entry.modules[0] or hasattr(self._loader.module, name.split(".")[0])
        # Running the script's main part would lack its arguments, or take a real job.
        is_in_script = any(step.module == "__main__" for step in entry.building)
        is_unfit = self._lacks_arguments or self._loader.outline.main_loops
        return (is_in_script and is_unfit) or bool(identity and self._loaded(identity, entry))

    def graph(
        self, entry: ProgramEntry, identity: str, recorded: Topology, config: Mapping[str, Any]
    ) -> Graph | None:
        """It runs the program's code, so call it in the thread that loaded the program."""
        self._start(entry)
        for module in entry.modules:
            self._rebuilder.find(module)
        if entry.graph:
            return self._engines.adopt(self._rebuilder.find(entry.graph))
        parsed = GraphIdentity.parse(identity)
        is_for_request = any(step.values for step in entry.building)
        if parsed and not is_for_request and (made := self._loaded(parsed, entry)):
            return discovery.programs_copy(made.compiled, self._engines)
        return self._rebuilder.graph(entry.building, recorded, config) if entry.building else None

    def _loaded(self, identity: GraphIdentity, entry: ProgramEntry) -> Compilation | None:
        """Whatever ran the event loop or the import is not the same here, so it is left out."""
        made = self._compilations.own
        exact = [each for each in made if each.identity == identity]
        alike = [] if entry.building else [each for each in made if each.identity.is_like(identity)]
        return next(iter(exact or alike), None)

    def _start(self, entry: ProgramEntry) -> None:
        if entry.app and entry.app not in self._started:
            self._started[entry.app] = None
            try:
                self._start_app(entry.app)
            except CallNotMade:
                say(f"The start-up of {entry.app} calls a graph, so it was ended there.")
            except Exception as error:
                self._started[entry.app] = _from_own_code(error)
        if failure := self._started.get(entry.app):
            raise failure
        if hasattr(app := self._rebuilder.request.app, "app_context") and not web_app.is_asgi(app):
            app.app_context().push()

    def _start_app(self, address: str) -> None:
        app = self._rebuilder.find(address)
        if not web_app.is_web_app(app):
            app = discovery.opened(app(), self._runner)
        self._rebuilder.request.app = app
        # A script that was halted on its event loop has got past its server's start-up.
        if web_app.is_asgi(app) and not self._runner.home.loop:
            discovery.entered(
                web_app.lifespan(app, vars(self._rebuilder.request.state)), self._runner
            )


def _from_own_code(error: Exception) -> Exception:
    """Less the dozen frames of middleware that lead to a lifespan."""
    frames = error.__traceback__
    while frames and not is_own(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    return error.with_traceback(frames or error.__traceback__)


def graphs_as_recorded(path: Path, loader: Loader, engines: Engines, runner: Runner) -> list[Graph]:
    """For a test that runs the program in its own process. Empty unless the run has an entry."""
    with contextlib.closing(Recording(path)) as recording:
        start = next(iter(recording.since(RunStarted, after=0, until=recording.newest())))
        if not (entry := entry_of(start.event, loader.program)):
            return []
        recorded, compilations = recording.graph(start.graph), Compilations()
        entries = RecordedEntries(recording, loader, engines, runner, compilations)
    engines.on_compile = compilations.add
    for engine in engines.attached:
        watch_compiles(engine.name, compilations.add)
    # A saver's thread would keep the process from ending, so `atexit` is too late.
    threading._register_atexit(discovery.close_factories)  # type: ignore[attr-defined]
    try:
        entries.prepare()
        loader.import_it()
        graph = entries.is_within_reach() and entries.graph(
            entry, start.event.identity, recorded, {}
        )
    finally:
        engines.on_compile = None
    if graph:
        return [graph]
    # Another test may have imported its module, and so compiled it, before.
    modules = filter(None, map(sys.modules.get, set(entry.modules) - {"__main__"}))
    values = (value for module in modules for value in list(vars(module).values()))
    graphs = filter(None, map(engines.compiled, values))
    return [each for each in graphs if node_names(each.topology) & node_names(recorded)]
