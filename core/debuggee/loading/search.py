"""The search for the graph of a program that is loading, and the notice that ends it."""

from __future__ import annotations

import contextlib
import gc
import os
import queue
import threading
from collections.abc import Iterator
from typing import NoReturn

from graphdbg.core.debuggee.host import Host
from graphdbg.core.debuggee.loading.chooser import GraphChooser
from graphdbg.core.debuggee.loading.loader import Loader
from graphdbg.core.debuggee.loading.messages import explain, lacking_keys
from graphdbg.core.debuggee.loading.prelude import Prelude
from graphdbg.core.debuggee.loading.recorded_entry import RecordedEntries
from graphdbg.core.debuggee.loading.reloaded import LaterDefinitions, RecordedGraphs
from graphdbg.core.debuggee.quitting import Quit
from graphdbg.core.debuggee.runner import CallSite
from graphdbg.core.engines import Engines, describe_engine
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import LoadError
from graphdbg.core.protocol import (
    Imported,
    Loaded,
    ScriptFate,
    SpareUnfit,
)
from graphdbg.core.tap import Call, Restart
from graphdbg.core.topology import Topology

_USUAL_THRESHOLD, _IMPORTING_THRESHOLD = gc.get_threshold()[0], 200_001
"""Imports make many objects and no garbage, so the collector can wait until there is a graph."""


class GraphSearch:
    """Asked at each point where the program could have made its graph."""

    loader: Loader
    _engines: Engines
    _chooser: GraphChooser

    def __init__(self, host: Host) -> None:
        self.prelude = Prelude(self._give_up)
        self.is_on = False
        """Only the graph is wanted, and it has not been found yet."""
        self.later: LaterDefinitions | None = None
        """Set once it has been found."""
        self.entries: RecordedEntries | None = None
        self.halted_threads: set[threading.Thread] = set()
        """Those that were running when the graph was found, and must not get to call it."""
        self._host, self._process = host, os.getpid()
        self._has_reported_imports = False
        self._settling = threading.Lock()

    @property
    def is_in_worker(self) -> bool:
        """Whether this is a process that the program has forked."""
        return os.getpid() != self._process

    def begin(self, loader: Loader, engines: Engines, choices: queue.SimpleQueue[str]) -> None:
        host, program = self._host, loader.program
        self.loader, self._engines = loader, engines
        self._chooser = GraphChooser(host, engines, loader, choices)
        host.registry.prepare = self._chooser.prepare
        self.is_on = bool(host.launch.graph_only or program.name or program.project)
        if host.launch.continues:
            with host.log.lock:
                self.entries = RecordedEntries(
                    host.recording, loader, engines, host.runner, host.registry.compilations
                )
        if self.entries:
            self.entries.prepare()

    def end_imports(self) -> None:
        """The program has a graph, and so its libraries."""
        _collect_as_usual()
        if module := self.loader.module:
            self._host.namespace.maps[:] = [vars(module)]
        if self._host.launch.keeps_spare and not self._has_reported_imports:
            self._has_reported_imports = True
            self._host.notify(Imported(self.prelude.end()))

    def settle(
        self,
        final: bool,
        called: tuple[Graph, Call] | None = None,
        fate: ScriptFate = "ended",
        halts: bool = True,
    ) -> bool:
        """Announce the graph, if there is one by now. Unless `final`, finding none is no error.

        Unless `halts` is False, the caller must then wait, since its thread gets the graph's calls.
        """
        host, launch = self._host, self._host.launch
        with self._settling:
            if self.later:
                return False
            self.prelude.end()
            later, host.runner.home = LaterDefinitions(self.loader), CallSite.here()
            if entries := self.entries:
                if not (final or self.loader.is_main or entries.is_within_reach()):
                    return False
                loaded = host.registry.loaded
            else:
                offered = self._offered(final, called, later)
                if not (offered or called or fate == "serves"):
                    return False
                loaded = host.registry.loaded = self._chooser.choose(offered, called)
            graphs = RecordedGraphs(host, self._engines, self.loader, later, entries)
            host.registry.locate = graphs.locate
            self.later, self.is_on = later, False
            self.halted_threads = set(threading.enumerate())
        self.end_imports()
        host.log.flush()
        if halts:
            host.runner.promise_to_work()
        had_script = launch.script and launch.script.first_run
        topology = loaded[0][0].topology if loaded else Topology("")
        names = describe_engine(loaded[0][0].engine if loaded else self._engines.attached[-1])
        if entries:  # It may import its library only when it builds the graph.
            with host.log.lock:
                about = host.recording.about()
            names = about.get("engine", names[0]), about.get("title", names[1])
        host.notify(Loaded(topology, *names, script=fate if had_script else ""))
        return True

    def _offered(
        self, final: bool, called: tuple[Graph, Call] | None, later: LaterDefinitions
    ) -> dict[str, object]:
        chooser, loader = self._chooser, self.loader
        offered = chooser.offered(final=False, factories=not called)
        if loader.program.name:
            while called and not offered and self._define(later):
                offered = chooser.offered(final=False)
            return chooser.offered(final=final)
        if called:
            return offered
        outline = loader.outline
        would_compile = outline.main_compiles if loader.is_main else outline.guards
        is_guess = offered and would_compile and chooser.has_only_builders(offered)
        if is_guess and not (self._host.launch.only_looks and loader.is_main):
            if final:
                name, target = next(iter(offered)), self._host.launch.target
                raise LoadError(
                    f"{target} compiles `{name}` itself, but did not get that far. If"
                    " it needs arguments, give them after `--`. To compile it with no checkpointer"
                    f" and no interrupts, name it: {target}:{name}"
                )
            return {}
        if final and not offered:
            raise LoadError(
                f"{self._host.launch.target} has no graph: no compiled graph, builder or factory at"
                " module level, and no graph call. Name a factory as FILE:NAME, or call the graph."
            )
        return offered

    def _define(self, later: LaterDefinitions) -> bool:
        """Look further on for a graph that was named."""
        self.later = later
        try:
            return later.run_next()
        finally:
            self.later = None

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        host = self._host
        try:
            yield
        except BaseException as error:
            if self.is_in_worker:
                raise
            if not (isinstance(error, Restart) or host.script_state.is_quitting):
                self.prelude.end()
                host.log.flush()
                advice = lacking_keys(host.recording) if self._host.launch.continues else ""
                host.notify(explain(self._host.launch.target, error, advice))
            host.runner.wait_until(lambda: host.script_state.is_quitting)
            raise Quit from None

    def _give_up(self) -> NoReturn:
        """As a spare that is of no use. Nothing more of the program runs, not even a `finally`."""
        self._host.notify(SpareUnfit())
        while True:
            threading.Event().wait()


def put_off_collecting() -> None:
    gc.set_threshold(_IMPORTING_THRESHOLD)


def _collect_as_usual() -> None:
    if gc.get_threshold()[0] == _IMPORTING_THRESHOLD:  # Or the program has chosen its own.
        if not gc.get_freeze_count():
            # This makes what was imported old at once, which spares the first steps two passes.
            gc.freeze()
            gc.unfreeze()
        gc.set_threshold(_USUAL_THRESHOLD)
