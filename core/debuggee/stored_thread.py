"""The import of a checkpointer's thread into the recording, as if it had been watched."""

from __future__ import annotations

from collections.abc import Sequence

from graphdbg.core import wording
from graphdbg.core.debuggee.host import Host
from graphdbg.core.debuggee.secrets import conceal_fields, is_encrypted
from graphdbg.core.engines import describe_engine
from graphdbg.core.engines.interface import Graph, StoredCheckpoint, StoredTask
from graphdbg.core.errors import Refused
from graphdbg.core.events import (
    Edited,
    Event,
    Failed,
    Failure,
    Interrupted,
    Moment,
    Question,
    RunEnded,
    RunStarted,
)
from graphdbg.core.recording.causes import PlanCauses
from graphdbg.core.recording.event_builder import EventBuilder, changed_fields
from graphdbg.core.recording.kinds import PHASES
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.recording.writer import WritePosition
from graphdbg.core.tap import Target, TaskResult
from graphdbg.core.topology import END, START


class _ImportedCall:
    """Records one stored graph call. Merges are missing: no reducer is called for display."""

    def __init__(
        self,
        host: Host,
        root: Graph,
        graph: Graph,
        place: WritePosition,
        asked: dict[str, Question],
    ) -> None:
        self.events = EventBuilder(host.registry.topology_index(graph), self._record)
        self.host, self.root, self.place, self.asked = host, root, place, asked
        self.moment: Moment

    def _record(self, event: Event) -> Moment:
        phase = PHASES.get(type(event))
        if type(event) is Edited:
            phase = "commit"
        elif type(event) is RunEnded and not event.returned:
            phase = "end"
        self.moment = self.host.log.record(self.place, event, phase, self.events.causes_of(event))
        return self.moment

    def begin(self, start: RunStarted, stored: StoredCheckpoint) -> None:
        self.events.add(start)
        self.place.round = self.place.frame
        self._route(None, START, stored.snapshot.tasks)
        self.events.began(stored.snapshot, resumed=False)

    def follow(self, parent: StoredCheckpoint, stored: StoredCheckpoint) -> None:
        if stored.source == "step":
            self.run_tasks(parent)
            self.events.committed(stored.snapshot, holds=False)
            return
        assert self.events.checkpoint
        checkpoint = self.events.make_checkpoint(stored.snapshot, PlanCauses(), ())._replace(
            source="edit"
        )
        changed = changed_fields(self.events.checkpoint.values, checkpoint.values)
        fields = ", ".join(changed) or "fork"
        self.events.commit(Edited("update", fields, None, checkpoint, changed=changed))

    def run_tasks(self, stored: StoredCheckpoint) -> None:
        if self.events.tasks:
            self.events.planned()
        for index, task in enumerate(stored.tasks):
            self._run_task(index, task)

    def end(self, returned: bool) -> RunEnded:
        failed = next(iter(self.events.progress.failed.values()), None)
        status = "failed" if failed else "interrupted" if self.events.tasks else "finished"
        questions = (
            tuple(self.asked.values()) if status == "interrupted" and not self.place.path else ()
        )
        focus = self.host.recording.moment(questions[0].moment).frame if questions else None
        event = RunEnded(status, failed and failed.failure, questions, focus, returned)  # type: ignore[arg-type]
        self.events.add(event)
        return event

    def _run_task(self, index: int, task: StoredTask) -> None:
        key, node = self.events.tasks[index][:2]
        for ordinal, (graph, checkpoints) in enumerate(task.calls):
            path = (*self.place.path, node)
            graph_id = self.host.registry.record(self.host.log.recorder, self.root, path, graph)
            place = WritePosition(
                self.place.branch, graph_id, self.place.run, 0, path, self.place.round
            )
            start = RunStarted(None, None, path, self.place.frame, key, ordinal)
            _ImportedCall(self.host, self.root, graph, place, self.asked).run_subgraph(
                start, checkpoints
            )
        if task.outcome:
            routed = self._route(index, node, task.outcome.targets)
            self.events.task_finished(
                index,
                TaskResult(
                    task.outcome.writes, () if routed else task.outcome.targets, reused=True
                ),
            )
        elif task.questions:
            self.events.task_interrupted(
                index, [q for q in task.questions if q[0] not in self.asked], task.answers
            )
            assert isinstance(self.moment.event, Interrupted)
            self.asked |= {
                id: Question(self.moment.id, id, value) for id, value in self.moment.event.questions
            }
        elif task.error is not None:
            self.events.add(Failed(key, node, Failure("Stored error", task.error)))

    def _route(self, index: int | None, node: str, targets: Sequence[Target]) -> bool:
        """A checkpointer keeps where a task led, not who chose. A lone router must have."""
        routers = [
            router
            for router in self.events.topology_index.topology.routers
            if router.source == node
        ]
        if len(routers) != 1:
            return False
        chosen = [
            t
            for t in targets
            if t.sent or t.node not in self.events.topology_index.fixed.get(node, ())
        ]
        names = [target.node for target in chosen]
        self.events.routed(
            index,
            routers[0].name,
            names[0] if len(names) == 1 else names or END,
            chosen or [Target(END)],
        )
        return True

    def run_subgraph(self, start: RunStarted, checkpoints: Sequence[StoredCheckpoint]) -> None:
        """A subgraph call: the checkpoints that lead to its newest."""
        by_id, chain = {each.id: each for each in checkpoints}, list(checkpoints[-1:])
        while chain and chain[-1].source != "input" and chain[-1].parent in by_id:
            chain.append(by_id[chain[-1].parent or ""])
        if chain:
            self.begin(start, chain[-1])
            for parent, stored in zip(chain[::-1], chain[-2::-1], strict=False):
                self.follow(parent, stored)
            self.run_tasks(chain[0])
            self.end(returned=True)


