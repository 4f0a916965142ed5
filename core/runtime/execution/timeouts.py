"""Deadlines for nodes, routers and whole calls. They are read on the call's clock.

An async node is cancelled. Python cannot stop a sync one, so it runs in a thread that is left
behind, and its result is discarded.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, NamedTuple

from graphdbg.core.clock import Clock
from graphdbg.core.runtime.execution.threads import in_thread

if TYPE_CHECKING:
    from concurrent.futures import Future

    from graphdbg.core.runtime.building.actions import Action
    from graphdbg.core.runtime.execution.task import Task

_SHORTEST_WAIT = 0.002


class Deadline(NamedTuple):
    at: float
    clock: Clock
    error: Callable[[str], Exception]
    """Makes the exception, given where the run was."""

    @staticmethod
    def after(seconds: float, clock: Clock, error: Callable[[str], Exception]) -> Deadline:
        return Deadline(clock.now() + seconds, clock, error)

    @property
    def left(self) -> float:
        return self.at - self.clock.now()

    def sooner(self, other: Deadline | None) -> Deadline:
        return other if other and other.left < self.left else self


async def call_by(deadline: Deadline, action: Action, state: Any, task: Task) -> Any:
    where = f"`{task.node.name}` was running"
    if task.run.is_async:
        import asyncio

        running = (
            asyncio.ensure_future(_caught(action, state, task))
            if action.coroutine
            else asyncio.wrap_future(_started(action, state, task))
        )
        try:
            while not running.done() and deadline.left > 0:
                await asyncio.wait([running], timeout=max(deadline.left, _SHORTEST_WAIT))
            if not running.done():
                raise deadline.error(where)
        finally:
            running.cancel()
        result, error = running.result()
    else:
        from concurrent.futures import wait

        future = _started(action, state, task)
        while not future.done() and deadline.left > 0:
            wait([future], timeout=max(deadline.left, _SHORTEST_WAIT))
        if not future.done():
            raise deadline.error(where)
        result, error = future.result()
    if error:
        raise error
    return result


async def _caught(action: Action, state: Any, task: Task) -> tuple[Any, BaseException | None]:
    # An asyncio task would let SystemExit and its like tear down the event loop.
    try:
        return await action.start(state, task), None
    except BaseException as error:
        return None, error


def _started(action: Action, state: Any, task: Task) -> Future[tuple[Any, BaseException | None]]:
    from concurrent.futures import Future

    future: Future[tuple[Any, BaseException | None]] = Future()
    future.set_running_or_notify_cancel()
    context = copy_context()

    def call() -> None:
        try:
            future.set_result((context.run(action.call, state, task), None))
        except BaseException as error:
            future.set_result((None, error))

    in_thread(call)
    return future
