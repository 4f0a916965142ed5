"""Stand between a program and the methods of every store class, present and to come.

A call is handed to the context's `StoreClient` at one level, which depends on the class:

    LangGraph's own, or a subclass     the library class's batch; a subclass's code runs above it
    one that only wraps another        nowhere: the inner store has hooks of its own
    one that stays in the process      its batch
    any other                          the first of its methods that is called
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import inspect
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Literal

from langgraph.store.base import BaseStore
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore

from graphdbg.core.engines import sqlite_connections
from graphdbg.core.engines.class_hooks import for_each_subclass, own_methods, replace
from graphdbg.core.engines.isolation import Isolation
from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.engines.langgraph.savers.extra_methods import MethodGuard, is_setting_up
from graphdbg.core.engines.langgraph.savers.survey import Survey
from graphdbg.core.engines.langgraph.stores import operations, plain
from graphdbg.core.faults import guarded
from graphdbg.core.stores import access
from graphdbg.core.stores.access import RealStore, StoreClient, StoreOp, current_client, serving
from graphdbg.core.stores.names import facts_of, name_of

_SYNC_NAMES = {
    prefix + name: name for name in (*operations.METHODS, "batch") for prefix in ("", "a")
}
_Kind = Literal["memory", "sqlite", "postgres", "wrapper", "local", "unknown"]
_PACKAGES: dict[str, _Kind] = {
    "langgraph.store.sqlite": "sqlite",
    "langgraph.store.postgres": "postgres",
}

_passing: set[int] = set()
"""The ids of operations on their way into a store, which may hand them to another thread."""


class StoreHooks:
    """The wrappers on store classes while the engine is attached."""

    def __init__(self, isolation: Isolation, undo: ExitStack) -> None:
        self._isolation, self._undo, self.on_fault = isolation, undo, isolation.on_fault
        self._guard = MethodGuard(BaseStore, _survey_if_exposed, _is_being_read, _refusal)
        self._lookalikes: set[type] = set()

    def install(self) -> None:
        for_each_subclass(BaseStore, self._hook_class, self._undo)
        init = private_api.Pregel.__init__

        @functools.wraps(init)
        def __init__(graph: Any, /, *args: Any, **kwargs: Any) -> None:
            init(graph, *args, **kwargs)
            self._hook_lookalike(graph.store)

        replace(private_api.Pregel, "__init__", __init__, self._undo)

    @guarded
    def _hook_lookalike(self, store: Any) -> None:
        """LangGraph takes any object as a store, so its class need not be one of `BaseStore`'s."""
        cls = type(store)
        if not (store is None or isinstance(store, BaseStore) or cls in self._lookalikes):
            self._lookalikes.add(cls)
            if hasattr(cls, "put") or hasattr(cls, "aput"):
                self._hook_class(cls)

    @guarded
    def _hook_class(self, cls: type) -> None:
        methods = own_methods(cls, BaseStore)
        for name, method in methods.items():
            if not inspect.isfunction(method):
                continue
            if name in _SYNC_NAMES:
                hooked = _hooked(method, functools.partial(self._call, cls, name, method))
            elif name == "sweep_ttl":
                hooked = _hooked(method, functools.partial(self._sweep, cls, method))
            elif self._guard.covers(name, method):
                hooked = self._guard.wrap(name, method)
            else:
                continue
            replace(cls, name, hooked, self._undo)
        library = _library_class(cls)
        if cls is AsyncBatchedBaseStore:
            replace(cls, "__init__", _with_unhooked_queue(methods["__init__"]), self._undo)
        elif cls is library:
            replace(cls, "__init__", self._introducing(methods["__init__"]), self._undo)
        if library and _package_kind(library) == "postgres":
            self._guard_postgres(cls, library)

    def _introducing(self, init: Any) -> Any:
        """Stores are named in the order they are made, which is the same in the next process."""

        @functools.wraps(init)
        def __init__(store: Any, /, *args: Any, **kwargs: Any) -> None:
            init(store, *args, **kwargs)
            self._introduce(store)

        return __init__

    @guarded
    def _introduce(self, store: Any) -> None:
        kind = _package_kind(_library_class(type(store)))
        if kind == "sqlite" and self._isolation.is_debugging():
            from graphdbg.core.engines.langgraph.stores.sqlite import remember_file

            # It moves at once, since the program may run SQL of its own on the connection.
            with contextlib.suppress(sqlite3.Error):
                remember_file(store)
                self._is_moved(store)
        elif kind == "postgres":
            from graphdbg.core.engines.langgraph.savers import postgres_addresses

            postgres_addresses.remember_address(store)
        elif type(store) is InMemoryStore and not access.SERVING.get():
            name_of(store)

    def _is_moved(self, store: Any) -> bool:
        may_move = self._isolation.protects_databases()
        return may_move and sqlite_connections.move(store.conn)

    def _guard_postgres(self, cls: type, library: type) -> None:
        from graphdbg.core.engines.langgraph.savers import postgres

        def applies() -> bool:
            return self._isolation.is_debugging() and not access.SERVING.get()

        if "setup" in vars(cls):
            replace(cls, "setup", postgres.without_guards(vars(cls)["setup"]), self._undo)
        if cls is library:
            cursor = postgres.read_only_cursor(vars(cls)["_cursor"], applies)
            replace(cls, "_cursor", cursor, self._undo)

    # Each of these gives what to call in place of the method, or None to leave the call to it.

    @guarded
    def _call(
        self, cls: type, name: str, method: Any, store: Any, client: StoreClient, *given: Any
    ) -> Callable[[], Any] | None:
        args, kwargs = given
        if cls is InMemoryStore and is_setting_up(store):  # It is filling itself from a file.
            return None
        kind, operation = _kind_of(store), _SYNC_NAMES[name]
        is_async = name != operation
        if kind == "wrapper":
            return None
        if operation == "batch":
            if kind == "postgres" and cls is _library_class(cls) and is_async != _has_loop(store):
                # It calls `batch` in a thread, which must have this context.
                return lambda: asyncio.to_thread(store.batch, *args, **kwargs)
            if kind in ("local", "unknown") or _is_library_batch(store, cls, kind, is_async):
                ops = args[0] if args else next(iter(kwargs.values()))
                # Reading `ops` may run the program's code, so it waits until the guard is left.
                return lambda: self._batch(store, client, kind, method, list(ops), is_async)
            return None
        if kind != "unknown":
            if cls is not AsyncBatchedBaseStore:
                return None
            if is_async and client.protects:
                # The queue's own task would make the call, in no task's context.
                return lambda: getattr(BaseStore, name)(store, *args, **kwargs)
            is_stranded = client.is_fork and _has_loop(store) and not store.loop.is_running()
            if not (is_async or is_stranded):
                return None
        return self._one(store, client, kind, name, method, args, kwargs)

    def _batch(
        self,
        store: Any,
        client: StoreClient,
        kind: _Kind,
        method: Any,
        given: list[Any],
        is_async: bool,
    ) -> Any:
        steps = self._steps_of_batch(store, client, kind, method, given, is_async)
        return _driver(is_async)(store, steps) if steps else method(store, given)

    @guarded
    def _steps_of_batch(
        self,
        store: Any,
        client: StoreClient,
        kind: _Kind,
        method: Any,
        given: list[Any],
        is_async: bool,
    ) -> access.Steps[list[Any]] | None:
        def run(store: Any, ops: Sequence[StoreOp]) -> Any:
            with _passing_on([*map(operations.to_library, ops)]) as own:
                return method(store, own)

        async def run_async(store: Any, ops: Sequence[StoreOp]) -> Any:
            with _passing_on([*map(operations.to_library, ops)]) as own:
                return await method(store, own)

        if all(id(op) in _passing for op in given):
            return None
        try:
            ops = [operations.from_library(store, op) for op in given]
        except TypeError:
            if client.protects and kind == "unknown":
                raise _refusal(f"`{type(store).__name__}.batch`") from None
            return None
        real = self._real(store, client, kind, run_async if is_async else run, is_async)
        return access.serve(real, client, ops)

    def _one(
        self, store: Any, client: StoreClient, kind: _Kind, name: str, method: Any, *given: Any
    ) -> Callable[[], Any] | None:
        (args, kwargs), operation = given, _SYNC_NAMES[name]
        is_async = name != operation
        try:
            asked = operations.of_method_call(store, operation, args, kwargs)
        except TypeError:  # The class has arguments of its own.
            if client.protects and operation in ("put", "delete"):
                raise _refusal(f"`{type(store).__name__}.{name}`") from None
            return None
        except (ValueError, NotImplementedError):
            if client.protects and operation in ("put", "delete"):
                raise
            return None

        def make(op: StoreOp) -> Any:
            if op.given is not None:
                return method(store, *args, **kwargs)
            return operations.as_method_call(store, op, "a" if is_async else "")

        async def run_async(_: Any, ops: Sequence[StoreOp]) -> Any:
            return [await make(op) for op in ops]

        run = run_async if is_async else lambda _, ops: [*map(make, ops)]
        real = self._real(store, client, kind, run, is_async)

        def steps() -> access.Steps[Any]:
            return (yield from access.serve(real, client, [asked]))[0]

        return lambda: _driver(is_async)(store, steps())

    def _sweep(
        self, cls: type, method: Any, store: Any, client: StoreClient, *_: Any
    ) -> Callable[[], Any] | None:
        kind, is_async = _kind_of(store), inspect.iscoroutinefunction(method)
        if not client.protects or (kind != "unknown" and cls is not _library_class(cls)):
            return None

        def run(store: Any, ops: Sequence[StoreOp]) -> Any:
            return (store.abatch if is_async else store.batch)([*map(operations.to_library, ops)])

        real = self._real(store, client, kind, run, is_async)
        if not (real.persists or client.is_fork):
            return None
        return lambda: _driver(is_async)(store, access.sweep(real, client))

    def _real(
        self, store: Any, client: StoreClient, kind: _Kind, run: plain.Runner, is_async: bool
    ) -> RealStore:
        if kind == "sqlite":
            from graphdbg.core.engines.langgraph.stores.sqlite import SqliteFileStore

            return SqliteFileStore(store, run, is_async, self._is_moved(store))
        if kind == "postgres":
            from graphdbg.core.engines.langgraph.stores.postgres import PostgresServerStore

            return PostgresServerStore(store, run, is_async, client.protects)
        if kind == "unknown":
            data: Any = _survey(store).database if client.protects else type(store)
            return plain.UnknownStore(store, run, is_async, data)
        return plain.MemoryStore(store, run, is_async)


