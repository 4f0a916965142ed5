"""The super-step loop.

A run is a series of super-steps. Each one plans its tasks from the schedule, lets them all work on
the same state, and then commits: their writes are merged in an order that does not depend on
which finished first (names sorted, then Sends as sent), and what they chose becomes the next
schedule. The run ends when that is empty. Applying the input is a step like any other, whose one
task is START.

The loop is a generator that does no waiting of its own. It yields the tasks of a step, and a
driver performs them, with threads (`drivers`) or asyncio (`async_driver`), and hands chunks to the
reader. Tasks never raise: they leave their errors with the run, which decides between steps what
those mean. An empty yield only lets the reader catch up.

A checkpointer (`checkpoints.writer`), stream readers (`streams`) and a tap (`core.tap`) are
optional, and cost a test each when absent.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphdbg.core import wording
from graphdbg.core.clock import REAL_TIME
from graphdbg.core.runtime.building.state import Conflict, Values, is_overwrite, select
from graphdbg.core.runtime.checkpoints.savers import id_text
from graphdbg.core.runtime.errors import (
    GraphBubbleUp,
    GraphInterrupt,
    GraphRecursionError,
    InvalidUpdateError,
    ParentCommand,
)
from graphdbg.core.runtime.execution import start, task_reports
from graphdbg.core.runtime.execution.schedule import Schedule
from graphdbg.core.runtime.execution.task import Task
from graphdbg.core.runtime.messages import batched
from graphdbg.core.runtime.types import INTERRUPT, Config, Interrupt, own
from graphdbg.core.tap import Controller, Listener, Restart, Snapshot, Tap, Target, Writes
from graphdbg.core.topology import ROOT, START

if TYPE_CHECKING:
    from graphdbg.core.runtime.cache import InMemoryCache
    from graphdbg.core.runtime.checkpoints.savers import BaseCheckpointSaver, TaskRecord
    from graphdbg.core.runtime.checkpoints.writer import CheckpointWriter
    from graphdbg.core.runtime.execution.streams import ChunkQueue
    from graphdbg.core.runtime.execution.timeouts import Deadline
    from graphdbg.core.runtime.graph import CompiledStateGraph
    from graphdbg.core.runtime.store import BaseStore

Steps = Generator[Sequence[Task], None, None]

_CYCLE_WINDOW = 200
_WIDE_STEP = 32
_IN_METADATA = ("thread_id", "checkpoint_id", "run_id", "assistant_id", "graph_id")


class Run:
    """One call of a graph. `call_setup.prepare` and `start.enter` fill it in."""

    config: Config
    values: Values
    schedule: Schedule
    step: int
    """The step last committed."""
    last_step: int
    shown: tuple[str, ...]
    """The fields that its result and its chunks hold."""
    bare: str | None
    """The field whose value stands for them all, with no dict around it."""
    errors: list[BaseException]
    """What the tasks of this step raised."""

    parent: Task | None = None
    call_number = 0
    """How many graphs the parent task called before this one."""
    context: Any = None
    store: BaseStore | None = None
    cache: InMemoryCache | None = None
    saver: BaseCheckpointSaver | None = None
    """The checkpointer that it hands on to subgraphs, even if it uses none itself."""
    writer: CheckpointWriter | None = None
    durability: str | None = None
    deadline: Deadline | None = None
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    tap: Tap | None = None
    controller: Controller | None = None
    """The tap's, if the call is being debugged."""
    events: Listener | None = None
    """The tap's listener that feeds the `events` stream."""
    clock = REAL_TIME

    queue: ChunkQueue | None = None
    """Its own reader's. `queues` adds those that stream an enclosing graph's subgraphs."""
    queues: Sequence[ChunkQueue] = ()
    modes: frozenset[str] = frozenset()
    observed = False
    shares_config = False

    progress: Mapping[str, TaskRecord] | None = None
    """While the first step of a resumed run lasts: what the checkpointer knows of its tasks."""
    replay: start.Replay | None = None
    approved = False
    answers_by_id: Mapping[str, Any] | None = None
    loose_answers: list[Any] | None = None

    halted = False
    has_output = False
    interrupts: Sequence[Interrupt] = ()
    _namespace: str | None = None
    _metadata: dict[str, Any] | None = None

    def __init__(self, graph: CompiledStateGraph, input: Any, is_async: bool) -> None:
        self.graph = graph
        self.program = graph.program
        self.input = input if type(input) is dict else own(input)
        self.is_async = is_async
        self.show(graph.program.output.stored)
        self.born = time.time_ns()

    def steps(self) -> Steps:
        """The whole call, with as many starts as its controller asks for."""
        while True:
            try:
                error = yield from self._start()
                break
            except Restart as restart:
                if self.controller is None or restart.controller is not self.controller:
                    raise
        if self.queue:
            yield ()
        if error:
            raise error

    def _start(self) -> Generator[Sequence[Task], None, BaseException | None]:
        """Run to the end, and return what the caller is to raise."""
        error: BaseException | None = None
        self.errors, self.halted, self.interrupts, self._metadata = [], False, (), None
        try:
            try:
                start.enter(self)
                yield from self._supersteps()
            finally:
                if self.writer:
                    self.writer.close()
        except Restart:
            raise
        except GeneratorExit:
            if self.tap:
                with contextlib.suppress(Restart):
                    self.tap.ended("abandoned")
            raise
        except BaseException as raised:
            error = raised
        if self.tap:
            task_reports.ended(self.tap, error)
        if isinstance(error, GraphInterrupt):
            if self.parent:
                self.parent.raised = [*self.parent.raised, *error.interrupts]
                return error
            self.interrupts = error.interrupts
            if not error.interrupts:
                self.emit("updates", {INTERRUPT: ()})
            return None
        return error

    def _supersteps(self) -> Steps:
        program, schedule, values = self.program, self.schedule, self.values
        tap, writer, queue, nodes = self.tap, self.writer, self.queue, program.nodes
        needs_review = bool(self.observed or self.before)
        latest_plans: list[tuple[Sequence[str], Sequence[Target]]] = []
        while True:
            if queue and queue.chunks:
                yield ()
            left = self.last_step - self.step - 1
            if left < _CYCLE_WINDOW:
                if left < 0:
                    raise self._out_of_steps(latest_plans)
                latest_plans.append((schedule.names, schedule.sends))

            tasks: list[Task] = []
            for name in schedule.names:
                tasks.append(Task(self, nodes[name], len(tasks)))
            if schedule.sends:
                for position, target in enumerate(schedule.sends):
                    task = Task(self, nodes[target.node], len(tasks))
                    task.send, task.input = position, target.arg
                    tasks.append(task)
            if not tasks:
                return
            if self.deadline and self.deadline.left <= 0:
                raise self.deadline.error(f"step {self.step + 1} was next")
            is_input = tasks[0].node is program.start
            if tap and not is_input:
                task_reports.planned(tap, tasks)
            if is_input:
                tasks[0].input, schedule.input = schedule.input, None
            else:
                for task in tasks:
                    if task.send is None and not task.finished:
                        try:
                            task.input = task.node.read(values, left)
                        except Exception as error:
                            task.fail(error)
                            raise task.error or error from error.__cause__
            if needs_review or schedule.sends:
                if not (is_input or self.approved) and _includes(self.before, tasks):
                    raise GraphInterrupt
                yield task_reports.still_to_run(self, tasks)
            else:
                yield tasks
            if self.errors:
                raise self._conclude(tasks)

            writes = self.merge(tasks, None if is_input else tap)
            schedule.advance(program, tasks)
            self.step += 1
            if writer:
                writer.commit(
                    "loop", self.step, values, schedule, None if is_input else self.controller
                )
            if self.approved or self.progress is not None:
                self.approved, self.progress, self.loose_answers = False, None, None
            if self.modes or not self.has_output:
                self.show_values(writes)
            holds = bool(self.after) and not is_input and _includes(self.after, tasks)
            if tap:
                if is_input:
                    task_reports.began(tap, self, False)
                else:
                    task_reports.committed(tap, self, holds)
            if holds:
                raise GraphInterrupt

    def merge(self, tasks: Sequence[Task], tap: Tap | None = None) -> Writes:
        """Apply the writes of `tasks` to the state, and return them."""
        writes = tasks[0].writes if len(tasks) == 1 else _all_writes(tasks)
        report, to_merge = None, writes
        if tap:
            to_merge, report = task_reports.merges(tap, tasks) or (writes, None)
        elif len(tasks) > _WIDE_STEP:
            for field in self.program.state.messages:
                to_merge = batched(to_merge, field)
        elif len(tasks) == 1 and (chats := tasks[0].chats) and not self.tap:
            # A lone task's routers were shown the very merge that is due, so it is not made twice.
            self.values.update(chats)
            to_merge = [write for write in writes if write[0] not in chats]
        try:
            self.program.state.merge(self.values, to_merge, report)
        except Conflict as conflict:
            raise self.explain(conflict, tasks) from None
        return writes

    def explain(self, conflict: Conflict, tasks: Sequence[Task]) -> InvalidUpdateError:
        field = conflict.field
        reduced = field in self.program.state.reducers
        writers = [
            task.node.name
            for task in tasks
            for written, update in task.writes
            if written == field and (not reduced or is_overwrite(update))
        ]
        sentence = wording.overwrite_conflict if reduced else wording.write_conflict
        return InvalidUpdateError(sentence(writers, field, self.step + 1))

    def halt(self, error: BaseException) -> None:
        """Note a task's error. After any but control flow, no more tasks start."""
        self.errors.append(error)
        self.halted = self.halted or not isinstance(error, GraphBubbleUp)

    def _conclude(self, tasks: Sequence[Task]) -> BaseException:
        """What a step that did not finish comes to."""
        if restarts := [error for error in self.errors if isinstance(error, Restart)]:
            return next((r for r in restarts if r.controller is not self.controller), restarts[0])
        failures = [error for error in self.errors if not isinstance(error, GraphInterrupt)]
        if failures:
            return next((f for f in failures if not isinstance(f, ParentCommand)), failures[0])
        if not self.parent:
            # LangGraph's result also has the writes of a node whose router is asking.
            lenient = not self.program.strict
            done = [task for task in tasks if task.finished or (lenient and task.has_returned)]
            self.show_values(self.merge(done))
        paused = [task.error for task in tasks if isinstance(task.error, GraphInterrupt)]
        return GraphInterrupt(tuple(each for error in paused for each in error.interrupts))

    def _out_of_steps(self, plans: Sequence[tuple[Sequence[str], Any]]) -> GraphRecursionError:
        steps = [[*names, *(send.node for send in sends)] for names, sends in plans]
        steps = [step for step in steps if step != [START]]
        return GraphRecursionError(wording.recursion_limit(self.config["recursion_limit"], steps))

    def take_answer(self) -> Any:
        """The answer that was given without an id, for whichever task asks first."""
        with contextlib.suppress(IndexError):
            return (self.loose_answers or []).pop()
        return self.parent.run.take_answer() if self.parent else None

    def emit(self, mode: str, chunk: Any) -> None:
        for queue in self.queues:
            if mode in queue.modes:
                queue.put(self, mode, chunk)

    def show(self, fields: str | Sequence[str]) -> None:
        self.shown = (fields,) if isinstance(fields, str) else tuple(fields)
        self.bare = self.shown[0] if isinstance(fields, str) or self.shown == (ROOT,) else None

    def show_values(self, writes: Writes | None = None) -> None:
        """Stream the state, unless none of `writes` is to a field that is shown."""
        for field, _ in writes or ():
            if field in self.shown:
                break
        else:
            if writes is not None:
                return
        self.has_output = True
        if "values" in self.modes:
            self.emit("values", self.output())

    def output(self, interrupts: Sequence[Interrupt] = ()) -> Any:
        values = self.values.get(self.bare) if self.bare else select(self.values, self.shown)
        if interrupts:
            return {**(values if isinstance(values, dict) else {}), INTERRUPT: interrupts}
        return values

    def result(self) -> Any:
        if self.interrupts:
            return self.output(list(self.interrupts))
        return self.output() if self.has_output else None

    def own_store(self) -> BaseStore | None:
        """In LangGraph a subgraph has its parent's store, even if that is none."""
        if self.parent and (self.parent.store or not self.program.strict):
            return self.parent.store
        return self.graph.store

    def snapshot(self) -> Snapshot:
        return self.schedule.snapshot(self.program, self.step, self.values, self.last_step)

    @property
    def namespace(self) -> str:
        """Where its checkpoints are kept within the thread."""
        if self._namespace is None:
            namespace = self.parent.namespace if self.parent else ""
            if self.graph.checkpointer is True:
                namespace = without_ids(namespace)
            self._namespace = f"{namespace}|{self.call_number}" if self.call_number else namespace
        return self._namespace

    @namespace.setter
    def namespace(self, namespace: str) -> None:
        self._namespace = namespace

    @property
    def metadata(self) -> dict[str, Any]:
        """The part of their metadata that all its tasks have."""
        if self._metadata is None:
            metadata, settings, outermost = {}, self.config["configurable"], self.parent
            while outermost:
                metadata["checkpoint_ns"], outermost = outermost.namespace, outermost.run.parent
            metadata |= {key: settings[key] for key in _IN_METADATA if settings.get(key)}
            self._metadata = metadata | self.config.get("metadata", {})
        return self._metadata

    @property
    def checkpoint_id(self) -> int:
        return self.writer.current.id if self.writer and self.writer.current else self.born

    def lineage(self) -> dict[str, str]:
        """The checkpoint that this run and each enclosing one stands at, by namespace."""
        enclosing = self.parent.run.lineage() if self.parent else {}
        return {**enclosing, self.namespace: id_text(self.checkpoint_id)}


def without_ids(namespace: str) -> str:
    return "|".join(part.partition(":")[0] for part in namespace.split("|"))


def _all_writes(tasks: Sequence[Task]) -> Writes:
    return [write for task in tasks for write in task.writes]


def _includes(names: Sequence[str], tasks: Sequence[Task]) -> bool:
    return bool(names) and (names == "*" or any(task.node.name in names for task in tasks))
