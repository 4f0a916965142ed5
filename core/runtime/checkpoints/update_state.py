"""`update_state`, which adds checkpoints to a thread by hand."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphdbg.core import wording
from graphdbg.core.runtime.checkpoints.get_state import (
    apply_commands,
    chain_of,
    finished_tasks,
    wanted_id,
)
from graphdbg.core.runtime.checkpoints.writer import CheckpointWriter
from graphdbg.core.runtime.config import labels_of, merge_configs
from graphdbg.core.runtime.context import CURRENT
from graphdbg.core.runtime.errors import CheckpointError, InvalidUpdateError
from graphdbg.core.runtime.execution.drivers import complete
from graphdbg.core.runtime.execution.loop import Run
from graphdbg.core.runtime.execution.return_values import check_result
from graphdbg.core.runtime.execution.task import Task, task_id, task_key
from graphdbg.core.runtime.execution.threads import off_loop
from graphdbg.core.runtime.types import Config, StateUpdate
from graphdbg.core.topology import END, START

if TYPE_CHECKING:
    from graphdbg.core.runtime.graph import CompiledStateGraph


_Route = Callable[[Task], Awaitable[None]]


async def edit_without_blocking(
    graph: CompiledStateGraph,
    config: Mapping[str, Any],
    supersteps: Sequence[Sequence[StateUpdate]],
) -> Config:
    """With a remote saver the edit is made on a thread, and only its routers on the event loop."""
    if not getattr(graph.checkpointer, "is_remote", False):
        return await edit(graph, config, supersteps, True)
    import asyncio

    loop = asyncio.get_running_loop()

    async def route(task: Task) -> None:
        asyncio.run_coroutine_threadsafe(task.route(), loop).result()

    return await off_loop(complete, edit(graph, config, supersteps, True, route))


async def edit(
    graph: CompiledStateGraph,
    config: Mapping[str, Any],
    supersteps: Sequence[Sequence[StateUpdate]],
    is_async: bool,
    route: _Route = Task.route,
) -> Config:
    if not supersteps or not all(supersteps):
        raise ValueError("Give at least one step, and at least one update in each.")
    settings = merge_configs(graph.config, config)
    chain, wanted = chain_of(graph, settings, writes=True), wanted_id(settings)
    writer = CheckpointWriter(chain.saver, chain.thread, chain.namespace, chain.graph.program, {})
    saved = writer.open(wanted)
    if wanted is not None and saved is None:
        raise CheckpointError(f"The thread {chain.thread!r} has no such checkpoint.")
    writer.labels = {
        "parents": saved.labels.get("parents", {}) if saved else {},
        **labels_of(settings),
    }
    run = chain.at(None, settings)
    if saved:
        run.values, run.schedule, run.step = writer.values(), writer.schedule(), saved.step
    run.is_async, run.writer = is_async, writer
    for updates in supersteps:
        await _add_checkpoint(run, writer, [StateUpdate(*update) for update in updates], route)
    writer.close()
    assert writer.current
    return chain.address(writer.current.id, writer.current)


async def _add_checkpoint(
    run: Run, writer: CheckpointWriter, updates: Sequence[StateUpdate], route: _Route
) -> None:
    values, as_node, _ = updates[0]
    if as_node == "__copy__" and len(updates) == 1:
        if not writer.current:
            raise InvalidUpdateError("The thread has no checkpoint to copy.")
        writer.duplicate()
        run.step += 1
        if isinstance(values, list) and values:
            await _add_checkpoint(run, writer, [StateUpdate(*entry[:2]) for entry in values], route)
    elif as_node == "__input__" and len(updates) == 1:
        if values is None:
            raise InvalidUpdateError("An update as `__input__` needs the input as its values.")
        run.schedule.names, run.schedule.input = sorted({START, *run.schedule.names}), values
        run.step += bool(writer.current)
        writer.commit("input", run.step, run.values, run.schedule)
    else:
        await _edit_step(run, writer, updates, route)
        run.step += 1
        writer.commit("update", run.step, run.values, run.schedule)


async def _edit_step(
    run: Run, writer: CheckpointWriter, updates: Sequence[StateUpdate], route: _Route
) -> None:
    program, schedule, saved = run.program, run.schedule, writer.current
    run.last_step, schedule.input = run.step + 2, None
    if updates[0].values is None and updates[0].as_node == END and len(updates) == 1:
        # Give up the pending tasks, and keep what the finished ones did.
        tasks = []
        if saved:
            apply_commands(run, saved)
            tasks = finished_tasks(run, saved)
        run.merge(tasks)
        schedule.advance(program, tasks)
        return
    if saved and program.strict:
        apply_commands(run, saved)
    pending = [task_key(send.node, at) for at, send in enumerate(schedule.sends)] + [
        *schedule.names
    ]
    tasks = []
    for values, as_node, given_id in updates:
        task = Task(run, program.nodes[_author(run, as_node, len(updates))], len(tasks))
        token = CURRENT.set(task)
        try:
            if task.node is program.start and program.strict and isinstance(values, dict):
                # START drops the unknown keys of an input, but in an edit they are mistakes.
                unknown = [key for key in values if key not in program.state.fields]
                check_result(program, task.node, (), () if program.state.is_root else unknown)
            task.accept(values)
            await route(task)
        finally:
            CURRENT.reset(token)
        tasks.append(task)
        key = next((key for key in pending if _stands_for(task, key, given_id)), None)
        if (
            key
            and saved
            and saved.id == writer.head
            and (task.writes or task.targets or task.node.successors or task.node.joins)
        ):
            # History shows the edit as the result of the task that it stands for.
            pending.remove(key)
            writer.note(key, writer.freeze(task))
    run.merge(tasks)
    schedule.advance(program, tasks, ran=False)


def _stands_for(task: Task, key: str, given_id: str | None) -> bool:
    run = task.run
    if given_id:
        return given_id == task_id(run.checkpoint_id, run.namespace, run.step, key)
    return key.partition(":")[0] == task.node.name


def _author(run: Run, as_node: str | None, updates: int) -> str:
    if as_node is None:
        last = run.schedule.writers or (START,)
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