def _hooked(method: Any, instead: Callable[..., Callable[[], Any] | None]) -> Any:
    def call(store: Any, /, *args: Any, **kwargs: Any) -> Any:
        client = current_client(store)
        other = client and instead(store, client, args, kwargs)
        return other() if other else method(store, *args, **kwargs)

    async def awaited(store: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await call(store, *args, **kwargs)

    return functools.wraps(method)(awaited if inspect.iscoroutinefunction(method) else call)


def _with_unhooked_queue(init: Any) -> Any:
    """The task that it starts makes only calls that have been through a hook already."""

    @functools.wraps(init)
    def __init__(store: Any, /, *args: Any, **kwargs: Any) -> None:
        with serving(store):
            init(store, *args, **kwargs)

    return __init__


@contextlib.contextmanager
def _passing_on(ops: list[Any]) -> Iterator[list[Any]]:
    # Copies, as the program may be asking for the very same objects in another thread.
    own = [op._replace() for op in ops]
    _passing.update(map(id, own))
    try:
        yield own
    finally:
        _passing.difference_update(map(id, own))


def _driver(is_async: bool) -> Callable[..., Any]:
    return access.drive_async if is_async else access.drive


def _survey_if_exposed(store: Any) -> Survey | None:
    client = current_client(None)
    return _survey(store) if client and client.protects and _kind_of(store) == "unknown" else None


def _is_being_read(store: Any) -> bool:
    return id(store) in access.SERVING.get()


def _refusal(what: str) -> PermissionError:
    return PermissionError(
        f"{what} could change the real store, which graphdbg never does while debugging. To run it"
        " for real, use `graphdbg record`."
    )


def _kind_of(store: Any) -> _Kind:
    library = _library_class(type(store))
    if library and (library is not InMemoryStore or library is type(store)):
        return _package_kind(library)
    if _survey(store).writes_outside:
        return "unknown"
    if library:
        return "memory"
    held = getattr(store, "__dict__", {}).values()
    return "wrapper" if any(isinstance(each, BaseStore) for each in held) else "local"


def _survey(store: Any) -> Survey:
    facts = facts_of(store)
    if "survey" not in facts and is_setting_up(store):  # It may still lack attributes.
        return Survey(store)
    return facts.get("survey") or facts.setdefault("survey", Survey(store))  # type: ignore[no-any-return]


def _is_library_batch(store: Any, cls: type, kind: _Kind, is_async: bool) -> bool:
    """Whether this is the method that does the work. Its twin calls it, or refuses."""
    return cls is _library_class(cls) and (kind == "memory" or is_async == _has_loop(store))


def _has_loop(store: Any) -> bool:
    return isinstance(store, AsyncBatchedBaseStore) and hasattr(store, "loop")


def _library_class(cls: type) -> type | None:
    """The store class of LangGraph's that `cls` is, or inherits from."""
    for base in cls.__mro__:
        is_packaged = base.__module__.rpartition(".")[0] in _PACKAGES
        if base is InMemoryStore or (is_packaged and issubclass(base, BaseStore)):
            return base
    return None


def _package_kind(library: type | None) -> _Kind:
    return _PACKAGES.get(library.__module__.rpartition(".")[0] if library else "", "memory")
