"""The start of the program: its script is run, or loaded only as far as its graph."""

from __future__ import annotations

import contextlib
import gc
import os
import queue
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from graphdbg.core.clock import running_loop
from graphdbg.core.debuggee.graph_call import debugged_task
from graphdbg.core.debuggee.host import JOB, Host
from graphdbg.core.debuggee.loading import discovery
from graphdbg.core.debuggee.loading.loader import Loader, compile_afresh
from graphdbg.core.debuggee.runner import UNWATCHED
from graphdbg.core.engines import Engines, describe_engine, is_installed
from graphdbg.core.engines.interface import EngineError, Graph
from graphdbg.core.errors import LoadError
from graphdbg.core.protocol import Choices, Loaded, LoadFailed
from graphdbg.core.recording.failures import describe_failure, format_failure
from graphdbg.core.tap import Call, Restart, Tap
from graphdbg.core.targets import programs

_POOLS = ("concurrent.", "aiosqlite", "graphdbg.")
_USUAL_THRESHOLD, _IMPORTING_THRESHOLD = gc.get_threshold()[0], 200_001
"""Imports make many objects and no garbage, so the collector can wait until there is a graph."""


class Startup:
    """Loads the program, finds its graph, and watches its graph calls.

    When only the graph is wanted, the script is parked at its first graph call or `input()`.
    Parking, unlike an exception, cannot be caught, and leaves open whatever the script opened.
    """

    def __init__(self, host: Host) -> None:
        self.choices: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._host, self._launch = host, host.launch
        self.engines = Engines(self._watch)
        self._loader: Loader | None = None
        self._process = os.getpid()
        self._wants_graph = False
        self._settling = threading.Lock()
        self._script_threads: set[threading.Thread] = set()
        """Those that were running when the graph was found, and must not get to call it."""

    def run(self) -> None:
        """Load the program, then make graphdbg's calls in this thread until told to stop."""
        with self._reporting():
            self._load()
        self._host.runner.serve()
        discovery.close_factories(self._host.runner)

    def may_read(self) -> bool:
        """Whether the script gets standard input, rather than its end. May never return."""
        if self._wants_graph:
            with self._reporting():
                if not self._settle(final=False):
                    return False
            self._park()
        return True

    def _load(self) -> None:
        gc.set_threshold(_IMPORTING_THRESHOLD)
        compile_afresh(self._host.notify)
        offered = programs(self._launch.target)
        program = offered[self._choose(offered)]
        self.engines.install(self._launch.engine)
        loader = self._loader = Loader(program, self._launch.arguments)
        named = program.name or program.home or program.module
        if self._launch.graph_only or named:
            self._wants_graph = True
        if self._wants_graph and (named or not self._launch.through_script):
            with _exit_is_fine():
                loader.import_it()
            if self._settle(final=program.file is None):
                return
        self._run_script(loader)

    def _run_script(self, loader: Loader) -> None:
        host, error = self._host, None
        try:
            with _exit_is_fine():
                loader.run_as_main()
            _join_threads()
        except BaseException as raised:
            is_forked = os.getpid() != self._process
            if is_forked or isinstance(raised, Restart) or host.script.last_run is None:
                raise
            error = raised
        if host.script.last_run is None:
            self._settle(final=True)
        else:
            with contextlib.suppress(AttributeError, ValueError):  # It may have been replaced.
                sys.stdout.flush()
            host.runner.serving = True
            host.script_ended(error)

    def _watch(self, graph: Graph, call: Call) -> Tap | None:
        if UNWATCHED.get() or os.getpid() != self._process:
            return None
        if not (JOB.get() or debugged_task()):
            if self._wants_graph:
                with self._reporting():
                    self._settle(final=True, called=(graph, call))
                self._park()
            if self._script_threads and not self._could_be_a_nodes_thread():
                _sleep_for_ever()
            _collect_as_usual()
            self._share_names()
        return self._host.tap(graph, call)

    def _could_be_a_nodes_thread(self) -> bool:
        is_new = threading.current_thread() not in self._script_threads
        return is_new and any(call.running for call in self._host.open_calls)

    def _settle(self, final: bool, called: tuple[Graph, Call] | None = None) -> bool:
        """Pick the graph from what has been loaded. Unless `final`, finding none is no error."""
        host = self._host
        with self._settling:
            is_late = bool(host.registry.loaded)
            graphs = [] if is_late else self._find(final, called)
            if graphs:
                call = host.with_settings(called[1] if called else Call())
                host.registry.loaded = [(graph, call) for graph in graphs]
                self._script_threads, self._wants_graph = set(threading.enumerate()), False
        if is_late:
            _sleep_for_ever()
        if graphs:
            _collect_as_usual()
            self._share_names()
            host.runner.serving = running_loop() is None
            host.log.flush()
            host.notify(Loaded(graphs[0].topology, *describe_engine(graphs[0].engine)))
        return bool(graphs)

    def _find(self, final: bool, called: tuple[Graph, Call] | None) -> list[Graph]:
        """The graph to debug, then the program's others, which a recorded run may belong to."""
        assert self._loader
        module, name = self._loader.module, self._loader.program.name
        offered: dict[str, Any] = {}
        if module and name and (final or hasattr(module, name.partition(".")[0])):
            offered = {name: discovery.named(module, name)}
        elif module and not name:
            offered = discovery.candidates(module, self.engines, factories=not called)
        if called and not name:
            chosen = [called[0]]
        elif offered:
            names = list(offered) if self._launch.continues else [self._choose(offered)]
            chosen = [self._build(each, offered[each]) for each in names]
        elif final:
            raise LoadError(
                f"{self._launch.target} has no graph: no compiled graph, builder or factory at"
                " module level, and no graph call. Name a factory as FILE:NAME, or call the graph."
            )
        else:
            return []
        others = filter(None, map(self.engines.adopt, offered.values()))
        return list(dict.fromkeys([*chosen, *others]))

    def _build(self, name: str, value: Any) -> Graph:
        config = self._host.with_settings(Call()).config or {}
        token = UNWATCHED.set(True)
        try:
            return discovery.build(name, value, self.engines, self._host.runner, config)
        finally:
            UNWATCHED.reset(token)

    def _choose(self, offered: Mapping[str, Any]) -> str:
        if len(offered) == 1:
            return next(iter(offered))
        self._host.notify(Choices(tuple(offered)))
        return self.choices.get()

    def _share_names(self) -> None:
        if self._loader and (module := self._loader.module):
            self._host.namespace.maps[:] = [vars(module)]

    def _park(self) -> NoReturn:
        if self._host.runner.serving:
            self._host.runner.serve()
            os._exit(0)
        _sleep_for_ever()

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if os.getpid() != self._process:
                raise
            if not isinstance(error, Restart):
                self._host.log.flush()
                self._host.notify(LoadFailed(_explain(self._launch.target, error)))
            _sleep_for_ever()


