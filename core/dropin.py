"""The runtime as LangGraph behaves, under the same names as `graphdbg.core`.

A graph may have unreachable nodes and dead ends, unknown keys and targets are dropped, and the
default `recursion_limit` is 10,007.
"""

import functools
from typing import TYPE_CHECKING, Any

from graphdbg import core

if TYPE_CHECKING:
    from graphdbg.core import *  # noqa: F403


class StateGraph(core.StateGraph):  # type: ignore[no-redef]
    strict = False


@functools.cache
def __getattr__(name: str) -> Any:
    if name == "create_agent":
        from graphdbg.core.runtime.agents.agent import agent_factory

        return agent_factory(StateGraph)
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(core, name)


__all__ = core.__all__
