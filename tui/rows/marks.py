"""The marks on the picture of the graph: statuses, the path taken, breakpoints and findings."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from graphdbg.core.analysis.calls import CallRow, money_text
from graphdbg.core.diagram import Hop
from graphdbg.core.events import SEVERITIES
from graphdbg.core.recording.position import CallState
from graphdbg.core.recording.trails import hops
from graphdbg.core.topology import END, NodePath
from graphdbg.renderers.graph.marks import Marks, Status
from graphdbg.tui.rows.calls import count_text
from graphdbg.tui.screen_state import ScreenState

Heat = Literal["time", "tokens", "cost"]


def marks_of(state: ScreenState, heat: Heat | None = None) -> Marks:
    status: dict[NodePath, Status] = {}
    progress: dict[NodePath, tuple[int, int]] = {}
    running_for: dict[NodePath, float] = {}
    frames = state.at.frames if state.at else ()
    for frame in frames:
        status |= _statuses(frame)
        planned = Counter(task.node for task in frame.checkpoint.tasks) if frame.checkpoint else {}
        done = Counter(task.node for task in frame.progress.finished.values())
        progress |= {(*frame.path, n): (done[n], all) for n, all in planned.items() if all > 1}
        for started in reversed(frame.progress.running.values()):
            if (seconds := state.elapsed(started)) is not None:
                running_for[*frame.path, getattr(started.event, "node", "")] = seconds
    points = [point for point in state.breakpoints.points if point.enabled]
    findings = sorted(
        (n.finding for n in state.own_findings), key=lambda f: SEVERITIES.index(f.severity)
    )
    # The trail gains an edge when its task ends, which a subgraph that is under way has not.
    entered = Counter(hop for frame in frames[:-1] for hop in _just_taken(frame))
    return Marks(
        status,
        replace(state.trail, hops=state.trail.hops | entered),
        _just_taken(state.at.here) if state.at else frozenset(),
        progress,
        {point.node for point in points if point.kind == "before"},
        {point.node for point in points if point.kind == "after"},
        {node: finding.severity for finding in findings for node in finding.nodes},
        running_for,
        heat is not None,
        None if heat in (None, "time") else _amounts(state.own_calls, heat == "cost"),
    )


def _amounts(calls: Sequence[CallRow], by_cost: bool) -> dict[NodePath, tuple[float, str]]:
    """A model call counts for its node, and for each node and tool around it.

    One that was replayed counts as it did when it was made.
    """
    groups: dict[tuple[NodePath, str, int | None], list[CallRow]] = defaultdict(list)
    for call in calls:
        if call.tokens_in is not None:
            groups[call.path, call.node, call.parent].append(call)
    parents = {call.parent for call in calls}
    around: dict[int | None, list[NodePath]] = {None: []}
    for call in calls:
        if call.number in parents:
            around[call.number] = [*around[call.parent], (*call.path, call.node, call.name)]
    sums, unpriced = defaultdict[NodePath, float](float), set[NodePath]()
    for (place, node, parent), group in groups.items():
        prices = [call.cost if call.source == "live" else call.saved for call in group]
        tokens = [(call.tokens_in or 0) + (call.tokens_out or 0) for call in group]
        nodes = [(*place, node)[: depth + 1] for depth in range(len(place) + 1)]
        for path in *around[parent], *nodes:
            sums[path] += sum(filter(None, prices)) if by_cost else sum(tokens)
            unpriced.update([path] * (None in prices))

    def text(path: NodePath) -> str:
        if not by_cost:
            return count_text(int(sums[path]))
        return "$?" if path in unpriced else money_text(sums[path]).replace("$0.", "$.")

    return {path: (amount, text(path)) for path, amount in sums.items()}


def _statuses(frame: CallState) -> dict[NodePath, Status]:
    """Of a node's tasks, the one that most needs attention speaks for it."""
    progress = frame.progress
    open_ = progress.finished.keys() | progress.running.keys()
    nodes: list[tuple[Status, list[str | None]]] = [
        ("done", [done.node for done in progress.finished.values()]),
        ("planned", [task.node for task in frame.unfinished]),
        (
            "running",
            [getattr(started.event, "node", None) for started in progress.running.values()],
        ),
        (
            "interrupted",
            [e.node for key, (_, e) in progress.interrupted.items() if key not in open_],
        ),
        ("failed", [failed.node for failed in progress.failed.values()] if progress.ended else []),
    ]
    return {(*frame.path, node): status for status, names in nodes for node in set(names) if node}


def _just_taken(frame: CallState) -> frozenset[Hop]:
    if frame.checkpoint is None:
        return frozenset()
    ways = {(task.node, task.causes) for task in frame.checkpoint.tasks}
    ways.add((END, frame.checkpoint.exits))
    return frozenset(hop for node, causes in ways for hop in hops(frame.path, node, causes))
