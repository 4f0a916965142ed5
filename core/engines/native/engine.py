"""The engine for graphs that run on graphdbg's own runtime."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from contextvars import Context
from functools import cached_property
from typing import Any, Literal

from graphdbg.core.engines.interface import EngineError, Graph, StoredCheckpoint
from graphdbg.core.engines.isolation import Isolation, note_fork
from graphdbg.core.engines.native import stored_threads
from graphdbg.core.engines.native.savers import SaverProtection
from graphdbg.core.engines.native.stores import hook_stores
from graphdbg.core.events import EffectKind
from graphdbg.core.runtime import debug_hook
from graphdbg.core.runtime.building.builder import StateGraph
from graphdbg.core.runtime.checkpoints.savers import BaseCheckpointSaver
from graphdbg.core.runtime.config import merge_configs
from graphdbg.core.runtime.context import CURRENT, get_stream_writer, interrupt
from graphdbg.core.runtime.execution.call_setup import configure
from graphdbg.core.runtime.execution.loop import Run
from graphdbg.core.runtime.execution.return_values import read_route
from graphdbg.core.runtime.execution.task import Task
from graphdbg.core.runtime.graph import CompiledStateGraph
from graphdbg.core.runtime.messages import new_id, with_ids
from graphdbg.core.runtime.store import InMemoryStore
from graphdbg.core.schemas import hints_of
from graphdbg.core.tap import UNSET, Call, Tap, Target, Watcher
from graphdbg.core.topology import Topology

# The runtime has one observer, whichever engine object asked.
_attachment = ExitStack()


class NativeEngine:
    """The `Engine` for graphdbg's own runtime."""

    name: Literal["native"] = "native"
    title = "graphdbg runtime"

    def __init__(self) -> None:
        # The library's own objects are the keys, and each wrapper keeps its key alive.
        self._graphs: dict[object, NativeGraph] = {}

    def attach(self, watcher: Watcher, isolation: Isolation = Isolation()) -> None:  # noqa: B008
        self.detach()
        debug_hook.observer = _Observer(watcher, isolation)

    def detach(self) -> None:
        """Leave later calls alone. What the debugged ones saved is forgotten."""
        debug_hook.observer = None
        _attachment.close()

    def forget_graphs(self) -> None:
        self._graphs = {}

    def is_builder(self, candidate: object) -> bool:
        return issubclass(type(candidate), StateGraph)

    def adopt(self, candidate: Any) -> NativeGraph | None:
        if self.is_builder(candidate):
            if candidate not in self._graphs:
                self._graphs[candidate] = self.wrap(candidate.compile())
            return self._graphs[candidate]
        return self.wrap(candidate) if type(candidate) is CompiledStateGraph else None

    def wrap(self, compiled: CompiledStateGraph) -> NativeGraph:
        known = self._graphs.get(compiled)
        return known or self._graphs.setdefault(compiled, NativeGraph(self, compiled))


class _Observer:
    """The runtime's `debug_hook.Observer` while the engine is attached."""

    def __init__(self, watcher: Watcher, isolation: Isolation) -> None:
        self._watcher, self._is_debugging = watcher, isolation.is_debugging
        self._savers = SaverProtection(isolation, _attachment)
        hook_stores(isolation, _attachment)

    def tap(self, graph: CompiledStateGraph, call: Call) -> Tap | None:
        tap = self._watcher(graph, call)
        note_fork(tap, call)
        return tap

    def is_debugging(self) -> bool:
        return self._is_debugging()

    def enter_task(self, tap: Tap) -> None:
        if tap.wants_tokens and "langchain_core.language_models" in sys.modules:
            from graphdbg.core.engines import model_calls

            model_calls.report_to(tap)

    def saver(self, saver: BaseCheckpointSaver, thread: str, writes: bool) -> BaseCheckpointSaver:
        return self._savers.saver_for(saver, thread, writes)


