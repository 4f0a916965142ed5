"""Adapters for what is built on an installed LangChain and LangGraph, such as their middleware.

Those check for their own classes, so values are converted on the way in and out. The libraries are
never imported here: whoever made such an object has loaded them.
"""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from graphdbg.core.runtime.agents.requests import ModelResponse
from graphdbg.core.runtime.errors import GraphBubbleUp, UnsupportedError

if TYPE_CHECKING:
    from graphdbg.core.runtime.agents.wrappers import Handler

_TYPES = "langchain.agents.middleware.types"
_APPROVAL = "langchain.agents.middleware.human_in_the_loop"


def is_middleware(middleware: object) -> bool:
    homes = {cls.__module__ for cls in type(middleware).__mro__}
    if _APPROVAL in homes:
        raise UnsupportedError(
            "LangChain's `HumanInTheLoopMiddleware`, which calls LangGraph's `interrupt`; "
            "`graphdbg.core` has one of the same name"
        )
    return _TYPES in homes


def tool_runtime(cls: Any, runtime: Any) -> Any:
    """A `ToolRuntime` as LangGraph's class of that name, whose fields depend on its release."""
    known = dict(vars(runtime))
    info_class = getattr(sys.modules["langgraph.runtime"], "ExecutionInfo", None)
    if info_class and runtime.execution_info:
        known["execution_info"] = _filled(info_class, runtime.execution_info._asdict())
    return _filled(cls, known)


def _filled(cls: Any, known: dict[str, Any]) -> Any:
    return cls(**{f.name: known[f.name] for f in dataclasses.fields(cls) if f.name in known})


def adapted(handler: Handler) -> Handler:
    """The handler as LangChain's middleware expects it. Call that in `steering_unwrapped`."""

    async def handle(request: Any) -> Any:
        try:
            result = await handler(request)
        except GraphBubbleUp as steering:
            # Middleware that retries lets only LangGraph's class through.
            raise sys.modules["langgraph.errors"].GraphBubbleUp from steering
        if isinstance(result, ModelResponse):
            return sys.modules[_TYPES].ModelResponse(result.result, result.structured_response)
        return result

    return handle


@contextlib.contextmanager
def steering_unwrapped() -> Iterator[None]:
    """Raise an interrupt, which `adapted` disguised as LangGraph's, as itself again."""
    try:
        yield
    except sys.modules["langgraph.errors"].GraphBubbleUp as disguise:
        raise (disguise.__cause__ or disguise) from None
