"""The script's side of a debugging session: how far it has got, and how its threads wait."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from graphdbg.core.clock import running_loop
from graphdbg.core.debuggee import handover
from graphdbg.core.debuggee.quitting import Quit
from graphdbg.core.debuggee.runner import CallSite
from graphdbg.core.protocol import Goal, Listening, ScriptProgress, Stop
from graphdbg.core.recording.reader import Cursor

if TYPE_CHECKING:
    from graphdbg.core.debuggee.graph_call import GraphCall
    from graphdbg.core.debuggee.host import Host, Job
    from graphdbg.core.engines.interface import Graph
    from graphdbg.core.tap import Call


class ScriptState:
    """Follows the script's own graph calls, for the sake of forks, reloads and servers.

    A server never ends, so its gate stays open between requests, and forks get another.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self.progress = host.launch.script or ScriptProgress()
        self.statement_number: Callable[[], int] = int
        """Gives how many top-level statements could have called a graph so far."""
        self.served_addresses: Callable[[], tuple[str, ...]] = tuple
        self.is_quitting = False
        self.has_taken_over = False
        """The process before this one has ended, so its port is free."""
        self.waiting_run: int | None = None
        """After a reload, the recorded run whose result the halted script waits for."""
        self.job: Job | None = None
        """How its call is to go on, once the user has gone on with that run."""
        self.is_awaited = True
        """The user set the script running, and has had no stop since."""

    @property
    def is_server(self) -> bool:
        return bool(self.served_addresses()) or self.progress.is_server

    @property
    def is_unattended(self) -> bool:
        """Whether it is a server that goes on by itself while the user does something else."""
        return self.progress.is_server and not self.is_awaited

    # Progress

    def has_read(self, data: bytes) -> None:
        if self.progress.first_run is None:
            self._update(typed=(*self.progress.typed, data))

    def has_listened(self, addresses: tuple[str, ...]) -> None:
        self._update(is_server=bool(addresses))
        self._host.notify(Listening(addresses))

    def call_began(self, run: int, graph: Graph, call: Call) -> None:
        """The script is making a root call in this context."""
        host = self._host
        site = host.registry.sites[run] = CallSite.here()
        if host.runner.home.thread is None:
            host.runner.home = site
        if self.progress.first_run is None:
            self._update(first_run=run)
        elif run != self.progress.first_run:
            self._update(is_past=True)
        made = host.registry.compilations.of(graph)
        settings = handover.settings_of(
            run, call, graph.compiled.config, made.building if made else (), self.statement_number()
        )
        if settings.packed:
            host.log.recorder.describe(settings="script")
        host.notify(settings)

    def call_returned(self) -> None:
        """A root call has handed its result, or its error, to the script."""
        self._update(is_past=True)
        gate = self._host.script
        if self.is_server and not gate.calls and gate.goal.kind != "finish":
            self.report_idle()

    def _update(self, **changes: object) -> None:
        progress = self.progress._replace(**changes)  # type: ignore[arg-type]
        if progress != self.progress:
            self.progress = progress
            self._host.notify(progress)

    # Servers

    def report_idle(self) -> None:
        """Give the user their turn, while requests go on as far as a breakpoint."""
        host, gate, addresses = self._host, self._host.script, self.served_addresses()
        gate.aim(Goal("continue", gate.goal.breakpoints))
        was_awaited, self.is_awaited = self.is_awaited, False
        host.log.flush()
        if was_awaited and (tip := host.recording.tip(gate.branch)):
            reason = f"listening on {', '.join(addresses)}" if addresses else "listening"
            host.notify(Stop(Cursor(tip.id, gate.branch), "goal", reason))
        else:
            host.notify(Listening(addresses))

    # Waiting

    def lend_thread_until(
        self, is_over: Callable[[], object], *, keeps_turning: bool = False
    ) -> None:
        """Have a thread of the script make graphdbg's calls while it waits. Raises `Quit`."""
        runner = self._host.runner
        runner.work_until(lambda: self.is_quitting or is_over(), keeps_turning=keeps_turning)
        self.check()

    def check(self) -> None:
        if self.is_quitting:
            raise Quit

    def hold(self, call: GraphCall, is_over: Callable[[], object]) -> None:
        """Keep a thread at its gate. It is called with the log's lock held."""
        host, by_script = self._host, call.recorder.root.by_script
        shares_loop = self.progress.is_server and running_loop() is not None
        if by_script:
            self.is_awaited = False
            host.runner.promise_to_work()
        if by_script and shares_loop:
            # This request may be running inside a fork's wait, which cannot end before it.
            host.abandon_forks(only_stopped=True)
        with self.unlocked():
            if by_script:
                host.runner.work_until(is_over)
            elif shares_loop:
                host.script.clock.drive_running_loop()
                host.runner.work_until(is_over, keeps_turning=True)
            else:
                host.runner.wait_until(is_over)
        if by_script or shares_loop:
            call.clock.drive_running_loop()

    @contextlib.contextmanager
    def unlocked(self) -> Iterator[None]:
        """Let go of the log's lock, however many times this thread has taken it."""
        lock, depth = self._host.log.lock, 0
        with contextlib.suppress(RuntimeError):
            while True:
                lock.release()
                depth += 1
        try:
            yield
        finally:
            for _ in range(depth):
                lock.acquire()
