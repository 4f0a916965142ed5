"""`Action`: one way to call a node or a router, be it a function, a Runnable or a graph."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, get_type_hints

from graphdbg.core.runtime.errors import UnsupportedError
from graphdbg.core.versions import signature_of

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.task import Task

# The parameters that are supplied by name, and the type that each may be annotated with.
_SUPPLIED = {"config": "Config", "writer": "Writer", "store": "Store", "runtime": ""}


class Action:
    """The user's code behind a node or a router, and the arguments that it asks for.

    Sync runs call `function`. Async runs call `coroutine`, or else `function`.
    """

    function: Callable[..., Any]
    coroutine: Callable[..., Awaitable[Any]] | None

    def __init__(self, given: Any) -> None:
        self.given = given
        self.name = name_of(given)
        self.written = given
        """The callable as the user wrote it, for its source and its annotations."""
        self.only_async = False
        self.wants: tuple[str, ...] = ()
        if hasattr(type(given), "invoke_as_node"):  # A Runnable may pass on a graph's attributes.
            self.function, self.coroutine = given.invoke_as_node, given.ainvoke_as_node
        elif is_runnable(given):
            self.function, self.coroutine, self.wants = given.invoke, given.ainvoke, ("config",)
            wrapped = getattr(given, "__dict__", {})
            self.written = wrapped.get("func") or wrapped.get("afunc") or given
            self.only_async = wrapped.get("only_async", is_async(self.written))
        elif isinstance(given, dict):
            raise UnsupportedError("nodes that are dicts of functions")
        elif inspect.isgeneratorfunction(given) or inspect.isasyncgenfunction(given):
            raise UnsupportedError("nodes that yield")
        elif callable(given):
            self.only_async = is_async(given)
            self.function = self._refuse_sync if self.only_async else given
            self.coroutine = given if self.only_async else None
            self.wants = _supplied_parameters(given)
        else:
            hint = " Compile it first." if hasattr(given, "compile") else ""
            raise TypeError(
                "A node or router must be a function, a Runnable or a compiled graph, "
                f"not a {type(given).__name__}.{hint}"
            )

    def call(self, state: Any, task: Task) -> Any:
        if not self.wants:
            return self.function(state)
        if self.wants == ("config",):
            return self.function(state, config=task.config)
        return self.function(state, **self._arguments(task))

    def start(self, state: Any, task: Task) -> Awaitable[Any]:
        assert self.coroutine
        if self.wants:
            return self.coroutine(state, **self._arguments(task))
        return self.coroutine(state)

    async def run(self, state: Any, task: Task) -> Any:
        """Call it as suits the task's run. In a sync one this never suspends."""
        if not task.run.is_async:
            return self.call(state, task)
        if self.coroutine:
            return await self.start(state, task)
        from asyncio import to_thread

        return await to_thread(self.call, state, task)

    def annotations(self) -> tuple[Any, Any]:
        """The schema that its first parameter names, if any, and its return type."""
        function = self.written
        if not inspect.isroutine(function):
            function = getattr(function, "__call__", None)  # noqa: B004
        try:
            hints = get_type_hints(function)
            first = hints.get(next(iter(signature_of(function).parameters)))
            is_schema = isinstance(first, type) and bool(get_type_hints(first))
        except (NameError, TypeError, ValueError, StopIteration):
            return None, None
        return first if is_schema else None, hints.get("return")

    def _arguments(self, task: Task) -> dict[str, Any]:
        return {name: getattr(task, name) for name in self.wants}

    def _refuse_sync(self, state: Any, **supplied: Any) -> Any:
        raise TypeError(f"`{self.name}` is async, so call the graph with `ainvoke` or `astream`.")


def name_of(action: Any) -> str:
    if hasattr(action, "get_name"):
        return str(action.get_name())
    return str(getattr(action, "__name__", type(action).__name__))


def is_runnable(candidate: object) -> bool:
    return hasattr(candidate, "invoke") and hasattr(candidate, "ainvoke")


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


def _supplied_parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    try:
        parameters = list(signature_of(function).parameters.values())[1:]
    except ValueError:
        return ()
    return tuple(p.name for p in parameters if p.name in _SUPPLIED and _is_supplied(p))


def _is_supplied(parameter: inspect.Parameter) -> bool:
    """False for a parameter with a default and a type of its own: it only shares the name."""
    if parameter.empty in (parameter.annotation, parameter.default) or parameter.default is None:
        return True
    return _SUPPLIED[parameter.name] in str(parameter.annotation)
