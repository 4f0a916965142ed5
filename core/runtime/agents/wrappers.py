"""Calling a model or a tool through the middleware that wraps it, in sync and async runs."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, NamedTuple

from graphdbg.core.runtime.agents import foreign
from graphdbg.core.runtime.agents.middleware import defined, middleware_name
from graphdbg.core.runtime.execution.drivers import complete

Handler = Callable[[Any], Coroutine[Any, Any, Any]]


class Wrapper(NamedTuple):
    """A function of a request and a handler, in its sync form, its async form or both."""

    name: str
    function: Callable[..., Any] | None
    coroutine: Callable[..., Awaitable[Any]] | None
    is_langchains: bool = False

    async def call(self, request: Any, handler: Handler, is_async: bool) -> Any:
        if self.is_langchains:
            with foreign.steering_unwrapped():
                return await self._call(request, foreign.adapted(handler), is_async)
        return await self._call(request, handler, is_async)

    async def _call(self, request: Any, handler: Handler, is_async: bool) -> Any:
        if is_async and self.coroutine:
            return await self.coroutine(request, handler)
        if not is_async and self.function:
            return self.function(request, lambda inner: complete(handler(inner)))
        has, lacks, call = ("sync", "async", "invoke") if is_async else ("async", "sync", "ainvoke")
        raise NotImplementedError(
            f"`{self.name}` has only its {has} form. Call the agent with `{call}`, or define the "
            f"{lacks} form too."
        )


def wrappers_of(middleware: Sequence[Any], method: str) -> list[Wrapper]:
    """The outermost first."""
    found = [
        Wrapper(
            f"{middleware_name(each)}.{method}",
            defined(each, method),
            defined(each, f"a{method}"),
            foreign.is_middleware(each),
        )
        for each in middleware
    ]
    return [wrapper for wrapper in found if wrapper.function or wrapper.coroutine]
