"""Where to stop. One judge decides it for the live run and for the recording, either way."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from graphdbg.core.debug.errors import Refused
from graphdbg.core.debug.evaluation import Evaluator, argument_names
from graphdbg.core.debug.paths import Path, format_path, lookup
from graphdbg.core.debug.position import as_nodes_see, standing
from graphdbg.core.events import (
    Committed,
    Exited,
    Moment,
    Planned,
    RunEnded,
    TaskFinished,
    TaskStarted,
)
from graphdbg.core.recording.history import LATEST, Cursor, History, tag
from graphdbg.core.recording.values import Box, same
from graphdbg.core.topology import NodePath


class Breakpoint(NamedTuple):
    number: int
    kind: Literal["before", "after", "watch"]
    node: NodePath = ()
    path: Path = ()
    condition: str | None = None
    hit: int = 1
    """It stops from this hit on, counted along the branch."""
    enabled: bool = True

    @property
    def place(self) -> str:
        if self.kind == "watch":
            return f"watch {format_path(self.path)}"
        return f"break {'after ' if self.kind == 'after' else ''}{'/'.join(self.node)}"

    def __str__(self) -> str:
        """The command that sets it."""
        hit = f" hit {self.hit}" if self.hit > 1 else ""
        return self.place + hit + (f" if {self.condition}" if self.condition else "")

    @property
    def tag(self) -> str:
        return tag("=", str(self.path[0])) if self.kind == "watch" else tag("@", self.node[-1])


class Goal(NamedTuple):
    kind: Literal["step", "next", "out", "until", "continue", "finish"]
    """`finish` is `continue` for nobody in particular: failures go to the script unannounced."""
    breakpoints: tuple[Breakpoint, ...] = ()
    frames: tuple[int, ...] = ()
    """The frame that the move began in and those around it, innermost first."""
    task: str | None = None
    """For `out`, the task that encloses that frame."""
    node: NodePath = ()


class Stop(NamedTuple):
    cursor: Cursor
    reason: str = ""
    """Empty where the user simply got what they asked for."""
    breakpoint: int | None = None


class Judge:
    def __init__(self, history: History, evaluator: Evaluator, goal: Goal, branch: int) -> None:
        self.goal = goal
        self._history = history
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
                    return Stop(Cursor(moment.id, self._branch), reason, point.number)
                else:
                    return Stop(Cursor(moment.id, self._branch))
        return Stop(Cursor(moment.id, self._branch)) if self._reached(moment) else None

    def seek(self, start: int, backwards: bool) -> Stop | None:
        """The nearest recorded stop after, or before, a moment."""
        where, tags = self._filter()
        after, until = (0, start - 1) if backwards else (start, LATEST)
        moments = self._history.walk(
            self._branch, where, *tags, after=after, until=until, backwards=backwards
        )
        return next(filter(None, map(self.stop_at, moments)), None)

    def _filter(self) -> tuple[str, list[str]]:
        phases = {
            "step": "1",
            "next": "phase = 'plan'",
            "out": f"frame != {(*self.goal.frames, 0)[0]}",
        }
        tagged = [f"(instr(tags, ?) AND {_PHASES[point.kind]})" for point in self._breakpoints]
        wanted = ["phase = 'end'", phases.get(self.goal.kind, "0"), *tagged]
        return f"phase IS NOT NULL AND ({' OR '.join(wanted)})", [p.tag for p in self._breakpoints]

    def _reached(self, moment: Moment) -> bool:
        kind, event, frames = self.goal.kind, moment.event, self.goal.frames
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

    def _is_beside(self, moment: Moment) -> bool:
        """Whether it belongs to a task that runs beside the subgraph call being stepped."""
        frames = self.goal.frames
        if len(frames) < 2 or moment.id < frames[0] or moment.run != frames[-1]:
            return False
        if moment.frame in frames[1:]:
            return moment.phase in ("task_start", "task_end") and self._is_open(moment)
        lineage = self._history.ancestry(moment.frame)
        return frames[0] not in lineage and (
            self._is_open(moment) or self._overtakes_caller(moment, lineage)
        )

    def _overtakes_caller(self, moment: Moment, lineage: list[int]) -> bool:
        """Whether another task's subgraph got here before the task that made our call ended."""
        ours, parent = self._history.frame(self.goal.frames[0]), self.goal.frames[1]
        starts = map(self._history.frame, lineage)
        if any((start.parent, start.task) == (parent, ours.task) for start in starts):
            return False
        outside = standing(self._history, parent, Cursor(moment.id, self._branch))
        return ours.task in outside.progress.running

    def _is_open(self, moment: Moment) -> bool:
        here = standing(self._history, self.goal.frames[0], Cursor(moment.id, self._branch))
        return here.progress.ended is None

    def _count_recorded_hits(self, point: Breakpoint) -> None:
        early = self._early[point.number] = set()
        where = f"instr(tags, ?) AND {_PHASES[point.kind]}"
        for moment in self._history.walk(self._branch, where, point.tag):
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
            before = self._history.checkpoint(event.checkpoint.parent or 0).values
            return not same(lookup(before, point.path), lookup(event.checkpoint.values, point.path))
        if moment.path != point.node[:-1]:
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

    def _conditions(self, point: Breakpoint, moment: Moment) -> Iterator[bool]:
        """The condition's value for each task of the node: a Send adds its argument."""
        assert point.condition
        checkpoint = self._history.checkpoint(moment.checkpoint or 0)
        planned = checkpoint.tasks if point.kind == "before" else ()
        sends = [task.arg for task in planned if task.sent and task.node == point.node[-1]]
        scopes = [as_nodes_see(checkpoint.values, self._history.topology(moment))]
        for extra in [argument_names(arg) for arg in sends] or [{}]:
            yield self._evaluator.evaluate(point.condition, scopes, extra, self._shared, then=bool)


_PHASES = {
    "before": "phase IN ('plan', 'task_start')",
    "after": "phase IN ('commit', 'task_end')",
    "watch": "phase = 'commit'",
}
