"""The setup of a call: its parent, config, checkpointer, stream readers and tap."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from graphdbg.core import wording
from graphdbg.core.runtime import debug_hook, langchain
from graphdbg.core.runtime.checkpoints.writer import CheckpointWriter
from graphdbg.core.runtime.config import COORDINATES, TASK, labels_of, merge_configs, thread_of
from graphdbg.core.runtime.context import CURRENT
from graphdbg.core.runtime.errors import GraphTimeoutError, refuse
from graphdbg.core.runtime.execution.loop import Run
from graphdbg.core.runtime.execution.timeouts import Deadline
from graphdbg.core.runtime.types import Command
from graphdbg.core.schemas import schema_kind
from graphdbg.core.tap import Call, Tap

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.streams import ChunkQueue
    from graphdbg.core.runtime.execution.task import Task
    from graphdbg.core.runtime.graph import CompiledStateGraph

STRICT_LIMIT = 25
LANGGRAPH_LIMIT = 10_007
_NO_TIMEOUT = "A call takes no `timeout`. Set it in `compile(timeout=)` or `add_node(timeout=)`."


def prepare(
    run: Run,
    config: Mapping[str, Any] | None = None,
    context: Any = None,
    options: Mapping[str, Any] | None = None,
    queue: ChunkQueue | None = None,
    *,
    as_node: bool = False,
) -> Run:
    graph = run.graph
    parent = _parent(config) if config else CURRENT.get()
    if config and "timeout" in config and run.program.strict:
        raise TypeError(_NO_TIMEOUT)
    run.before, run.after = graph.interrupt_before_nodes, graph.interrupt_after_nodes
    if parent:
        _nest(run, parent, config, as_node)
        if context is not None:
            run.context = _coerced(graph, context)
    elif graph.checkpointer is True:
        raise RuntimeError("`checkpointer=True` is for subgraphs. Give the outer graph a saver.")
    else:
        configure(run, config, context)
        run.saver = graph.checkpointer or None
    if options:
        _apply_options(run, **options)
    if queue:
        run.queue, run.queues = queue, [*run.queues, queue]
    if run.queues:
        run.modes = frozenset().union(*(each.modes for each in run.queues))
        if "messages" in run.modes:
            langchain.load()
            run.shares_config = True

    thread = thread_of(run.config) if run.saver and graph.checkpointer is not False else None
    if debug_hook.observer:
        resume = run.input.resume if isinstance(run.input, Command) else None
        remembers = graph.checkpointer is True
        call = Call(
            run.input,
            config,
            context,
            thread,
            bool(parent),
            remembers,
            resume,
            run.is_async,
            options,
            run.config.get("configurable"),
        )
        run.tap = debug_hook.observer.tap(graph, call)
        if run.tap and (controller := run.tap.controller):
            run.controller, run.clock = controller, controller.clock
            if amended := controller.amended:
                configure(run, amended.config, amended.context)
                thread = thread and thread_of(run.config)
    if "events" in run.modes:
        _stream_events(run)
    if seconds := graph.timeout:
        own = Deadline.after(seconds, run.clock, lambda where: GraphTimeoutError(seconds, where))
        run.deadline = own.sooner(run.deadline)
    if run.saver and thread is not None:
        if run.controller and debug_hook.observer:
            run.saver = debug_hook.observer.saver(run.saver, thread, writes=True)
        else:
            run.saver = debug_hook.saver_for(run.saver, thread, writes=False)
        labels = {"parents": parent.run.lineage() if parent else {}, **labels_of(run.config)}
        run.writer = CheckpointWriter(run.saver, thread, run.namespace, run.program, labels)
        run.writer.at_exit = run.durability == "exit"
        if parent and parent.run.writer:
            run.writer.borrow(parent.run.writer)
    run.cache = graph.cache
    run.observed = bool(run.tap or run.writer or run.queues or run.cache)
    return run


def configure(run: Run, config: Mapping[str, Any] | None, context: Any = None) -> None:
    """Give a run that has no parent its config, context and store."""
    graph = run.graph
    if around := langchain.surrounding_config():
        # A call that is not part of the graph around it does not take that one's settings.
        is_apart = _names_a_place(config) or "checkpoint_ns" in (around.get("configurable") or ())
        around = {**around, "configurable": None} if is_apart else around
    run.config = merge_configs(around, graph.config, config)
    run.config.setdefault(
        "recursion_limit", STRICT_LIMIT if run.program.strict else LANGGRAPH_LIMIT
    )
    run.context, run.store = _coerced(graph, context), graph.store
    run.shares_config = bool(config or graph.config or around)
    _check_limits(run)


def _stream_events(run: Run) -> None:
    from graphdbg.core.recording.event_stream import stream_events

    run.events = stream_events(run.graph.topology, lambda e: run.emit("events", e), run.input)
    tap = run.tap or Tap(())
    run.tap, run.shares_config = tap._replace(listeners=[run.events, *tap.listeners]), True


def _parent(config: Mapping[str, Any]) -> Task | None:
    """A call inside a node is part of that node, unless its config names a thread of its own."""
    given = config.get("configurable") or {}
    if TASK in given:
        task: Task = given[TASK]
        return task
    return None if _names_a_place(config) else CURRENT.get()


def _names_a_place(config: Mapping[str, Any] | None) -> bool:
    given = (config and config.get("configurable")) or {}
    return any(given.get(key) is not None for key in COORDINATES)


def _nest(run: Run, parent: Task, config: Mapping[str, Any] | None, as_node: bool) -> None:
    outer, graph = parent.run, run.graph
    run.parent, run.call_number = parent, parent.subgraph_calls
    parent.subgraph_calls += 1
    run.config, run.shares_config = outer.config, outer.shares_config
    around = None if as_node else langchain.surrounding_config(parent)
    if config or graph.config or around or parent.node.spec.metadata:
        layers: list[Any] = [outer.config, {"metadata": parent.node.spec.metadata}]
        layers += [around, graph.config, config]
        if as_node and not run.program.strict:
            # LangGraph lets the parent's settings override a subgraph's `with_config`.
            layers.append(outer.config)
        run.config, run.shares_config = merge_configs(*layers), True
        _check_limits(run)
    run.context, run.store = outer.context, run.own_store()
    run.deadline, run.clock = parent.deadline, outer.clock
    if outer.saver:
        run.saver, run.durability = outer.saver, outer.durability
        run.answers_by_id, run.replay = outer.answers_by_id, outer.replay
    if outer.queues:
        run.queues = [queue for queue in outer.queues if queue.subgraphs]


def _apply_options(
    run: Run,
    interrupt_before: Any = None,
    interrupt_after: Any = None,
    durability: str | None = None,
    output_keys: str | Sequence[str] | None = None,
    checkpoint_during: bool | None = None,
    **unsupported: Any,
) -> None:
    if unsupported.get("version") == "v1":
        del unsupported["version"]
    if "timeout" in unsupported:
        raise TypeError(_NO_TIMEOUT)
    refuse(unsupported, "a graph call")
    if output_keys is not None:
        run.show(output_keys)
        # Keys that are asked for in a list come in a dict, even the one of a state without fields.
        run.bare = output_keys if isinstance(output_keys, str) else None
    if checkpoint_during is False:
        durability = "exit"
    if durability not in (None, "sync", "async", "exit"):
        raise ValueError(f'`durability` is "sync", "async" or "exit", not {durability!r}.')
    run.before, run.after = interrupt_before or run.before, interrupt_after or run.after
    run.durability = durability or run.durability
    for names in (run.before, run.after) if run.program.strict else ():
        if names != "*" and (unknown := [n for n in names if n not in run.program.nodes]):
            hint = wording.suggestion(unknown[0], run.program.names, "nodes")
            raise ValueError(f"An interrupt is set at `{unknown[0]}`, which is not a node. {hint}")


def _check_limits(run: Run) -> None:
    for name in "recursion_limit", "max_concurrency":
        if run.config.get(name, 1) < 1:
            raise ValueError(f"`{name}` must be at least 1.")


def _coerced(graph: CompiledStateGraph, context: Any) -> Any:
    schema = graph.program.context_schema
    return (
        schema(**context)
        if isinstance(context, dict) and schema_kind(schema) != "dict"
        else context
    )
