"""The recorder of a program that is not debugged: which runs it takes, and in which file."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from graphdbg.core.analysis.resumes import resume_entry
from graphdbg.core.analysis.run_summary import verdict_entries
from graphdbg.core.debuggee.call_recorder import RecordingKit
from graphdbg.core.debuggee.event_log import EventLog
from graphdbg.core.debuggee.graphs import GraphRegistry, node_names
from graphdbg.core.debuggee.pytest_watch import PytestVerdict, RunsOfTests
from graphdbg.core.debuggee.record.endings import Endings
from graphdbg.core.debuggee.record.files import Destination, FileWriter, OpenFile, RecordedThread
from graphdbg.core.debuggee.record.origins import GraphSources
from graphdbg.core.debuggee.record.run_log import GuardedCalls, GuardedRecorder, RunLog
from graphdbg.core.debuggee.record.writing import WritingThread
from graphdbg.core.debuggee.thread_facts import thread_facts
from graphdbg.core.engines.interface import Graph
from graphdbg.core.events import Ending, Exited, RunOrigin
from graphdbg.core.recording.writer import WritePosition
from graphdbg.core.source import READS_LATER
from graphdbg.core.tap import Call, Tap, is_command
from graphdbg.core.values.scrubbing import learn_variables

RUNS_IN_A_FILE = 250
OVERLOADED = 20_000
"""With this many moments waiting to be written, new runs are dropped."""
_SECONDS_BEFORE_RETRY = 10.0


class _FileGraphs(GraphRegistry):
    """The graphs that one file has drawn."""

    def __init__(self, sources: GraphSources) -> None:
        super().__init__()
        self._sources = sources

    def identity(self, graph: Graph) -> str:
        return self._sources.of(graph).identity


class BackgroundRecorder:
    """Records runs to one destination. It never raises, and only a flush waits for the disk."""

    def __init__(self, destination: Destination, sources: GraphSources, endings: Endings) -> None:
        self.destination = destination
        self.began_as = object()
        """Shared with the recorders that take its place in forked processes."""
        self.folder = os.getcwd()
        self.writing = WritingThread(destination, self.folder)
        self.file: OpenFile | None = None
        self._dropped = self._counted = 0
        """The runs that were left out, and how many of them a file has been told of."""
        self.on_run_end: Callable[[Path, int], None] = lambda path, run: None
        """Gets the run's file, and the moment that began it."""
        self._tested = RunsOfTests[tuple[RunLog, WritePosition | None]]()
        """Each run with the place of its end, if that has come."""
        self._endings = endings
        self._sources, self._graphs = sources, _FileGraphs(sources)
        self._lock = threading.RLock()
        self._retry_at: float | None = None
        self._environment: Any = None

    def tap(self, graph: Graph, call: Call) -> Tap | None:
        """Begin to record a root call, unless it has to be dropped."""
        token, log = READS_LATER.set(True), None
        try:
            with self._lock:
                if file := self._file_for_run(graph):
                    origin = self._sources.origin(graph, call, self.folder)
                    thread = self._thread(file, graph, call, origin)
                    log = RunLog(self, file, thread, origin)
                    return log.tap(self._start(log, graph, call, origin))
        except Exception as error:
            self.give_up(log, error)
        else:
            self._dropped += 1
        finally:
            READS_LATER.reset(token)
        return None

    def tap_nested(
        self, graph: Graph, call: Call, parent: GuardedRecorder, task: int
    ) -> Tap | None:
        def start() -> Tap:
            with parent.log.lock:
                recorder = self._listener(parent.run_log, graph, call, (parent, task))
                recorder.start_nested()
            return parent.run_log.tap(recorder)

        tap: Tap | None = parent.run_log.guarded(start)
        return tap

    def run_ended(self, log: RunLog, status: Ending, place: WritePosition) -> None:
        if not log.is_open:
            return
        try:
            log.thread.last_run = log.run
            log.thread.unfinished = None if status == "finished" else log.memory
            self._note_environment()
            self._close(log)
            if self._tested.is_latest(log.origin.test):  # A stream may be closed in a later test.
                self._tested.add(log.origin.test, (log, place))
            self._endings.run_ended()
            self.on_run_end(log.file.path, log.run)
        except Exception as error:
            self.give_up(log, error)

    def note_verdict(self, verdict: PytestVerdict) -> None:
        """A test's failure goes after the end of its last run, which is where to look first."""
        if (found := self._tested.of(verdict)) is None:
            return
        log, place = found
        try:
            if (failure := verdict.failure()) and place:
                log.queue(place, Exited(failure, returned=True), "end")
            about = verdict_entries(verdict.test, verdict.outcome, failure, log.run, log.origin)
            self._describe(log.file, about)
        except Exception as error:
            self.give_up(log, error)

    def give_up(self, log: RunLog | None, error: Exception | None = None) -> None:
        """Record no more of a run."""
        if error:
            self.writing.warn(f"A run could not be recorded, by a fault of graphdbg's: {error!r}.")
        if log is None:
            self._dropped += 1
        elif log.is_open:
            log.is_whole = False
            self._close(log)

    def end_file(self) -> OpenFile | None:
        """Have the next run start a new file."""
        with self._lock:
            self._count_dropped()
            file, self.file = self.file, None
        return file

    def leave_files(self, paths: set[Path]) -> None:
        """Write no more to these, though they may have runs under way."""
        logs = cast(list[RunLog], list(self.writing.open_runs))
        if logs := [log for log in logs if log.file.path in paths]:
            for log in logs:
                self.give_up(log)
            self.flush()

    def forget_graphs(self) -> None:
        self._graphs = _FileGraphs(self._sources)

    def flush(self) -> None:
        """Wait until all that has happened is on disk. It takes no lock, for a signal's sake."""
        self._count_dropped()
        self.writing.drain()

    def close(self) -> None:
        for log in list(self.writing.open_runs):
            self.give_up(cast(RunLog, log))
        self._count_dropped()
        self.writing.stop()

    def disown(self) -> None:
        """In a forked process, whose parent goes on with these files."""
        for log in cast(set[RunLog], self.writing.open_runs):
            log.is_open, log.lock = False, threading.RLock()
        self.writing.scrubber.close()

    def _file_for_run(self, graph: Graph) -> OpenFile | None:
        if len(self.writing.jobs) > OVERLOADED:
            self.writing.warn("Runs come faster than they can be recorded, so some are dropped.")
            return None
        file = self.file
        if file and file.is_lost:
            self._retry_at = self._retry_at or time.monotonic() + _SECONDS_BEFORE_RETRY
            if self.destination.is_file or time.monotonic() < self._retry_at:
                return None
        if file is None or file.is_full:
            file = self.file = OpenFile(self.destination.new_path())
            self._retry_at = None
            self.forget_graphs()
            self.writing.jobs.append((file, FileWriter.describe_engine, (graph.engine,)))
        file.runs += 1
        file.is_full |= file.runs >= RUNS_IN_A_FILE and not self.destination.is_file
        self._count_dropped()
        return file

    def _count_dropped(self) -> None:
        uncounted = self._dropped + self.writing.lost_runs - self._counted
        if uncounted and (file := self.file) and not file.is_lost:
            file.dropped += uncounted
            self._counted += uncounted
            self._describe(file, {"dropped": str(file.dropped)})

    def _describe(self, file: OpenFile, about: dict[str, str]) -> None:
        self.writing.jobs.append((file, FileWriter.describe, (about,)))
        self.writing.wake()

    def _thread(
        self, file: OpenFile, graph: Graph, call: Call, origin: RunOrigin
    ) -> RecordedThread:
        """Each has a branch of its own, so that stepping never hops between two requests."""
        name = _thread_name(call)
        key = origin.test, name, name and node_names(graph.topology)
        thread = file.threads.get(key)
        if thread is None or thread.is_busy:
            thread = RecordedThread(next(file.branches))
            label = origin.test or (f"thread {name}" if name else graph.topology.name)
            self.writing.jobs.append((file, FileWriter.add_branch, (thread.branch, label)))
            if origin.test or name:
                file.threads[key] = thread
        return thread

    def _start(self, log: RunLog, graph: Graph, call: Call, origin: RunOrigin) -> GuardedRecorder:
        thread, writing = log.thread, self.writing
        self._note_environment()
        memory, thread.unfinished, thread.is_busy = thread.unfinished, None, True
        stored_in, earlier = _memory_of(graph, call), None
        if stored_in is None or stored_in != thread.stored_in:
            thread.stored_in, thread.last_run = stored_in, None
        resumes = call.thread is not None and (call.input is None or is_command(call.input))
        if memory and thread.last_run and resumes:
            log.memory, earlier = memory, memory.call_state(thread.last_run)
        recorder = self._listener(log, graph, call, None)
        recorder.start(thread.last_run, earlier, origin)
        if resumes:
            self._describe(log.file, resume_entry(log.run, is_first=earlier is None))
        self._tested.add(origin.test, (log, None))
        writing.open_runs.add(log)
        writing.runs_begun += 1
        writing.scrubber.backlog = writing.runs_begun - writing.runs_written
        writing.start()
        return recorder

    def _listener(
        self, log: RunLog, graph: Graph, call: Call, caller: tuple[GuardedRecorder, int] | None
    ) -> GuardedRecorder:
        log.graphs = log.graphs or self._graphs
        kit = RecordingKit(cast(EventLog, log), log.graphs, None)
        recorder = GuardedRecorder(kit, graph, call, caller, branch=log.thread.branch)
        recorder.run_log, recorder.follow_calls = log, GuardedCalls
        return recorder

    def _close(self, log: RunLog) -> None:
        log.is_open = log.thread.is_busy = False
        self.writing.open_runs.discard(log)
        self.writing.jobs.append((log.file, FileWriter.end_run, (log.run,)))
        self.writing.wake()

    def _note_environment(self) -> None:
        """A key may be set for one run, and be gone by the time that the run is written."""
        now = getattr(os.environ, "_data", os.environ)
        if now != self._environment:
            self._environment = dict(now)
            self.writing.jobs.appendleft((None, learn_variables, (os.environ.copy(),)))


def _thread_name(call: Call) -> str | None:
    """Also where there is no checkpointer, since a rule looks for that mistake."""
    named = call.thread or ((call.config or {}).get("configurable") or {}).get("thread_id")
    return None if named is None else str(named)


def _memory_of(graph: Graph, call: Call) -> object:
    """What two calls on a thread share if the later builds on the earlier.

    A checkpointer may be made anew for each request, unless it keeps its threads in memory.
    """
    if "Memory" in type(getattr(graph.compiled, "checkpointer", None)).__name__:
        return thread_facts(graph, call)["saver"]
    return call.thread
