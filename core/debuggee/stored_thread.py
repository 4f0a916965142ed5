"""Copy a thread that a checkpointer holds into the recording, as if it had been watched."""

from __future__ import annotations

from collections.abc import Sequence

from graphdbg.core import wording
from graphdbg.core.debuggee.host import Host
from graphdbg.core.engines import describe_engine
from graphdbg.core.engines.interface import Graph, StoredCheckpoint, StoredTask
from graphdbg.core.errors import Refused
from graphdbg.core.events import (
    PHASES,
    Committed,
    Edited,
    Event,
    Failed,
    Failure,
    Interrupted,
    Moment,
    Phase,
    Question,
    RunEnded,
    RunStarted,
)
from graphdbg.core.recording.causes import PlanCauses
from graphdbg.core.recording.event_builder import EventBuilder, changed_fields
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.recording.writer import WritePosition
from graphdbg.core.tap import Result, Target
from graphdbg.core.topology import END, START


class _Replay(EventBuilder):
    """Narrates one stored frame. Merges are missing, since no reducer is called for display."""

    def __init__(
        self,
        host: Host,
        root: Graph,
        graph: Graph,
        place: WritePosition,
        asked: dict[str, Question],
    ) -> None:
        super().__init__(host.registry.topology_index(graph))
        self.host, self.root, self.place, self.asked = host, root, place, asked
        self.moment: Moment

    def emit(self, event: Event, phase: Phase | None = None) -> None:
        causes = self.causes_of(event)
        self.moment = self.host.log.record(
            self.place, event, phase or PHASES.get(type(event)), causes
        )
        self.progress.add(self.moment)

    def commit(self, event: Committed) -> None:
        self.emit(event)
        self.enter(self.host.recording.checkpoint(self.place.number or 0), Progress())

    def begin(self, start: RunStarted, stored: StoredCheckpoint) -> None:
        self.emit(start)
        self.place.round = self.place.frame
        self._route(None, START, stored.snapshot.tasks)
        self.began(stored.snapshot, resumed=False)

    def follow(self, parent: StoredCheckpoint, stored: StoredCheckpoint) -> None:
        if stored.source == "step":
            self.run_tasks(parent)
            self.committed(stored.snapshot, holds=False)
            return
        assert self.checkpoint
        checkpoint = self._checkpoint(stored.snapshot, PlanCauses(), ())._replace(source="edit")
        changed = changed_fields(self.checkpoint.values, checkpoint.values)
        self.emit(
            Edited("update", ", ".join(changed) or "fork", None, checkpoint, changed=changed),
            "commit",
        )
        self.enter(self.host.recording.checkpoint(self.place.number or 0), Progress())

    def run_tasks(self, stored: StoredCheckpoint) -> None:
        if self.tasks:
            self.planned()
        for index, task in enumerate(stored.tasks):
            self._run_task(index, task)

    def end(self, returned: bool) -> RunEnded:
        failed = next(iter(self.progress.failed.values()), None)
        status = "failed" if failed else "interrupted" if self.tasks else "finished"
        questions = (
            tuple(self.asked.values()) if status == "interrupted" and not self.place.path else ()
        )
        focus = self.host.recording.moment(questions[0].moment).frame if questions else None
        event = RunEnded(status, failed and failed.failure, questions, focus, returned)  # type: ignore[arg-type]
        self.emit(event, None if returned else "end")
        return event

    def _run_task(self, index: int, task: StoredTask) -> None:
        key, node = self.tasks[index][:2]
        for ordinal, (graph, checkpoints) in enumerate(task.calls):
            path = (*self.place.path, node)
            graph_id = self.host.registry.record(self.host.log.recorder, self.root, path, graph)
            place = WritePosition(
                self.place.branch, graph_id, self.place.run, 0, path, self.place.round
            )
            start = RunStarted(None, None, path, self.place.frame, key, ordinal)
            _Replay(self.host, self.root, graph, place, self.asked).run_line(start, checkpoints)
        if task.outcome:
            routed = self._route(index, node, task.outcome.targets)
            self.task_finished(
                index,
                Result(task.outcome.writes, () if routed else task.outcome.targets, reused=True),
            )
        elif task.questions:
            self.task_interrupted(
                index, [q for q in task.questions if q[0] not in self.asked], task.answers
            )
            assert isinstance(self.moment.event, Interrupted)
            self.asked |= {
                id: Question(self.moment.id, id, value) for id, value in self.moment.event.questions
            }
        elif task.error is not None:
            self.emit(Failed(key, node, Failure("Stored error", task.error)))

    def _route(self, index: int | None, node: str, targets: Sequence[Target]) -> bool:
        """A checkpointer keeps where a task led, not who chose. A lone router must have."""
        routers = [
            router for router in self.topology_index.topology.routers if router.source == node
        ]
        if len(routers) != 1:
            return False
        chosen = [
            t for t in targets if t.sent or t.node not in self.topology_index.fixed.get(node, ())
        ]
        names = [target.node for target in chosen]
        self.routed(
            index,
            routers[0].name,
            names[0] if len(names) == 1 else names or END,
            chosen or [Target(END)],
        )
        return True

    def run_line(self, start: RunStarted, checkpoints: Sequence[StoredCheckpoint]) -> None:
        """A subgraph call: the checkpoints that lead to its newest."""
        by_id, line = {each.id: each for each in checkpoints}, list(checkpoints[-1:])
        while line and line[-1].source != "input" and line[-1].parent in by_id:
            line.append(by_id[line[-1].parent or ""])
        if line:
            self.begin(start, line[-1])
            for parent, stored in zip(line[::-1], line[-2::-1], strict=False):
                self.follow(parent, stored)
            self.run_tasks(line[0])
            self.end(returned=True)


