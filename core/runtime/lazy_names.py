"""The exports that are imported on first use, so that a plain graph starts quickly."""

import importlib
from typing import Any

from graphdbg.core.runtime import messages
from graphdbg.core.runtime.errors import lacks

_NAMES = {
    "agents.agent": "create_agent",
    "agents.approval": "HumanInTheLoopMiddleware InterruptOnConfig",
    "agents.middleware": "AgentMiddleware OmitFromInput OmitFromOutput "
    "OmitFromSchema PrivateStateAttr after_agent after_model before_agent"
    " before_model dynamic_prompt hook_config wrap_model_call "
    "wrap_tool_call",
    "agents.requests": "ExtendedModelResponse ModelCallResult ModelRequest ModelResponse "
    "ToolCallRequest ToolCallWithContext ToolCallWrapper",
    "agents.structured_output": "AutoStrategy MultipleStructuredOutputsError ProviderStrategy "
    "StructuredOutputError StructuredOutputValidationError ToolStrategy",
    "agents.tool_types": "InjectedState InjectedStore InjectedToolCallId ToolInvocationError "
    "ToolRuntime",
    "agents.tools": "ToolNode tools_condition",
    "chat_states": "AgentState ContextT InputAgentState JumpTo MessagesState OutputAgentState "
    "ResponseT StateT_co",
    "checkpoints.postgres": "AsyncPostgresSaver PostgresSaver",
    "checkpoints.sqlite": "AsyncSqliteSaver SqliteSaver",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}


def load(name: str) -> Any:
    if name in messages.CLASSES:
        return getattr(messages.library(), name)
    if name in _HOMES:
        return getattr(importlib.import_module(f"graphdbg.core.runtime.{_HOMES[name]}"), name)
    raise AttributeError(lacks(f"`{name}`"))
