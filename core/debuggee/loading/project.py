"""Set up and call a graph of langgraph.json as LangGraph's server does."""

from __future__ import annotations

import contextvars
import importlib
import inspect
import sys
import uuid
from collections.abc import Iterator, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from graphdbg.core.debuggee.loading import discovery
from graphdbg.core.debuggee.loading.loader import import_in_project
from graphdbg.core.debuggee.loading.messages import say
from graphdbg.core.debuggee.runner import Runner
from graphdbg.core.engines import Engines
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import LoadError
from graphdbg.core.schemas import hints_of
from graphdbg.core.tap import Call
from graphdbg.core.targets import ProgramSpec, project_object
from graphdbg.core.versions import signature_of

_ASSISTANTS = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")
"""The server names a graph's default assistant within this namespace."""
_NOBODY: dict[str, Any] = {
    "langgraph_auth_user": None,
    "langgraph_auth_user_id": "",
    "langgraph_auth_permissions": [],
}
_SERVERS_KEYS = {"graph_id", "assistant_id", "run_id", *_NOBODY}
_NOT_HONOURED = {
    "auth": "runs have no authenticated user",
    "http.app": "its routes, middleware and lifespan do not run",
    "encryption": "its handlers do not run",
    "webhooks": "none are sent",
    "checkpointer.serde": "the default serializer is used",
}


