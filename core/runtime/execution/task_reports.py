"""Passes a step's tasks to the tap, checkpointer, cache and streams, and reuses their results."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from graphdbg.core.faults import guarded
from graphdbg.core.runtime import langchain
from graphdbg.core.runtime.checkpoints.writer import thaw, thaw_task
from graphdbg.core.runtime.errors import (
    GraphBubbleUp,
    GraphInterrupt,
    InvalidUpdateError,
    ParentCommand,
)
from graphdbg.core.runtime.messages import with_ids
from graphdbg.core.runtime.types import INTERRUPT
from graphdbg.core.tap import Restart, Tap, TaskResult, Writes

if TYPE_CHECKING:
    from graphdbg.core.runtime.cache import InMemoryCache
    from graphdbg.core.runtime.execution.loop import Run
    from graphdbg.core.runtime.execution.task import Task


@guarded
def began(tap: Tap, run: Run, resumed: bool) -> None:
    tap.began(run.snapshot(), resumed)


@guarded
def committed(tap: Tap, run: Run, holds: bool) -> None:
    tap.committed(run.snapshot(), holds)


def planned(tap: Tap, tasks: Sequence[Task]) -> None:
    """Report the plan, and fill in the tasks that finished before a restart."""
    tap.planned()
    for task in tasks:
        outcome = tap.controller.recall(task.index) if tap.controller else None
        if outcome is None:
            task.tap = tap
            continue
        task.writes = [write for write in outcome.writes if write[0] in task.node.writable]
        task.choose(outcome.targets)
        task.finished = True
        if writer := task.run.writer:
            writer.note(task.key, writer.freeze(task))


def still_to_run(run: Run, tasks: Sequence[Task]) -> Sequence[Task]:
    """Fill in the tasks that the checkpointer or the cache has, and return the others."""
    if len(tasks) > 1 and not run.controller:
        # They start in LangGraph's order, which shows when they run one at a time.
        tasks = sorted(tasks, key=lambda task: task.send is None)
    if not (run.progress or run.cache or run.tap):
        return tasks
    reused = {task for task in tasks if not task.finished and _resume(task)}
    if run.cache:
        reused |= _look_up(run.cache, [t for t in tasks if not t.finished and t not in reused])
    for task in tasks:
        if task in reused:
            task.finished = True
            finished(task, reused=True)
    return [task for task in tasks if not task.finished]


def _resume(task: Task) -> bool:
    run = task.run
    record = run.progress.get(task.key) if run.progress else None
    if record is None:
        return False
    if record.writes is not None:
        task.writes, targets = thaw_task(record)
        task.choose(targets)
        return True
    task.answers = thaw(record.answers, "resume") or ()
    if by_id := run.answers_by_id:
        for id in task.interrupt_id(len(task.answers)), task.interrupt_id(0):
            if id in by_id:
                task.answers = [*task.answers, by_id[id]]
                break
    return False


def _look_up(cache: InMemoryCache, tasks: Sequence[Task]) -> set[Task]:
    """Fill in the tasks that the cache has, and return them."""
    askers: dict[object, Task] = {}
    for task in tasks:
        if policy := task.node.spec.cache:
            task.cache_key = cache.key(task.node, policy, task.input)
            # Of a step's equal tasks, LangGraph looks up only the last, and runs the others.
            askers[task if task.run.program.strict else task.cache_key] = task
    hits = set()
    for task in askers.values():
        if (hit := cache.get(task.cache_key)) is not None:
            task.writes, task.targets = hit
            task.cache_key = None
            hits.add(task)
    return hits


def finished(task: Task, reused: bool = False) -> None:
    run, writer = task.run, task.run.writer
    record = writer.freeze(task) if writer else None
    if task.tap and (result := _report_result(task.tap, task, reused)):
        edited = run.controller.amend_writes(task.index, result.writes) if run.controller else None
        if run.controller and edited is not None:
            if (targets := run.controller.amend_targets(task.index)) is not None:
                task.targets = []
                task.choose(targets)
            chats = run.program.state.messages
            task.writes = [(key, with_ids(new) if key in chats else new) for key, new in edited]
            task.cache_key = None
            record = writer.freeze(task) if writer else None
    if writer and record:
        writer.note(task.key, record)
    if task.cache_key and run.cache and task.node.spec.cache:
        run.cache.set(task.cache_key, task.writes, task.targets, task.node.spec.cache.ttl)
    if run.modes and task.node is not run.program.start:
        if "messages" in run.modes and not reused:
            langchain.stream_returned_messages(task)
        _stream_update(task, reused)


@guarded
def _report_result(tap: Tap, task: Task, reused: bool) -> TaskResult:
    result = task.result()
    if reused:
        result = result._replace(goto=task.targets, reused=True)
    tap.task_finished(task.index, result)
    return result


@guarded
def _report_failure(tap: Tap, task: Task, error: BaseException) -> None:
    if not is_cancellation(error):
        refused = isinstance(error, InvalidUpdateError) and task.returned is not None
        tap.task_failed(task.index, error, task.result() if task.has_returned or refused else None)


def stopped(task: Task, error: BaseException) -> None:
    """A task ended without a result."""
    run, tap, writer = task.run, task.tap, task.run.writer
    if isinstance(error, Restart):
        return
    if isinstance(error, GraphInterrupt):
        asked = tuple(error.interrupts)
        if writer and asked:
            writer.note_questions(task, asked)
        if tap:
            tap.task_interrupted(task.index, [(q.id, q.value) for q in asked], task.answers)
        if asked and run.modes:
            run.emit("updates", {INTERRUPT: asked})
            run.emit("values", run.output(asked))
    elif isinstance(error, GraphBubbleUp):
        if tap:
            tap.task_finished(task.index, TaskResult((), returned=getattr(error, "command", None)))
    else:
        if tap:
            _report_failure(tap, task, error)
        counts = _counts_as_finished(task)
        if writer:
            writer.note_error(task, error, counts)
        if task.node is not run.program.start and (counts or _streams_despite_failure(task)):
            _stream_update(task, False)


def _counts_as_finished(task: Task) -> bool:
    """LangGraph keeps what a node did when only its router fails, and does not run it again."""
    node = task.node
    did_something = bool(task.writes or task.targets or node.successors or node.joins)
    router_failed = task.has_returned and not task.has_routed
    return router_failed and did_something and not task.run.program.strict


def _streams_despite_failure(task: Task) -> bool:
    """LangGraph streams an empty update for a task that took an answer and then failed."""
    return not task.run.program.strict and bool(task.asked and task.answers)


def _stream_update(task: Task, reused: bool) -> None:
    run = task.run
    if "updates" not in run.modes:
        return
    writes = [write for write in task.writes if write[0] in run.shown]
    update: Any = dict(writes)
    if run.bare:
        update = writes[0][1] if len(writes) == 1 else [value for _, value in writes]
    elif len(update) < len(writes):
        update = [{field: value} for field, value in writes]
    chunk = {task.node.name: update if writes else None}
    run.emit("updates", {**chunk, "__metadata__": {"cached": True}} if reused else chunk)


@guarded
def merges(tap: Tap, tasks: Sequence[Task]) -> tuple[Writes, Callable[[str, Any, Any, Any], None]]:
    """A step's writes grouped by field, and the function that reports each as it is merged."""
    by_field: dict[str, list[tuple[int, Any]]] = {}
    for task in tasks:
        for field, update in task.writes:
            by_field.setdefault(field, []).append((task.index, update))
    writers = (index for group in by_field.values() for index, _ in group)
    writes = [(field, update) for field, group in by_field.items() for _, update in group]
    return writes, lambda *merge: tap.merged((next(writers),), *merge)


@guarded
def ended(tap: Tap, error: BaseException | None) -> None:
    if error is None or isinstance(error, ParentCommand):
        tap.ended("finished")
    elif isinstance(error, GraphInterrupt):
        tap.ended("interrupted")
    elif is_cancellation(error):
        tap.ended("abandoned")
    else:
        tap.ended("failed", error)


def is_cancellation(error: BaseException) -> bool:
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and isinstance(error, asyncio.CancelledError)
