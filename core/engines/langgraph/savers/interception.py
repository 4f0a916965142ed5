"""Stand between a program and the methods of every saver class, present and to come.

A call passes up to two overlays. In a fork it goes to the fork's, whatever the saver. Otherwise it
reaches the saver's own code, and only what would write to a database is replaced:

    in memory     nothing
    SQLite        the connection, by one to a copy of the file
    PostgreSQL    the library class's methods, by an overlay; a subclass's run above it
    unknown       all its methods, by an overlay, if its code can write outside the process
"""

from __future__ import annotations

import functools
import inspect
import sqlite3
from collections import defaultdict
from collections.abc import AsyncIterator, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver

from graphdbg.core.engines import sqlite_connections
from graphdbg.core.engines.class_hooks import for_each_subclass, own_methods, replace
from graphdbg.core.engines.isolation import FORK, Isolation
from graphdbg.core.engines.langgraph.savers import closed
from graphdbg.core.engines.langgraph.savers.extra_methods import MethodGuard, is_setting_up
from graphdbg.core.engines.langgraph.savers.overlay import (
    Changes,
    Database,
    Overlay,
    Steps,
    refusal,
)
from graphdbg.core.engines.langgraph.savers.survey import Survey, comparable

_READS = ("get_tuple", "list", "get_delta_channel_history")
_WRITES = ("put", "put_writes", "delete_thread", "delete_for_runs", "copy_thread", "prune")
_SYNC_NAMES = {prefix + name: name for name in (*_READS, *_WRITES) for prefix in ("", "a")}
_SQLITE = "langgraph.checkpoint.sqlite"
_POSTGRES = "langgraph.checkpoint.postgres"

_READING: ContextVar[frozenset[tuple[int, str]]] = ContextVar(
    "graphdbg_reading", default=frozenset()
)
"""Each saver that an overlay is reading through, by id, with the kind of that overlay."""


class Interception:
    """The wrappers on saver classes while the engine is attached, and what they hold."""

    def __init__(self, isolation: Isolation, undo: ExitStack) -> None:
        self._isolation, self._undo = isolation, undo
        self._changes: dict[Any, Changes] = defaultdict(Changes)
        # By id, each with its saver so that the id stays its own.
        self._surveys: dict[int, tuple[object, Survey]] = {}
        self._guards_statements = False
        self._guard = MethodGuard(
            BaseCheckpointSaver, self._survey_if_exposed, _is_being_read, refusal
        )

    def install(self) -> None:
        for_each_subclass(BaseCheckpointSaver, self._wrap_class, self._undo)

    def _replace(self, owner: Any, name: str, new: Any) -> None:
        replace(owner, name, new, self._undo)

    def _wrap_class(self, cls: type) -> None:
        for name, method in own_methods(cls, BaseCheckpointSaver).items():
            if name in _SYNC_NAMES:
                self._replace(cls, name, self._overlaid(cls, name, method))
            elif self._guard.covers(name, method):
                self._replace(cls, name, self._guard.wrap(name, method))
        if _library_class(cls, _SQLITE) and "__init__" in vars(cls):
            self._replace(cls, "__init__", self._moving_connection(vars(cls)["__init__"]))
        if _library_class(cls, _POSTGRES):
            self._guard_postgres(cls)

    # Routing

    def _overlaid(self, cls: type, name: str, method: Any) -> Any:
        """The method, or the overlay's of that name if one applies."""
        operation = _SYNC_NAMES[name]
        is_async = name != operation

        def own(saver: Any) -> Any:
            return method.__get__(saver, type(saver)) if hasattr(method, "__get__") else method

        def steps(saver: Any, args: Any, kwargs: Any) -> Steps[Any] | None:
            kind = self._overlay_for(saver, cls, operation, is_async)
            if kind is None:
                return None
            return self._on_overlay(saver, cls, kind, operation, is_async, args, kwargs)

        def call(saver: Any, /, *args: Any, **kwargs: Any) -> Any:
            overlaid = steps(saver, args, kwargs)
            if overlaid is None:
                return own(saver)(*args, **kwargs)
            if is_async:
                return _each(overlaid) if operation == "list" else _run_async(overlaid)
            return _run(overlaid)

        async def awaited(saver: Any, /, *args: Any, **kwargs: Any) -> Any:
            return await call(saver, *args, **kwargs)

        return functools.wraps(method)(awaited if inspect.iscoroutinefunction(method) else call)

    def _overlay_for(self, saver: Any, cls: type, operation: str, is_async: bool) -> str | None:
        """Which kind of overlay takes a call that has reached the method of `cls`, if any."""
        if cls is InMemorySaver and is_setting_up(saver):  # It is filling itself from a file.
            return None
        passed = _READING.get() if operation in _READS else ()
        if self._isolation.saves_aside() and (id(saver), "fork") not in passed:
            return "fork"
        if not self._isolation.protects_databases():
            return None
        if library := _library_class(saver.__class__, _POSTGRES):
            # The sync methods of the async class only call its async ones.
            is_real = cls is library and is_async == hasattr(saver, "loop")
            return "postgres" if is_real and (id(saver), "postgres") not in passed else None
        is_overlaid = (id(saver), "unknown") not in passed and self._is_unknown(saver)
        return "unknown" if is_overlaid else None

    def _is_unknown(self, saver: Any) -> bool:
        """Whether it may write to something that only its own class understands."""
        if _library_class(saver.__class__, _SQLITE):
            return not sqlite_connections.move(saver.conn)
        if type(saver) is InMemorySaver or _library_class(saver.__class__, _POSTGRES):
            return False
        return self._survey(saver).writes_outside

    def _survey(self, saver: Any) -> Survey:
        known = self._surveys.get(id(saver))
        if not known and is_setting_up(saver):  # It may still lack attributes.
            return Survey(saver)
        return (known or self._surveys.setdefault(id(saver), (saver, Survey(saver))))[1]

    def _on_overlay(
        self,
        saver: Any,
        cls: type,
        kind: str,
        operation: str,
        is_async: bool,
        args: Any,
        kwargs: Any,
    ) -> Steps[Any]:
        database: Any = _SaverDatabase(saver, cls if kind == "postgres" else None, kind, is_async)
        tenant: dict[str, Any] = {}
        if kind == "postgres":
            from graphdbg.core.engines.langgraph.savers.postgres import PostgresDatabase

            database = PostgresDatabase(saver, is_async, database.read)
            key = yield database.identity()
        else:
            survey = self._survey(saver)
            place = _storage_of(saver) if kind == "fork" else survey.database
            place = kind, place, survey.surroundings(saver)
            config = args[0] if args else kwargs.get("config")
            if isinstance(config, dict):
                tenant = survey.tenant_keys(config)
            elif operation in _WRITES and any(k[0] == place and k[1] for k in [*self._changes]):
                raise refusal(f"`{operation}` does not say which tenant's thread it means. It")
            key = place, tuple((name, comparable(value)) for name, value in tenant.items())
        overlay = Overlay(saver, self._changes[key], database, tenant)
        return (yield from getattr(overlay, operation)(*args, **kwargs))

    # Guards

    def _survey_if_exposed(self, saver: Any) -> Survey | None:
        if not self._isolation.is_debugging():
            return None
        if _library_class(saver.__class__, _SQLITE) and not hasattr(saver, "conn"):
            return None
        is_exposed = not self._isolation.owns_process or self._is_unknown(saver)
        return self._survey(saver) if is_exposed else None

    def _moving_connection(self, init: Any) -> Any:
        """The connection moves at once, since the program may run SQL of its own on it."""

        @functools.wraps(init)
        def __init__(saver: Any, /, *args: Any, **kwargs: Any) -> None:
            init(saver, *args, **kwargs)
            if self._isolation.protects_databases():
                # One that is closed, or is another thread's, fails when it is used, as it would.
                with suppress(sqlite3.Error):
                    sqlite_connections.move(getattr(saver, "conn", None))

        return __init__

    def _guard_postgres(self, cls: type) -> None:
        import psycopg

        from graphdbg.core.engines.langgraph.savers import postgres

        applies = self._isolation.is_debugging
        if "setup" in vars(cls):
            self._replace(cls, "setup", postgres.without_guards(vars(cls)["setup"]))
        if cls is _library_class(cls, _POSTGRES):
            self._replace(cls, "_cursor", postgres.read_only_cursor(vars(cls)["_cursor"], applies))
        if not self._guards_statements:
            self._guards_statements = True
            guard = postgres.StatementGuard(applies, self._changes.get)
            for name in ("execute", "executemany"):
                sync, async_ = vars(psycopg.Cursor)[name], vars(psycopg.AsyncCursor)[name]
                self._replace(psycopg.Cursor, name, guard.execute(sync))
                self._replace(psycopg.AsyncCursor, name, guard.async_execute(async_))


