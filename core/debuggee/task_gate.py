"""Where the calls of one debugged task wait, in whichever thread or asyncio task they are made."""

from __future__ import annotations

import logging
import sys
from typing import TYPE_CHECKING, Any

from graphdbg.core.clock import running_loop
from graphdbg.core.debuggee import event_loops
from graphdbg.core.tap import Restart

if TYPE_CHECKING:
    from graphdbg.core.debuggee.graph_call import GraphCall

_GRACE_SECONDS = 1.0
"""For a restart to reach the node by itself, and for the node to clean up."""


class TaskGate:
    """As a context manager it holds the log's lock, and sees that a restart unwinds the node.

    A restart is raised in whatever makes the call. The node may not be waiting on that, and the
    rest of what it has started may outlive it.
    """

    def __init__(self, graph_call: GraphCall) -> None:
        self._call, self._lock = graph_call, graph_call.host.log.lock
        self._task = _current_task()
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
        if isinstance(error, Restart) and self._task and self._task.get_loop() is running_loop():
            logging.getLogger("asyncio").addFilter(_is_programs)
            running_loop().call_later(_GRACE_SECONDS, self._unwind_node)

    def _unwind_node(self) -> None:
        """The asyncio task may be the script's own, and have gone on to a new start by now."""
        if not self._has_restarted:
            try:
                self._call.check()
            except Restart as restart:
                event_loops.raise_in(self._task, restart)


def _is_programs(record: logging.LogRecord) -> bool:
    """asyncio complains of a restart that ended a task which nobody awaits."""
    return not (record.exc_info and isinstance(record.exc_info[1], Restart))


def _current_task() -> Any:
    return sys.modules["asyncio"].current_task() if running_loop() else None
