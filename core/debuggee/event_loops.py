"""Use a script's event loop while the script is blocked in it, or after it has closed it.

Locks, queues, connections and pools belong to the loop that first used them, and fail or hang on
any other. asyncio has no public way to do either thing, so its private names are all used here.
"""

from __future__ import annotations

import contextlib
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from graphdbg.core.clock import running_loop
from graphdbg.core.tap import Restart

_closed: deque[Any] = deque()
_MOST_CLOSED = 8
"""Each keeps three descriptors open."""
_GRACE_SECONDS = 1.0
"""For a restart to reach a node by itself, and for the node to clean up."""


def is_standard(loop: Any) -> bool:
    """Whether it is one of asyncio's own, rather than uvloop's or the like."""
    return loop is not None and isinstance(loop, sys.modules["asyncio"].BaseEventLoop)


def turn_while(loop: Any, condition: Callable[[], object]) -> None:
    """Run the other tasks of this thread's loop, from inside the one that it is running."""
    import asyncio

    task, owed, was_stopping = asyncio.current_task(loop), len(loop._ready), loop._stopping
    if task:
        asyncio.tasks._leave_task(loop, task)
    try:
        while condition():
            was_stopping, loop._stopping = was_stopping or loop._stopping, False
            loop._run_once()
    finally:
        loop._stopping = was_stopping or loop._stopping
        if task:
            asyncio.tasks._enter_task(loop, task)
        # The turn that was interrupted has counted the callbacks that it means to take.
        for _ in range(owed - len(loop._ready)):
            loop.call_soon(int)


def current_task() -> Any:
    return sys.modules["asyncio"].current_task() if running_loop() else None


def unwind_soon(task: Any, check: Callable[[], None]) -> None:
    """After a grace, end a task's wait with the `Restart` that `check` raises, if it does.

    A cancellation would look like the program's own.
    """

    def unwind() -> None:
        waiter = task
        while hasattr(waiter, "_fut_waiter"):
            waiter = waiter._fut_waiter
        try:
            check()
        except Restart as restart:
            if waiter is not None and not waiter.done():
                waiter.set_exception(restart)

    if task and task.get_loop() is running_loop():
        overlook_restarts()
        running_loop().call_later(_GRACE_SECONDS, unwind)


def overlook_restarts() -> None:
    """asyncio logs the traceback of whatever ended a task that nobody awaits."""
    if "asyncio" in sys.modules:
        sys.modules["logging"].getLogger("asyncio").addFilter(_is_programs)


def _is_programs(record: Any) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], Restart))


def nudge(loop: Any) -> None:
    """Have a loop that is waiting for I/O finish its turn."""
    with contextlib.suppress(RuntimeError):  # It is closed.
        loop.call_soon_threadsafe(int)


def keep_reopenable(loop: Any) -> None:
    """Once the program closes the loop, it looks closed but keeps its selector."""
    if not is_standard(loop) or "close" in vars(loop):
        return

    def close() -> None:
        if loop.is_running() or loop.is_closed():
            return type(loop).close(loop)  # type: ignore[no-any-return]
        for number in list(getattr(loop, "_signal_handlers", ())):
            loop.remove_signal_handler(number)
        sys.modules["asyncio"].BaseEventLoop.close(loop)
        _closed.append(loop)
        if len(_closed) > _MOST_CLOSED and reopen(oldest := _closed[0]):
            type(oldest).close(oldest)
        return None

    loop.close = close


def reopen(loop: Any) -> bool:
    """Make a loop ready to run again. Returns False if it is running, or closed for good."""
    if loop in _closed:
        _closed.remove(loop)
        loop._closed = loop._executor_shutdown_called = loop._asyncgens_shutdown_called = False
    return loop is not None and not (loop.is_closed() or loop.is_running())
