"""The debugger's half inside the program's process: it watches graph calls and runs forks."""

from __future__ import annotations

import contextlib
import contextvars
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from graphdbg.core.analysis.evaluation import Evaluator
from graphdbg.core.analysis.findings import Inspector
from graphdbg.core.debuggee.editing.editor import Editor
from graphdbg.core.debuggee.event_log import EventLog
from graphdbg.core.debuggee.gate import Gate
from graphdbg.core.debuggee.graph_call import CURRENT, GraphCall, answers_in
from graphdbg.core.debuggee.graphs import GraphRegistry
from graphdbg.core.debuggee.handover import settings_of
from graphdbg.core.debuggee.runner import UNWATCHED, Runner
from graphdbg.core.debuggee.secrets import conceal, secret_fields
from graphdbg.core.debuggee.seed import Resumption, live_values, resumption, revive, snapshot_of
from graphdbg.core.engines import describe_engine
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import Refused
from graphdbg.core.events import (
    Edited,
    Exited,
    Moment,
    Phase,
    RunStarted,
    Task,
)
from graphdbg.core.protocol import Goal, Launch, Loaded, Notice, ProcessLost, Stop
from graphdbg.core.recording.failures import describe_failure, format_failure
from graphdbg.core.recording.position import CallState, call_state
from graphdbg.core.recording.reader import Cursor, Recording, end_of
from graphdbg.core.recording.writer import WritePosition
from graphdbg.core.tap import Call, Restart, Seed, Snapshot
from graphdbg.core.values.capture import capture

FIRST_PLAN = Goal("next")


@dataclass
class Job:
    """A call that graphdbg makes. The first graph call in its context is that call."""

    host: Host
    gate: Gate
    resumption: Resumption | None = None
    memory: Seed | None = None
    follows: int | None = None
    frame: GraphCall | None = None


JOB: contextvars.ContextVar[Job | None] = contextvars.ContextVar("graphdbg_job", default=None)


def watch_jobs(graph: Graph, call: Call) -> GraphCall | None:
    """A watcher for the calls that graphdbg makes, and those made inside them."""
    current, job = CURRENT.get(), JOB.get()
    if UNWATCHED.get() or not (current or job):
        return None
    host = current[0].host if current else job.host  # type: ignore[union-attr]
    return host.open_frame(graph, call)


