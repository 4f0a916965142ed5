"""The debugger's half inside the program's process: it watches graph calls and runs forks."""

from __future__ import annotations

import contextlib
import contextvars
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from graphdbg.core.debug.editing.editor import Editor
from graphdbg.core.debug.errors import Refused
from graphdbg.core.debug.evaluation import Evaluator
from graphdbg.core.debug.findings import Inspector
from graphdbg.core.debug.goals import Goal, Stop
from graphdbg.core.debug.messages import Broken, Launch, Loaded, Notice
from graphdbg.core.debug.position import Standing, standing
from graphdbg.core.debug.program.atlas import Atlas
from graphdbg.core.debug.program.frame import CURRENT, Frame, answers_in
from graphdbg.core.debug.program.handover import settings_of
from graphdbg.core.debug.program.journal import Journal
from graphdbg.core.debug.program.lane import Lane
from graphdbg.core.debug.program.resumption import (
    Resumption,
    live_values,
    resumption,
    revive,
    snapshot_of,
)
from graphdbg.core.debug.program.runner import UNWATCHED, Runner
from graphdbg.core.debug.program.secrets import conceal, secret_fields
from graphdbg.core.engines import describe_engine
from graphdbg.core.engines.interface import Graph
from graphdbg.core.events import Edited, Exited, Moment, Phase, RunStarted, Task
from graphdbg.core.recording.capture import capture
from graphdbg.core.recording.failures import describe_failure, format_failure
from graphdbg.core.recording.history import LATEST, Cursor, History, kinds
from graphdbg.core.recording.recorder import Place
from graphdbg.core.tap import Call, Restart, Seed, Snapshot

FIRST_PLAN = Goal("next")


@dataclass
class Job:
    """A call that graphdbg makes. The first graph call in its context is that call."""

    host: Host
    lane: Lane
    resumption: Resumption | None = None
    memory: Seed | None = None
    follows: int | None = None
    frame: Frame | None = None


JOB: contextvars.ContextVar[Job | None] = contextvars.ContextVar("graphdbg_job", default=None)


