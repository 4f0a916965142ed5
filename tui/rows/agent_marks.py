"""The marks of a run, moved onto the picture of an agent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from graphdbg.core.analysis.agent_graph import AgentGraph
from graphdbg.core.analysis.conversation import chat_of
from graphdbg.core.analysis.messages import tool_uses_of
from graphdbg.core.analysis.sub_agents import sent_tool_use
from graphdbg.core.diagram import Hop
from graphdbg.core.recording.position import CallState
from graphdbg.core.topology import NodePath
from graphdbg.renderers.graph.facts import BY_URGENCY
from graphdbg.renderers.graph.marks import Marks, Status
from graphdbg.tui.screen_state import ScreenState


def as_agent(state: ScreenState, marks: Marks) -> tuple[AgentGraph, Marks]:
    assert state.topology
    busy = [
        pair for frame in (state.at.frames if state.at else ()) for pair in _tool_statuses(frame)
    ]
    tools = dict(sorted(busy, key=_most_urgent_last))
    visits = {**dict.fromkeys(tools, 0), **state.tool_visits}
    agent = AgentGraph(state.topology, state.hidden_hooks, visits)
    if not (agent.hidden or agent.tool_nodes):
        return agent, marks
    statuses = sorted(marks.status.items(), key=_most_urgent_last)
    status = {agent.shown(p): s for p, s in statuses if s != "done" or p == agent.shown(p)}
    return agent, replace(
        marks,
        status=status | agent.of_tools(tools),
        trail=agent.trail(marks.trail),
        just_taken=_last_hops(agent, marks),
        progress=agent.own(marks.progress),
        break_before={*map(agent.shown, marks.break_before), *_stops(state, agent, "call")},
        break_after={*map(agent.shown, marks.break_after), *_stops(state, agent, "after call")},
        findings={agent.shown(path): each for path, each in marks.findings.items()},
        running_for={agent.shown(path): each for path, each in marks.running_for.items()},
    )


def _stops(state: ScreenState, agent: AgentGraph, kind: str) -> list[NodePath]:
    """The tools that have a breakpoint on their calls."""
    names = [each.call for each in state.breakpoints.points if each.enabled and each.kind == kind]
    return [path for path in agent.topology.paths() if agent.real(path)[1] in names]


def _most_urgent_last(pair: tuple[NodePath, Status]) -> int:
    return -BY_URGENCY.index(pair[1])


def _last_hops(agent: AgentGraph, marks: Marks) -> frozenset[Hop]:
    """The last hop may start at a hidden hook, whose way in is known if there is only one."""
    into_hooks = {hop: n for hop, n in marks.trail.hops.items() if hop[1] in agent.hidden}
    joined = agent.hops(into_hooks | dict.fromkeys(marks.just_taken, 1))
    sources = Counter(hop[1] for hop in joined)
    direct, arrivals = {hop[:2] for hop in marks.just_taken}, {hop[1] for hop in marks.just_taken}
    return frozenset(
        hop for hop in joined if hop[:2] in direct or (hop[1] in arrivals and sources[hop[1]] == 1)
    )


def _tool_statuses(frame: CallState) -> Iterator[tuple[NodePath, Status]]:
    """The tools that the frame's unfinished tasks call."""
    progress = frame.progress
    for task in frame.unfinished:
        node = frame.topology.node(task.node)
        if not (node and node.tools):
            continue
        uses = list(filter(None, [sent_tool_use(task.arg)]))
        if not uses and (chat := chat_of(frame)):
            uses = list(tool_uses_of(chat.messages.get(-1)))
        holders: list[tuple[Status, Mapping[Any, Any]]] = [
            ("running", progress.running),
            ("failed", progress.failed),
            ("interrupted", progress.interrupted),
        ]
        status: Status = next((name for name, tasks in holders if task.key in tasks), "planned")
        yield from (((*frame.path, task.node, use.name), status) for use in uses)
