"""A compiled LangGraph graph behind the engine interface."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore

from graphdbg.core.engines.interface import EngineError, StoredCheckpoint
from graphdbg.core.engines.langgraph import (
    node_wrappers,
    private_api,
    stored_threads,
    topology,
)
from graphdbg.core.engines.langgraph.async_only import must_be_awaited
from graphdbg.core.engines.langgraph.channels import ChannelMap, holding, value_of
from graphdbg.core.engines.langgraph.savers import reading
from graphdbg.core.engines.langgraph.task_effects import repeat_effect
from graphdbg.core.events import EffectKind
from graphdbg.core.tap import Call, Target
from graphdbg.core.topology import ROOT, START, Topology

if TYPE_CHECKING:
    from graphdbg.core.engines.langgraph.engine import LangGraphEngine


class CompiledGraph:
    """A compiled `StateGraph` or an `@entrypoint`, as a `Graph`."""

    def __init__(self, engine: LangGraphEngine, compiled: Any) -> None:
        self.engine = engine
        self.compiled = compiled
        self.channel_map = ChannelMap(compiled)
        self.wrapped_nodes = node_wrappers.WrappedNodes(compiled)

    @cached_property
    def topology(self) -> Topology:
        return self._topology(())

    def _topology(self, enclosing: tuple[CompiledGraph, ...]) -> Topology:
        def inside(node: str) -> Topology | None:
            graph = self.subgraph(node)
            path = (*enclosing, self)
            return graph._topology(path) if graph and graph not in path else None

        return topology.topology_of(self.compiled, self.channel_map, inside)

    @property
    def state_schema(self) -> Any:
        return None if self.channel_map.functional else self.compiled.builder.state_schema

    @property
    def input_schema(self) -> Any:
        if self.channel_map.functional:
            return self.channel_map.specs[START].ValueType
        return self.compiled.builder.input_schema

    @cached_property
    def field_types(self) -> Mapping[str, Any]:
        channel_map = self.channel_map
        if channel_map.functional:
            return {
                field: channel_map.specs[name].ValueType
                for name, field in channel_map.fields.items()
            }
        types = topology.field_types(self.compiled.builder)
        return {name: types[name] for name in channel_map.fields}

    @cached_property
    def is_async(self) -> bool:
        if hasattr(self.compiled.checkpointer, "loop"):  # Its sync methods wait for that loop.
            return True
        graphs = [self]
        for graph in graphs:
            for name, node in graph.compiled.nodes.items():
                routers = [
                    b.path for b in map(private_api.branch_of, node.writers) if b is not None
                ]
                if getattr(node, "timeout", None) or any(
                    map(must_be_awaited, [node.bound, *routers])
                ):
                    return True
                if (inner := graph.subgraph(name)) and inner not in graphs:
                    graphs.append(inner)
        return False

    def subgraph(self, node: str) -> CompiledGraph | None:
        found = self.compiled.nodes.get(node)
        # LangGraph's own list leaves out a subgraph compiled with checkpointer=False.
        candidates = [found.bound, *found.subgraphs] if found else []
        return next(filter(None, map(self.engine.adopt, candidates)), None)

    def callables(self, node: str) -> Sequence[Any]:
        if node == START or node not in self.compiled.nodes:
            return ()
        branches = {} if self.topology.functional else self.compiled.builder.branches.get(node, {})
        runnables = self.compiled.nodes[node].bound, *(each.path for each in branches.values())
        return list(map(topology.function_of, runnables))

    def reduce(self, field: str, old: Any, update: Any) -> Any:
        if field not in self.channel_map.specs:
            return update
        channel = holding(self.channel_map.specs[field], old)
        channel.update([update])
        return value_of(channel)

    def route(
        self, source: str, router: str, values: Mapping[str, Any], step: int, call: Call
    ) -> tuple[Any, Sequence[Target]]:
        builder = self.compiled.builder
        branch = builder.branches[source][router]
        config = private_api.ensure_config(self.compiled.config, call.config)
        config["metadata"].update(langgraph_step=step, langgraph_node=source)
        config[private_api.CONF][private_api.RUNTIME] = Runtime(
            context=private_api.coerce_context(self.compiled.context_schema, call.context),
            store=self.store,
        )
        schema = topology.router_schema(builder, source, branch)
        state = self._read(schema, values, step, config["recursion_limit"])
        if must_be_awaited(branch.path):
            result = asyncio.run(branch.path.ainvoke(state, config))
        else:
            result = branch.path.invoke(state, config)
        return result, node_wrappers.resolve(branch, result)

    def _read(self, schema: Any, values: Mapping[str, Any], step: int, stop: int) -> Any:
        builder = self.compiled.builder
        names = list(builder.schemas[schema])
        if names == [ROOT]:
            return values.get(ROOT)
        state = {name: values[name] for name in names if name in values}
        progress = SimpleNamespace(step=step, stop=stop)
        state |= {
            name: builder.managed[name].get(progress) for name in names if name in builder.managed
        }
        mapper = private_api.pick_mapper(names, schema)
        return mapper(state) if mapper else state

    def repeat_effect(self, kind: EffectKind, value: Any) -> None:
        repeat_effect(kind, value)

    def invoke(self, call: Call) -> Any:
        return self.compiled.invoke(call.input, **self._arguments(call))

    async def ainvoke(self, call: Call) -> Any:
        return await self.compiled.ainvoke(call.input, **self._arguments(call))

    def _arguments(self, call: Call) -> dict[str, Any]:
        config = dict(call.config or {})
        given = private_api.ensure_config(self.compiled.config, config)[private_api.CONF]
        supplied: dict[str, Any] = {}
        if "thread_id" not in given:
            supplied["thread_id"] = call.thread or str(uuid.uuid4())
        if self.compiled.store is None and private_api.RUNTIME not in given:
            supplied[private_api.RUNTIME] = Runtime(store=self.store)
        if self.compiled.checkpointer is True and private_api.CHECKPOINTER not in given:
            supplied |= {private_api.CHECKPOINTER: self._supplied_saver, "checkpoint_ns": ""}
        config[private_api.CONF] = {**config.get(private_api.CONF, {}), **supplied}
        return {"config": config, "context": call.context, **(call.options or {})}

    @cached_property
    def store(self) -> Any:
        return InMemoryStore() if self.compiled.store is None else self.compiled.store

    @cached_property
    def _supplied_saver(self) -> InMemorySaver:
        return InMemorySaver()

    def stored_threads(self, location: str | None) -> list[str]:
        with self._open(location) as reader:
            return stored_threads.threads(reader)

    def stored_history(
        self, location: str | None, thread: str, config: Mapping[str, Any] | None = None
    ) -> Iterator[StoredCheckpoint]:
        settings = private_api.ensure_config(self.compiled.config, config)[private_api.CONF]
        with self._open(location) as reader:
            yield from stored_threads.Thread(reader, thread, settings).checkpoints(self, "")

    def _open(self, location: str | None) -> AbstractContextManager[Any]:
        saver = self.compiled.checkpointer
        has_saver = isinstance(saver, BaseCheckpointSaver)
        if location is not None:
            return reading.open_location(location, saver.serde if has_saver else None)
        if not has_saver:
            raise EngineError(
                "The graph has no checkpointer. Name a SQLite file or a postgres:// URL to read."
            )
        return reading.open_saver(saver)
