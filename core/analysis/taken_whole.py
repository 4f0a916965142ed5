"""The parts of a run that cannot be run again offline, and are taken whole from its recording."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from graphdbg.core.events import (
    CallStarted,
    Interrupted,
    Moment,
    RunStarted,
    StoreUsed,
    TaskFinished,
)
from graphdbg.core.recording.runs import RunSpan

TaskId = tuple[int, str]
"""A round, and the key of a task in it."""


def fetching_tasks(span: RunSpan) -> dict[TaskId, Moment[CallStarted]]:
    """Those whose own code made a plain HTTP request, each with its first. No reply is recorded.

    Only one that just went from its input to its writes can be stood in for.
    """
    starts = [start for start, _ in span.calls if start.event.kind == "http"]
    sub_agents = {call.number for call in span.calls if call.end and call.end.event.ran_graph}
    found = {
        (start.round, start.event.task): start
        for start in reversed(starts)
        if start.event.parent is None or start.event.parent in sub_agents
    }
    finished, others = set[TaskId](), set[TaskId]()
    kinds: tuple[Any, ...] = TaskFinished, Interrupted, RunStarted
    for moment in span.moments(*kinds) if found else ():
        is_plain = type(event := moment.event) is TaskFinished and not (event.left or event.spawned)
        (finished if is_plain else others).add((moment.round, event.task))
    writers = {(use.frame, use.event.task) for use in _store_writes(span)} if found else ()
    return {
        task: start
        for task, start in found.items()
        if task in finished - others and (start.frame, task[1]) not in writers
    }


def sub_agents_beside_pause(span: RunSpan) -> set[int]:
    """The numbers of the tool calls that ran a graph while another tool paused their task.

    How far such a graph got is a race. It may even have gone on unrecorded, after its task ended.
    """
    if not span.paused_by_tools:
        return set()
    tries, runners = defaultdict(list), set()
    inner = {start.event.parent for start, _ in span.calls if start.path}
    for call in span.calls:
        start, event = call.start, call.start.event
        if event.kind == "tool" and (start.round, event.task) in span.paused_by_tools:
            tries[start.round, event.task, event.id or event.name].append(call)
            if call.end.event.ran_graph if call.end else call.number in inner:
                runners.add(event.name)
    writes = [use for use in _store_writes(span) if use.path]
    return {
        call.number
        for calls in tries.values()
        if calls[0].start.event.name in runners
        if not any(end and end.event.finish == "interrupted" for _, end in calls)
        if not any(_is_under(span, use, calls[0].start) for use in writes)
        for call in calls
    }


def _store_writes(span: RunSpan) -> list[Moment[StoreUsed]]:
    return [use for use in span.moments(StoreUsed) if use.event.writes]


def _is_under(span: RunSpan, moment: Moment[Any], start: Moment[CallStarted]) -> bool:
    """Whether it happened in a graph that the call's task had called."""
    return moment.frame != start.frame and span.task_in(start.frame, moment) == start.event.task
