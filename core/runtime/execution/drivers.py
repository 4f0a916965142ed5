"""The driver that performs the loop's tasks in threads, and yields stream chunks as they come."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Coroutine, Generator, Iterator, Sequence
from contextvars import Context, copy_context
from itertools import count
from queue import SimpleQueue
from typing import Any, TypeVar

from graphdbg.core.runtime.execution.loop import Run
from graphdbg.core.runtime.execution.task import Task
from graphdbg.core.runtime.execution.threads import in_thread

_Result = TypeVar("_Result")

DEFAULT_THREADS = 32


def drive(run: Run) -> Generator[Any, None, None]:
    queue = run.queue
    eager = queue and queue.eager
    steps = run.steps()
    try:
        for tasks in steps:
            if len(tasks) == 1 and not eager:
                _perform(tasks[0], copy_context())
                continue
            if tasks:
                yield from _together(run, tasks)
            # After an error the loop concludes first, since the reader may stop at its chunk.
            if queue and queue.chunks and not (tasks and run.errors):
                yield from _deliver(run)
    finally:
        steps.close()


def _deliver(run: Run) -> Iterator[Any]:
    """The waiting chunks. What they report is saved before the reader hears it."""
    while run.queue and run.queue.chunks:
        chunk = run.queue.chunks.popleft()
        if run.writer:
            run.writer.flush()
        yield chunk


def complete(coroutine: Coroutine[Any, Any, _Result]) -> _Result:
    """Run a coroutine that never suspends, as the runtime's do in a sync call."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: _Result = stop.value
        return result
    raise AssertionError("a sync call suspended")


def _perform(task: Task, context: Context) -> None:
    # Unlike `complete`, this raises no StopIteration, which would cost a tenth of a step.
    context.run(next, task.perform().__await__(), None)


def _together(run: Run, tasks: Sequence[Task]) -> Iterator[Any]:
    """Each worker calls in the next before it starts, so quick tasks need few threads."""
    width = run.config.get("max_concurrency", DEFAULT_THREADS)
    waiting, ended, caller = deque(enumerate(tasks)), count(1), copy_context()
    signals: SimpleQueue[bool] = SimpleQueue()

    def work(spare: int) -> None:
        if spare and len(waiting) > 1:
            in_thread(lambda: work(spare - 1))
        while True:
            try:
                rank, task = waiting.popleft()
            except IndexError:
                return
            # Those that had a thread from the start run whatever becomes of their siblings.
            if rank < width or not run.halted:
                _perform(task, caller.copy())
            if next(ended) == len(tasks):
                signals.put(True)

    in_thread(lambda: work(width - 1))
    done = False
    try:
        while not done:
            if run.queue:
                run.queue.wake = lambda: signals.put(False)
                yield from _deliver(run)
            done = signals.get()
    except (GeneratorExit, Exception):
        run.halted = True
        while not done and not sys.is_finalizing():
            done = signals.get()
        raise
    except BaseException:
        run.halted = True
        raise
