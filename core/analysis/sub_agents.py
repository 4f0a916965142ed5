"""An agent's tools: how often each has run, and the graphs that they call."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from graphdbg.core.analysis.messages import ToolUse, fields_of, read_tool_use, role_of, tool_uses_of
from graphdbg.core.events import RunStarted, TaskFinished, Value
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.tap import UNSET
from graphdbg.core.topology import NodePath, Topology
from graphdbg.core.values.chat import conversation_field
from graphdbg.core.values.paths import lookup
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import SEQUENCES, kind_of, text_of

_MOST_RECENT = 500
_STRETCH = 2048
"""Visits are counted and kept for this many moments at a time, so a move counts few again."""


class SubAgent(NamedTuple):
    """A graph call that answers a tool call: made by the tool, or by a node that hands it on."""

    frame: int
    use: ToolUse
    message: str
    """The id of the message that asked for the tool."""
    name: str


def sub_agents(recording: Recording, cursor: Cursor) -> dict[tuple[str, str], int]:
    """The frames of the latest ones, by the ids of the message and of its tool call."""
    starts = islice(recording.walk(RunStarted, at=cursor, backwards=True), _MOST_RECENT)
    found = [sub_agent(recording, moment.frame) for moment in starts if moment.path]
    return {(each.message, each.use.id): each.frame for each in reversed(found) if each}


@functools.lru_cache(maxsize=4 * _MOST_RECENT)
def sub_agent(recording: Recording, frame: int) -> SubAgent | None:
    """None if no tool made this graph call, or if several could have."""
    start = recording.frame(frame)
    if start.parent is None or not start.path:
        return None
    made = recording.latest_in(start.parent, Cursor(frame, recording.moment(frame).branch))
    topology = recording.topology(made)
    node = topology.node(start.path[-1])
    if node is None or node.is_subgraph or made.checkpoint is None:
        return None
    checkpoint = recording.checkpoint(made.checkpoint)
    last = lookup(checkpoint.values, [conversation_field(topology, checkpoint.values), -1])
    task = next((each for each in checkpoint.tasks if each.key == start.task), None)
    uses = [use] if task and (use := sent_tool_use(task.arg)) else list(tool_uses_of(last))
    if len(uses) > 1 or not node.tools:
        given = brief(start.input, 10_000)
        uses = [use for use in uses if any(word in given for word in _words(use.args))]
    # One that is given the request itself, such as a guard, judges the call and does not answer it.
    if len(uses) != 1 or (not node.tools and uses[0].id in given):
        return None
    name = uses[0].name if node.tools else start.task or node.name
    return SubAgent(frame, uses[0], text_of(lookup(last, ["id"])), name)


def tool_visits(recording: Recording, at: Position) -> Counter[NodePath]:
    """How often each tool has returned in this run, by its `ToolNode`'s path and its own name."""
    visits, run, (now, branch) = Counter[NodePath](), at.moment.run, at.cursor
    for name in set(tool_nodes(at.graph)):
        for after in range(run, now, _STRETCH):
            end = Cursor(min(after + _STRETCH, now), branch)
            visits.update(_visits_in(recording, run, name, after, end))
    return visits


@functools.lru_cache(maxsize=1024)
def _visits_in(
    recording: Recording, run: int, node: str, after: int, end: Cursor
) -> Counter[NodePath]:
    visits = Counter[NodePath]()
    for moment in recording.walk(TaskFinished, at=end, after=after, run=run, node=node):
        for _, written in moment.event.writes:
            for message in written.flat() if kind_of(written) in SEQUENCES else [written]:
                if role_of(message) == "tool":
                    visits[*moment.path, node, text_of(fields_of(message).get("name"))] += 1
    return visits


def tool_nodes(graph: Topology) -> Iterator[str]:
    """The names of the `ToolNode`s, at any depth."""
    for node in graph.nodes:
        if node.tools:
            yield node.name
        if node.subgraph:
            yield from tool_nodes(node.subgraph)


def sent_tool_use(arg: Value) -> ToolUse | None:
    """The call in the argument of a Send to a `ToolNode`, in any of its three forms."""
    for call in lookup(arg, [0]), lookup(arg, ["tool_call"]), arg:
        if lookup(call, ["name"]) is not UNSET and lookup(call, ["args"]) is not UNSET:
            return read_tool_use(call)
    return None


def caller_name(recording: Recording, frame: int) -> str:
    """What tells a subgraph call from its siblings: its tool, or its task. Empty for a root."""
    found = sub_agent(recording, frame)
    return found.name if found else recording.frame(frame).task or ""


def _words(args: Value) -> list[str]:
    values = [value for _, value in args.members()] if kind_of(args) == "dict" else []
    return [brief(value, 200).strip('"…') for value in values if text_of(value)]