class Host:
    def __init__(self, launch: Launch, notify: Callable[[Notice], None]) -> None:
        self.launch = launch
        self.notify = notify
        self.namespace = ChainMap[str, Any]()
        """Where expressions find the program's names."""
        self.log = EventLog(launch, notify, Evaluator(self.namespace))
        self.registry = GraphRegistry(launch.carried)
        self.inspector = Inspector(launch.disabled_rules)
        self.runner = Runner()
        self.script = Gate(self.log, FIRST_PLAN)
        self.gates = [self.script]
        self.errors: dict[int, BaseException] = {}
        """By the moment at which a run ended, for their locals."""
        self.prepare: Callable[[GraphCall, Task], None] = lambda frame, task: None
        """Called in a task's own thread, just before its node."""
        self.recognise: Callable[[object], Graph | None] = lambda candidate: None
        self._threads: dict[tuple[Graph, str], int] = {}

    @property
    def recording(self) -> Recording:
        return self.log.recording

    def layers(self, branch: int) -> list[int]:
        """The branches whose store overlays a branch sees. A new run's first has none."""
        stored = self.launch.thread is not None
        lineage = [id for id, _ in self.recording.lineage(branch)] if branch else [0]
        return [id for id in lineage if id or stored]

    def with_settings(self, call: Call) -> Call:
        """The call with the user's --config, --context and --thread laid over its own."""
        launch, own = self.launch, call.config or {}
        given = launch.config or {}
        configurable = {**own.get("configurable", {}), **given.get("configurable", {})}
        if launch.thread is not None:
            configurable["thread_id"] = launch.thread
        context = call.context if launch.context is None else launch.context
        return call._replace(config={**own, **given, "configurable": configurable}, context=context)

    def open_frame(self, graph: Graph, call: Call) -> GraphCall:
        current, job = CURRENT.get(), JOB.get()
        if secret_fields(graph):
            conceal(call.input, graph.input_schema)
        with self.log.lock:
            if current and current[0].host is self:
                return self._open_nested(graph, call, *current)
            # With no job, it is the script's call, or that of a thread which some node started.
            gate = job.gate if job else min(self.gates, key=lambda each: each.stopped)
            try:
                graph_id = self.registry.record(self.log.recorder, graph, (), graph)
            except Exception as error:
                raise self.log.give_up(error) from None
            frame = GraphCall(self, gate, graph, call, None, WritePosition(gate.branch, graph_id))
            self.log.flush()
            self.log.idle_place = frame.place
            if job and job.frame is None:
                job.frame, frame.resumption, frame.memory = frame, job.resumption, job.memory
            else:
                frame.by_script = True
                if not job and (self.launch.config or self.launch.context is not None):
                    call = frame.amended = self.with_settings(call)
                self._pick_up(frame)
            if frame.resumption:
                frame.place.frame = frame.place.run = frame.resumption.call_state.frame
            else:
                self._introduce(graph, called=frame.by_script)
                follows = (job and job.follows) or self._threads.get((graph, call.thread or ""))
                frame.start(RunStarted(capture(call.input).value, call.thread, follows=follows))
                self.registry.runs[frame.place.run] = graph, call
                if frame.by_script and (settings := settings_of(frame.place.run, call)):
                    self.log.recorder.describe(settings="script")
                    self.notify(settings)
            gate.frames[frame.place.frame], gate.last_run = frame, frame.place.run
            return frame

    def _introduce(self, graph: Graph, called: bool) -> None:
        if not self.registry.runs:
            name, title = describe_engine(graph.engine)
            self.log.recorder.describe(program=self.launch.target, engine=name, title=title)
            if called:
                self.notify(Loaded(graph.topology, name, title, called=True))

    def _pick_up(self, frame: GraphCall) -> None:
        """Connect a script's call with the last one on its thread, and with any edit since."""
        call, gate = frame.call, frame.gate
        run = self._threads.get((frame.graph, call.thread or ""))
        if run is None:
            return
        tip = end_of(gate.branch)
        resumes = call.input is None or type(call.input).__name__ == "Command"
        edited = {id for id in gate.edited if self.recording.ancestry(id)[-1] == run}
        if resumes or edited:
            earlier = call_state(self.recording, run, tip)
        if resumes:
            frame.earlier, frame.place.frame, frame.place.run = earlier, run, run
        if edited and resumes:
            for answer in answers_in(call.resume, earlier.progress.questions):
                self.add(gate.branch, earlier, answer, None)
            frame.resumption = resumption(self.recording, run, tip)
        elif edited:
            frame.memory = memory_of(earlier)
        gate.edited -= edited | {run}

    def _open_nested(self, graph: Graph, call: Call, parent: GraphCall, task: int) -> GraphCall:
        parent.check()
        key, node = parent.tasks[task][:2]
        ordinal, path = parent.calls[key], (*parent.place.path, node)
        parent.calls[key] += 1
        graph_id = self.registry.record(self.log.recorder, parent.root.graph, path, graph)
        parent.root.place.graph = graph_id
        place = WritePosition(
            parent.gate.branch, graph_id, parent.place.run, 0, path, parent.place.round
        )
        frame = GraphCall(self, parent.gate, graph, call, parent, place)
        frame.resumption = (
            parent.resumption.calls.get((key, ordinal)) if parent.resumption else None
        )
        if call.remembers and not (frame.resumption and frame.resumption.seed):
            frame.memory = self._remembered(frame)
        if frame.resumption:
            place.frame = frame.resumption.call_state.frame
        else:
            if (known := parent.progress.calls.get((key, ordinal))) is not None:
                frame.earlier = call_state(self.recording, known, end_of(place.branch))
                place.frame, frame.memory = known, None
            given = capture(call.input, parent.fields_hint()).value
            frame.start(RunStarted(given, call.thread, path, parent.place.frame, key, ordinal))
        parent.gate.frames[place.frame] = frame
        return frame

    def _remembered(self, frame: GraphCall) -> Seed | None:
        """On a fork, the engine's checkpointer holds another branch's memory of the subgraph."""
        if frame.gate.branch == 0 and not self.launch.continues and not self.launch.thread:
            return None
        cursor, thread = (
            end_of(frame.gate.branch),
            self.recording.frame(frame.place.run).thread,
        )
        for moment in self.recording.walk(RunStarted, at=cursor, backwards=True):
            if (
                moment.path == frame.place.path
                and self.recording.frame(moment.run).thread == thread
            ):
                earlier = call_state(self.recording, moment.frame, cursor)
                if earlier.checkpoint:
                    return memory_of(earlier)
        return Seed(Snapshot(-2, {}, (), {}, (), None), resumes=False)

    def run_ended(self, frame: GraphCall, moment: Moment, error: BaseException | None) -> None:
        if error:
            self.errors[moment.id] = error
        if frame.call.thread is not None:
            self._threads[frame.graph, frame.call.thread] = frame.place.run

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
                self.errors[moment.id] = error
            gate.stop(Stop(Cursor(moment.id, gate.branch)))

    def call(self, graph: Graph, call: Call, goal: Goal, branch: int, **start: Any) -> None:
        """Make a graph call, on a lane that nothing else is using."""
        for gate in self.gates:
            gate.abandon()
        self.gates[1:] = []
        # A script that waits for its next line of input will go on from this branch.
        gate = self.script if not self.script.frames else Gate(self.log, goal)
        if gate is not self.script:
            self.gates.append(gate)
        gate.branch, gate.edited = branch, set()
        gate.release(goal)
        job = Job(self, gate, **start)
        context = contextvars.Context()
        context.run(JOB.set, job)
        self.runner.submit(context, graph, call, lambda error: self._job_ended(job, error))

    def _job_ended(self, job: Job, error: BaseException | None) -> None:
        frame = job.frame
        with self.log.lock:
            if isinstance(error, Restart) or (
                frame and job.gate.frames.get(frame.place.frame) is not frame
            ):
                return
            failure = format_failure(describe_failure(error)) if error else "It ended unreported."
            self.notify(ProcessLost(f"The graph could not be called.\n{failure}"))

    def advance(self, cursor: Cursor, goal: Goal) -> None:
        """Run on from the end of a branch."""
        run, tip = self.recording.moment(cursor.moment).run, end_of(cursor.branch)
        for gate in self.gates:
            if (
                gate.branch == cursor.branch
                and gate.frames
                and (run in gate.frames or not gate.edited)
            ):
                self.restart_edited(gate)
                gate.release(goal)
                return
        graph, call = self.registry.root(self.recording, run)
        fresh = resumption(self.recording, run, tip)
        fresh.check(graph.topology)
        for gate in self.gates:
            if root := gate.frames.get(run):
                gate.branch, gate.edited = cursor.branch, set()
                root.restart(fresh)
                gate.release(goal)
                return
        given = None if fresh.seed else revive(self.recording.frame(run).input, "the input")
        self.call(
            graph, call._replace(input=given, resume=None), goal, cursor.branch, resumption=fresh
        )

    def restart_edited(self, gate: Gate) -> None:
        """Start again the innermost open frames that hold what was edited."""
        tip = end_of(gate.branch)
        holders = {
            next((id for id in self.recording.ancestry(edited) if id in gate.frames), 0)
            for edited in gate.edited
        }
        fresh = {id: resumption(self.recording, id, tip) for id in sorted(holders - {0})}
        gate.edited.clear()
        for id, start in fresh.items():
            if id in gate.frames:
                gate.frames[id].restart(start)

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
        """Record something that the user did in a frame."""
        place = WritePosition.after(here.checkpoint_moment, here.checkpoint, branch)
        root = self.registry.root(self.recording, place.run)[0]
        with contextlib.suppress(Refused):
            graph = self.registry.graph(self.recording, place.run, place.path)
            place.graph = self.registry.record(self.log.recorder, root, place.path, graph)
        moment = self.log.record(place, event, phase)
        for gate in self.gates:
            if gate.branch == branch:
                gate.absorb(moment)
        return Cursor(moment.id, branch)

    def pause(self) -> None:
        """Takes no lock, so that it works whatever the program is doing."""
        for gate in self.gates:
            gate.pausing = not gate.stopped


def memory_of(earlier: CallState) -> Seed:
    """A seed for a new call on the thread that a frame left behind."""
    assert earlier.checkpoint
    checkpoint = earlier.checkpoint._replace(tasks=(), deferred=())
    return Seed(snapshot_of(checkpoint, live_values(checkpoint.values), None), resumes=False)
