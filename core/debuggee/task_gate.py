"""Where the calls of one debugged task wait, in whichever thread or asyncio task they are made."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphdbg.core.debuggee import event_loops
from graphdbg.core.tap import Restart

if TYPE_CHECKING:
    from graphdbg.core.debuggee.graph_call import GraphCall


class TaskGate:
    """As a context manager it holds the log's lock, and sees that a restart unwinds the node.

    A restart is raised in whatever makes the call. The node may not be waiting on that, and the
    rest of what it has started may outlive it.
    """

    def __init__(self, graph_call: GraphCall) -> None:
        self._call, self._lock = graph_call, graph_call.host.log.lock
        self._task = event_loops.current_task()
        self._starts: list[tuple[GraphCall, list[int]]] = []
        """Each call around the task, with the list that it makes anew whenever it starts."""
        call: GraphCall | None = graph_call
        while call:
            self._starts.append((call, call.running))
            call = call.parent

    @property
    def is_left(self) -> bool:
        """Whether the user has left the task behind."""
        return self._call.is_unwinding or self._has_restarted

    @property
    def _has_restarted(self) -> bool:
        return any(call.running is not running for call, running in self._starts)

    def check(self) -> None:
        self._call.check()
        if self.is_left:
            raise Restart(None)

    def wait(self) -> None:
        self.check()
        self._call.gate.wait(self._call)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._lock.release()
        if isinstance(error, Restart):
            event_loops.unwind_soon(self._task, self._check_same_start)

    def _check_same_start(self) -> None:
        """The asyncio task may be the script's own, and have gone on to a new start by now."""
        if not self._has_restarted:
            self._call.check()
