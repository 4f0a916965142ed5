"""Look at a thread's checkpoints, and add one by hand."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from graphdbg.core import wording
from graphdbg.core.runtime import watch
from graphdbg.core.runtime.agenda import Agenda
from graphdbg.core.runtime.config import labels_of, merge_configs, thread_of
from graphdbg.core.runtime.context import CURRENT
from graphdbg.core.runtime.entry import apply_command
from graphdbg.core.runtime.errors import CheckpointError, InvalidUpdateError, UnsupportedError
from graphdbg.core.runtime.ledger import (
    Ledger,
    commands_of,
    members_of,
    thaw,
    thaw_agenda,
    thaw_task,
)
from graphdbg.core.runtime.loop import Run, without_ids
from graphdbg.core.runtime.savers import (
    BaseCheckpointSaver,
    Checkpoint,
    TaskRecord,
    id_number,
    id_text,
)
from graphdbg.core.runtime.setting import configure
from graphdbg.core.runtime.state import ROOT
from graphdbg.core.runtime.task import Task, task_id, task_key, task_namespace, task_path
from graphdbg.core.runtime.types import Config, PregelTask, StateSnapshot, StateUpdate
from graphdbg.core.tap import Writes
from graphdbg.core.topology import END, START

if TYPE_CHECKING:
    from graphdbg.core.runtime.graph import CompiledStateGraph


class Line:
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
        run.namespace, run.shown = self.namespace, state.names
        run.values, run.agenda, run.step = state.initial(), Agenda(), -1
        if checkpoint:
            stored = members_of(checkpoint.values)
            run.values = state.adopt({n: thaw(stored[n], n) for n in state.names if n in stored})
            run.agenda, run.step = thaw_agenda(checkpoint, run.program), checkpoint.step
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
        planned = self._plan(run.agenda)
        apply_commands(run, checkpoint)
        if strict:
            # LangGraph does not list the tasks that a Command given as the input added.
            planned = self._plan(run.agenda)
        tasks = [self._task(checkpoint, *entry, live, nested) for entry in planned]
        if live:
            with contextlib.suppress(*[InvalidUpdateError] * strict):
                run.merge(_finished_tasks(run, checkpoint))
        return StateSnapshot(
            run.output(),
            tuple(task.name for task in tasks if not live or task.result is None),
            self.address(checkpoint.id, checkpoint),
            _metadata(checkpoint),
            datetime.fromtimestamp(checkpoint.id / 1e9, UTC).isoformat(),
            self.address(checkpoint.parent, checkpoint) if checkpoint.parent else None,
            tuple(tasks),
            tuple(question for task in tasks for question in task.interrupts),
        )

    def _plan(self, agenda: Agenda) -> list[tuple[str, int | None]]:
        """Sends first, then nodes in the order they were added."""
        names = agenda.names
        if len(names) > 1:
            order = {name: at for at, name in enumerate(self.graph.nodes)}
            names = sorted(names, key=lambda name: order.get(name, len(order)))
        return [*((s.node, at) for at, s in enumerate(agenda.sends)), *((n, None) for n in names)]

    def _task(
        self, checkpoint: Checkpoint, name: str, send: int | None, live: bool, nested: bool
    ) -> PregelTask:
        key = task_key(name, send)
        id = task_id(checkpoint.id, self.namespace, checkpoint.step, key)
        record = checkpoint.progress.get(key) or TaskRecord()
        finished = record.writes is not None
        questions = None if live and finished else thaw(record.questions, "interrupt")
        inner: Config | StateSnapshot | None = None
        subgraph = self.graph.subgraphs.get(name)
        if subgraph and subgraph.checkpointer is not False:
            namespace = task_namespace(self.namespace, name, id)
            inner = {"configurable": {"thread_id": self.thread, "checkpoint_ns": namespace}}
            if nested:
                inner = Line(subgraph, self.saver, self.thread, namespace).state(inner, True)
        result = _result(thaw_task(record)[0]) if finished else None
        return PregelTask(
            id, name, task_path(name, send), record.error, tuple(questions or ()), inner, result
        )

    def state(self, config: Config, nested: bool) -> StateSnapshot:
        checkpoint = self.saver.find(self.thread, self.namespace, _wanted(config))
        if checkpoint is None:
            return StateSnapshot({}, (), config, None, None, None, (), ())
        return self.snapshot(checkpoint, _wanted(config) is None, nested)


def state(graph: CompiledStateGraph, config: Mapping[str, Any], nested: bool) -> StateSnapshot:
    settings = merge_configs(graph.config, config)
    return _line(graph, settings, writes=False).state(settings, nested)


def states(
    graph: CompiledStateGraph,
    config: Mapping[str, Any],
    filter: Mapping[str, Any] | None,
    before: Mapping[str, Any] | None,
    limit: int | None,
) -> Iterator[StateSnapshot]:
    settings = merge_configs(graph.config, config)
    line, wanted = _line(graph, settings, writes=False), _wanted(settings)
    matches = (
        checkpoint
        for checkpoint in line.saver.history(
            line.thread, line.namespace, _wanted(merge_configs(before))
        )
        if wanted in (None, checkpoint.id)
        and all(_metadata(checkpoint).get(key) == value for key, value in (filter or {}).items())
    )
    for checkpoint in islice(matches, limit):
        yield line.snapshot(checkpoint, live=False, nested=False)


async def edit(
    graph: CompiledStateGraph,
    config: Mapping[str, Any],
    supersteps: Sequence[Sequence[StateUpdate]],
    is_async: bool,
) -> Config:
    if not supersteps or not all(supersteps):
        raise ValueError("Give at least one step, and at least one update in each.")
    settings = merge_configs(graph.config, config)
    line, wanted = _line(graph, settings, writes=True), _wanted(settings)
    ledger = Ledger(line.saver, line.thread, line.namespace, line.graph.program, {})
    saved = ledger.open(wanted)
    if wanted is not None and saved is None:
        raise CheckpointError(f"The thread {line.thread!r} has no such checkpoint.")
    ledger.labels = {
        "parents": saved.labels.get("parents", {}) if saved else {},
        **labels_of(settings),
    }
    run = line.at(None, settings)
    if saved:
        run.values, run.agenda, run.step = ledger.values(), ledger.agenda(), saved.step
    run.is_async, run.ledger = is_async, ledger
    for updates in supersteps:
        await _edit_step(run, ledger, [StateUpdate(*update) for update in updates])
        run.step += 1
        ledger.commit("update", run.step, run.values, run.agenda)
    ledger.close()
    assert ledger.current
    return line.address(ledger.current.id, ledger.current)


async def _edit_step(run: Run, ledger: Ledger, updates: Sequence[StateUpdate]) -> None:
    program, agenda, saved = run.program, run.agenda, ledger.current
    run.last_step, agenda.input = run.step + 2, None
    if updates[0].values is None and updates[0].as_node == END and len(updates) == 1:
        # Give up the pending tasks, and keep what the finished ones did.
        tasks = []
        if saved:
            apply_commands(run, saved)
            tasks = _finished_tasks(run, saved)
        run.merge(tasks)
        agenda.advance(program, tasks)
        return
    if saved and program.strict:
        apply_commands(run, saved)
    pending = [task_key(send.node, at) for at, send in enumerate(agenda.sends)] + [*agenda.names]
    tasks = []
    for values, as_node, given_id in updates:
        task = Task(run, program.nodes[_author(run, as_node, len(updates))], len(tasks))
        token = CURRENT.set(task)
        try:
            task.accept(values)
            await task.route()
        finally:
            CURRENT.reset(token)
        tasks.append(task)
        key = next((key for key in pending if _stands_for(task, key, given_id)), None)
        if (
            key
            and saved
            and saved.id == ledger.head
            and (task.writes or task.targets or task.node.successors or task.node.joins)
        ):
            # History shows the edit as the result of the task that it stands for.
            pending.remove(key)
            ledger.note(key, ledger.freeze(task))
    run.merge(tasks)
    agenda.advance(program, tasks, ran=False)


def _stands_for(task: Task, key: str, given_id: str | None) -> bool:
    run = task.run
    if given_id:
        return given_id == task_id(run.checkpoint_id, run.namespace, run.step, key)
    return key.partition(":")[0] == task.node.name


def _author(run: Run, as_node: str | None, updates: int) -> str:
    if as_node in ("__copy__", "__input__"):
        raise UnsupportedError(f"`as_node={as_node!r}`")
    if as_node is None:
        last = run.agenda.writers or (START,)
        if len(last) > 1 or updates > 1:
            raise InvalidUpdateError(
                f"It is not clear which node the update is from: {wording.listing(last)} ran last. "
                "Name one with `as_node`."
            )
        as_node = last[0]
    if as_node not in run.program.nodes:
        hint = wording.suggestion(as_node, run.program.names, "nodes")
        raise InvalidUpdateError(f"The update is from `{as_node}`, which is not a node. {hint}")
    return as_node


def _line(graph: CompiledStateGraph, config: Config, *, writes: bool) -> Line:
    if not isinstance(graph.checkpointer, BaseCheckpointSaver):
        raise ValueError("The graph keeps no threads. Give it a checkpointer in `compile()`.")
    thread, namespace = thread_of(config), config["configurable"].get("checkpoint_ns", "")
    saver = watch.saver_for(graph.checkpointer, thread, writes=writes)
    for name in without_ids(namespace).split("|") if namespace else ():
        if name in graph.subgraphs:
            graph = graph.subgraphs[name]
        elif not name.isdigit():
            raise ValueError(
                f"`checkpoint_ns` leads through `{name}`, which has no known subgraph."
            )
    return Line(graph, saver, thread, namespace)


def _wanted(config: Config) -> int | None:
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


def _finished_tasks(run: Run, checkpoint: Checkpoint) -> list[Task]:
    agenda, nodes = run.agenda, run.program.nodes
    names = agenda.names if run.program.strict else checkpoint.names
    planned = [*((n, None) for n in names), *((s.node, at) for at, s in enumerate(agenda.sends))]
    tasks: list[Task] = []
    for name, send in planned:
        record = checkpoint.progress.get(task_key(name, send))
        if record and record.writes is not None and name in nodes:
            task = Task(run, nodes[name], len(tasks))
            task.writes, targets = thaw_task(record)
            task.choose(targets)
            tasks.append(task)
    return tasks


def _result(writes: Writes) -> Any:
    groups: dict[str, list[Any]] = {}
    for field, value in writes:
        groups.setdefault(field, []).append(value)
    result = {key: each[0] if len(each) == 1 else {"$writes": each} for key, each in groups.items()}
    return result.get(ROOT, result)
