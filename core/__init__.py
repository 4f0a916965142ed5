"""A state-graph runtime with LangGraph's API, which refuses the mistakes that LangGraph lets pass.

`graphdbg.core.dropin` has the same names and follows LangGraph.
"""

from typing import TYPE_CHECKING

from graphdbg.core.runtime import lazy_names
from graphdbg.core.runtime.building.builder import StateGraph
from graphdbg.core.runtime.cache import InMemoryCache
from graphdbg.core.runtime.checkpoints.savers import BaseCheckpointSaver, InMemorySaver
from graphdbg.core.runtime.context import (
    ExecutionInfo,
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
from graphdbg.core.runtime.messages import REMOVE_ALL_MESSAGES, add_messages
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
    from graphdbg.core.runtime.agents.agent import create_agent
    from graphdbg.core.runtime.agents.approval import HumanInTheLoopMiddleware, InterruptOnConfig
    from graphdbg.core.runtime.agents.middleware import (
        AgentMiddleware,
        OmitFromInput,
        OmitFromOutput,
        OmitFromSchema,
        PrivateStateAttr,
        after_agent,
        after_model,
        before_agent,
        before_model,
        dynamic_prompt,
        hook_config,
        wrap_model_call,
        wrap_tool_call,
    )
    from graphdbg.core.runtime.agents.requests import (
        ExtendedModelResponse,
        ModelCallResult,
        ModelRequest,
        ModelResponse,
        ToolCallRequest,
        ToolCallWithContext,
        ToolCallWrapper,
    )
    from graphdbg.core.runtime.agents.structured_output import (
        AutoStrategy,
        MultipleStructuredOutputsError,
        ProviderStrategy,
        StructuredOutputError,
        StructuredOutputValidationError,
        ToolStrategy,
    )
    from graphdbg.core.runtime.agents.tool_types import InjectedState as InjectedState
    from graphdbg.core.runtime.agents.tool_types import InjectedStore as InjectedStore
    from graphdbg.core.runtime.agents.tool_types import InjectedToolCallId as InjectedToolCallId
    from graphdbg.core.runtime.agents.tool_types import ToolInvocationError as ToolInvocationError
    from graphdbg.core.runtime.agents.tool_types import ToolRuntime as ToolRuntime
    from graphdbg.core.runtime.agents.tools import ToolNode, tools_condition
    from graphdbg.core.runtime.chat_states import AgentState, MessagesState
    from graphdbg.core.runtime.checkpoints.postgres import AsyncPostgresSaver as AsyncPostgresSaver
    from graphdbg.core.runtime.checkpoints.postgres import PostgresSaver as PostgresSaver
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

# The savers of databases, and the classes that may be LangChain's, are too slow to load for `*`.
__all__ = [
    "END",
    "REMOVE_ALL_MESSAGES",
    "START",
    "AgentMiddleware",
    "AgentState",
    "AutoStrategy",
    "BaseCheckpointSaver",
    "BaseStore",
    "CachePolicy",
    "CheckpointError",
    "Command",
    "CompiledStateGraph",
    "Durability",
    "EmptyInputError",
    "ExecutionInfo",
    "ExtendedModelResponse",
    "GraphBubbleUp",
    "GraphInterrupt",
    "GraphRecursionError",
    "GraphTimeoutError",
    "HumanInTheLoopMiddleware",
    "InMemoryCache",
    "InMemorySaver",
    "InMemoryStore",
    "Interrupt",
    "InterruptOnConfig",
    "InvalidNamespaceError",
    "InvalidUpdateError",
    "IsLastStep",
    "Item",
    "MemorySaver",
    "MessagesState",
    "ModelCallResult",
    "ModelRequest",
    "ModelResponse",
    "MultipleStructuredOutputsError",
    "NodeTimeoutError",
    "OmitFromInput",
    "OmitFromOutput",
    "OmitFromSchema",
    "Overwrite",
    "ParentCommand",
    "PregelTask",
    "PrivateStateAttr",
    "ProviderStrategy",
    "RemainingSteps",
    "RetryPolicy",
    "Runtime",
    "Send",
    "StateGraph",
    "StateSnapshot",
    "StateUpdate",
    "StreamMode",
    "StreamWriter",
    "StructuredOutputError",
    "StructuredOutputValidationError",
    "ThreadConflictError",
    "ToolCallRequest",
    "ToolCallWithContext",
    "ToolCallWrapper",
    "ToolNode",
    "ToolStrategy",
    "UnsupportedError",
    "add_messages",
    "after_agent",
    "after_model",
    "before_agent",
    "before_model",
    "create_agent",
    "dynamic_prompt",
    "get_config",
    "get_runtime",
    "get_store",
    "get_stream_writer",
    "hook_config",
    "interrupt",
    "tools_condition",
    "wrap_model_call",
    "wrap_tool_call",
]
