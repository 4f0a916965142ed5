"""A compiled graph: the methods that programs call."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from graphdbg.core.runtime.building.program import Node, Program
from graphdbg.core.runtime.building.topology import describe, find_subgraphs
from graphdbg.core.runtime.cache import InMemoryCache
from graphdbg.core.runtime.checkpoints import get_state, update_state
from graphdbg.core.runtime.checkpoints.savers import BaseCheckpointSaver
from graphdbg.core.runtime.config import TASK, merge_configs
from graphdbg.core.runtime.errors import UnsupportedError, lacking, refuse
from graphdbg.core.runtime.execution.call_setup import prepare
from graphdbg.core.runtime.execution.drivers import complete, drive
from graphdbg.core.runtime.execution.loop import Run
from graphdbg.core.runtime.execution.streams import ChunkQueue
from graphdbg.core.runtime.runnables import Chainable
from graphdbg.core.runtime.store import BaseStore
from graphdbg.core.runtime.types import Config, StateSnapshot, StateUpdate
from graphdbg.core.topology import Topology

if TYPE_CHECKING:
    from graphdbg.core.runtime.building.builder import StateGraph
    from graphdbg.core.runtime.building.drawing import Drawing

Settings = Mapping[str, Any] | None
Modes = str | Sequence[str]
_Result = TypeVar("_Result")


@lacking(
    """attach_branch attach_edge attach_node cache_policy channels get_context_jsonschema
    input_channels node_error_handler_map output_channels retry_policy schema_to_mapper
    stream_channels stream_channels_asis stream_channels_list stream_eager stream_transformers
    trigger_to_nodes validate"""
)
@dataclasses.dataclass(eq=False, repr=False)
class CompiledStateGraph(Chainable):
    """What `StateGraph.compile` returns.

    The calls that run it also take `interrupt_before`, `interrupt_after`, `durability` and
    `output_keys`.
    """

    builder: StateGraph
    program: Program
    name: str
    checkpointer: BaseCheckpointSaver | bool | None
    store: BaseStore | None
    cache: InMemoryCache | None
    interrupt_before_nodes: Sequence[str]
    interrupt_after_nodes: Sequence[str]
    timeout: float | None
    config: Config | None = None
    stream_mode: Modes = "updates"
    """What `stream` yields unless it is told otherwise."""

    def invoke(
        self,
        input: Any,
        config: Settings = None,
        *,
        context: Any = None,
        stream_mode: Modes | None = "values",
        subgraphs: bool = False,
        **options: Any,
    ) -> Any:
        """Run to the end or to an interrupt, and return the output.

        In any other `stream_mode`, return the list of its chunks.
        """
        queue = self._collector(stream_mode, subgraphs)
        run = prepare(Run(self, input, False), config, context, options, queue)
        return _finish(run)

    async def ainvoke(
        self,
        input: Any,
        config: Settings = None,
        *,
        context: Any = None,
        stream_mode: Modes | None = "values",
        subgraphs: bool = False,
        **options: Any,
    ) -> Any:
        queue = self._collector(stream_mode, subgraphs)
        run = prepare(Run(self, input, True), config, context, options, queue)
        return await _afinish(run)

    def stream(
        self,
        input: Any,
        config: Settings = None,
        *,
        context: Any = None,
        stream_mode: Modes | None = None,
        subgraphs: bool = False,
        **options: Any,
    ) -> Iterator[Any]:
        """Yield chunks as the run makes them: `updates`, unless other modes are asked for."""
        run = self._streamed(input, False, config, context, stream_mode, subgraphs, options)
        yield from drive(run)

    async def astream(
        self,
        input: Any,
        config: Settings = None,
        *,
        context: Any = None,
        stream_mode: Modes | None = None,
        subgraphs: bool = False,
        **options: Any,
    ) -> AsyncIterator[Any]:
        run = self._streamed(input, True, config, context, stream_mode, subgraphs, options)
        async with contextlib.aclosing(_async_driver().drive(run)) as chunks:
            async for chunk in chunks:
                yield chunk

    def batch(
        self,
        inputs: Sequence[Any],
        config: Settings | Sequence[Settings] = None,
        *,
        return_exceptions: bool = False,
        **options: Any,
    ) -> list[Any]:
        """Invoke it on each input, in parallel, with one config for all or one for each."""
        from graphdbg.core.runtime.execution import batches

        call = functools.partial(self.invoke, **options)
        return batches.in_threads(call, inputs, config, return_exceptions)

    async def abatch(
        self,
        inputs: Sequence[Any],
        config: Settings | Sequence[Settings] = None,
        *,
        return_exceptions: bool = False,
        **options: Any,
    ) -> list[Any]:
        from graphdbg.core.runtime.execution import batches

        call = functools.partial(self.ainvoke, **options)
        return await batches.in_tasks(call, inputs, config, return_exceptions)

    def invoke_as_node(self, state: Any) -> Any:
        return _finish(prepare(Run(self, state, False), as_node=True))

    async def ainvoke_as_node(self, state: Any) -> Any:
        return await _afinish(prepare(Run(self, state, True), as_node=True))

    def get_state(self, config: Mapping[str, Any], *, subgraphs: bool = False) -> StateSnapshot:
        """The thread as it is now, or at the config's `checkpoint_id`."""
        return get_state.state(self, config, subgraphs)

    async def aget_state(
        self, config: Mapping[str, Any], *, subgraphs: bool = False
    ) -> StateSnapshot:
        return await self._without_blocking(get_state.state, self, config, subgraphs)

    def get_state_history(
        self,
        config: Mapping[str, Any],
        *,
        filter: Settings = None,
        before: Settings = None,
        limit: int | None = None,
    ) -> Iterator[StateSnapshot]:
        """The thread's checkpoints on every branch, newest first. `filter` matches metadata."""
        return get_state.states(self, config, filter, before, limit)

    async def aget_state_history(
        self, config: Mapping[str, Any], **options: Any
    ) -> AsyncIterator[StateSnapshot]:
        states = self.get_state_history(config, **options)
        while (state := await self._without_blocking(lambda: next(states, None))) is not None:
            yield state

    def update_state(
        self,
        config: Mapping[str, Any],
        values: Any,
        as_node: str | None = None,
        task_id: str | None = None,
    ) -> Config:
        """Add a checkpoint as if `as_node`, by default the last to run, had returned `values`."""
        return self.bulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    async def aupdate_state(
        self,
        config: Mapping[str, Any],
        values: Any,
        as_node: str | None = None,
        task_id: str | None = None,
    ) -> Config:
        return await self.abulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    def bulk_update_state(
        self, config: Mapping[str, Any], supersteps: Sequence[Sequence[StateUpdate]]
    ) -> Config:
        return complete(update_state.edit(self, config, supersteps, is_async=False))

    async def abulk_update_state(
        self, config: Mapping[str, Any], supersteps: Sequence[Sequence[StateUpdate]]
    ) -> Config:
        return await update_state.edit_without_blocking(self, config, supersteps)

    def with_config(self, config: Settings = None, **settings: Any) -> Self:
        """A copy whose calls start from this config."""
        return dataclasses.replace(self, config=merge_configs(self.config, config, settings))

    def copy(self, update: Settings = None) -> Self:
        """A copy with other values for some attributes, such as `checkpointer` or `store`."""
        own = {field.name for field in dataclasses.fields(self)}
        refuse({key: value for key, value in (update or {}).items() if key not in own}, "copy")
        return dataclasses.replace(self, **{k: v for k, v in (update or {}).items() if k in own})

    def clear_cache(self, nodes: Sequence[str] | None = None) -> None:
        if self.cache is None:
            raise ValueError("The graph has no cache. Give it one with `compile(cache=...)`.")
        self.cache.forget(node for name, node in self.nodes.items() if not nodes or name in nodes)

    async def aclear_cache(self, nodes: Sequence[str] | None = None) -> None:
        self.clear_cache(nodes)

    def get_graph(self, config: Settings = None, *, xray: bool | int = False) -> Drawing:
        """The graph's shape, with the subgraphs opened to a depth of `xray`.

        `config` has no bearing on the shape.
        """
        from graphdbg.core.runtime.building.drawing import Drawing

        return Drawing(self.topology, xray)

    async def aget_graph(self, config: Settings = None, *, xray: bool | int = False) -> Drawing:
        return self.get_graph(config, xray=xray)

    def get_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> Iterator[tuple[str, CompiledStateGraph]]:
        """Each subgraph that has checkpoints of its own, after its path of node names."""
        for name, graph in self.subgraphs.items():
            if graph.checkpointer is not False:
                inner = graph.get_subgraphs(recurse=True) if recurse else ()
                found = [(name, graph), *((f"{name}|{path}", each) for path, each in inner)]
                yield from (pair for pair in found if namespace in (None, pair[0]))

    async def aget_subgraphs(self, **options: Any) -> AsyncIterator[tuple[str, CompiledStateGraph]]:
        for pair in self.get_subgraphs(**options):
            yield pair

    @property
    def nodes(self) -> Mapping[str, Node]:
        return self.program.nodes

    @property
    def context_schema(self) -> Any:
        return self.program.context_schema

    @functools.cached_property
    def subgraphs(self) -> Mapping[str, CompiledStateGraph]:
        return find_subgraphs(self)

    @functools.cached_property
    def topology(self) -> Topology:
        return describe(self)

    @property
    def step_timeout(self) -> None:
        return None

    @step_timeout.setter
    def step_timeout(self, seconds: object) -> None:
        raise UnsupportedError("`step_timeout`; it has `timeout=` in `add_node` and in `compile`")

    @property
    def debug(self) -> bool:
        return False

    @debug.setter
    def debug(self, wanted: bool) -> None:
        refuse({"debug": wanted}, "compile")

    def __class_getitem__(cls, schemas: object) -> type[Self]:
        return cls

    def __repr__(self) -> str:
        return f"<CompiledStateGraph {self.name}: {', '.join(self.program.names)}>"

    async def _without_blocking(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        if isinstance(self.checkpointer, BaseCheckpointSaver):
            return await self.checkpointer.without_blocking(function, *arguments)
        return function(*arguments)

    def _collector(self, modes: Modes | None, subgraphs: bool) -> ChunkQueue | None:
        """Where `invoke` gathers chunks, if it is to return those."""
        if modes == "values":
            return None
        return ChunkQueue(self.stream_mode if modes is None else modes, subgraphs)

    def _streamed(
        self,
        input: Any,
        is_async: bool,
        config: Settings,
        context: Any,
        modes: Modes | None,
        subgraphs: bool,
        options: Settings,
    ) -> Run:
        run = Run(self, input, is_async)
        run.show(self.program.state.names)
        if modes is None:
            # LangGraph streams values by default to a node that hands its config on.
            is_nested = config and TASK in (config.get("configurable") or ())
            modes = "values" if is_nested else self.stream_mode
        return prepare(run, config, context, options, ChunkQueue(modes, subgraphs))


def _finish(run: Run) -> Any:
    chunks = list(drive(run))
    return chunks if run.queue else run.result()


async def _afinish(run: Run) -> Any:
    chunks = [chunk async for chunk in _async_driver().drive(run)]
    return chunks if run.queue else run.result()


@functools.cache
def _async_driver() -> Any:
    """Imported at the first async call, because asyncio takes longer to load than the runtime."""
    from graphdbg.core.runtime.execution import async_driver

    return async_driver