def import_thread(host: Host) -> Cursor:
    """Returns the end of the branch that was written last."""
    (graph, call), launch = host.registry.loaded[0], host.launch
    thread = launch.thread
    checkpoints = (
        list(graph.stored_history(launch.checkpoints, thread)) if thread is not None else []
    )
    if not checkpoints:
        threads = graph.stored_threads(launch.checkpoints)
        problem = (
            "Choose a thread with --thread."
            if thread is None
            else f"There is no thread {wording.code(thread)}."
        )
        listed = "".join(f"\n  {name}" for name in threads)
        raise Refused(
            f"{problem} Stored threads:{listed}"
            if threads
            else f"{problem} No threads are stored there."
        )
    recorder = host.log.recorder
    name, title = describe_engine(graph.engine)
    recorder.describe(program=launch.target, engine=name, title=title)
    graph_id = host.registry.record(recorder, graph, (), graph)
    parents = {stored.parent for stored in checkpoints}
    told: dict[str | None, tuple[StoredCheckpoint, Moment, _Replay]] = {}
    tips: dict[int, str | None] = {}
    for stored in checkpoints:
        parent, made, replay = told.get(stored.parent) or (None, None, None)
        if made and replay and tips[made.branch] != stored.parent:
            checkpoint = host.recording.checkpoint(made.checkpoint or 0)
            branch = recorder.fork(Cursor(made.id, made.branch), "stored")
            replay = _Replay(host, graph, graph, WritePosition.after(made, checkpoint, branch), {})
            replay.enter(checkpoint, Progress())
        if parent and replay and stored.source != "input":
            replay.follow(parent, stored)
        else:
            follows = replay.place.run if replay else None
            if replay:
                replay.end(returned=True)
            replay = _Replay(
                host,
                graph,
                graph,
                WritePosition(replay.place.branch if replay else 0, graph_id),
                {},
            )
            replay.begin(RunStarted(None, thread, follows=follows), stored)
            host.registry.runs[replay.place.run] = graph, call
        replay.asked.clear()
        told[stored.id], tips[replay.place.branch] = (stored, replay.moment, replay), stored.id
        if stored.id not in parents:
            replay.run_tasks(stored)
            replay.end(returned=False)
    assert replay
    return Cursor(replay.moment.id, replay.place.branch)