def watch_jobs(graph: Graph, call: Call) -> Frame | None:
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
        self.journal = Journal(launch, notify, Evaluator(self.namespace))
        self.atlas = Atlas(launch.carried)
        self.inspector = Inspector(launch.disabled_rules)
        self.runner = Runner()
        self.script = Lane(self.journal, FIRST_PLAN)
        self.lanes = [self.script]
        self.errors: dict[int, BaseException] = {}
        """By the moment at which a run ended, for their locals."""
        self.prepare: Callable[[Frame, Task], None] = lambda frame, task: None
        """Called in a task's own thread, just before its node."""
        self.recognise: Callable[[object], Graph | None] = lambda candidate: None
        self._threads: dict[tuple[Graph, str], int] = {}

    @property
    def history(self) -> History:
        return self.journal.history

    def layers(self, branch: int) -> list[int]:
        """The branches whose store overlays a branch sees. A new run's first has none."""
        stored = self.launch.thread is not None
        lineage = [id for id, _ in self.history.lineage(branch)] if branch else [0]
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

    def open_frame(self, graph: Graph, call: Call) -> Frame:
        current, job = CURRENT.get(), JOB.get()
        if secret_fields(graph):
            conceal(call.input, graph.input_schema)
        with self.journal.lock:
            if current and current[0].host is self:
                return self._open_nested(graph, call, *current)
            # With no job, it is the script's call, or that of a thread which some node started.
            lane = job.lane if job else min(self.lanes, key=lambda each: each.stopped)
            try:
                graph_id = self.atlas.record(self.journal.recorder, graph, (), graph)
            except Exception as error:
                raise self.journal.give_up(error) from None
            frame = Frame(self, lane, graph, call, None, Place(lane.branch, graph_id))
            self.journal.flush()
            self.journal.idle_place = frame.place
            if job and job.frame is None:
                job.frame, frame.resumption, frame.memory = frame, job.resumption, job.memory
            else:
                frame.by_script = True
                if not job and (self.launch.config or self.launch.context is not None):
                    call = frame.amended = self.with_settings(call)
                self._pick_up(frame)
            if frame.resumption:
                frame.place.frame = frame.place.run = frame.resumption.standing.frame
            else:
                self._introduce(graph, called=frame.by_script)
                follows = (job and job.follows) or self._threads.get((graph, call.thread or ""))
                frame.start(RunStarted(capture(call.input).value, call.thread, follows=follows))
                self.atlas.runs[frame.place.run] = graph, call
                if frame.by_script and (settings := settings_of(frame.place.run, call)):
                    self.journal.recorder.describe(settings="script")
                    self.notify(settings)
            lane.frames[frame.place.frame], lane.last_run = frame, frame.place.run
            return frame

    def _introduce(self, graph: Graph, called: bool) -> None:
        if not self.atlas.runs:
            name, title = describe_engine(graph.engine)
            self.journal.recorder.describe(program=self.launch.target, engine=name, title=title)
            if called:
                self.notify(Loaded(graph.topology, name, title, called=True))

    def _pick_up(self, frame: Frame) -> None:
        """Connect a script's call with the last one on its thread, and with any edit since."""
        call, lane = frame.call, frame.lane
        run = self._threads.get((frame.graph, call.thread or ""))
        if run is None:
            return
        tip = Cursor(LATEST, lane.branch)
        resumes = call.input is None or type(call.input).__name__ == "Command"
        edited = {id for id in lane.edited if self.history.ancestry(id)[-1] == run}
        if resumes or edited:
            earlier = standing(self.history, run, tip)
        if resumes:
            frame.earlier, frame.place.frame, frame.place.run = earlier, run, run
        if edited and resumes:
            for answer in answers_in(call.resume, earlier.progress.questions):
                self.add(lane.branch, earlier, answer, None)
            frame.resumption = resumption(self.history, run, tip)
        elif edited:
            frame.memory = memory_of(earlier)
        lane.edited -= edited | {run}

    def _open_nested(self, graph: Graph, call: Call, parent: Frame, task: int) -> Frame:
        parent.check()
        key, node = parent.tasks[task][:2]
        ordinal, path = parent.calls[key], (*parent.place.path, node)
        parent.calls[key] += 1
        graph_id = self.atlas.record(self.journal.recorder, parent.root.graph, path, graph)
        parent.root.place.graph = graph_id
        place = Place(parent.lane.branch, graph_id, parent.place.run, 0, path, parent.place.round)
        frame = Frame(self, parent.lane, graph, call, parent, place)
        frame.resumption = (
            parent.resumption.calls.get((key, ordinal)) if parent.resumption else None
        )
        if call.remembers and not (frame.resumption and frame.resumption.seed):
            frame.memory = self._remembered(frame)
        if frame.resumption:
            place.frame = frame.resumption.standing.frame
        else:
            if (known := parent.progress.calls.get((key, ordinal))) is not None:
                frame.earlier = standing(self.history, known, Cursor(LATEST, place.branch))
                place.frame, frame.memory = known, None
            given = capture(call.input, parent.fields_hint()).value
            frame.start(RunStarted(given, call.thread, path, parent.place.frame, key, ordinal))
        parent.lane.frames[place.frame] = frame
        return frame

    def _remembered(self, frame: Frame) -> Seed | None:
        """On a fork, the engine's checkpointer holds another branch's memory of the subgraph."""
        if frame.lane.branch == 0 and not self.launch.continues and not self.launch.thread:
            return None
        cursor, thread = (
            Cursor(LATEST, frame.lane.branch),
            self.history.frame(frame.place.run).thread,
        )
        for moment in self.history.walk(cursor.branch, kinds("run_start"), backwards=True):
            if moment.path == frame.place.path and self.history.frame(moment.run).thread == thread:
                earlier = standing(self.history, moment.frame, cursor)
                if earlier.checkpoint:
                    return memory_of(earlier)
        return Seed(Snapshot(-2, {}, (), {}, (), None), resumes=False)

    def run_ended(self, frame: Frame, moment: Moment, error: BaseException | None) -> None:
        if error:
            self.errors[moment.id] = error
        if frame.call.thread is not None:
            self._threads[frame.graph, frame.call.thread] = frame.place.run

    def script_ended(self, error: BaseException | None) -> None:
        with self.journal.lock:
            lane = self.script
            assert lane.last_run
            here = standing(self.history, lane.last_run, Cursor(LATEST, lane.branch))
            place = Place.after(here.made, here.checkpoint, lane.branch)
            self.journal.flush()
            moment = self.journal.record(
                place, Exited(describe_failure(error) if error else None), "end"
            )
            if error:
                self.errors[moment.id] = error
            lane.stop(Stop(Cursor(moment.id, lane.branch)))

    def call(self, graph: Graph, call: Call, goal: Goal, branch: int, **start: Any) -> None:
        """Make a graph call, on a lane that nothing else is using."""
        for lane in self.lanes:
            lane.abandon()
        self.lanes[1:] = []
        # A script that waits for its next line of input will go on from this branch.
        lane = self.script if not self.script.frames else Lane(self.journal, goal)
        if lane is not self.script:
            self.lanes.append(lane)
        lane.branch, lane.edited = branch, set()
        lane.release(goal)
        job = Job(self, lane, **start)
        context = contextvars.Context()
        context.run(JOB.set, job)
        self.runner.submit(context, graph, call, lambda error: self._job_ended(job, error))

    def _job_ended(self, job: Job, error: BaseException | None) -> None:
        frame = job.frame
        with self.journal.lock:
            if isinstance(error, Restart) or (
                frame and job.lane.frames.get(frame.place.frame) is not frame
            ):
                return
            failure = format_failure(describe_failure(error)) if error else "It ended unreported."
            self.notify(Broken(f"The graph could not be called.\n{failure}"))

    def advance(self, cursor: Cursor, goal: Goal) -> None:
        """Run on from the end of a branch."""
        run, tip = self.history.moment(cursor.moment).run, Cursor(LATEST, cursor.branch)
        for lane in self.lanes:
            if (
                lane.branch == cursor.branch
                and lane.frames
                and (run in lane.frames or not lane.edited)
            ):
                self.restart_edited(lane)
                lane.release(goal)
                return
        graph, call = self.atlas.root(self.history, run)
        fresh = resumption(self.history, run, tip)
        fresh.check(graph.topology)
        for lane in self.lanes:
            if root := lane.frames.get(run):
                lane.branch, lane.edited = cursor.branch, set()
                root.restart(fresh)
                lane.release(goal)
                return
        given = None if fresh.seed else revive(self.history.frame(run).input, "the input")
        self.call(
            graph, call._replace(input=given, resume=None), goal, cursor.branch, resumption=fresh
        )

    def restart_edited(self, lane: Lane) -> None:
        """Start again the innermost open frames that hold what was edited."""
        tip = Cursor(LATEST, lane.branch)
        holders = {
            next((id for id in self.history.ancestry(edited) if id in lane.frames), 0)
            for edited in lane.edited
        }
        fresh = {id: resumption(self.history, id, tip) for id in sorted(holders - {0})}
        lane.edited.clear()
        for id, start in fresh.items():
            if id in lane.frames:
                lane.frames[id].restart(start)

    def apply_waiting(self, commit: Moment, edits: Sequence[Edited]) -> tuple[Cursor, str]:
        """Make the edits that waited for this commit. Returns the cursor, and any refusal."""
        cursor, refusals = Cursor(commit.id, commit.branch), []
        for edit in edits:
            here = standing(self.history, commit.frame, cursor)
            try:
                event = self.runner.aside(Editor(self.history, self.atlas, cursor, here).redo, edit)
            except Refused as refusal:
                refusals.append(f"`{edit.action} {edit.target}` could not be applied: {refusal}")
            else:
                cursor = self.add(cursor.branch, here, event, "commit")
        return cursor, " ".join(refusals)

    def add(self, branch: int, here: Standing, event: Any, phase: Phase | None) -> Cursor:
        """Record something that the user did in a frame."""
        place = Place.after(here.made, here.checkpoint, branch)
        root = self.atlas.root(self.history, place.run)[0]
        with contextlib.suppress(Refused):
            graph = self.atlas.graph(self.history, place.run, place.path)
            place.graph = self.atlas.record(self.journal.recorder, root, place.path, graph)
        moment = self.journal.record(place, event, phase)
        for lane in self.lanes:
            if lane.branch == branch:
                lane.absorb(moment)
        return Cursor(moment.id, branch)

    def pause(self) -> None:
        """Takes no lock, so that it works whatever the program is doing."""
        for lane in self.lanes:
            lane.pausing = not lane.stopped


def memory_of(earlier: Standing) -> Seed:
    """A seed for a new call on the thread that a frame left behind."""
    assert earlier.checkpoint
    checkpoint = earlier.checkpoint._replace(tasks=(), deferred=())
    return Seed(snapshot_of(checkpoint, live_values(checkpoint.values), None), resumes=False)
