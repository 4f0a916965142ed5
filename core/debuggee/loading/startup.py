"""Bring the program up in its process: run its script, or load it only as far as its graph."""

from __future__ import annotations

import contextlib
import contextvars
import gc
import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import NoReturn

from graphdbg.core.debuggee import quitting
from graphdbg.core.debuggee.graph_call import debugged_task
from graphdbg.core.debuggee.graphs import node_names
from graphdbg.core.debuggee.host import JOB, Host
from graphdbg.core.debuggee.loading import discovery
from graphdbg.core.debuggee.loading.chooser import GraphChooser, ask
from graphdbg.core.debuggee.loading.loader import Loader, loader_for
from graphdbg.core.debuggee.loading.messages import explain, lacking_keys, say
from graphdbg.core.debuggee.loading.own_files import compile_afresh
from graphdbg.core.debuggee.loading.prelude import Prelude
from graphdbg.core.debuggee.loading.recorded_entry import CallNotMade, RecordedEntries
from graphdbg.core.debuggee.loading.reloaded import LaterDefinitions, RecordedGraphs
from graphdbg.core.debuggee.loading.sockets import ServerWatch
from graphdbg.core.debuggee.loading.workers import watch_workers
from graphdbg.core.debuggee.pytest_watch import select_test, watch_tests
from graphdbg.core.debuggee.quitting import Quit
from graphdbg.core.debuggee.runner import UNWATCHED, CallSite
from graphdbg.core.engines import Engines, describe_engine
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import LoadError
from graphdbg.core.protocol import (
    FileLoaded,
    Imported,
    Launch,
    Loaded,
    ScriptFate,
    ScriptProgress,
    SpareUnfit,
)
from graphdbg.core.stores.access import CLIENT_FINDERS
from graphdbg.core.tap import Call, Restart, Tap
from graphdbg.core.targets import ProgramSpec, programs
from graphdbg.core.topology import Topology

_POOLS = ("concurrent.", "aiosqlite", "graphdbg.")
_USUAL_THRESHOLD, _IMPORTING_THRESHOLD = gc.get_threshold()[0], 200_001
"""Imports make many objects and no garbage, so the collector can wait until there is a graph."""
_FRAMES_OF_A_HALT = 60


