"""Explain what triggered a node, or what kept it from running."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from graphdbg.core import wording
from graphdbg.core.analysis.called_graphs import is_named
from graphdbg.core.analysis.result import Result
from graphdbg.core.events import (
    Checkpoint,
    Edited,
    Moment,
    Routed,
    RunStarted,
    Task,
    TaskFinished,
)
from graphdbg.core.recording.position import CallState, Position, call_state
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Cursor, Recording, descend
from graphdbg.core.topology import START, NodePath
from graphdbg.core.values.text import brief
from graphdbg.core.wording import causes_text, node_text

_DEEPEST = 6


NodeOutcome = Literal["planned", "ran", "failed", "not run"]


@dataclass(frozen=True)
class Explanation(Result):
    """Why a node ran, or why it did not."""

    node: NodePath
    outcome: NodeOutcome
    reasons: str
    """What led to it; or, if it has not run, what stood in its way."""
    step: int | None = None
    remark: str = ""
    """How it failed, or what it waits for now."""
    plan: Cursor | None = None
    """An earlier plan that held it."""

    def describe(self) -> str:
        name, mark = wording.code("/".join(self.node)), "," if self.remark else ":"
        return {
            "planned": f"{name} is planned for step {self.step}: {self.reasons}.",
            "ran": f"{name} ran in step {self.step}: {self.reasons}.{self.remark}",
            "failed": f"{name} was started in step {self.step} ({self.reasons}), {self.remark}.",
            "not run": f"{name} has not run{mark} {self.reasons}.{self.remark}",
        }[self.outcome]

    def to_json(self) -> dict[str, Any]:
        node = "/".join(self.node)
        return {"node": node, "outcome": self.outcome, "step": self.step, "reasons": self.reasons}

    @property
    def jump(self) -> Cursor | None:
        return self.plan


def why(recording: Recording, at: Position, node: NodePath) -> Explanation:
    cursor = at.cursor
    frames = [each for each in at.frames if _has(recording, each.checkpoint_moment, node)]
    frame = frames[-1] if frames else None
    if frame and (tasks := [task for task in frame.unfinished if task.node == node[-1]]):
        step = frame.checkpoint.step + 1 if frame.checkpoint else 0
        if failure := _failure(frame.progress, tasks):
            return Explanation(node, "failed", _reasons(tasks), step, failure)
        return Explanation(node, "planned", _reasons(tasks), step)
    if plan := _last_plan(recording, at, node):
        tasks = [t for t in recording.checkpoint(plan.checkpoint or 0).tasks if t.node == node[-1]]
        progress, jump = recording.progress(plan.round, cursor), Cursor(plan.id, cursor.branch)
        if any(task.key in progress.finished for task in tasks):
            now = [f" Now {reason}." for reason in (_waiting(frame, node[-1]) if frame else [])]
            return Explanation(node, "ran", _reasons(tasks), plan.step, "".join(now), jump)
        if failure := _failure(progress, tasks):
            return Explanation(node, "failed", _reasons(tasks), plan.step, failure, jump)
    frame = frame or _last_frame(recording, at, node)
    if frame is None:
        caller = descend(at.graph, node[:-2]).node(node[-2]) if len(node) > 1 else None
        if caller is None:
            return Explanation(node, "not run", "as nothing has called its graph")
        outer = why(recording, at, node[:-1]).describe()
        reason = "its subgraph has not" if caller.is_subgraph else "nothing has called its graph"
        return Explanation(node, "not run", f"as {reason}", remark=f" {outer}")
    obstacles = _obstacles(recording, frame, cursor, node[-1], {node[-1]})
    return Explanation(node, "not run", "; ".join(obstacles))


def _has(recording: Recording, moment: Moment[Any], node: NodePath) -> bool:
    """Whether a moment's graph call is one that has the node. A node may call several graphs."""
    graph = recording.topology(moment)
    return is_named(recording, moment, node) and bool(graph.functional or graph.node(node[-1]))


def _reasons(tasks: list[Task]) -> str:
    text = causes_text(list({cause: None for task in tasks for cause in task.causes}))
    return text + (f" ({len(tasks):,} tasks)" if len(tasks) > 1 else "")


