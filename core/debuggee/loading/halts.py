"""Where a script is halted, when only its graph is wanted.

That is where it would start on its work: at its first graph call, `input()`, port or worker
process. A halt, unlike an exception, cannot be caught, and leaves open whatever the script opened.
"""

from __future__ import annotations

import contextvars
import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import NoReturn

from graphdbg.core.debuggee.graph_call import debugged_task
from graphdbg.core.debuggee.graphs import node_names
from graphdbg.core.debuggee.host import JOB, Host
from graphdbg.core.debuggee.loading.messages import say
from graphdbg.core.debuggee.loading.recorded_entry import CallNotMade
from graphdbg.core.debuggee.loading.search import GraphSearch
from graphdbg.core.debuggee.loading.sockets import ServerWatch
from graphdbg.core.debuggee.loading.workers import watch_workers
from graphdbg.core.debuggee.runner import UNWATCHED
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import LoadError
from graphdbg.core.tap import Call, Tap

_FRAMES_OF_A_HALT = 60


class Halts:
    """Sees each graph call, `input()`, port and worker, and halts there during the search."""

    def __init__(self, host: Host, search: GraphSearch) -> None:
        self.had_a_choice = False
        """The script read its input, started workers or exited, so it does more than define."""
        self._host, self._script, self._search = host, host.script_state, search
        self._typed_before = deque[bytes]()
        self._servers = ServerWatch(self._before_bind, self._on_serving)
        self._has_warned = False

    def install(self) -> None:
        self._typed_before += self._script.progress.typed
        self._servers.install()
        self._script.served_addresses = self._servers.addresses
        watch_workers(self._search.loader.program.file, self._before_worker)

    def watch(self, graph: Graph, call: Call) -> Tap | None:
        host = self._host
        if UNWATCHED.get():
            return None
        self._search.prelude.end()
        if self._search.is_on and self._search.is_in_worker:
            raise LoadError("graphdbg is only loading the graph, so a worker may not call it.")
        if self._search.is_in_worker:
            return None
        if self._search.later and self._search.later.is_running:
            raise CallNotMade("The graph is built from the result of an earlier graph call.")
        if not (JOB.get() or debugged_task()):
            if self._search.is_on:
                return self._halt_at_call(graph, call)
            if self._search.halted_threads and not self._could_be_a_nodes_thread():
                self._halt(until=lambda: not self._search.halted_threads)
            self._search.end_imports()
        return host.tap(graph, call)

    def read_input(self, fetch: Callable[[], bytes]) -> bytes:
        """The program's next bytes of input. `fetch` blocks for new ones."""
        host = self._host
        if self._search.is_in_worker or JOB.get() or debugged_task():
            return fetch()
        if self._script.is_quitting or not self._may_read():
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

    def _may_read(self) -> bool:
        """Whether the script gets standard input, rather than its end. May never return."""
        self.had_a_choice = True
        self._search.prelude.end()
        if self._search.is_on and not self._typed_before:
            self._halt_if_loaded()
            return False
        return True

    def _halt_at_call(self, graph: Graph, call: Call) -> Tap:
        """After a reload, the script's first call may yet be the one that goes on."""
        host, script = self._host, self._host.launch.script
        waits = False
        if script and script.first_run and not (script.is_past or self._search.loader.program.name):
            with host.log.lock:
                recorded = host.recording.graph(host.recording.moment(script.first_run).graph)
            waits = bool(node_names(recorded) & node_names(graph.topology))
            if waits and not self._search.later:
                self._script.waiting_run = script.first_run
                host.registry.runs[script.first_run] = graph, host.with_settings(call)
        with self._search.reporting():
            is_first = self._search.settle(True, (graph, call), "waits" if waits else "ended")
        if not (is_first and waits):
            self._halt_for_good()
        self._script.lend_thread_until(lambda: self._script.job)
        self._go_on()
        return host.tap(graph, call, self._script.job)

    def _before_bind(self) -> None:
        """The process that this one is to replace still has the port."""
        if not self._search.is_on or self._search.is_in_worker:
            return
        script = self._host.launch.script
        if script and script.is_server:
            with self._search.reporting():
                self._search.settle(final=False, fate="serves")
            self._script.lend_thread_until(lambda: self._script.has_taken_over)
            self._go_on()
        else:
            self._halt_if_loaded()

    def _on_serving(self, addresses: tuple[str, ...]) -> None:
        if self._search.is_on:
            with self._search.reporting():
                self._search.settle(final=True, halts=False)
        elif not self._search.is_in_worker:
            if addresses:
                say(f"Listening on {', '.join(addresses)}. Each request's graph call is a run.")
            self._script.has_listened(addresses)

    def _before_worker(self, is_fork: bool) -> None:
        self.had_a_choice = True
        if self._search.is_on and not self._search.is_in_worker and not UNWATCHED.get():
            self._halt_if_loaded(final=not is_fork)
        elif self._servers.has_port and not self._has_warned:
            self._has_warned = True
            say("Graph calls in worker processes are not debugged. Run the server in one process.")

    def _halt_if_loaded(self, final: bool = False) -> None:
        with self._search.reporting():
            is_loaded = self._search.settle(final)
        if is_loaded or not self._search.is_on:
            self._halt_for_good()

    def _halt_for_good(self) -> NoReturn:
        while True:
            self._halt(until=lambda: False)

    def _halt(self, until: Callable[[], object]) -> None:
        # On an event loop, each task that is halted is halted inside the one before.
        sys.setrecursionlimit(sys.getrecursionlimit() + _FRAMES_OF_A_HALT)
        self._script.lend_thread_until(until, keeps_turning=self._host.launch.thread is not None)

    def _go_on(self) -> None:
        self._search.halted_threads = set()
        self._host.runner.wake()

    def _could_be_a_nodes_thread(self) -> bool:
        is_new = threading.current_thread() not in self._search.halted_threads
        return is_new and any(call.running for call in self._host.open_calls)
