"""The debugger's half inside the program's process: it watches graph calls and runs forks."""

from __future__ import annotations

import contextlib
import contextvars
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from graphdbg.core.analysis.evaluation import Evaluator
from graphdbg.core.analysis.run_times import wait_entry
from graphdbg.core.calls.scope import current_caller
from graphdbg.core.debuggee.call_opener import CallOpener
from graphdbg.core.debuggee.call_recorder import CallRecorder
from graphdbg.core.debuggee.editing.editor import Editor
from graphdbg.core.debuggee.editing.settings import edited_call, setting_edits
from graphdbg.core.debuggee.error_locals import Locals, locals_of
from graphdbg.core.debuggee.event_log import EventLog
from graphdbg.core.debuggee.failed_tests import FailedTests
from graphdbg.core.debuggee.gate import Gate
from graphdbg.core.debuggee.graph_call import GraphCall, debugged_task
from graphdbg.core.debuggee.graphs import GraphRegistry
from graphdbg.core.debuggee.memories import SubgraphMemories
from graphdbg.core.debuggee.replay.replays import Replays
from graphdbg.core.debuggee.runner import CallSite, Runner
from graphdbg.core.debuggee.script_state import ScriptState
from graphdbg.core.debuggee.seed import Resumption, resumption, revive
from graphdbg.core.debuggee.session_stores import SessionStores
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import Refused
from graphdbg.core.events import (
    Edited,
    Exited,
    Moment,
    Phase,
)
from graphdbg.core.protocol import (
    Goal,
    Launch,
    Notice,
    ProcessLost,
    RunSettings,
    Stop,
)
from graphdbg.core.recording.failures import describe_failure, format_failure
from graphdbg.core.recording.position import CallState, call_state
from graphdbg.core.recording.reader import Cursor, Recording, end_of
from graphdbg.core.recording.writer import WritePosition
from graphdbg.core.tap import Call, Restart, Seed, Tap

FIRST_PLAN = Goal("next")
_T = TypeVar("_T")


@dataclass
class Job:
    """A call that graphdbg makes. The first graph call in its context is that call."""

    host: Host
    gate: Gate
    resumption: Resumption | None = None
    memory: Seed | None = None
    follows: int | None = None
    site: CallSite | None = None
    """None if the script makes the call, as it does when it goes on after a reload."""
    call: GraphCall | None = None


JOB: contextvars.ContextVar[Job | None] = contextvars.ContextVar("graphdbg_job", default=None)


def current_host() -> Host | None:
    """The host of the job, or of the debugged task, that is running in this context."""
    if task := debugged_task():
        return task[0].host
    return job.host if (job := JOB.get()) else None


