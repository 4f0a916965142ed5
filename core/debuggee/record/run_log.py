"""What a `CallRecorder` writes to when its run is only recorded: a queue, and a little memory."""

from __future__ import annotations

import functools
import itertools
import threading
from collections import defaultdict
from collections.abc import Callable
from time import time  # Bound now, since a test of the program's may mock it.
from typing import TYPE_CHECKING, Any

from graphdbg.core.calls.scope import CALLER, CallOutcome, CallRequest
from graphdbg.core.debuggee.call_recorder import CallRecorder
from graphdbg.core.debuggee.graphs import GraphRegistry
from graphdbg.core.debuggee.record.files import FileWriter, OpenFile, RecordedThread
from graphdbg.core.debuggee.task_calls import CallUnderWay, TaskCalls
from graphdbg.core.events import (
    Cause,
    Checkpoint,
    Committed,
    Ending,
    Event,
    Moment,
    Phase,
    RunOrigin,
)
from graphdbg.core.recording.event_builder import EventBuilder
from graphdbg.core.recording.position import CallState
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.writer import WritePosition
from graphdbg.core.source import READS_LATER
from graphdbg.core.tap import Call, Listener, Tap
from graphdbg.core.topology import Topology

if TYPE_CHECKING:
    from graphdbg.core.debuggee.record.recorder import BackgroundRecorder

MOST_QUEUED = 200_000
"""Past this many moments, even a run that has begun is given up."""


class RunMemory:
    """The moments of a run's latest super-step, from which a later call can resume it."""

    def __init__(self) -> None:
        self._made: dict[int, Moment] = {}
        self._rounds: defaultdict[int, list[Moment]] = defaultdict(list)

    def add(self, moment: Moment) -> None:
        event = moment.event
        if type(event) is Committed and event.checkpoint.round == moment.id:
            if moment.path:
                self._rounds.pop(moment.round, None)
            else:
                self._made.clear()
                self._rounds.clear()
        elif moment.round:
            self._rounds[moment.round].append(moment)
        if type(event) is Committed or moment.id == moment.frame:
            self._made[moment.frame] = moment

    def call_state(self, frame: int) -> CallState:
        made = self._made[frame]
        checkpoint: Checkpoint | None = getattr(made.event, "checkpoint", None)
        progress = Progress(self._rounds[checkpoint.round if checkpoint else frame])
        return CallState(made, checkpoint, progress, Topology(""))

    def frame_of(self, moment: int) -> int | None:
        found = (each for moments in self._rounds.values() for each in moments)
        return next((each.frame for each in found if each.id == moment), None)


