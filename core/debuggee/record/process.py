"""Recording as it concerns the whole process: its recorders, the engines and forks."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import json
import os
import sys
import threading
import weakref
from pathlib import Path
from typing import Any

from graphdbg.core.calls.hooks import install_hooks
from graphdbg.core.debuggee.call_recorder import recorded_task
from graphdbg.core.debuggee.pytest_watch import PytestVerdict, watch_tests
from graphdbg.core.debuggee.record.endings import Endings
from graphdbg.core.debuggee.record.files import Destination
from graphdbg.core.debuggee.record.libraries import when_imported
from graphdbg.core.debuggee.record.origins import GraphSources
from graphdbg.core.debuggee.record.recorder import BackgroundRecorder
from graphdbg.core.debuggee.record.run_log import GuardedRecorder
from graphdbg.core.debuggee.store_recorder import record_stores
from graphdbg.core.engines import Engines
from graphdbg.core.engines.compiling import watch_compiles
from graphdbg.core.engines.interface import EngineError, Graph
from graphdbg.core.tap import Call, Tap
from graphdbg.core.values.known_messages import KNOWN_MESSAGES

_GRAPHS_KEPT = 32
"""Adopting a graph takes time, so it is kept. But a program may compile one for each request."""

_CHOSEN = contextvars.ContextVar[BackgroundRecorder | None]("graphdbg_recorder", default=None)


class RecordedProcess:
    """The recorders that are open. A run goes to its context's, or else to the latest."""

    def __init__(self) -> None:
        self.recorders: list[BackgroundRecorder] = []
        self._sources = GraphSources()
        self._engines = Engines(self._watch, is_debugging=None, on_fault=self._give_up)
        self._imported: set[str] = set()
        """The engines whose libraries are there."""
        self._graphs = weakref.WeakSet[Graph]()
        self._new_graphs = 0
        self._watches_imports = False
        self._lock = threading.RLock()
        install_hooks()
        record_stores(self._give_up)
        watch_tests(self._test_ended)
        self._endings = Endings(self.flush)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def open(self, destination: Destination) -> BackgroundRecorder:
        with self._lock:
            recorder = BackgroundRecorder(destination, self._sources, self._endings)
            self.recorders.append(recorder)
        return recorder

    def start(self, destination: Destination) -> BackgroundRecorder:
        """Record on whichever engines the program has imported, or goes on to import."""
        recorder = self.open(destination)
        _CHOSEN.set(recorder)
        if not self._watches_imports:
            self._watches_imports = True
            when_imported(self.library_imported)
        self._attach()
        return recorder

    def stop(self, recorder: BackgroundRecorder) -> None:
        """After the last recorder, the libraries are left as they were found."""
        with self._lock:
            # In a forked process, another has taken its place.
            closing = [each for each in self.recorders if each.began_as is recorder.began_as]
            self.recorders = [each for each in self.recorders if each not in closing]
            if not (self.recorders or is_debugged()):
                self._engines.uninstall()
                KNOWN_MESSAGES.clear()
        for each in closing:
            each.close()

    def library_imported(self, engine: str) -> None:
        if engine not in self._imported:
            self._imported.add(engine)
            watch_compiles(engine, self._note_compiled)
        self._attach()

    def _attach(self) -> None:
        with self._lock:
            missing = self._imported - {each.name for each in self._engines.attached}
            if not self.recorders or is_debugged():
                return
            if "native" in missing:
                self._engines.attach_native()
            if "langgraph" in missing:
                try:
                    self._engines.attach_langgraph()
                except EngineError as error:
                    self.recorders[-1].writing.warn(f"Nothing can be recorded. {error}")

    def flush(self) -> None:
        for recorder in self.recorders:
            recorder.flush()

    def _watch(self, graph: Graph, call: Call) -> Tap | None:
        if graph not in self._graphs:
            if self._new_graphs >= _GRAPHS_KEPT:
                self._forget_graphs()
                graph = graph.engine.adopt(graph.compiled) or graph
            self._graphs.add(graph)
            self._new_graphs += 1
        parent, task = recorded_task() or (None, 0)
        if isinstance(parent, GuardedRecorder) and parent.is_running(task):
            return parent.run_log.owner.tap_nested(graph, call, parent, task)
        # A nested call whose caller is not recorded belongs to a run that was dropped.
        recorders = self.recorders
        if not recorders or (call.nested and not (parent and parent.run_log.is_whole)):  # type: ignore[attr-defined]
            return None
        chosen = _CHOSEN.get()
        return (chosen if chosen in recorders else recorders[-1]).tap(graph, call)

    def _give_up(self, error: Exception) -> None:
        """On the run that is being made here. With a part missing, it would mislead."""
        parent, task = recorded_task() or (None, 0)
        if isinstance(parent, GuardedRecorder) and parent.is_running(task):
            parent.run_log.owner.give_up(parent.run_log, error)
        elif self.recorders:
            self.recorders[-1].give_up(None, error)

    def _test_ended(self, verdict: PytestVerdict) -> None:
        for recorder in self.recorders:
            recorder.note_verdict(verdict)

    def _note_compiled(self, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # A fork will go by the graph's nodes.
            self._sources.add(compiled)

    def _forget_graphs(self) -> None:
        self._new_graphs = 0
        for engine in self._engines.attached:
            engine.forget_graphs()
        for recorder in self.recorders:
            recorder.forget_graphs()

    def _start_afresh(self) -> None:
        """A forked process has no writing thread, and must not share a file."""
        inherited, self.recorders, self._lock = self.recorders, [], threading.RLock()
        self._endings.forked()
        for recorder in inherited:
            recorder.disown()
            destination, path = recorder.destination, recorder.destination.path
            if destination.is_file:
                destination = destination._replace(
                    path=path.with_stem(f"{path.stem}-{os.getpid()}")
                )
            self.open(destination).began_as = recorder.began_as


@functools.cache
def this_process() -> RecordedProcess:
    return RecordedProcess()


def is_debugged() -> bool:
    """Whether a debugger has the engines. It records the runs that it debugs by itself."""
    in_process = sys.modules.get("graphdbg.core.debuggee.in_process")
    return "graphdbg.core.debuggee.main" in sys.modules or bool(getattr(in_process, "_users", 0))


def record_command(engine: str, destination: str) -> None:
    """Record as `graphdbg record` asked, now that the program has imported an engine's library."""
    if not is_debugged():
        _open_for_command(destination).library_imported(engine)


@functools.cache
def _open_for_command(destination: str) -> RecordedProcess:
    folder, megabytes = json.loads(destination)
    process = this_process()
    process.open(Destination(Path(folder), megabytes=megabytes))
    return process
