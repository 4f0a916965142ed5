"""Where to stop. One rule serves the live run and the recording, forwards and backwards."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from graphdbg.core.analysis.called_graphs import is_named
from graphdbg.core.analysis.evaluation import Evaluator, argument_names
from graphdbg.core.errors import Refused
from graphdbg.core.events import (
    CallEnded,
    CallStarted,
    Committed,
    Exited,
    Moment,
    Planned,
    RunEnded,
    TaskFinished,
    TaskStarted,
)
from graphdbg.core.protocol import Breakpoint, Goal, Stop, StopKind
from graphdbg.core.recording.calls import RecordedCall, ended_at
from graphdbg.core.recording.filters import (
    CALL_STOPS,
    STEP_STOPS,
    Filter,
    matching,
)
from graphdbg.core.recording.position import as_nodes_see, call_state
from graphdbg.core.recording.reader import Cursor, Recording, end_of
from graphdbg.core.values.paths import lookup
from graphdbg.core.values.tree import Box, same

_CALL_EVENTS: dict[str, type] = {"call": CallStarted, "after call": CallEnded}


class StopRule:
    """Decides which moments of a branch end a move: its goal, or a breakpoint on the way."""

    def __init__(self, recording: Recording, evaluator: Evaluator, goal: Goal, branch: int) -> None:
        self.goal = goal
        self._recording = recording
        self._evaluator = evaluator
        self._branch = branch
        self._shared: dict[Box, Any] = {}
        self._breakpoints = [point for point in goal.breakpoints if point.enabled]
        if goal.kind == "until":
            self._breakpoints.append(Breakpoint(0, "before", goal.node))
        self._early: dict[int, set[int]] = {}
        """For each breakpoint with a hit count, the moments of the hits that come too early."""
        for point in self._breakpoints:
            if point.hit > 1:
                self._count_recorded_hits(point)

    def stop_at(self, moment: Moment) -> Stop | None:
        if moment.phase is None:
            return None
        for point in self._breakpoints:
            if reason := self._reason(point, moment):
                early = self._early.get(point.number)
                if early is not None and (moment.id in early or len(early) < point.hit - 1):
                    early.add(moment.id)
                elif point.number:
                    kind: StopKind = "breakpoint" if reason == str(point) else "problem"
                    return Stop(Cursor(moment.id, self._branch), kind, reason, point.number)
                else:
                    return Stop(Cursor(moment.id, self._branch))
        return Stop(Cursor(moment.id, self._branch)) if self._reached(moment) else None

    def seek(self, start: int, backwards: bool) -> Stop | None:
        """The nearest recorded stop after, or before, a moment."""
        branch = self._branch
        at, after = (Cursor(start - 1, branch), 0) if backwards else (end_of(branch), start)
        moments = self._recording.select(self._candidates(), at, after, backwards)
        return next(filter(None, map(self.stop_at, moments)), None)

    def _candidates(self) -> Filter:
        """The moments that may be stops, so that no others are read."""
        wanted = matching(phases=["end"])
        if self.goal.kind == "step":
            wanted = matching(phases=STEP_STOPS)
        elif self.goal.kind == "into":
            wanted = matching(phases=[*CALL_STOPS, "end"])
        elif self.goal.kind == "next":
            wanted = matching(phases=["plan", "end"])
        elif self.goal.kind == "out":
            wanted |= matching(phases=STEP_STOPS, outside=(*self.goal.frames, 0)[0])
        for point in self._breakpoints:
            wanted |= _possible_hits(point)
        return wanted

    def _reached(self, moment: Moment) -> bool:
        kind, event, frames = self.goal.kind, moment.event, self.goal.frames
        if kind in ("step", "into", "next", "out") and self._is_in_other_run(moment):
            return False
        if moment.phase in CALL_STOPS:
            if (wanted := self.goal.call) is not None:
                return type(event) is CallEnded and self._call_of(moment).number == wanted
            return kind == "into"
        if kind == "step":
            return not self._is_beside(moment)
        if isinstance(event, RunEnded | Exited):
            return kind != "finish" or not getattr(event, "returned", False)
        if kind == "next":
            return moment.phase == "plan" and (not moment.path or moment.frame in frames)
        if kind == "out" and len(frames) > 1:
            own = moment.phase != "task_start" and getattr(event, "task", None) == self.goal.task
            return moment.frame in frames[1:] and (own or moment.phase in ("commit", "plan"))
        return kind == "out" and moment.run not in frames and moment.phase == "plan"

    def _is_in_other_run(self, moment: Moment) -> bool:
        """Whether it belongs to a run that overlaps the one being stepped. An end always stops."""
        run = self.goal.run
        if run is None or moment.run == run or moment.id < run or moment.phase == "end":
            return False
        return self._is_open(run, moment)

    def _is_beside(self, moment: Moment) -> bool:
        """Whether it belongs to a task that runs beside the subgraph call being stepped."""
        frames = self.goal.frames
        if len(frames) < 2 or moment.id < frames[0] or moment.run != frames[-1]:
            return False
        if moment.frame in frames[1:]:
            return moment.phase in ("task_start", "task_end") and self._is_open(frames[0], moment)
        lineage = self._recording.ancestry(moment.frame)
        return frames[0] not in lineage and (
            self._is_open(frames[0], moment) or self._overtakes_caller(moment, lineage)
        )

    def _overtakes_caller(self, moment: Moment, lineage: list[int]) -> bool:
        """Whether another task's subgraph got here before the task that made our call ended."""
        ours, parent = self._recording.frame(self.goal.frames[0]), self.goal.frames[1]
        starts = map(self._recording.frame, lineage)
        if any((start.parent, start.task) == (parent, ours.task) for start in starts):
            return False
        outside = call_state(self._recording, parent, Cursor(moment.id, self._branch))
        return ours.task in outside.progress.running

    def _is_open(self, frame: int, moment: Moment) -> bool:
        here = call_state(self._recording, frame, Cursor(moment.id, self._branch))
        return here.progress.ended is None

    def _count_recorded_hits(self, point: Breakpoint) -> None:
        early = self._early[point.number] = set()
        for moment in self._recording.select(_possible_hits(point), end_of(self._branch)):
            if self._reason(point, moment):
                early.add(moment.id)
            if len(early) == point.hit - 1:
                break

    def _reason(self, point: Breakpoint, moment: Moment) -> str | None:
        if not self._concerns(point, moment):
            return None
        try:
            if point.condition is None or any(self._conditions(point, moment)):
                return str(point)
        except Refused as refusal:
            return f"the condition of breakpoint {point.number} failed: {refusal}"
        return None

    def _concerns(self, point: Breakpoint, moment: Moment) -> bool:
        event = moment.event
        if point.kind == "watch":
            if type(event) is not Committed or point.path[0] not in event.changed:
                return False
            before = self._recording.checkpoint(event.checkpoint.parent or 0).values
            return not same(lookup(before, point.path), lookup(event.checkpoint.values, point.path))
        if point.kind in _CALL_EVENTS:
            if type(event) is not _CALL_EVENTS[point.kind]:
                return False
            call = self._call_of(moment).start.event
            return point.call in ("", call.kind, call.name)
        if not is_named(self._recording, moment, point.node):
            return False
        match point.kind, event:
            case ("before", Planned(nodes)) | ("after", Committed(ran=nodes)):
                return point.node[-1] in nodes
            # A `@task` is in no plan, so its own start and end stand in.
            case ("before", TaskStarted(node=node, spawned=True)) | (
                "after",
                TaskFinished(node=node, spawned=True),
            ):
                return point.node[-1] == node
        return False

    def _call_of(self, moment: Moment[Any]) -> RecordedCall:
        if type(moment.event) is CallStarted:
            return RecordedCall(moment)
        return RecordedCall(ended_at(self._recording, moment.id).start, moment)

    def _conditions(self, point: Breakpoint, moment: Moment) -> Iterator[bool]:
        """The condition's value for each task of the node: a Send adds its argument."""
        assert point.condition
        checkpoint = self._recording.checkpoint(moment.checkpoint or 0)
        planned = checkpoint.tasks if point.kind == "before" else ()
        sends = [task.arg for task in planned if task.sent and task.node == point.node[-1]]
        scopes = [as_nodes_see(checkpoint.values, self._recording.topology(moment))]
        extras = [argument_names(arg) for arg in sends] or [{}]
        if point.kind in _CALL_EVENTS:
            extras = [self._call_of(moment).names]
        for extra in extras:
            yield self._evaluator.evaluate(point.condition, scopes, extra, self._shared, then=bool)


def _possible_hits(point: Breakpoint) -> Filter:
    if point.kind in _CALL_EVENTS:
        return matching(_CALL_EVENTS[point.kind], phases=CALL_STOPS)
    if point.kind == "watch":
        return matching(phases=["commit"], field=str(point.path[0]))
    if point.kind == "before":
        return matching(phases=["plan", "task_start"], node=point.node[-1])
    return matching(phases=["commit", "task_end"], node=point.node[-1])