class RunLog:
    """Stands in for the `EventLog` of one run, and for its `Recorder`."""

    def __init__(
        self, owner: BackgroundRecorder, file: OpenFile, thread: RecordedThread, origin: RunOrigin
    ) -> None:
        self.owner, self.file, self.thread = owner, file, thread
        self.lock = threading.RLock()
        self.memory = RunMemory()
        self.run = 0
        self.is_open = True
        self.is_whole = True
        """It has not been given up."""
        self.graphs: GraphRegistry | None = None
        self.idle_place: WritePosition | None = None
        self.origin, self._jobs = origin, owner.writing.jobs

    @property
    def recorder(self) -> RunLog:
        return self

    def record(
        self,
        place: WritePosition,
        event: Event,
        phase: Phase | None = None,
        causes: tuple[Cause, ...] = (),
    ) -> Moment:
        if not self.is_open:
            return place.stamp(event, phase, 0, itertools.repeat(0), 0)
        moment = self.queue(place, event, phase, causes)
        self.run = moment.run
        self.memory.add(moment)
        if self.file.is_lost or len(self._jobs) > MOST_QUEUED:
            self.owner.give_up(self)
        return moment

    def queue(
        self,
        place: WritePosition,
        event: Event,
        phase: Phase | None,
        causes: tuple[Cause, ...] = (),
    ) -> Moment:
        file, before = self.file, place.values
        now = time() * 10_000 // 1 / 10_000  # Finer times would be a good part of the file.
        moment = place.stamp(event, phase, next(file.moments), file.checkpoints, now)
        details = moment, causes, before, self.origin.is_encrypted
        self._jobs.append((file, FileWriter.add_moment, details))
        return moment

    def call_state(self, frame: int, branch: int) -> CallState:
        return self.memory.call_state(frame)

    def frame_of(self, moment: int) -> int | None:
        return self.memory.frame_of(moment)

    def graph(self, topology: Topology) -> int:
        if (id := self.file.graphs.get(topology)) is None:
            id = next(self.file.graph_ids)
            self._jobs.append((self.file, FileWriter.add_graph, (id, topology)))
            self.file.graphs[topology] = id
        return id

    def next_call(self) -> int:
        return next(self.file.calls)

    def describe(self, **about: str) -> None:
        """Ignored: its one use marks encrypted values, which a journal leaves out."""

    def poll_output(self) -> None:
        """The program's output is left alone."""

    def tap(self, recorder: GuardedRecorder) -> Tap:
        return Tap([recorder], wants_tokens=False, on_fault=self.on_fault)

    def on_fault(self, error: Exception) -> None:
        self.owner.give_up(self, error)

    def guarded(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Do some recording in the program's thread. If that fails, the run is given up."""
        if not self.is_open:
            return None
        token = READS_LATER.set(True)
        try:
            return action(*arguments)
        except Exception as error:
            self.owner.give_up(self, error)
            return None
        finally:
            READS_LATER.reset(token)


class GuardedRecorder(CallRecorder):
    """A `CallRecorder` that never raises."""

    run_log: RunLog

    def is_running(self, task: int) -> bool:
        """A thread or an asyncio task that a node started can outlive the node."""
        caller, scope = CALLER.get(), self._scopes.get(task)
        return self.run_log.is_open and caller is not None and caller.scope is scope

    def ended(self, status: Ending, error: BaseException | None = None) -> None:
        log = self.run_log
        log.guarded(super().ended, status, error)
        if self.parent is None:
            log.owner.run_ended(log, status, self.place)
        # This object is in a cycle, and must not keep the program's until a collection.
        self.error, self.call = None, Call()
        self._reset_round()
        self.events = EventBuilder(self.events.topology_index, self._record)

    def _is_same_round(self, old: Checkpoint, new: Checkpoint) -> bool:
        """Another worker may have led the thread round to the same plan. An update takes a step."""
        return new.step <= old.step + 1 and super()._is_same_round(old, new)


def _guarding(report: Callable[..., None]) -> Callable[..., None]:
    """As `RunLog.guarded`, with less to do for the many reports that describe no failure."""
    reads_source = report.__name__.endswith("_failed")

    @functools.wraps(report)
    def guarded(recorder: GuardedRecorder, *arguments: Any) -> None:
        log = recorder.run_log
        if reads_source:
            log.guarded(report, recorder, *arguments)
        elif log.is_open:
            try:
                report(recorder, *arguments)
            except Exception as error:
                log.owner.give_up(log, error)

    return guarded


for _name in vars(Listener).keys() - vars(GuardedRecorder).keys():
    if not _name.startswith("_"):
        setattr(GuardedRecorder, _name, _guarding(getattr(CallRecorder, _name)))


class GuardedCalls(TaskCalls):
    """Follows a task's model and tool calls, and never raises."""

    recorder: GuardedRecorder

    @property
    def is_open(self) -> bool:
        return self.recorder.run_log.is_open and not self._is_closed

    def on_fault(self, error: Exception) -> None:
        self.recorder.run_log.on_fault(error)

    def start(self, call: CallRequest, parent: CallUnderWay | None, thread: int) -> Any:
        return self.recorder.run_log.guarded(super().start, call, parent, thread) or _Unrecorded()

    def end(self, call: CallUnderWay, outcome: CallOutcome) -> None:
        self.recorder.run_log.guarded(super().end, call, outcome)


class _Unrecorded:
    """The `OpenCall` of a run that has been given up."""

    kind, number, answer, amended = "http", 0, None, None

    def _ignore(self, *_: object) -> None:
        pass

    first_token = retried = had_effect = repeat_effects = end = _ignore