def import_thread(host: Host) -> Cursor:
    """Returns the end of the branch that was written last."""
    (graph, call), launch = host.registry.loaded[0], host.launch
    thread = launch.thread
    checkpoints = []
    if thread is not None:
        checkpoints = list(graph.stored_history(launch.checkpoints, thread, call.config))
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
    if is_encrypted(graph):
        recorder.describe(encrypted="thread")
    graph_id = host.registry.record(recorder, graph, (), graph)
    parents = {stored.parent for stored in checkpoints}
    done: dict[str | None, tuple[StoredCheckpoint, Moment, _ImportedCall]] = {}
    tips: dict[int, str | None] = {}
    for stored in checkpoints:
        conceal_fields(graph, stored.snapshot.values.items())
        parent, moment, imported = done.get(stored.parent) or (None, None, None)
        if moment and imported and tips[moment.branch] != stored.parent:
            checkpoint = host.recording.checkpoint(moment.checkpoint or 0)
            branch = recorder.fork(Cursor(moment.id, moment.branch), "stored")
            imported = _ImportedCall(
                host, graph, graph, WritePosition.after(moment, checkpoint, branch), {}
            )
            imported.events.enter(checkpoint, Progress())
        if parent and imported and stored.source != "input":
            imported.follow(parent, stored)
        else:
            follows = imported.place.run if imported else None
            if imported:
                imported.end(returned=True)
            imported = _ImportedCall(
                host,
                graph,
                graph,
                WritePosition(imported.place.branch if imported else 0, graph_id),
                {},
            )
            imported.begin(RunStarted(None, thread, follows=follows), stored)
            host.registry.runs[imported.place.run] = graph, call
        imported.asked.clear()
        done[stored.id], tips[imported.place.branch] = (
            (stored, imported.moment, imported),
            stored.id,
        )
        if stored.id not in parents:
            imported.run_tasks(stored)
            imported.end(returned=False)
    assert imported
    return Cursor(imported.moment.id, imported.place.branch)