class Host:
    """One debugging session's graph calls: it taps each, and makes those that a fork needs."""

    def __init__(self, launch: Launch, notify: Callable[[Notice], None], log: EventLog) -> None:
        self.launch, self.notify, self.log = launch, notify, log
        self.program = launch.target
        """With the name of the graph, if the user chose one of a project's."""
        self.namespace = ChainMap[str, Any]()
        """Where expressions find the program's names."""
        self.evaluator = Evaluator(self.namespace, copies=True)
        self.registry = GraphRegistry()
        self.replays = Replays(log, launch.replay)
        self.offline: Callable[[GraphCall], Any] | None = None
        """In an offline replay, it gives each graph call its recorder's `follow_calls`."""
        self.runner = Runner()
        self.script = Gate(log, self.evaluator, FIRST_PLAN, self.runner.wake)
        self.script_state = ScriptState(self)
        self.tests = FailedTests(self)
        self.gates = [self.script]
        self.error_locals: dict[int, Locals] = {}
        """By the moment at which a run or the script failed."""
        self._opener = CallOpener(self)
        self.memories = SubgraphMemories(log, launch)
        self.stores = SessionStores(self)
        self._at_start: dict[str, Callable[[], None]] = {}

    @property
    def open_calls(self) -> list[GraphCall]:
        return [call for gate in self.gates for call in list(gate.calls.values())]

    @property
    def recording(self) -> Recording:
        return self.log.recording

    def with_settings(self, call: Call) -> Call:
        """The call with the user's --config, --context and --thread laid over its own."""
        launch = self.launch
        return with_settings(call, RunSettings(launch.config, launch.context), launch.thread)

    def tap(self, graph: Graph, call: Call, job: Job | None = None) -> Tap:
        """Begin to debug a graph call that is being made in this context."""
        task = debugged_task()
        with self.log.lock:
            self.script_state.check()
            if caller := current_caller():
                caller.scope.check()
            # A thread or an asyncio task that a node started can outlive the node.
            if (
                task
                and task[0].host is self
                and (task[1] in task[0].running or task[0].is_unwinding)
            ):
                opened = self._opener.nested(graph, call, *task)
            else:
                opened = self._opener.root(graph, call, job or JOB.get())
            opened.gate.calls[opened.frame] = opened
            if job is self.script_state.job:
                self.script_state.job = None  # Or each later move would abandon the fork.
            self.registry.frames[opened.frame] = graph
            return opened.tap

    def at_next_start(self, key: str, action: Callable[[], None]) -> None:
        """Have `action` called once, in the thread of the next such task, just before its node."""
        self._at_start[key] = action

    def task_starts(self, key: str) -> None:
        if action := self._at_start.pop(key, None):
            action()

    def run_ended(self, recorder: CallRecorder, moment: Moment) -> None:
        if recorder.may_fail:
            self.tests.run_ended(moment.run)
        if recorder.error:
            self.error_locals[moment.id] = locals_of(recorder.error)
        self._opener.run_ended(recorder, moment.run)

    def script_ended(self, error: BaseException | None) -> None:
        with self.log.lock:
            gate = self.script
            assert gate.last_run
            here = call_state(self.recording, gate.last_run, end_of(gate.branch))
            place = WritePosition.after(here.checkpoint_moment, here.checkpoint, gate.branch)
            self.log.flush()
            moment = self.log.record(
                place, Exited(describe_failure(error) if error else None), "end"
            )
            if error:
                self.error_locals[moment.id] = locals_of(error)
            gate.stop(Stop(Cursor(moment.id, gate.branch)))

    def call(
        self, graph: Graph, call: Call, goal: Goal, branch: int, like: int = 0, **start: Any
    ) -> None:
        """Make a graph call where the run `like` was made, at a gate that nothing else is using."""
        self.abandon_forks()
        # A script that waits for its next line of input will go on from this branch.
        gate = self.script
        if gate.calls or self.script_state.is_server:
            self.gates.append(gate := Gate(self.log, self.evaluator, goal, self.runner.wake))
        gate.branch, gate.edited = branch, set()
        gate.release(goal)
        site = self.registry.sites.get(like, self.runner.home)
        job = Job(self, gate, site=site, **start)
        context = site.context.copy()
        context.run(JOB.set, job)
        site = site._replace(context=context)
        self.runner.submit(site, graph, call, lambda error: self._job_ended(job, error))

    def _job_ended(self, job: Job, error: BaseException | None) -> None:
        call = job.call
        if job.gate is not self.script:  # The loop is the script's, and the fork's clock stops.
            self.script.clock.drive_running_loop()
        with self.log.lock:
            if isinstance(error, Restart) or (call and job.gate.calls.get(call.frame) is not call):
                return
            failure = format_failure(describe_failure(error)) if error else "It ended unreported."
            self.notify(ProcessLost(f"The graph could not be called.\n{failure}"))

    def advance(self, cursor: Cursor, goal: Goal) -> None:
        """Run on from the end of a branch."""
        self._set_running(cursor, goal)
        # Only now, since finding the graph may have taken some time too.
        self.log.recorder.describe(**wait_entry(self.recording, cursor.branch))

    def _set_running(self, cursor: Cursor, goal: Goal) -> None:
        if self.tests.go_on(cursor, goal):
            return
        run, tip = self.recording.moment(cursor.moment).run, end_of(cursor.branch)
        if rebuilt := self._built_for_edits(run, tip):
            (fresh := resumption(self.recording, run, tip)).check(rebuilt[0].topology)
            self.call(*rebuilt, goal, cursor.branch, like=run, resumption=fresh)
            return
        for gate in self.gates:
            is_open = gate.calls and (run in gate.calls or not gate.edited)
            if gate.branch == cursor.branch and (is_open or self._awaits_request(gate, cursor)):
                self.restart_edited(gate)
                self.release(gate, goal)
                return
        graph, call = self.registry.root(self.recording, run)
        fresh = resumption(self.recording, run, tip)
        fresh.check(graph.topology)
        for gate in self.gates:
            if root := gate.calls.get(run):
                gate.branch, gate.edited = cursor.branch, set()
                root.restart(fresh)
                self.release(gate, goal)
                return
        if run == self.script_state.waiting_run:
            self.script.branch, self.script.edited = cursor.branch, set()
            self.script_state.waiting_run = None
            self.script_state.job = Job(self, self.script, fresh)
            self.release(self.script, goal)
            return
        given = None if fresh.seed else revive(self.recording.frame(run).input, "the input")
        call = call._replace(input=given, resume=None)
        self.call(graph, call, goal, cursor.branch, like=run, resumption=fresh)

    def _built_for_edits(self, run: int, tip: Cursor) -> tuple[Graph, Call] | None:
        """A factory may choose the model from the config, so it is asked again after an edit."""
        for gate in self.gates:
            goes_on = gate.branch == tip.branch and run not in gate.edited
            if run in gate.calls and (goes_on or gate.calls[run].recorder.by_script):
                return None
        if not setting_edits(self.recording, run, tip):
            return None
        graph, call = self.registry.root(self.recording, run)
        call = edited_call(self.recording, call, run, tip)._replace(input=None, resume=None)
        built = self.registry.prepare(graph, call, True)
        return None if built[0] is graph else built

    def _awaits_request(self, gate: Gate, cursor: Cursor) -> bool:
        """Whether all that can follow the cursor is a server's next request."""
        if gate is not self.script or not self.script_state.is_server:
            return False
        run = self.recording.moment(cursor.moment).run
        return call_state(self.recording, run, cursor).progress.ended is not None

    def release(self, gate: Gate, goal: Goal) -> None:
        """Let a gate's calls go on. The script needs back any thread that it has lent to a fork."""
        if gate is self.script:
            self.script_state.is_awaited = True
            if self.script_state.job or len(self.gates) > 1:
                self.abandon_forks()
        gate.release(goal)

    def abandon_forks(self, *, only_stopped: bool = False) -> None:
        """Unwind the calls that graphdbg made. Each can start again from the recording."""
        if not only_stopped:
            self.script.abandon()
        for gate in self.gates[1:]:
            if gate.stopped or not only_stopped:
                self.gates.remove(gate)
                gate.close()

    def at_home(self, work: Callable[[], _T]) -> _T:
        """Run some of the program's code, such as a factory, in the thread that loaded it."""
        with self.log.lock:
            self.abandon_forks()
        with self.script_state.unlocked():
            return self.runner.at_home(work)

    def restart_edited(self, gate: Gate) -> None:
        """Start again the innermost open calls that hold what was edited."""
        tip = end_of(gate.branch)
        holders = {
            next((id for id in self.recording.ancestry(edited) if id in gate.calls), 0)
            for edited in gate.edited
        }
        fresh = {id: resumption(self.recording, id, tip) for id in sorted(holders - {0})}
        gate.edited.clear()
        for id, start in fresh.items():
            if id in gate.calls:
                gate.calls[id].restart(start)

    def apply_waiting(self, commit: Moment, edits: Sequence[Edited]) -> tuple[Cursor, str]:
        """Make the edits that waited for this commit. Returns the cursor, and any refusal."""
        cursor, refusals = Cursor(commit.id, commit.branch), []
        for edit in edits:
            here = call_state(self.recording, commit.frame, cursor)
            try:
                event = self.runner.aside(
                    Editor(self.recording, self.registry, cursor, here).redo, edit
                )
            except Refused as refusal:
                refusals.append(f"`{edit.action} {edit.target}` could not be applied: {refusal}")
            else:
                cursor = self.add(cursor.branch, here, event, "commit")
        return cursor, " ".join(refusals)

    def add(self, branch: int, here: CallState, event: Any, phase: Phase | None) -> Cursor:
        """Record something that the user did in a graph call."""
        place = WritePosition.after(here.checkpoint_moment, here.checkpoint, branch)
        root = self.registry.root(self.recording, place.run)[0]
        with contextlib.suppress(Refused):
            graph = self.registry.graph(self.recording, here.frame)
            place.graph = self.registry.record(self.log.recorder, root, place.path, graph)
        self.log.recorder.describe(**wait_entry(self.recording, branch))
        moment = self.log.record(place, event, phase)
        for gate in self.gates:
            if gate.branch == branch:
                gate.absorb(moment)
        return Cursor(moment.id, branch)

    def pause(self) -> None:
        """Takes no lock while a call is running, so that it works whatever that is doing."""
        state = self.script_state
        between_requests = state.progress.is_server and not self.script.calls
        for gate in self.gates[between_requests:]:
            gate.pausing = not gate.stopped
        if between_requests and state.is_awaited and self.script.last_run:
            with self.log.lock:
                state.report_idle()


def with_settings(call: Call, settings: RunSettings, thread: str | None = None) -> Call:
    """The call with the user's config, context and thread laid over its own."""
    own, given = call.config or {}, settings.config or {}
    configurable = {**(own.get("configurable") or {}), **(given.get("configurable") or {})}
    if thread is not None:
        configurable["thread_id"] = thread
    context = call.context if settings.context is None else settings.context
    return call._replace(config={**own, **given, "configurable": configurable}, context=context)
