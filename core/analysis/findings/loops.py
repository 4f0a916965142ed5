"""Rules for loops that do not end. A lap is one pass round a loop."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterable, Iterator, Sequence

from graphdbg.core import wording
from graphdbg.core.analysis.findings.agents import tools
from graphdbg.core.analysis.findings.context import (
    RECENT_STEPS,
    RecentCheckpoints,
    RuleContext,
    RuleMatch,
    member,
    routers_of,
)
from graphdbg.core.analysis.findings.function_source import (
    NOWHERE,
    FunctionSource,
    SourceLine,
    source_of,
)
from graphdbg.core.analysis.findings.syntax import callee
from graphdbg.core.events import Checkpoint
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.tap import UNSET
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import same
from graphdbg.core.wording import code, listing

_LAPS = 3
_STEPS = 8
"""A loop is reported once it has repeated itself for this many laps and this many steps."""
_LONGEST_LAP = (RECENT_STEPS - 1) // _LAPS
_SHOWN_FIELDS = 8
_LIMIT = re.compile(r"limit\W* of (\d+)")


def endless(context: RuleContext) -> Iterator[RuleMatch]:
    """Polling looks the same, so this is a hint, worth a stop, until the run fails of it."""
    recent = context.recent
    if recent.steps_without_pause < _STEPS or not recent.checkpoints[-1].tasks:
        return
    if (failed := context.after is None) and not _reached_limit(context):
        return
    if length := _repeating_lap(recent, failed):
        trouble = "comes back to the same state on every lap"
    elif (failed or recent.steps_without_pause % RECENT_STEPS == 0) and (
        length := _stalled_lap(context)
    ):
        trouble = "never writes what decides when it ends"
    else:
        return
    lap = [recent.checkpoints[-n] for n in range(length, 0, -1)]
    plans = _from_entry(context.topology_index, _plans(lap))
    nodes = tuple({node: None for plan in plans for node in plan})
    functions = _loop_functions(context.topology_index, nodes)
    read = (name for _, source in functions for name in _read(context.topology_index, source))
    if any(context.topology_index.fields[name].managed for name in read):
        return  # It counts its remaining steps.
    advice = (
        "It ran until the `recursion_limit`:"
        if failed
        else "Unless it is waiting for something outside the graph,"
    )
    message = (
        f"The loop {wording.cycle(plans)} {trouble}. {_describe_reads(context, nodes, lap)} "
        f"{advice} have a node update what should end it."
    )
    yield RuleMatch(
        "+".join(sorted(nodes)), message, nodes, _first_line(functions), failed, stops=True
    )


def _repeating_lap(recent: RecentCheckpoints, thorough: bool) -> int:
    """The number of steps after which the state has been coming back, or 0."""
    past = recent.checkpoints
    now, reach = past[-1], min(recent.steps_without_pause // _LAPS, _LONGEST_LAP)
    # Each step tries the last visit to its node, and one other distance in turn, for a state that
    # takes several visits to come back.
    node, usual = now.tasks[0].node, 1
    while usual < reach and past[-1 - usual].tasks[0].node != node:
        usual += 1
    other = now.step % reach + 1
    seen = _same_state_and_plan(now, past[-1 - usual]) or (
        other > usual and _same_state_and_plan(now, past[-1 - other])
    )
    distances = range(1, reach + 1) if seen or thorough else ()
    if not (length := next((n for n in distances if _same_state_and_plan(now, past[-1 - n])), 0)):
        return 0
    laps = max(_LAPS, _STEPS // length)
    return (
        length
        if all(_same_state_and_plan(now, past[-1 - length * n]) for n in range(2, laps + 1))
        else 0
    )


def _plans(checkpoints: Iterable[Checkpoint]) -> list[list[str]]:
    return [[task.node for task in checkpoint.tasks] for checkpoint in checkpoints]


def _period(plans: list[list[str]]) -> int:
    return next(n for n in range(1, len(plans) + 1) if plans[n:] == plans[: len(plans) - n])


def _from_entry(topology_index: TopologyIndex, plans: list[list[str]]) -> list[list[str]]:
    """One visit to each step of a lap, from the node that was added first."""
    period = _period(plans + plans)
    order = list(topology_index.nodes)
    start = min(range(period), key=lambda at: order.index(plans[at][0]))
    return (plans + plans)[start : start + period]


def _same_state_and_plan(a: Checkpoint, b: Checkpoint) -> bool:
    return (
        len(a.tasks) == len(b.tasks)
        and a.tasks[0].node == b.tasks[0].node
        and same(a.values, b.values)
        and all(
            x.node == y.node and same(x.arg, y.arg) for x, y in zip(a.tasks, b.tasks, strict=True)
        )
    )


def _stalled_lap(context: RuleContext) -> int:
    """The length of a lap whose state changes, but in no field that its routers read; or 0."""
    past = list(context.recent.checkpoints)
    if (
        context.recent.steps_without_pause < RECENT_STEPS
        or (length := _period(_plans(past))) > _LONGEST_LAP
    ):
        return 0
    nodes = _nodes(past[-length:])
    routers = [
        source_of(each.code) for node in nodes for each in routers_of(context.topology_index, node)
    ]
    read = {field for router in routers for field in _read(context.topology_index, router)}
    sure = read and all(map(_depends_only_on_state, routers))
    if not sure or not all(_writes_none(context.source(node), read) for node in nodes):
        return 0
    return 0 if any(_changed(field, past) for field in read) else length


def _depends_only_on_state(router: FunctionSource) -> bool:
    calls = (callee(part) for part in router.parts if isinstance(part, ast.Call))
    return router.function is not None and all(name in ("get", "len") for name in calls)


def _writes_none(source: FunctionSource, fields: set[str]) -> bool:
    spelled_out = all(
        isinstance(value, ast.Dict) and all(isinstance(key, ast.Constant) for key in value.keys)
        for value in source.returns
    )
    return source.function is not None and spelled_out and fields.isdisjoint(source.writes)


def _reached_limit(context: RuleContext) -> int:
    """The `recursion_limit`, if that is what ended the graph call."""
    failed = context.progress.failed.get(None)
    if failed is None or failed.failure.type != "GraphRecursionError":
        return 0
    limit = _LIMIT.search(failed.failure.message)
    return int(limit[1]) if limit else 0


def recursion_limit(context: RuleContext) -> Iterator[RuleMatch]:
    past = [checkpoint for checkpoint in context.recent.checkpoints if checkpoint.tasks]
    if not (past and (limit := _reached_limit(context))) or any(endless(context)):
        return
    if context.explained("repeated-tool-call") or any(tools.repeated(context)):
        return
    plans = _plans(past)
    message = wording.recursion_limit(limit, plans)
    latest = past[len(past) // 2 :]
    nodes = _nodes(latest)
    if plans[-1] in plans[:-1]:
        message += f" {_describe_reads(context, nodes, latest)}"
    yield RuleMatch("", message, nodes, _first_line(_loop_functions(context.topology_index, nodes)))


def _nodes(checkpoints: Sequence[Checkpoint]) -> tuple[str, ...]:
    return tuple({task.node: None for checkpoint in checkpoints for task in checkpoint.tasks})


@functools.lru_cache(maxsize=256)
def _loop_functions(
    topology_index: TopologyIndex, nodes: tuple[str, ...]
) -> list[tuple[str, FunctionSource]]:
    """The routers of a loop, then its nodes, each with its name in a sentence."""
    routers = [router for node in nodes for router in routers_of(topology_index, node)]
    return [
        *((f"The router {code(router.name)}", source_of(router.code)) for router in routers),
        *((code(node), source_of(topology_index.nodes[node].code)) for node in nodes),
    ]


def _first_line(functions: list[tuple[str, FunctionSource]]) -> SourceLine:
    return next((source.start for _, source in functions if source.function), NOWHERE)


def _read(topology_index: TopologyIndex, source: FunctionSource) -> list[str]:
    return [name for name in source.reads if name in topology_index.fields]


def _changed(field: str, checkpoints: Sequence[Checkpoint]) -> bool:
    last = member(checkpoints[-1].values, field)
    return not all(same(member(each.values, field), last) for each in checkpoints[:-1])


def _describe_reads(
    context: RuleContext, nodes: tuple[str, ...], checkpoints: Sequence[Checkpoint]
) -> str:
    """What the loop's routers and nodes read, with the values."""

    def shown(field: str) -> str:
        value = member(checkpoints[-1].values, field)
        if value is UNSET:
            return f"{code(field)} (never set)"
        when = "now" if _changed(field, checkpoints) else "always"
        return f"{code(field)} ({when} {brief(value, 40)})"

    sentences, described = [], set[str]()
    for name, source in _loop_functions(context.topology_index, nodes):
        if fields := [
            field for field in _read(context.topology_index, source) if field not in described
        ]:
            sentences.append(f"{name} reads {', '.join(map(shown, fields[:_SHOWN_FIELDS]))}.")
            described.update(fields)
    held = list(context.topology_index.fields)[:_SHOWN_FIELDS]
    return " ".join(sentences) or f"The state holds {listing(held)}."