def _collect_as_usual() -> None:
    if gc.get_threshold()[0] == _IMPORTING_THRESHOLD:  # Or the program has chosen its own.
        gc.set_threshold(_USUAL_THRESHOLD)


def _sleep_for_ever() -> NoReturn:
    while True:
        threading.Event().wait()


def _join_threads() -> None:
    """As Python would before it exits. Idle pool workers would never end by themselves."""
    for thread in threading.enumerate():
        home = getattr(getattr(thread, "_target", None), "__module__", None) or ""
        if not (thread is threading.current_thread() or thread.daemon or home.startswith(_POOLS)):
            thread.join()


@contextlib.contextmanager
def _exit_is_fine() -> Iterator[None]:
    try:
        yield
    except SystemExit as exit:
        if exit.code not in (None, 0):
            raise


def _explain(target: str, error: BaseException) -> str:
    if isinstance(error, LoadError | EngineError):
        return str(error)
    advice = "Fix it and load the program again."
    if isinstance(error, ModuleNotFoundError) and error.name:
        advice = f"Install `{error.name.partition('.')[0]}` where graphdbg runs: {sys.executable}"
    elif "install langgraph" in str(error) and is_installed("langgraph.graph"):
        advice = "LangGraph is installed here: leave out --engine native."
    elif isinstance(error, SystemExit):
        advice = "It exited before calling a graph. If it needs arguments, give them after `--`."
    return f"{target} could not be loaded.\n{format_failure(describe_failure(error))}\n{advice}"
