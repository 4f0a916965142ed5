"""The gate at which the threads of graph calls stop, and the order in which tasks pass it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from typing import TYPE_CHECKING

from graphdbg.core.analysis.evaluation import Evaluator
from graphdbg.core.analysis.stop_rule import StopRule
from graphdbg.core.clock import Clock
from graphdbg.core.events import Edited, Moment
from graphdbg.core.protocol import Goal, Stop
from graphdbg.core.recording.reader import Cursor

if TYPE_CHECKING:
    from graphdbg.core.debuggee.event_log import EventLog
    from graphdbg.core.debuggee.graph_call import GraphCall


class Gate:
    """Stops and releases, together, the graph calls that write to one branch.

    A script has one for all its calls; a fork that cannot take it over gets another. Every method
    is called with the log's lock held.
    """

    def __init__(
        self, log: EventLog, evaluator: Evaluator, goal: Goal, wake: Callable[[], None]
    ) -> None:
        """`wake` has the waiting threads look again at whether they may go on."""
        self._log, self._evaluator, self._wake = log, evaluator, wake
        self.clock = Clock()
        self.branch = 0
        self.goal = goal
        self.calls: dict[int, GraphCall] = {}
        """Those that are open, by frame."""
        self.stopped = False
        self.parked: set[int] = set()
        """The moments at which a thread is waiting."""
        self.edited: set[int] = set()
        """Frames whose recorded checkpoint is no longer what the engine holds."""
        self.pausing = False
        self.last_run: int | None = None
        self._stop_rule: StopRule | None = None

    @property
    def stepping(self) -> bool:
        return self.goal.kind == "step" or self.pausing

    def aim(self, goal: Goal) -> None:
        self.goal, self._stop_rule = goal, None

    def release(self, goal: Goal) -> None:
        """Let the program run towards a goal. If it is running, start one more task."""
        hurried = not self.stopped
        self.aim(goal)
        self.stopped = self.pausing = False
        self.clock.start()
        for call in list(self.calls.values()):
            call.turns.open(everyone=not self.stepping or call.is_unwinding, one=hurried)
        self._wake()

    def passes(self, moment: Moment) -> bool:
        """A quick answer for most moments of a long run: nothing can stop it there."""
        goal = self.goal
        runs_on = goal.kind in ("continue", "finish") and not goal.breakpoints
        return runs_on and not (self.stopped or self.pausing or moment.phase == "end")

    def stop_at(self, moment: Moment) -> Stop | None:
        """The stop that is due at a new moment, unless the program is stopped already."""
        if self.stopped:
            return None
        if self.pausing and moment.phase:
            return Stop(Cursor(moment.id, self.branch), "pause", "paused on request")
        if self._stop_rule is None:
            self._stop_rule = StopRule(self._log.recording, self._evaluator, self.goal, self.branch)
        return self._stop_rule.stop_at(moment)

    def stop(self, stop: Stop) -> None:
        self.stopped, self.pausing = True, False
        self.clock.stop()
        self._log.announce(stop)

    def wait(self, call: GraphCall, moment: int = 0) -> None:
        """Block while the gate is shut. Raises `Restart` if the call is not to go on."""
        if self.stopped:
            self._log.flush()
            self.parked.add(moment)
            while self.stopped and not call.is_unwinding:
                call.host.script_state.hold(call, lambda: not self.stopped or call.is_unwinding)
            self.parked.discard(moment)
        call.check()

    def abandon(self, *, scripts_too: bool = False) -> None:
        """Unwind every call that graphdbg made here."""
        for call in list(self.calls.values()):
            if call.parent is None and (scripts_too or not call.recorder.by_script):
                call.restart(None)
        self._wake()

    def close(self) -> None:
        """Abandon its calls for good. What they await as they unwind needs time to pass."""
        self.abandon()
        self.clock.start()

    def absorb(self, moment: Moment) -> None:
        """Take note of something that the user added to this gate's branch."""
        call, event = self.calls.get(moment.frame), moment.event
        if call and isinstance(event, Edited) and event.checkpoint is None:
            call.recorder.events.progress.add(moment)
        else:
            is_setting = isinstance(event, Edited) and event.action == "configure"
            self.edited.add(moment.run if is_setting else moment.frame)


class Turns:
    """Lets a step's tasks run one at a time.

    The first to arrive goes first, since a busy thread pool may never start the plan's first task.
    The rest go in the plan's order.
    """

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
