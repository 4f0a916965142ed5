"""Move the cursor: over what is recorded, and then on, live."""

from __future__ import annotations

from typing import Literal

from graphdbg.core.analysis import run_list, search
from graphdbg.core.analysis.evaluation import (
    Evaluator,
)
from graphdbg.core.analysis.stop_rule import StopRule
from graphdbg.core.debug.results import (
    Blocked,
    Location,
)
from graphdbg.core.debug.session.base import SessionBase
from graphdbg.core.errors import Refused
from graphdbg.core.events import Exited
from graphdbg.core.protocol import (
    Goal,
    GoalKind,
    Stop,
)
from graphdbg.core.recording import checkpoints
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.topology import NodePath

Move = Literal["step", "into", "next", "out", "continue"]


class Moving(SessionBase):
    """Decides whether a move can be made in the recording, needs the program, or is blocked."""

    def forward(self, move: Move) -> Blocked | None:
        return self._forward(self._goal(move))

    def backward(self, move: Move) -> None:
        stop = self._seek(self._goal(move), backwards=True)
        if stop is None:
            moment, branch = self._view.position.cursor
            first = self._view.recording.first(after=Cursor(0, branch), phases=["plan", "end"])
            start = Cursor(min(first.id if first else moment, moment), branch)
            stop = Stop(start, "start", "start of the recording")
        self._process.arrive(stop)

    def until(self, node: NodePath) -> Blocked | None:
        return self._forward(self._goal("until", node))

    def finish(self) -> None:
        """Run a new run to its end, or to a breakpoint, which may be at the cursor itself.

        It is as if nobody were watching: a failure goes to the script, which may catch it.
        """
        at, goal, launch = self._view.position, self._goal("finish"), self._process.launch
        rule = StopRule(self._view.recording, Evaluator(), goal, at.cursor.branch)
        # A stored thread or a recording is there to be looked at; only a new run is run.
        is_old = launch.continues or not self._process.is_connected or (launch.thread and at.ended)
        if stop := rule.stop_at(at.moment):
            self._process.arrive(stop)
        elif not is_old:
            self._forward(goal)

    def move(self, cursor: Cursor) -> None:
        self._view.move(cursor)

    def catch_up(self) -> None:
        """Bring the cursor to where the running program is, unless the user has moved away."""
        self._process.catch_up()

    def rewind(self, checkpoint: int) -> None:
        """Go to the plan that follows a checkpoint, on any branch."""
        number, branch = self._existing(checkpoint), self.position.cursor.branch
        self.move(checkpoints.after_checkpoint(self.recording, number, branch))

    def neighbour(self, *, backwards: bool) -> int | None:
        """The nearest checkpoint that `rewind` would take back, or on, from the cursor."""
        return checkpoints.neighbour(self.recording, self.position.cursor, backwards)

    def switch_branch(self, branch: int) -> None:
        """Go to the end of a branch."""
        count = len(self.recording.branches())
        if not 0 <= branch < count or (tip := self._view.tip(branch)) is None:
            raise Refused(f"There is no branch {branch}. The last is {count - 1}.")
        self.move(tip)

    def go_to_run(self, number: int, *, to_end: bool = False) -> None:
        """Go to the first plan of a run, as `runs` numbers them."""
        start = run_list.start_of_run(self.recording, number, self.position.cursor.branch)
        self.move(run_list.end_of_run(self.recording, start) if to_end else start)
        self._forget_supplied()

    def find(self, text: str) -> search.Found:
        """Go to the next checkpoint where a node of that name ran, or the text appeared."""
        cursor = self.position.cursor
        if not text:
            raise Refused("Give a node's name, or text to look for in values.")
        if (found := search.find(self.recording, cursor, text)) is None:
            raise Refused(f"No node, written value or call on this branch has `{text[:60]}`.")
        self.move(found.jump) if found.jump else self.rewind(found.checkpoint)
        return found

    def _goal(self, kind: GoalKind, node: NodePath = ()) -> Goal:
        """A goal that starts from the cursor."""
        frames = tuple(frame.frame for frame in reversed(self._view.position.frames))
        task = self._view.recording.frame(frames[0]).task
        return Goal(kind, tuple(self._breakpoints), frames, task, node)

    def _forward(self, goal: Goal) -> Blocked | None:
        view, process = self._view, self._process
        if not (process.is_running and view.following) and (stop := self._seek(goal, False)):
            process.arrive(stop)
        elif process.is_running:
            view.following = True
            process.aim(goal)
        else:
            return self._run_on(goal)
        return None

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