def _failure(progress: Progress, tasks: list[Task]) -> str | None:
    for task in tasks:
        if failed := progress.failed.get(task.key):
            what = "but what followed its return raised" if failed.node_returned else "but raised"
            return f"{what} {str(failed.failure).splitlines()[0]}"
    return None


def _last_plan(recording: Recording, at: Position, node: NodePath) -> Moment | None:
    plans = recording.walk(
        at=at.cursor, after=at.moment.run, backwards=True, phases=["plan"], node=node[-1]
    )
    return next((plan for plan in plans if is_named(recording, plan, node)), None)


def _last_frame(recording: Recording, at: Position, node: NodePath) -> CallState | None:
    starts = recording.walk(RunStarted, at=at.cursor, after=at.moment.run, backwards=True)
    start = next((each for each in starts if _has(recording, each, node)), None)
    return call_state(recording, start.frame, at.cursor) if start else None


def _waiting(frame: CallState, node: str) -> list[str]:
    checkpoint, reasons = frame.checkpoint, []
    if checkpoint and any(task.node == node for task in checkpoint.deferred):
        reasons.append("it is deferred until the other nodes have finished")
    for join in frame.topology.joins:
        arrived = dict(checkpoint.joins).get(join.key, ()) if checkpoint else ()
        if join.target == node and arrived:
            needed = [source for source in join.sources if source not in arrived]
            rest = (
                f"still needs {wording.listing(needed)}" if needed else "waits for the other nodes"
            )
            reasons.append(f"the join has {wording.listing(arrived)} and {rest}")
    return reasons


def _obstacles(
    recording: Recording, frame: CallState, cursor: Cursor, node: str, seen: set[str]
) -> list[str]:
    topology, reasons = frame.topology, _waiting(frame, node)
    for edit in recording.walk(Edited, at=cursor, after=frame.frame):
        match edit.event:
            case Edited(action="goto", checkpoint=Checkpoint(parent=int(parent), step=step)):
                replaced = recording.checkpoint(parent).tasks if edit.frame == frame.frame else ()
                if any(task.node == node for task in replaced):
                    return [f"it was planned for step {step + 1}, and `goto` replaced that plan"]
    sources = [edge.source for edge in topology.edges if edge.target == node]
    sources += [router.source for router in topology.routers if router.labels is None]
    for source in dict.fromkeys(sources):
        if source not in seen or source == node:
            reasons += _source_story(recording, frame, cursor, source, node, seen | {source})
    if not sources:
        reasons.append(f"no edge leads to {wording.code(node)}")
    return list(dict.fromkeys(reasons)) or ["nothing has led to it yet"]


def _source_story(
    recording: Recording, frame: CallState, cursor: Cursor, source: str, node: str, seen: set[str]
) -> list[str]:
    name = wording.code(node_text(source))
    end = recording.last(TaskFinished, at=cursor, frame=frame.frame, node=source)
    if end is None and source != START:
        if source == node:
            return []
        if pending := [task for task in frame.unfinished if task.node == source]:
            failure = _failure(frame.progress, pending)
            return [f"{name} was started, {failure}" if failure else f"{name} has yet to finish"]
        deeper = _obstacles(recording, frame, cursor, source, seen) if len(seen) < _DEEPEST else []
        return [f"{name} has not run" + (f" ({deeper[0]})" if deeper else "")]
    done = end.event if end else None
    progress = recording.progress(end.round if end else frame.frame, cursor)
    routes = {route.router: route for route in progress.routes.get(done.task if done else None, ())}
    since = end.id if end else frame.frame
    for edit in recording.walk(Edited, at=cursor, after=since, frame=frame.frame):
        routes |= {route.router: route for route in edit.event.routes if route.node == source}
    step = f" in step {end.step}" if end else ""
    stories = [_route_story(route) + step for route in routes.values()]
    if done and done.goto:
        chosen = wording.listing({choice.node: None for choice in done.goto})
        stories.append(f"{name} chose {chosen}{step}")
    if (
        done
        and done.task in frame.progress.finished
        and end
        and end.round == getattr(frame.checkpoint, "round", 0)
    ):
        stories.append(f"the step of {name} has not committed")
    return stories


def _route_story(route: Routed) -> str:
    result = repr(route.result) if type(route.result) is str else brief(route.result, 60)
    return f"`{route.router}` returned {result} after `{node_text(route.node)}`"
