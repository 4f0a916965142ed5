"""The runtime as LangGraph behaves, under the same names as `graphdbg.core`.

A graph may have unreachable nodes and dead ends, unknown keys and targets are dropped, and the
default `recursion_limit` is 10,007.
"""

from typing import TYPE_CHECKING

from graphdbg import core
from graphdbg.core import *  # noqa: F403
from graphdbg.core.runtime import lazy_names
from graphdbg.core.runtime.agents import agent

if not TYPE_CHECKING:
    __getattr__ = lazy_names.load


class StateGraph(core.StateGraph):  # type: ignore[no-redef]
    strict = False


create_agent = agent.agent_factory(StateGraph)

__all__ = core.__all__
