"""Import aliases that give the drop-in for `langgraph`, so that a program runs without it."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from graphdbg.core.runtime.errors import lacks

_GRAPH = "END START StateGraph"
_MESSAGES = "MessagesState add_messages"
_STEPS = "IsLastStep RemainingSteps"
_TOOLS = "InjectedState InjectedStore ToolNode ToolRuntime tools_condition"
_MIDDLEWARE = (
    "AgentMiddleware AgentState ExtendedModelResponse ModelCallResult ModelRequest ModelResponse "
    "Runtime ToolCallRequest after_agent after_model before_agent before_model dynamic_prompt "
    "hook_config wrap_model_call wrap_tool_call InputAgentState OutputAgentState"
)
_APPROVAL = "HumanInTheLoopMiddleware InterruptOnConfig"
_NAMES = {
    "": "",
    ".cache": "",
    ".cache.memory": "InMemoryCache",
    ".checkpoint": "",
    ".checkpoint.base": "BaseCheckpointSaver",
    ".checkpoint.memory": "InMemorySaver MemorySaver",
    ".checkpoint.postgres": "PostgresSaver",
    ".checkpoint.postgres.aio": "AsyncPostgresSaver",
    ".checkpoint.sqlite": "SqliteSaver",
    ".checkpoint.sqlite.aio": "AsyncSqliteSaver",
    ".config": "get_config get_store get_stream_writer",
    ".constants": "END START Send",
    ".errors": "EmptyInputError GraphBubbleUp GraphInterrupt GraphRecursionError "
    "InvalidUpdateError NodeTimeoutError ParentCommand",
    ".graph": f"{_GRAPH} {_MESSAGES}",
    ".graph.message": f"{_MESSAGES} REMOVE_ALL_MESSAGES AnyMessage BaseMessage RemoveMessage",
    ".graph.state": f"{_GRAPH} Command CompiledStateGraph",
    ".managed": _STEPS,
    ".managed.is_last_step": _STEPS,
    ".prebuilt": _TOOLS,
    ".prebuilt.tool_node": f"{_TOOLS} ToolCallRequest ToolCallWithContext ToolCallWrapper "
    "ToolInvocationError",
    ".runtime": "ExecutionInfo Runtime get_runtime",
    ".store": "",
    ".store.base": "BaseStore InvalidNamespaceError Item",
    ".store.memory": "InMemoryStore",
    ".types": "CachePolicy Command Durability Interrupt Overwrite PregelTask RetryPolicy Send "
    "StateSnapshot StateUpdate StreamMode StreamWriter interrupt",
    ".typing": "ContextT",
}
# LangChain's agents are built on LangGraph's internals. The rest of LangChain stays as it is.
_AGENT_NAMES = {
    "": "AgentState create_agent",
    ".factory": "create_agent",
    ".middleware": f"{_MIDDLEWARE} {_APPROVAL}",
    ".middleware.human_in_the_loop": _APPROVAL,
    ".middleware.types": f"{_MIDDLEWARE} OmitFromInput OmitFromOutput OmitFromSchema "
    "PrivateStateAttr ToolCallWrapper ContextT JumpTo ResponseT StateT_co",
    ".structured_output": "AutoStrategy MultipleStructuredOutputsError ProviderStrategy "
    "StructuredOutputError StructuredOutputValidationError ToolStrategy",
}
_PACKAGES = {"langgraph": _NAMES, "langchain.agents": _AGENT_NAMES}
_MODULES = {
    package + path: names.split()
    for package, modules in _PACKAGES.items()
    for path, names in modules.items()
}


def install_aliases() -> None:
    """Replace `langgraph`, even if it is installed. Call this before importing the program."""
    if not any(isinstance(finder, _AliasFinder) for finder in sys.meta_path):
        for name in list(filter(_is_replaced, sys.modules)):
            del sys.modules[name]
        sys.meta_path.insert(0, _AliasFinder())


def _is_replaced(module: str) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in _PACKAGES)


class _AliasFinder:
    """The import hook that answers for every module of `langgraph` and `langchain.agents`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in _MODULES:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if _is_replaced(name):
            # Not a ModuleNotFoundError, whose message `from package import name` would replace.
            raise ImportError(lacks(f"`{name}`"), name=name)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Alias(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__all__"] = _MODULES[module.__name__]


class _Alias(ModuleType):
    """A replaced module, whose names are the drop-in's."""

    def __getattr__(self, name: str) -> Any:
        if name in _MODULES[self.__name__]:
            return getattr(importlib.import_module("graphdbg.core.dropin"), name)
        # `from module import name` goes on to look for a submodule, which the finder refuses.
        raise AttributeError(lacks(f"`{self.__name__}.{name}`"))
