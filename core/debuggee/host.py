"""The debugger's half inside the program's process: it watches graph calls and runs forks."""

from __future__ import annotations

import contextlib
import contextvars
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from graphdbg.core.analysis.evaluation import Evaluator
from graphdbg.core.analysis.findings import Inspector
from graphdbg.core.analysis.run_times import wait_entry
from graphdbg.core.calls.functions import hook_named_functions
from graphdbg.core.debuggee.call_recorder import CallRecorder, RecordingKit, answers_in
from graphdbg.core.debuggee.editing.editor import Editor
from graphdbg.core.debuggee.editing.settings import edited_call, setting_edits
from graphdbg.core.debuggee.error_locals import Locals, locals_of
from graphdbg.core.debuggee.event_log import EventLog
from graphdbg.core.debuggee.failed_tests import FailedTests
from graphdbg.core.debuggee.gate import Gate
from graphdbg.core.debuggee.graph_call import GraphCall, debugged_task
from graphdbg.core.debuggee.graphs import GraphRegistry
from graphdbg.core.debuggee.handover import settings_of
from graphdbg.core.debuggee.memories import SubgraphMemories, memory_of
from graphdbg.core.debuggee.replay.replays import Replays
from graphdbg.core.debuggee.runner import CallSite, Runner
from graphdbg.core.debuggee.script_state import ScriptState
from graphdbg.core.debuggee.secrets import api_key_names
from graphdbg.core.debuggee.seed import Resumption, resumption, revive
from graphdbg.core.debuggee.session_stores import SessionStores
from graphdbg.core.engines import describe_engine
from graphdbg.core.engines.compiling import origin_of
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
    Loaded,
    LoadFailed,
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


class _Start(NamedTuple):
    """How a root call begins, if not simply from its input."""

    resumption: Resumption | None = None
    memory: Seed | None = None
    earlier: CallState | None = None
    """The unfinished run that the engine is expected to pick up by itself."""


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
        self._kit = RecordingKit(log, self.registry, Inspector(launch.disabled_rules))
        self.memories = SubgraphMemories(log, launch)
        self.stores = SessionStores(self)
        self._at_start: dict[str, Callable[[], None]] = {}
        self._threads: dict[tuple[int, str], int] = {}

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
            # A thread or an asyncio task that a node started can outlive the node.
            if (
                task
                and task[0].host is self
                and (task[1] in task[0].running or task[0].is_unwinding)
            ):
                opened = self._open_nested(graph, call, *task)
            else:
                opened = self._open_root(graph, call, job or JOB.get())
            opened.gate.calls[opened.frame] = opened
            self.registry.frames[opened.frame] = graph
            return opened.tap

    def _open_root(self, graph: Graph, call: Call, job: Job | None) -> GraphCall:
        # With no job, it is the script's call, or that of a thread which some node started.
        gate = job.gate if job else min(self.gates, key=lambda each: each.stopped)
        own = job if job and job.call is None else None
        try:
            hook_named_functions(self.launch.tools)
        except Refused as refusal:
            self.notify(LoadFailed(str(refusal)))
            raise Restart(None) from None
        by_script = not (own and own.site)
        try:
            recorder = CallRecorder(
                self._kit, graph, call, branch=gate.branch, clock=gate.clock, by_script=by_script
            )
        except Exception as error:
            self.log.fail(error)
        self.log.flush()
        start = _Start(own.resumption, own.memory) if own else self._pick_up(graph, call, gate)
        amended = None
        if not (job and job.site) and (self.launch.config or self.launch.context is not None):
            call = amended = self.with_settings(call)
        if not start.resumption:
            self._introduce(graph, called=not own)
            follows = (job and job.follows) or self._threads.get(_thread_key(graph, call))
            origin = self.tests.origin() if by_script else None
            recorder.may_fail = origin is not None
            recorder.start(follows, start.earlier, origin)
            self.registry.runs[recorder.place.run] = graph, call
            if own and own.site:
                self.registry.sites[recorder.place.run] = own.site
                self.notify(settings_of(recorder.place.run, call)._replace(is_whole=True))
            else:
                self.script_state.call_began(recorder.place.run, graph, call)
        opened = GraphCall(
            self, gate, recorder, resumption=start.resumption, memory=start.memory, amended=amended
        )
        gate.last_run = opened.frame
        if own:
            own.call = opened
        return opened

    def _introduce(self, graph: Graph, called: bool) -> None:
        if not (self.registry.runs or self.launch.continues):
            name, title = describe_engine(graph.engine)
            self.log.recorder.describe(program=self.program, engine=name, title=title)
            self.log.recorder.describe(keys=api_key_names(), tools=" ".join(self.launch.tools))
            if called:
                self.notify(Loaded(graph.topology, name, title, called=True))

    def _pick_up(self, graph: Graph, call: Call, gate: Gate) -> _Start:
        """Connect a script's call with the last one on its thread, and with any edit since."""
        run = self._threads.get(_thread_key(graph, call))
        if run is None:
            return _Start()
        resumes = call.input is None or type(call.input).__name__ == "Command"
        edited = {id for id in gate.edited if self.recording.ancestry(id)[-1] == run}
        start, tip = _Start(), end_of(gate.branch)
        if resumes or edited:
            earlier = call_state(self.recording, run, tip)
            if not edited:
                start = _Start(earlier=earlier)
            elif not resumes:
                start = _Start(memory=memory_of(earlier))
            else:
                for answer in answers_in(call.resume, earlier.progress.questions):
                    self.add(gate.branch, earlier, answer, None)
                start = _Start(resumption(self.recording, run, tip))
        gate.edited -= edited | {run}
        return start

    def _open_nested(self, graph: Graph, call: Call, parent: GraphCall, task: int) -> GraphCall:
        parent.check()
        gate, caller = parent.gate, (parent.recorder, task)
        recorder = CallRecorder(
            self._kit, graph, call, caller, branch=gate.branch, clock=gate.clock
        )
        assert recorder.origin
        start = parent.resumption.calls.get(recorder.origin) if parent.resumption else None
        needs_memory = call.remembers and not (start and start.seed)
        root = gate.calls.get(recorder.place.run, parent)
        memory = self.memories.seed(recorder.place, root.is_fork) if needs_memory else None
        if start is None and recorder.start_nested():
            memory = None
        return GraphCall(self, gate, recorder, parent, resumption=start, memory=memory)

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
        if recorder.call.thread is not None:
            self._threads[_thread_key(recorder.graph, recorder.call)] = moment.run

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


def _thread_key(graph: Graph, call: Call) -> tuple[int, str]:
    """A graph shares its threads with its copies."""
    return origin_of(graph.compiled), call.thread or ""


def with_settings(call: Call, settings: RunSettings, thread: str | None = None) -> Call:
    """The call with the user's config, context and thread laid over its own."""
    own, given = call.config or {}, settings.config or {}
    configurable = {**own.get("configurable", {}), **given.get("configurable", {})}
    if thread is not None:
        configurable["thread_id"] = thread
    context = call.context if settings.context is None else settings.context
    return call._replace(config={**own, **given, "configurable": configurable}, context=context)