class Startup:
    """Loads the program, finds its graph, and watches its graph calls.

    When only the graph is wanted, the script is halted where it would start on its work: at its
    first graph call, `input()`, port or worker process. A halt, unlike an exception, cannot be
    caught, and leaves open whatever the script opened.
    """

    _loader: Loader
    _chooser: GraphChooser

    def __init__(self, host: Host) -> None:
        self.choices: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.launches: queue.SimpleQueue[Launch] = queue.SimpleQueue()
        """Where a spare gets the launch that wakes it."""
        self._host = host
        self._prelude = Prelude(self._give_up)
        self._has_reported_imports = False
        self._script = host.script_state
        self.engines = Engines(self._watch, owns_process=True)
        self.engines.on_compile = host.registry.compilations.add
        CLIENT_FINDERS.append(host.stores.client)
        self._process = os.getpid()
        self._wants_graph = False
        self._settling = threading.Lock()
        self._halted_threads: set[threading.Thread] = set()
        """Those that were running when the graph was found, and must not get to call it."""
        self._later: LaterDefinitions | None = None
        self._entries: RecordedEntries | None = None
        self._typed_before = deque[bytes]()
        self._servers = ServerWatch(self._before_bind, self._on_serving)
        self._has_warned = False
        self._had_a_choice = False
        """The script read its input, started workers or exited, so it does more than define."""

    @property
    def _launch(self) -> Launch:
        return self._host.launch

    def run(self) -> None:
        """Load the program, then make graphdbg's calls in this thread until the user quits."""
        host = self._host
        with contextlib.suppress(Quit):
            with self._reporting():
                self._load()
            host.runner.work_until(lambda: self._script.is_quitting)
        discovery.close_factories()

    def quit(self) -> None:
        """Unwind the program as Ctrl-C would. Returns at once."""
        quitting.unwind(self._host)

    def may_read(self) -> bool:
        """Whether the script gets standard input, rather than its end. May never return."""
        self._had_a_choice = True
        self._prelude.end()
        if self._wants_graph and not self._typed_before:
            self._halt_if_loaded()
            return False
        return True

    def read_input(self, fetch: Callable[[], bytes]) -> bytes:
        """The program's next bytes of input. `fetch` blocks for new ones."""
        host = self._host
        if os.getpid() != self._process or JOB.get() or debugged_task():
            return fetch()
        if self._script.is_quitting or not self.may_read():
            return b""
        read = [self._typed_before.popleft()] if self._typed_before else []

        def wait_for_bytes() -> None:
            try:
                read.append(fetch())
            finally:
                read.append(b"")
                host.runner.wake()

        if not read:
            host.runner.promise_to_work()
            context = contextvars.copy_context()
            threading.Thread(target=context.run, args=[wait_for_bytes], daemon=True).start()
            self._script.lend_thread_until(lambda: read)
        self._script.has_read(read[0])
        return read[0]

    # Loading

    def _load(self) -> None:
        gc.set_threshold(_IMPORTING_THRESHOLD)
        host = self._host
        quitting.expect_interrupts()
        compile_afresh(host.notify, self._prelude.prepare)
        self.engines.install(host.launch.engine)
        if host.launch.imports_ahead is not None:
            self._prelude.import_ahead(host.launch.imports_ahead)
            host.launch = self.launches.get()
            host.replays.choices = host.launch.replay
            self._script.progress = host.launch.script or ScriptProgress()
            self._prelude.check_libraries()
        launch = host.launch
        self._typed_before += self._script.progress.typed
        offered = programs(launch.target)
        program = offered[name := ask(list(offered), host, self.choices)]
        host.program += f":{name}" if len(offered) > 1 else ""
        loader = self._loader = self._open(program)
        self._chooser = GraphChooser(host, self.engines, loader, self.choices)
        if launch.continues:
            with host.log.lock:
                self._entries = RecordedEntries(
                    host.recording, loader, self.engines, host.runner, host.registry.compilations
                )
        if self._entries:
            self._entries.prepare()
        self._wants_graph = bool(launch.graph_only or program.name or program.project)
        self._servers.install()
        watch_workers(loader.program.file, self._before_worker)
        watch_tests(host.tests.test_ended)
        if launch.test:
            select_test(launch.test)
        host.registry.prepare = self._chooser.prepare
        self._script.served_addresses = self._servers.addresses
        self._script.statement_number = self._statement_number
        if launch.keeps_spare:
            self._prelude.begin()
        if not self._wants_graph or self._needs_main():
            self._run_script(loader.run_as_main)
            return
        with self._exit_is_fine():
            loader.import_it()
        if not self._settle(final=program.project is not None or not loader.outline.guards):
            self._run_script(loader.run_main_guard)

    def _give_up(self) -> NoReturn:
        """As a spare that is of no use. Nothing more of the program runs, not even a `finally`."""
        self._host.notify(SpareUnfit())
        while True:
            threading.Event().wait()

    def _report_imports(self) -> None:
        if self._launch.keeps_spare and not self._has_reported_imports:
            self._has_reported_imports = True
            self._host.notify(Imported(self._prelude.end()))

    def _open(self, program: ProgramSpec) -> Loader:
        host, launch = self._host, self._launch
        for file in filter(None, [program.project.file if program.project else None, program.file]):
            with contextlib.suppress(OSError):
                host.notify(FileLoaded(str(file), file.stat().st_mtime_ns))
        plugin = ("-p", "graphdbg.core.debuggee.pytest_alone") if program.module == "pytest" else ()
        return loader_for(program, (*plugin, *launch.arguments), launch.env, host.runner)

    def _needs_main(self) -> bool:
        """Whether importing the script would miss something that its graph's calls depend on."""
        launch, loader = self._launch, self._loader
        if loader.program.name or loader.program.project:
            return False
        if launch.through_script:
            return True
        outline = loader.outline
        return not launch.only_looks and (
            outline.main_prepares or (outline.main_compiles and not self._entries)
        )

    def _run_script(self, run: Callable[[], None]) -> None:
        host, error = self._host, None
        try:
            with self._exit_is_fine():
                run()
            _join_threads()
        except BaseException as raised:
            if (
                os.getpid() != self._process
                or isinstance(raised, Restart)
                or self._script.is_quitting
            ):
                raise
            error = raised
        with contextlib.suppress(AttributeError, ValueError):  # It may have been replaced.
            sys.stdout.flush()
        if self._script.is_quitting:
            return
        if host.script.last_run is not None and not self._wants_graph:
            host.runner.promise_to_work()
            host.script_ended(error)
        elif error:
            # For want of its arguments, perhaps, while the graph was there to be had.
            is_exit = isinstance(error, SystemExit)
            if not (self._wants_graph and is_exit and self._settle(final=False)):
                raise error
        elif self._wants_graph or self._only_defines():
            self._settle(final=True)
        else:
            self._report_no_call()

    def _only_defines(self) -> bool:
        """Whether a script that made no graph call is a file of definitions, for us to call."""
        outline, names = self._loader.outline, vars(self._loader.module)
        could_call = any(self.engines.compiled(names.get(name)) for name in outline.called_names)
        is_script = outline.guards or self._launch.arguments or self._had_a_choice or could_call
        return not (is_script or self._is_test_file())

    def _is_test_file(self) -> bool:
        name = self._loader.file.stem if self._loader.file else ""
        is_named_so = name.startswith("test_") or name.endswith("_test")
        return is_named_so and self._loader.outline.has_tests

    def _report_no_call(self) -> None:
        file = self._loader.file
        if self._is_test_file():
            raise LoadError(
                f"{file} holds tests, which do not run by themselves. To debug their graph calls,"
                f" use `graphdbg -m pytest -- {os.path.relpath(str(file))}`."
            )
        message = f"{self._launch.target} ended without calling a graph in its own process."
        if not (self._launch.console and self._settle(final=False)):
            raise LoadError(f"{message} To call the graph yourself, give --input.")
        say(message)

    # Halting

    def _watch(self, graph: Graph, call: Call) -> Tap | None:
        host = self._host
        if UNWATCHED.get():
            return None
        self._prelude.end()
        if self._wants_graph and os.getpid() != self._process:
            raise LoadError("graphdbg is only loading the graph, so a worker may not call it.")
        if os.getpid() != self._process:
            return None
        if self._later and self._later.is_running:
            raise CallNotMade("The graph is built from the result of an earlier graph call.")
        if not (JOB.get() or debugged_task()):
            if self._wants_graph:
                return self._halt_at_call(graph, call)
            if self._halted_threads and not self._could_be_a_nodes_thread():
                self._halt(until=lambda: not self._halted_threads)
            _collect_as_usual()
            self._share_names()
            self._report_imports()
        return host.tap(graph, call)

    def _halt_at_call(self, graph: Graph, call: Call) -> Tap:
        """After a reload, the script's first call may yet be the one that goes on."""
        host, script = self._host, self._launch.script
        waits = False
        if script and script.first_run and not (script.is_past or self._loader.program.name):
            with host.log.lock:
                recorded = host.recording.graph(host.recording.moment(script.first_run).graph)
            waits = bool(node_names(recorded) & node_names(graph.topology))
            if waits and not self._later:
                self._script.waiting_run = script.first_run
                host.registry.runs[script.first_run] = graph, host.with_settings(call)
        with self._reporting():
            is_first = self._settle(True, (graph, call), "waits" if waits else "ended")
        if not (is_first and waits):
            self._halt_for_good()
        self._script.lend_thread_until(lambda: self._script.job)
        self._go_on()
        return host.tap(graph, call, self._script.job)

    def _before_bind(self) -> None:
        """The process that this one is to replace still has the port."""
        if not self._wants_graph or os.getpid() != self._process:
            return
        script = self._launch.script
        if script and script.is_server:
            with self._reporting():
                self._settle(final=False, fate="serves")
            self._script.lend_thread_until(lambda: self._script.has_taken_over)
            self._go_on()
        else:
            self._halt_if_loaded()

    def _on_serving(self, addresses: tuple[str, ...]) -> None:
        if self._wants_graph:
            with self._reporting():
                self._settle(final=True, halts=False)
        elif os.getpid() == self._process:
            if addresses:
                say(f"Listening on {', '.join(addresses)}. Each request's graph call is a run.")
            self._script.has_listened(addresses)

    def _before_worker(self, is_fork: bool) -> None:
        self._had_a_choice = True
        if self._wants_graph and os.getpid() == self._process and not UNWATCHED.get():
            self._halt_if_loaded(final=not is_fork)
        elif self._servers.has_port and not self._has_warned:
            self._has_warned = True
            say("Graph calls in worker processes are not debugged. Run the server in one process.")

    def _halt_if_loaded(self, final: bool = False) -> None:
        with self._reporting():
            is_loaded = self._settle(final)
        if is_loaded or not self._wants_graph:
            self._halt_for_good()

    def _halt_for_good(self) -> NoReturn:
        while True:
            self._halt(until=lambda: False)

    def _halt(self, until: Callable[[], object]) -> None:
        # On an event loop, each task that is halted is halted inside the one before.
        sys.setrecursionlimit(sys.getrecursionlimit() + _FRAMES_OF_A_HALT)
        self._script.lend_thread_until(until, keeps_turning=self._launch.thread is not None)

    def _go_on(self) -> None:
        self._halted_threads = set()
        self._host.runner.wake()

    def _could_be_a_nodes_thread(self) -> bool:
        is_new = threading.current_thread() not in self._halted_threads
        return is_new and any(call.running for call in self._host.open_calls)

    # Finding the graph

    def _settle(
        self,
        final: bool,
        called: tuple[Graph, Call] | None = None,
        fate: ScriptFate = "ended",
        halts: bool = True,
    ) -> bool:
        """Announce the graph, if there is one by now. Unless `final`, finding none is no error.

        Unless `halts` is False, the caller must then wait, since its thread gets the graph's calls.
        """
        host, launch = self._host, self._launch
        with self._settling:
            if self._later:
                return False
            self._prelude.end()
            later, host.runner.home = LaterDefinitions(self._loader), CallSite.here()
            if entries := self._entries:
                if not (final or self._loader.is_main or entries.is_within_reach()):
                    return False
                loaded = host.registry.loaded
            else:
                offered = self._offered(final, called, later)
                if not (offered or called or fate == "serves"):
                    return False
                loaded = host.registry.loaded = self._chooser.choose(offered, called)
            graphs = RecordedGraphs(host, self.engines, self._loader, later, entries)
            host.registry.locate = graphs.locate
            self._later, self._wants_graph = later, False
            self._halted_threads = set(threading.enumerate())
        _collect_as_usual()
        self._share_names()
        self._report_imports()
        host.log.flush()
        if halts:
            host.runner.promise_to_work()
        had_script = launch.script and launch.script.first_run
        topology = loaded[0][0].topology if loaded else Topology("")
        engine = loaded[0][0].engine if loaded else self.engines.attached[-1]
        host.notify(Loaded(topology, *describe_engine(engine), script=fate if had_script else ""))
        return True

    def _offered(
        self, final: bool, called: tuple[Graph, Call] | None, later: LaterDefinitions
    ) -> dict[str, object]:
        chooser, loader = self._chooser, self._loader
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
        if is_guess and not (self._launch.only_looks and loader.is_main):
            if final:
                name = next(iter(offered))
                raise LoadError(
                    f"{self._launch.target} compiles `{name}` itself, but did not get that far. If"
                    " it needs arguments, give them after `--`. To compile it with no checkpointer"
                    f" and no interrupts, name it: {self._launch.target}:{name}"
                )
            return {}
        if final and not offered:
            raise LoadError(
                f"{self._launch.target} has no graph: no compiled graph, builder or factory at"
                " module level, and no graph call. Name a factory as FILE:NAME, or call the graph."
            )
        return offered

    def _define(self, later: LaterDefinitions) -> bool:
        """Look further on for a graph that was named."""
        self._later = later
        try:
            return later.run_next()
        finally:
            self._later = None

    def _statement_number(self) -> int:
        position = self._loader.position()
        return self._loader.outline.calls_up_to(*position) if position else 0

    def _share_names(self) -> None:
        if module := self._loader.module:
            self._host.namespace.maps[:] = [vars(module)]

    @contextlib.contextmanager
    def _exit_is_fine(self) -> Iterator[None]:
        try:
            yield
        except SystemExit as exit:
            self._had_a_choice = True
            if exit.code not in (None, 0):
                raise

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        host = self._host
        try:
            yield
        except BaseException as error:
            if os.getpid() != self._process:
                raise
            if not (isinstance(error, Restart) or self._script.is_quitting):
                self._prelude.end()
                host.log.flush()
                advice = lacking_keys(host.recording) if self._launch.continues else ""
                host.notify(explain(self._launch.target, error, advice))
            host.runner.wait_until(lambda: self._script.is_quitting)
            raise Quit from None


def _collect_as_usual() -> None:
    if gc.get_threshold()[0] == _IMPORTING_THRESHOLD:  # Or the program has chosen its own.
        if not gc.get_freeze_count():
            # This makes what was imported old at once, which spares the first steps two passes.
            gc.freeze()
            gc.unfreeze()
        gc.set_threshold(_USUAL_THRESHOLD)


def _join_threads() -> None:
    """As Python would before it exits. Idle pool workers would never end by themselves."""
    for thread in threading.enumerate():
        home = getattr(getattr(thread, "_target", None), "__module__", None) or ""
        if not (thread is threading.current_thread() or thread.daemon or home.startswith(_POOLS)):
            thread.join()
