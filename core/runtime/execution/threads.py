"""Threads for sync tasks, and for work that must not block an event loop.

`ThreadPoolExecutor` does not fit: a bounded pool deadlocks when tasks wait for their subgraphs'
tasks, and it joins its threads at exit, which a node that outlived its timeout would hold up.
"""

import os
import threading
from collections.abc import Callable
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

_Result = TypeVar("_Result")

_IDLE_SECONDS = 10

_Inbox = SimpleQueue[Callable[[], object]]
_idle: list[_Inbox] = []


def in_thread(job: Callable[[], object]) -> None:
    """Start `job` at once, on an idle thread or a new one. It must not raise."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="graphdbg-worker", daemon=True).start()
    inbox.put(job)


async def off_loop(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Call a blocking function on a thread. A caller that is cancelled still waits for its end."""
    import asyncio
    from concurrent.futures import Future

    outcome: Future[_Result] = Future()
    context = copy_context()

    def job() -> None:
        try:
            outcome.set_result(context.run(function, *arguments))
        except BaseException as error:
            outcome.set_exception(error)

    ended, cancellation = asyncio.wrap_future(outcome), None
    in_thread(job)
    while not ended.done():
        try:
            await asyncio.wait([ended])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from ended.exception()
    return ended.result()


def _serve(inbox: _Inbox) -> None:
    while True:
        try:
            job = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            try:
                _idle.remove(inbox)
            except ValueError:
                # It was just taken, so a job is on its way.
                continue
            return
        job()
        del job
        _idle.append(inbox)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
