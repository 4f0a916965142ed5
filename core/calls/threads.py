"""Carries the current caller into the threads that a task starts, and nothing else with it.

A copy of the whole context would hand LangChain's config to code that had none.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any
from weakref import WeakSet

from graphdbg.core.calls.scope import CALLER, Caller, CallScope, current_caller
from graphdbg.core.tap import Restart

_CHECK_SECONDS = 0.1


class _Local(threading.local):
    # Not a context variable: LangChain's pools run each job in a context of their own.
    job: tuple[CallScope | None, int] = None, 0
    is_own = False
    """A task started this thread, which may be a worker that serves later tasks too."""


_local = _Local()
_bereft: WeakSet[CallScope] = WeakSet()
"""The tasks of which a restart has ended a thread."""


def thread_number() -> int:
    """Which of its task's threaded jobs this is, from 1. The task's own code is 0."""
    (scope, number), caller = _local.job, CALLER.get()
    return number if caller and caller.scope is scope else 0


def hook_threads(module: ModuleType) -> None:
    start, wait = module.Thread.start, module.Event.wait

    @functools.wraps(start)
    def carrying_start(thread: Any) -> None:
        if caller := current_caller():
            thread.run = functools.partial(_quietly, _carried(thread.run, caller), caller.scope)
        start(thread)

    @functools.wraps(wait)
    def unwinding_wait(event: Any, timeout: float | None = None) -> Any:
        while timeout is None and (scope := _waiting_task()):
            if wait(event, _CHECK_SECONDS):
                return True
            if scope in _bereft:  # Otherwise it may be an engine that waits for a subgraph's tasks.
                scope.check()
        return wait(event, timeout)

    module.Thread.start, module.Event.wait = carrying_start, unwinding_wait
    if hasattr(os, "register_at_fork"):  # A child process must not write to the recording.
        os.register_at_fork(after_in_child=lambda: CALLER.set(None))


def _quietly(run: Callable[[], None], scope: CallScope) -> None:
    _local.is_own = True
    try:
        run()
    except Restart:
        _bereft.add(scope)


def _waiting_task() -> CallScope | None:
    """It may be waiting for a thread that a restart has ended, and must then unwind too."""
    caller = current_caller()
    return caller.scope if caller and not _local.is_own else None


def hook_queues(module: ModuleType) -> None:
    get = module.Queue.get

    @functools.wraps(get)
    def unwinding_get(queue: Any, block: bool = True, timeout: float | None = None) -> Any:
        while block and timeout is None and (scope := _waiting_task()):
            with contextlib.suppress(module.Empty):
                return get(queue, True, _CHECK_SECONDS)
            scope.check()
        return get(queue, block, timeout)

    module.Queue.get = unwinding_get


def hook_pools(module: ModuleType) -> None:
    submit = module.ThreadPoolExecutor.submit

    @functools.wraps(submit)
    def carrying_submit(pool: Any, job: Any, /, *arguments: Any, **named: Any) -> Any:
        if (caller := current_caller()) is None:
            return submit(pool, job, *arguments, **named)
        # A worker that the pool starts now will serve other tasks too.
        token = CALLER.set(None)
        try:
            return submit(pool, _carried(job, caller), *arguments, **named)
        finally:
            CALLER.reset(token)

    module.ThreadPoolExecutor.submit = carrying_submit


def _carried(job: Callable[..., Any], caller: Caller) -> Callable[..., Any]:
    number = caller.scope.next_thread()

    def run(*arguments: Any, **named: Any) -> Any:
        token, _local.job = CALLER.set(caller), (caller.scope, number)
        try:
            return job(*arguments, **named)
        finally:
            _local.job = None, 0
            CALLER.reset(token)

    return run