class NativeGraph:
    """A compiled graph of the runtime, as a `Graph`."""

    def __init__(self, engine: NativeEngine, compiled: CompiledStateGraph) -> None:
        self.engine = engine
        self.compiled = compiled
        self.state_schema = compiled.program.schema.schema
        self.input_schema = compiled.program.input.schema
        self._thread = new_id()

    @property
    def topology(self) -> Topology:
        return self.compiled.topology

    @property
    def field_types(self) -> Mapping[str, Any]:
        program = self.compiled.program
        types = {name: program.state.fields[name].annotation for name in program.state.names}
        if program.schema.kind == "pydantic":
            types |= {n: hint for n, hint in hints_of(self.state_schema).items() if n in types}
        return types

    @cached_property
    def is_async(self) -> bool:
        nodes = self.compiled.nodes.values()
        actions = [n.spec.action for n in nodes] + [r.action for n in nodes for r in n.routers]
        return any(action and action.only_async for action in actions) or any(
            self.engine.wrap(inner).is_async for inner in self.compiled.subgraphs.values()
        )

    def subgraph(self, node: str) -> Graph | None:
        return self.engine.adopt(self.compiled.subgraphs.get(node))

    def callables(self, node: str) -> Sequence[Any]:
        if node not in self.compiled.program.names:
            return ()
        found = self.compiled.program.nodes[node]
        actions = found.spec.action, *(router.action for router in found.routers)
        return [action.written for action in actions if action]

    def reduce(self, field: str, old: Any, update: Any) -> Any:
        state = self.compiled.program.state
        values = state.adopt({} if old is UNSET else {field: old})
        state.merge(values, [(field, with_ids(update) if field in state.messages else update)])
        return values[field]

    def route(
        self, source: str, router: str, values: Mapping[str, Any], step: int, call: Call
    ) -> tuple[Any, Sequence[Target]]:
        program = self.compiled.program
        node = program.nodes.get(source)
        chosen = (
            next((each for each in node.routers if each.name == router), None) if node else None
        )
        if node is None or chosen is None:
            raise EngineError(f"`{source}` no longer has a router named `{router}`.")
        run = Run(self.compiled, None, is_async=chosen.action.only_async)
        configure(run, call.config, call.context)
        run.values, run.step = program.state.adopt(values), step - 1
        run.last_step = max(run.config["recursion_limit"], step + 1)
        task = Task(run, node, 0)

        def ask() -> Any:
            CURRENT.set(task)
            state = task.preview(chosen)
            if run.is_async:
                return asyncio.run(chosen.action.run(state, task))
            return chosen.action.call(state, task)

        result = Context().run(ask)
        return result, read_route(program, source, chosen, result)

    @property
    def store(self) -> Any:
        self.compiled.store = self.compiled.store or InMemoryStore()
        return self.compiled.store

    def repeat_effect(self, kind: EffectKind, value: Any) -> None:
        interrupt(value) if kind == "interrupt" else get_stream_writer()(value)

    def invoke(self, call: Call) -> Any:
        config = self._provide_for(call)
        return self.compiled.invoke(call.input, config, context=call.context, **call.options or {})

    async def ainvoke(self, call: Call) -> Any:
        config, options = self._provide_for(call), call.options or {}
        return await self.compiled.ainvoke(call.input, config, context=call.context, **options)

    def stored_threads(self, location: str | None) -> list[str]:
        with stored_threads.opened(self.compiled, location) as saver:
            return saver.threads()

    def stored_history(
        self, location: str | None, thread: str, config: Mapping[str, Any] | None = None
    ) -> Iterator[StoredCheckpoint]:
        with stored_threads.opened(self.compiled, location) as saver:
            yield from stored_threads.read_thread(self, saver, thread)

    def _provide_for(self, call: Call) -> Mapping[str, Any]:
        """Supply a store and a thread where the program counts on a server for them."""
        graph = self.compiled
        graph.store = self.store
        config = merge_configs(graph.config, call.config)
        if call.thread is not None or graph.checkpointer:
            config["configurable"].setdefault("thread_id", call.thread or self._thread)
        return config
