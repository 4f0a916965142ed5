"""`get_state` and `get_state_history`, which read a thread's checkpoints."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from graphdbg.core.runtime import debug_hook
from graphdbg.core.runtime.checkpoints.savers import (
    BaseCheckpointSaver,
    Checkpoint,
    TaskRecord,
    id_number,
    id_text,
)
from graphdbg.core.runtime.checkpoints.writer import (
    commands_of,
    members_of,
    thaw,
    thaw_schedule,
    thaw_task,
)
from graphdbg.core.runtime.config import merge_configs, thread_of
from graphdbg.core.runtime.errors import InvalidUpdateError
from graphdbg.core.runtime.execution.call_setup import configure
from graphdbg.core.runtime.execution.loop import Run, without_ids
from graphdbg.core.runtime.execution.schedule import Schedule
from graphdbg.core.runtime.execution.start import apply_command
from graphdbg.core.runtime.execution.task import Task, task_id, task_key, task_namespace, task_path
from graphdbg.core.runtime.types import Config, PregelTask, StateSnapshot
from graphdbg.core.tap import Writes
from graphdbg.core.topology import ROOT

if TYPE_CHECKING:
    from graphdbg.core.runtime.graph import CompiledStateGraph


_NEW = TaskRecord()


class CheckpointChain:
    """The checkpoints of one graph call, and the graph that gives them their meaning."""

    def __init__(
        self, graph: CompiledStateGraph, saver: BaseCheckpointSaver, thread: str, namespace: str
    ) -> None:
        self.graph = graph
        self.saver = saver
        self.thread = thread
        self.namespace = without_ids(namespace) if graph.checkpointer is True else namespace

    def at(self, checkpoint: Checkpoint | None, config: Config | None = None) -> Run:
        """A run that stands at the checkpoint, and is never driven."""
        run = Run(self.graph, None, False)
        configure(run, config)
        state = run.program.state
        run.namespace = self.namespace
        run.show(state.names)
        run.values, run.schedule, run.step = state.initial(), Schedule(), -1
        if checkpoint:
            stored = members_of(checkpoint.values)
            run.values = state.adopt({n: thaw(stored[n], n) for n in state.names if n in stored})
            run.schedule, run.step = thaw_schedule(checkpoint, run.program), checkpoint.step
        run.last_step = run.step + 2
        return run

    def address(self, id: int, checkpoint: Checkpoint) -> Config:
        place = {
            "thread_id": self.thread,
            "checkpoint_ns": self.namespace,
            "checkpoint_id": id_text(id),
        }
        if parents := checkpoint.labels.get("parents"):
            return {
                "configurable": {
                    **place,
                    "checkpoint_map": {**parents, self.namespace: id_text(id)},
                }
            }
        return {"configurable": place}

    def snapshot(self, checkpoint: Checkpoint, live: bool, nested: bool) -> StateSnapshot:
        """`live` counts the tasks that have finished as done, and shows their writes."""
        from datetime import UTC, datetime

        run = self.at(checkpoint)
        strict = run.program.strict
        planned = self._plan(run.schedule)
        apply_commands(run, checkpoint)
        if strict:
            # LangGraph does not list the tasks that a Command given as the input added.
            planned = self._plan(run.schedule)
        tasks = [self._task(checkpoint, *entry, live, nested) for entry in planned]
        if live:
            with contextlib.suppress(*[InvalidUpdateError] * strict):
                if finished := finished_tasks(run, checkpoint):
                    run.merge(finished)
        return StateSnapshot(
            run.output(),
            tuple(
                name
                for name, send in planned
                if not live or checkpoint.progress.get(task_key(name, send), _NEW).writes is None
            ),
            self.address(checkpoint.id, checkpoint),
            _metadata(checkpoint),
            datetime.fromtimestamp(checkpoint.id / 1e9, UTC).isoformat(),
            self.address(checkpoint.parent, checkpoint) if checkpoint.parent else None,
            tuple(tasks),
            tuple(question for task in tasks for question in task.interrupts),
        )

    def _plan(self, schedule: Schedule) -> list[tuple[str, int | None]]:
        """Sends first, then nodes in the order they were added."""
        names = schedule.names
        if len(names) > 1:
            order = {name: at for at, name in enumerate(self.graph.nodes)}
            names = sorted(names, key=lambda name: order.get(name, len(order)))
        return [*((s.node, at) for at, s in enumerate(schedule.sends)), *((n, None) for n in names)]

    def _task(
        self, checkpoint: Checkpoint, name: str, send: int | None, live: bool, nested: bool
    ) -> PregelTask:
        key = task_key(name, send)
        id = task_id(checkpoint.id, self.namespace, checkpoint.step, key)
        record = checkpoint.progress.get(key, _NEW)
        finished = record.writes is not None
        questions = None if live and finished else thaw(record.questions, "interrupt")
        inner: Config | StateSnapshot | None = None
        subgraph = self.graph.subgraphs.get(name)
        if subgraph and subgraph.checkpointer is not False:
            namespace = task_namespace(self.namespace, name, id)
            inner = {"configurable": {"thread_id": self.thread, "checkpoint_ns": namespace}}
            if nested:
                inner = CheckpointChain(subgraph, self.saver, self.thread, namespace).state(
                    inner, True
                )
        result = (
            _result(thaw_task(record)[0], self.graph.program.state.is_root) if finished else None
        )
        return PregelTask(
            id, name, task_path(name, send), record.error, tuple(questions or ()), inner, result
        )

    def state(self, config: Config, nested: bool) -> StateSnapshot:
        checkpoint = self.saver.find(self.thread, self.namespace, wanted_id(config))
        if checkpoint is None:
            return StateSnapshot({}, (), config, None, None, None, (), ())
        return self.snapshot(checkpoint, wanted_id(config) is None, nested)


def state(graph: CompiledStateGraph, config: Mapping[str, Any], nested: bool) -> StateSnapshot:
    settings = merge_configs(graph.config, config)
    return chain_of(graph, settings, writes=False).state(settings, nested)


def states(
    graph: CompiledStateGraph,
    config: Mapping[str, Any],
    filter: Mapping[str, Any] | None,
    before: Mapping[str, Any] | None,
    limit: int | None,
) -> Iterator[StateSnapshot]:
    settings = merge_configs(graph.config, config)
    chain, wanted = chain_of(graph, settings, writes=False), wanted_id(settings)
    matches = (
        checkpoint
        for checkpoint in chain.saver.history(
            chain.thread, chain.namespace, wanted_id(merge_configs(before))
        )
        if wanted in (None, checkpoint.id)
        and all(_metadata(checkpoint).get(key) == value for key, value in (filter or {}).items())
    )
    for checkpoint in islice(matches, limit):
        yield chain.snapshot(checkpoint, live=False, nested=False)


def chain_of(graph: CompiledStateGraph, config: Config, *, writes: bool) -> CheckpointChain:
    if not isinstance(graph.checkpointer, BaseCheckpointSaver):
        raise ValueError("The graph keeps no threads. Give it a checkpointer in `compile()`.")
    thread, namespace = thread_of(config), config["configurable"].get("checkpoint_ns", "")
    saver = debug_hook.saver_for(graph.checkpointer, thread, writes=writes)
    for name in without_ids(namespace).split("|") if namespace else ():
        if name in graph.subgraphs:
            graph = graph.subgraphs[name]
        elif not name.isdigit():
            raise ValueError(
                f"`checkpoint_ns` leads through `{name}`, which has no known subgraph."
            )
    return CheckpointChain(graph, saver, thread, namespace)


def wanted_id(config: Config) -> int | None:
    id = config["configurable"].get("checkpoint_id")
    return id_number(id) if id else None


def _metadata(checkpoint: Checkpoint) -> dict[str, Any]:
    parents = dict(checkpoint.labels.get("parents", {}))
    return {
        **checkpoint.labels,
        "source": checkpoint.source,
        "step": checkpoint.step,
        "parents": parents,
    }


def apply_commands(run: Run, checkpoint: Checkpoint) -> None:
    outcomes = [thaw_task(record) for record in commands_of(checkpoint)]
    if outcomes:
        writes = [write for writes, _ in outcomes for write in writes]
        apply_command(run, writes, [target for _, targets in outcomes for target in targets])


def finished_tasks(run: Run, checkpoint: Checkpoint) -> list[Task]:
    schedule, nodes = run.schedule, run.program.nodes
    names = schedule.names if run.program.strict else checkpoint.names
    planned = [*((n, None) for n in names), *((s.node, at) for at, s in enumerate(schedule.sends))]
    tasks: list[Task] = []
    for name, send in planned:
        record = checkpoint.progress.get(task_key(name, send))
        if record and record.writes is not None and name in nodes:
            task = Task(run, nodes[name], len(tasks))
            task.writes, targets = thaw_task(record)
            task.choose(targets)
            tasks.append(task)
    return tasks


def _result(writes: Writes, is_root: bool) -> Any:
    groups: dict[str, list[Any]] = {}
    for field, value in writes:
        groups.setdefault(field, []).append(value)
    result = {key: each[0] if len(each) == 1 else {"$writes": each} for key, each in groups.items()}
    return result.get(ROOT) if is_root else result
