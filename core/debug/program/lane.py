"""A line of execution that writes to one branch, and the gate at which its threads stop."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from graphdbg.core.debug.goals import Goal, Judge, Stop
from graphdbg.core.events import Edited, Moment
from graphdbg.core.recording.history import Cursor
from graphdbg.core.tap import CLOCK

if TYPE_CHECKING:
    from graphdbg.core.debug.program.frame import Frame
    from graphdbg.core.debug.program.journal import Journal


class Lane:
    """A script has one lane for all its calls; a fork that cannot take it over gets another.

    Every method is called with the journal's lock held.
    """

    def __init__(self, journal: Journal, goal: Goal, branch: int = 0) -> None:
        self.journal = journal
        self.branch = branch
        self.goal = goal
        self.frames: dict[int, Frame] = {}
        """Those that are open, by id."""
        self.stopped = False
        self.parked: set[int] = set()
        """The moments at which a thread is waiting."""
        self.edited: set[int] = set()
        """Frames whose recorded checkpoint is no longer what the engine holds."""
        self.pausing = False
        self.last_run: int | None = None
        self._judge: Judge | None = None
        self._released = threading.Condition(journal.lock)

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
            return Stop(Cursor(moment.id, self.branch), "paused on request")
        if self._judge is None:
            self._judge = Judge(
                self.journal.history, self.journal.evaluator, self.goal, self.branch
            )
        return self._judge.stop_at(moment)

    def stop(self, stop: Stop) -> None:
        self.stopped, self.pausing = True, False
        CLOCK.stop()
        self.journal.announce(stop)

    def wait(self, frame: Frame, moment: int = 0) -> None:
        """Block while the lane is stopped. Raises `Restart` if the frame is not to go on."""
        if self.stopped:
            self.journal.flush()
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
