"""A test of whether a node or router works only in an async run. It calls neither."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any

from graphdbg.core.engines.langgraph.topology import unwrapped

_UNWRITTEN_HOOKS = ("AgentMiddleware.wrap_model_call", "AgentMiddleware.wrap_tool_call")


def must_be_awaited(runnable: Any) -> bool:
    runnable = unwrapped(runnable)
    function = getattr(runnable, "func", None)
    if function is None and any(getattr(runnable, name, None) for name in ("afunc", "coroutine")):
        return True
    steps = getattr(runnable, "steps", ())
    parts = [
        *getattr(runnable, "tools_by_name", {}).values(),
        *(steps if type(steps) is list else ()),
    ]
    wrappers = [function, getattr(runnable, "_wrap_tool_call", None)]
    return any(map(must_be_awaited, parts)) or _holds_unwritten_hook(wrappers)


def _holds_unwritten_hook(pending: list[Any]) -> bool:
    """Whether an agent's middleware has only the async half of a wrapping hook.

    The agent then closes over the base class's half, which raises.
    """
    seen: set[int] = set()
    for held in pending:
        if id(held) in seen:
            continue
        seen.add(id(held))
        if inspect.ismethod(held) and getattr(held, "__qualname__", "") in _UNWRITTEN_HOOKS:
            return True
        if inspect.isfunction(held) and str(held.__module__).startswith("langchain.agents"):
            for cell in held.__closure__ or ():
                with contextlib.suppress(ValueError):  # The variable is not set.
                    pending.append(cell.cell_contents)
    return False
