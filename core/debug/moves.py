"""Move the cursor towards a goal: over what is recorded, and then on, live."""

from __future__ import annotations

from graphdbg.core.analysis.evaluation import Evaluator
from graphdbg.core.analysis.stop_rule import StopRule
from graphdbg.core.debug.breakpoints import Breakpoints
from graphdbg.core.debug.process import ProgramProcess
from graphdbg.core.debug.results import Blocked, Location
from graphdbg.core.debug.viewpoint import Viewpoint
from graphdbg.core.events import Exited
from graphdbg.core.protocol import Goal, GoalKind, Stop
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.topology import NodePath


class Mover:
    """Decides whether a move can be made in the recording, needs the program, or is blocked."""

    def __init__(self, view: Viewpoint, process: ProgramProcess, breakpoints: Breakpoints) -> None:
        self._view, self._process, self._breakpoints = view, process, breakpoints

    @property
    def in_the_past(self) -> bool:
        cursor = self._view.cursor
        if cursor is None or cursor == self._process.live_stop:
            return False
        return self._view.recording.goes_on_after(cursor)

    def goal(self, kind: GoalKind, node: NodePath = ()) -> Goal:
        """A goal that starts from the cursor."""
        frames = tuple(frame.frame for frame in reversed(self._view.position.frames))
        task = self._view.recording.frame(frames[0]).task
        return Goal(kind, tuple(self._breakpoints), frames, task, node)

    def forward(self, goal: Goal) -> Blocked | None:
        view, process = self._view, self._process
        if not (process.is_running and view.following) and (stop := self._seek(goal, False)):
            process.arrive(stop)
        elif process.is_running:
            view.following = True
            process.aim(goal)
        else:
            return self._run_on(goal)
        return None

    def backward(self, goal: Goal) -> None:
        stop = self._seek(goal, backwards=True)
        if stop is None:
            moment, branch = self._view.position.cursor
            first = self._view.recording.first(after=Cursor(0, branch), phases=["plan", "end"])
            start = Cursor(min(first.id if first else moment, moment), branch)
            stop = Stop(start, "start", "start of the recording")
        self._process.arrive(stop)

    def finish(self) -> None:
        """Run a new run to its end, or to a breakpoint, which may be at the cursor itself."""
        at, goal, launch = self._view.position, self.goal("finish"), self._process.launch
        rule = StopRule(self._view.recording, Evaluator(), goal, at.cursor.branch)
        # A stored thread or a recording is there to be looked at; only a new run is run.
        is_old = launch.continues or not self._process.is_connected or (launch.thread and at.ended)
        if stop := rule.stop_at(at.moment):
            self._process.arrive(stop)
        elif not is_old:
            self.forward(goal)

    def _seek(self, goal: Goal, backwards: bool) -> Stop | None:
        cursor = self._view.position.cursor
        if self._process.is_free and any(point.condition for point in goal.breakpoints):
            return self._process.debuggee.seek(cursor, goal, backwards)
        rule = StopRule(self._view.recording, Evaluator(), goal, cursor.branch)
        return rule.seek(cursor.moment, backwards)

    def _run_on(self, goal: Goal) -> Blocked | None:
        """Nothing recorded meets the goal, so go to the branch's end and run on if that can be."""
        view, process = self._view, self._process
        cursor, has_program = view.position.cursor, process.connect is not None
        tip = view.recording.tip(cursor.branch)
        assert tip
        stays = not tip.phase and not self.in_the_past and process.is_connected
        end = cursor if stays else Cursor(tip.id, cursor.branch)
        view.move(end, view.stop if end == cursor else None)
        at = view.position
        asked = at.ended.questions if at.ended else ()
        if process.activity == "reading" and at.ended and at.ended.returned:
            return Blocked("input", Location(at, view.stop))
        awaits_request = process.listening and at.ended and at.ended.returned
        if at.questions and len(at.questions) == len(asked) and not awaits_request:
            return Blocked("question", Location(at, view.stop))
        if at.status == "interrupted" and not asked and goal.kind != "continue":
            return None  # It may be an approval, which a key held down must not give.
        event = at.moment.event
        has_exited = isinstance(event, Exited) and not event.returned
        is_over = at.status == "finished" or (has_exited and not at.next)
        if (is_over and not awaits_request) or (not has_program and end != cursor):
            return None
        if not has_program:
            return Blocked("no program", Location(at, view.stop))
        process.run(lambda debuggee: debuggee.advance(end, goal), goal, end.branch)
        return None
