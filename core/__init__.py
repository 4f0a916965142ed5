"""A state-graph runtime with LangGraph's API, which refuses the mistakes that LangGraph lets pass.

`graphdbg.core.dropin` has the same names and follows LangGraph.
"""

from typing import TYPE_CHECKING

from graphdbg.core.runtime import lazy_names
from graphdbg.core.runtime.agents.agent import (
    AgentMiddleware,
    AgentState,
    after_model,
    before_model,
    create_agent,
    hook_config,
)
from graphdbg.core.runtime.agents.tools import ToolNode, tools_condition
from graphdbg.core.runtime.building.builder import StateGraph
from graphdbg.core.runtime.cache import InMemoryCache
from graphdbg.core.runtime.checkpoints.savers import BaseCheckpointSaver, InMemorySaver
from graphdbg.core.runtime.context import (
    Runtime,
    get_config,
    get_runtime,
    get_store,
    get_stream_writer,
    interrupt,
)
from graphdbg.core.runtime.errors import (
    CheckpointError,
    EmptyInputError,
    GraphBubbleUp,
    GraphInterrupt,
    GraphRecursionError,
    GraphTimeoutError,
    InvalidUpdateError,
    NodeTimeoutError,
    ParentCommand,
    ThreadConflictError,
    UnsupportedError,
)
from graphdbg.core.runtime.graph import CompiledStateGraph
from graphdbg.core.runtime.messages import REMOVE_ALL_MESSAGES, MessagesState, add_messages
from graphdbg.core.runtime.store import BaseStore, InMemoryStore, InvalidNamespaceError, Item
from graphdbg.core.runtime.types import (
    CachePolicy,
    Command,
    Durability,
    Interrupt,
    IsLastStep,
    Overwrite,
    PregelTask,
    RemainingSteps,
    RetryPolicy,
    Send,
    StateSnapshot,
    StateUpdate,
    StreamMode,
    StreamWriter,
)
from graphdbg.core.topology import END, START

if TYPE_CHECKING:
    from graphdbg.core.runtime.checkpoints.sqlite import AsyncSqliteSaver as AsyncSqliteSaver
    from graphdbg.core.runtime.checkpoints.sqlite import SqliteSaver as SqliteSaver
    from graphdbg.core.runtime.plain_messages import AIMessage as AIMessage
    from graphdbg.core.runtime.plain_messages import BaseMessage as BaseMessage
    from graphdbg.core.runtime.plain_messages import HumanMessage as HumanMessage
    from graphdbg.core.runtime.plain_messages import RemoveMessage as RemoveMessage
    from graphdbg.core.runtime.plain_messages import SystemMessage as SystemMessage
    from graphdbg.core.runtime.plain_messages import ToolMessage as ToolMessage
else:
    __getattr__ = lazy_names.load

MemorySaver = InMemorySaver

__all__ = [
    "END",
    "REMOVE_ALL_MESSAGES",
    "START",
    "AgentMiddleware",
    "AgentState",
    "BaseCheckpointSaver",
    "BaseStore",
    "CachePolicy",
    "CheckpointError",
    "Command",
    "CompiledStateGraph",
    "Durability",
    "EmptyInputError",
    "GraphBubbleUp",
    "GraphInterrupt",
    "GraphRecursionError",
    "GraphTimeoutError",
    "InMemoryCache",
    "InMemorySaver",
    "InMemoryStore",
    "Interrupt",
    "InvalidNamespaceError",
    "InvalidUpdateError",
    "IsLastStep",
    "Item",
    "MemorySaver",
    "MessagesState",
    "NodeTimeoutError",
    "Overwrite",
    "ParentCommand",
    "PregelTask",
    "RemainingSteps",
    "RetryPolicy",
    "Runtime",
    "Send",
    "StateGraph",
    "StateSnapshot",
    "StateUpdate",
    "StreamMode",
    "StreamWriter",
    "ThreadConflictError",
    "ToolNode",
    "UnsupportedError",
    "add_messages",
    "after_model",
    "before_model",
    "create_agent",
    "get_config",
    "get_runtime",
    "get_store",
    "get_stream_writer",
    "hook_config",
    "interrupt",
    "tools_condition",
]
