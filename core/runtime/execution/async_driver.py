"""The driver that performs the loop's tasks with asyncio, and yields stream chunks as they come."""

from __future__ import annotations

import asyncio
import contextlib
import types
from collections import deque
from collections.abc import AsyncGenerator, Generator, Sequence
from contextvars import copy_context
from typing import Any

from graphdbg.core.runtime.execution.drivers import deliver
from graphdbg.core.runtime.execution.loop import Run
from graphdbg.core.runtime.execution.task import Task
from graphdbg.core.tap import Restart

_STEPS_BETWEEN_BREAKS = 64


async def drive(run: Run) -> AsyncGenerator[Any, None]:
    queue = run.queue
    eager = queue and queue.eager
    steps = run.steps()
    try:
        for number, tasks in enumerate(steps, 1):
            if not number % _STEPS_BETWEEN_BREAKS:
                # Nodes that never suspend must not starve the event loop.
                await asyncio.sleep(0)
            if len(tasks) == 1 and not eager:
                await _alone(tasks[0])
                continue
            if tasks:
                async with contextlib.aclosing(_together(run, tasks)) as chunks:
                    async for chunk in chunks:
                        yield chunk
            if queue and queue.chunks and not (tasks and run.errors):
                for chunk in deliver(run):
                    yield chunk
    finally:
        steps.close()


@types.coroutine
def _alone(task: Task) -> Generator[Any, Any, None]:
    """Await a task in a context of its own, without the cost of an asyncio task."""
    context, coroutine = copy_context(), task.perform()
    resume: Any = coroutine.send
    value: Any = None
    while True:
        try:
            awaited = context.run(resume, value)
        except StopIteration:
            return
        try:
            resume, value = coroutine.send, (yield awaited)
        except BaseException as error:
            resume, value = coroutine.throw, error


async def _together(run: Run, tasks: Sequence[Task]) -> AsyncGenerator[Any, None]:
    loop, signal = asyncio.get_running_loop(), asyncio.Event()
    waiting = deque(tasks)
    busy = min(run.config.get("max_concurrency", len(tasks)), len(tasks))

    async def work(task: Task) -> None:
        nonlocal busy
        await _alone(task)
        while waiting and not run.halted:
            await _alone(waiting.popleft())
        busy -= 1
        if run.halted or not busy:
            signal.set()

    workers = [loop.create_task(work(waiting.popleft())) for _ in range(busy)]
    try:
        # A failure cancels the siblings, as in LangGraph. A restart keeps what they are doing.
        while busy and not (run.halted and not _restarts(run)):
            signal.clear()
            if run.queue:
                run.queue.wake = lambda: loop.call_soon_threadsafe(signal.set)
                for chunk in deliver(run):
                    yield chunk
            await signal.wait()
    finally:
        if run.queue:
            run.queue.wake = None
        if unfinished := [worker for worker in workers if not worker.done()]:
            run.halted = True
            for worker in unfinished:
                worker.cancel()
            await asyncio.wait(unfinished)


def _restarts(run: Run) -> bool:
    return any(isinstance(error, Restart) for error in run.errors)