class _SaverDatabase(Database):
    """A saver as an overlay reads it: through the methods of one of its classes, or its own."""

    def __init__(self, saver: Any, cls: type | None, kind: str, is_async: bool) -> None:
        self._saver, self._cls, self._kind, self._is_async = saver, cls, kind, is_async
        self.saves_unwritten_values = bool(_library_class(saver.__class__, _SQLITE))

    def read(self, method: str, *args: Any, **kwargs: Any) -> Any:
        name = "a" + method if self._is_async else method
        own = getattr(self._cls, name).__get__(self._saver) if self._cls else None
        call = functools.partial(own or getattr(self._saver, name), *args, **kwargs)

        if self._kind == "fork" and FORK.get() and closed.is_closed(self._saver):
            return closed.read(self._saver, method, *args, **kwargs)

        async def read_async() -> Any:
            with self._passing():
                return [each async for each in call()] if method == "list" else await call()

        if self._is_async:
            return read_async()
        with self._passing():
            return [*call()] if method == "list" else call()

    @contextmanager
    def _passing(self) -> Iterator[None]:
        token = _READING.set(_READING.get() | {(id(self._saver), self._kind)})
        try:
            yield
        finally:
            _READING.reset(token)


def _is_being_read(saver: Any) -> bool:
    return any(id(saver) == reader for reader, _ in _READING.get())


def _run(steps: Steps[Any]) -> Any:
    result = None
    try:
        while True:
            result = steps.send(result)
    except StopIteration as done:
        return done.value


async def _run_async(steps: Steps[Any]) -> Any:
    result = None
    while True:
        try:
            result = steps.send(result)
        except StopIteration as done:
            return done.value
        if inspect.isawaitable(result):
            result = await result


async def _each(steps: Steps[Any]) -> AsyncIterator[Any]:
    for found in await _run_async(steps):
        yield found


@functools.lru_cache(maxsize=256)
def _library_class(cls: type, package: str) -> type | None:
    """The saver class of one of LangGraph's packages that `cls` is, or inherits from."""
    modules = (package, f"{package}.aio")
    return next((base for base in cls.__mro__ if base.__module__ in modules), None)


def _storage_of(saver: Any) -> Hashable:
    """Equal for a saver and the copies that LangGraph makes of it, with another serializer."""
    if isinstance(saver, InMemorySaver):
        return id(saver.storage)
    if _library_class(saver.__class__, _SQLITE) or _library_class(saver.__class__, _POSTGRES):
        return id(saver.conn)
    return id(saver)