class ServedProject:
    """What a server gives a graph: a checkpointer, a store, ids, a context and an event loop."""

    def __init__(self, program: ProgramSpec, engines: Engines, runner: Runner) -> None:
        assert program.project
        self._project, self._graph_id = program.project, program.graph_id
        self._engines, self._runner = engines, runner
        self._equipped: dict[Graph, Graph] = {}

    def warnings(self) -> Iterator[str]:
        """What the file asks for and will not get."""
        name = self._project.file.name
        if (env := self._project.env_file) and not env.exists():
            yield f'{name} names {env} as its "env", and there is no such file.'
        for key, effect in _NOT_HONOURED.items():
            if self._setting(key):
                yield f'"{key}" in {name} is not honoured: {effect}.'

    def build(self, name: str, value: Any, given: Call, *, to_run: bool) -> tuple[Graph, Call]:
        """The graph and its call. Unless `to_run`, a factory is told that it is only looked at."""
        config, context = self._run_settings(given)
        graph = self._engines.adopt(value) or contextvars.copy_context().run(
            self._from_factory, name, value, config, context, to_run
        )
        own_saver = graph.compiled.checkpointer
        if graph not in self._equipped:
            self._equipped[graph] = self._with_persistence(graph)
        graph = self._equipped[graph]
        for key in _unknown_keys(graph, context):
            if given.context is not None:
                config["configurable"].pop(key, None)
                say(f"The context has `{key}`, which its schema lacks, so it is left out.")
            del context[key]
        # A server would refuse a graph that has a checkpointer, which may have no async methods.
        is_async = not own_saver or own_saver is not graph.compiled.checkpointer
        return graph, Call(config=config, context=context, is_async=is_async)

    def _run_settings(self, given: Call) -> tuple[dict[str, Any], dict[str, Any]]:
        """The context and `configurable` mirror each other, and the config gets the run's ids."""
        config = dict(given.config or {})
        own = dict(config.get("configurable") or {})
        thread = own.pop("thread_id", None) or str(uuid.uuid4())
        if "assistant_id" in own:  # An earlier run's: the context stands for what it mirrored.
            own = {key: value for key, value in own.items() if key not in _SERVERS_KEYS}
        if not isinstance(given.context, dict | None):
            raise LoadError('The context must be a JSON object, such as {"model": "small"}.')
        context, run = dict(given.context or own), uuid.uuid4()
        ids = {
            "graph_id": self._graph_id,
            "assistant_id": str(uuid.uuid5(_ASSISTANTS, self._graph_id)),
            "thread_id": thread,
            "run_id": str(run),
        }
        config["configurable"] = _NOBODY | own | context | ids
        config["metadata"] = {"created_by": "system", **config.get("metadata", {}), **ids}
        return config | {"run_id": run}, context

    def _from_factory(
        self, name: str, factory: Any, config: dict[str, Any], context: Any, to_run: bool
    ) -> Graph:
        """While it runs, `get_config` and `get_store` work, as they do in a node."""
        parameters = signature_of(factory).parameters if callable(factory) else {}
        runtimes = [key for key, each in parameters.items() if _is_runtime(factory, each)]
        runtime = self._server_runtime(context, to_run)
        if runtimes and runtime is None:
            raise LoadError(f"`{name}` takes a ServerRuntime. Upgrade langgraph-sdk to have one.")
        holder = runtime or SimpleNamespace(store=self._store)
        own = {"__is_for_execution__": to_run, "__pregel_runtime": holder}
        given = {**config, "configurable": config["configurable"] | own}
        if library := sys.modules.get("langchain_core.runnables.config"):
            library.var_child_runnable_config.set(given)
        # A server refuses any other signature, but the defaults may be enough.
        if len(parameters) == 1 or (len(parameters) == 2 and len(runtimes) == 1):
            factory = factory(**{key: runtime if key in runtimes else given for key in parameters})
        return discovery.build(name, factory, self._engines, self._runner, config)

    def _server_runtime(self, context: Any, to_run: bool) -> Any:
        try:
            runtimes = importlib.import_module("langgraph_sdk.runtime")
        except ImportError:
            return None
        if to_run:
            return runtimes._ExecutionRuntime(
                access_context="threads.create_run", store=self._store, context=dict(context)
            )
        return runtimes._ReadRuntime(access_context="assistants.read", store=self._store)

    def _with_persistence(self, graph: Graph) -> Graph:
        """A graph keeps a checkpointer or a store of its own, unless the file names one."""
        compiled, changes = graph.compiled, {}
        if self._setting("checkpointer.path") or compiled.checkpointer in (None, True, False):
            changes["checkpointer"] = self._checkpointer
        if self._setting("store") or compiled.store is None:
            changes["store"] = self._store
        if compiled.name == "LangGraph":
            changes["name"] = self._graph_id
        served = self._engines.adopt(compiled.copy(changes))
        assert served
        return served

    @cached_property
    def _checkpointer(self) -> Any:
        if self._setting("checkpointer.path"):
            return self._open("checkpointer.path", "aget_tuple")
        return self._library("checkpoint.memory").InMemorySaver()

    @cached_property
    def _store(self) -> Any:
        if self._setting("store.path"):
            return self._open("store.path", "abatch")
        store, options = self._library("store.memory").InMemoryStore, {}
        if index := self._setting("store.index"):
            options["index"] = {**index, "embed": self._embeddings()}
        if ttl := self._setting("store.ttl"):
            # As under `langgraph dev`, a lifetime is accepted and nothing is swept away.
            store = type(store.__name__, (store,), {"supports_ttl": True, "ttl_config": ttl})
        return store(**options)

    def _embeddings(self) -> Any:
        """The store itself reads a provider's name, such as `openai:text-embedding-3-small`."""
        embed = self._setting("store.index.embed")
        if not isinstance(embed, str):
            raise LoadError(
                f'In {self._project.file}, "store.index" needs "embed": a model as provider:name,'
                " or a function as ./file.py:name."
            )
        return self._named(embed) if ".py:" in embed else embed

    def _open(self, key: str, method: str) -> Any:
        """The file may name an instance, a function, a coroutine or a context manager."""
        address = str(self._setting(key))
        value = self._named(address if ":" in address else ":".join(address.rsplit(".", 1)))
        if inspect.isclass(value) or (callable(value) and not hasattr(value, method)):
            value = value()
        if not hasattr(value, method):
            value = discovery.opened(value, self._runner)
        if not hasattr(value, method):
            kind = key.partition(".")[0]
            raise LoadError(
                f'"{key}" names {address}, which gave {type(value).__name__}, not a {kind}.'
            )
        return value

    def _named(self, address: str) -> Any:
        program = project_object(self._project, address)
        return discovery.named(import_in_project(program), program.name or "", address)

    def _library(self, module: str) -> Any:
        """A module of LangGraph, or of the runtime where that runs the project's graph."""
        is_native = all(engine.name == "native" for engine in self._engines.attached)
        return importlib.import_module("graphdbg.core" if is_native else f"langgraph.{module}")

    def _setting(self, key: str) -> Any:
        value: Any = self._project.settings
        for part in key.split("."):
            value = value.get(part) if isinstance(value, Mapping) else None
        return value


def _is_runtime(factory: Any, parameter: inspect.Parameter) -> bool:
    annotation = parameter.annotation
    if isinstance(annotation, str):
        annotation = getattr(inspect.unwrap(factory), "__globals__", {}).get(annotation, annotation)
    return any(name in str(annotation) for name in ("ServerRuntime", "langgraph_sdk.runtime."))


def _unknown_keys(graph: Graph, context: Mapping[str, Any]) -> list[str]:
    """The keys of a context that a server would drop, as not in the graph's schema."""
    schema = graph.compiled.context_schema
    known = {*hints_of(schema)} if isinstance(schema, type) else set()
    known |= {getattr(each, "alias", "") for each in getattr(schema, "model_fields", {}).values()}
    return [key for key in context if key not in known] if known else []
