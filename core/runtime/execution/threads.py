"""Threads for sync tasks.

`ThreadPoolExecutor` does not fit: a bounded pool deadlocks when tasks wait for their subgraphs'
tasks, and it joins its threads at exit, which a node that outlived its timeout would hold up.
"""

import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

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
