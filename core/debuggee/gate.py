"""A line of execution that writes to one branch, and the gate at which its threads stop."""

from __future__ import annotations

import contextlib
import threading
from concurrent.futures import Future, InvalidStateError
from typing import TYPE_CHECKING

from graphdbg.core.analysis.stop_rule import StopRule
from graphdbg.core.events import Edited, Moment
from graphdbg.core.protocol import Goal, Stop
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.tap import CLOCK

if TYPE_CHECKING:
    from graphdbg.core.debuggee.event_log import EventLog
    from graphdbg.core.debuggee.graph_call import GraphCall


class Gate:
    """A script has one lane for all its calls; a fork that cannot take it over gets another.

    Every method is called with the journal's lock held.
    """

    def __init__(self, log: EventLog, goal: Goal, branch: int = 0) -> None:
        self.log = log
        self.branch = branch
        self.goal = goal
        self.frames: dict[int, GraphCall] = {}
        """Those that are open, by id."""
        self.stopped = False
        self.parked: set[int] = set()
        """The moments at which a thread is waiting."""
        self.edited: set[int] = set()
        """Frames whose recorded checkpoint is no longer what the engine holds."""
        self.pausing = False
        self.last_run: int | None = None
        self._judge: StopRule | None = None
        self._released = threading.Condition(log.lock)

    @property
    def stepping(self) -> bool:
        return self.goal.kind == "step" or self.pausing

    def aim(self, goal: Goal) -> None:
        self.goal, self._judge = goal, None

    def release(self, goal: Goal) -> None:
        """Let the program run towards a goal. Asked of a running lane, it starts one more task."""
        hurried = not self.stopped
        self.aim(goal)
        self.stopped = self.pausing = False
        CLOCK.start()
        for frame in list(self.frames.values()):
            frame.turns.open(everyone=not self.stepping or frame.doomed, one=hurried)
        self._released.notify_all()

    def judge(self, moment: Moment) -> Stop | None:
        if self.pausing and moment.phase:
            return Stop(Cursor(moment.id, self.branch), "pause", "paused on request")
        if self._judge is None:
            self._judge = StopRule(self.log.recording, self.log.evaluator, self.goal, self.branch)
        return self._judge.stop_at(moment)

    def stop(self, stop: Stop) -> None:
        self.stopped, self.pausing = True, False
        CLOCK.stop()
        self.log.announce(stop)

    def wait(self, frame: GraphCall, moment: int = 0) -> None:
        """Block while the lane is stopped. Raises `Restart` if the frame is not to go on."""
        if self.stopped:
            self.log.flush()
            self.parked.add(moment)
            while self.stopped and not frame.doomed:
                self._released.wait()
            self.parked.discard(moment)
        frame.check()

    def abandon(self) -> None:
        """Unwind every call that graphdbg made here."""
        for frame in list(self.frames.values()):
            if frame.parent is None and not frame.by_script:
                frame.restart(None)
        self._released.notify_all()

    def absorb(self, moment: Moment) -> None:
        """Take note of something that the user added to this lane's branch."""
        frame, event = self.frames.get(moment.frame), moment.event
        if frame and isinstance(event, Edited) and event.checkpoint is None:
            frame.progress.add(moment)
        else:
            self.edited.add(moment.frame)


class Turns:
    """First come, first served: a busy thread pool may never start the plan's first task."""

    def __init__(self) -> None:
        self._holders: set[int] = set()
        self._waiting: dict[int, Future[None]] = {}

    def take(self, task: int) -> Future[None] | None:
        if not self._holders:
            self._holders.add(task)
            return None
        return self._waiting.setdefault(task, Future())

    def give_back(self, task: int) -> None:
        if task in self._holders:
            self._holders.discard(task)
            self.open(one=not self._holders)

    def open(self, *, everyone: bool = False, one: bool = False) -> None:
        for task in sorted(self._waiting)[: None if everyone else int(one)]:
            self._holders.add(task)
            # An async sibling's failure may have cancelled the wait.
            with contextlib.suppress(InvalidStateError):
                self._waiting.pop(task).set_result(None)
