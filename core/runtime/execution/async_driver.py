"""The driver that performs the loop's tasks with asyncio, and yields stream chunks as they come."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import types
from collections import deque
from collections.abc import AsyncGenerator, Generator, Sequence
from contextvars import copy_context
from itertools import count
from typing import Any

from graphdbg.core.runtime.execution.loop import Run
from graphdbg.core.runtime.execution.streams import ChunkQueue
from graphdbg.core.runtime.execution.task import Task
from graphdbg.core.runtime.execution.threads import off_loop
from graphdbg.core.tap import Restart

_STEPS_BETWEEN_BREAKS = 64


async def drive(run: Run) -> AsyncGenerator[Any, None]:
    queue = run.queue
    eager = queue and queue.eager
    # Between tasks the loop reads and writes checkpoints, which must not hold up the event loop.
    is_remote = run.writer and run.writer.saver.is_remote
    steps = run.steps()
    try:
        for number in count(1):
            tasks = await off_loop(next, steps, None) if is_remote else next(steps, None)
            if tasks is None:
                return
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
            while queue and queue.chunks and not (tasks and run.errors):
                yield await _next_chunk(run, queue)
    finally:
        if is_remote and inspect.getgeneratorstate(steps) == inspect.GEN_SUSPENDED:
            await off_loop(steps.close)
        steps.close()


async def _next_chunk(run: Run, queue: ChunkQueue) -> Any:
    """What it reports is saved before the reader hears it."""
    chunk = queue.chunks.popleft()
    if run.writer and run.writer.must_flush:
        await run.writer.saver.without_blocking(run.writer.flush)
    return chunk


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
                while run.queue.chunks:
                    yield await _next_chunk(run, run.queue)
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
