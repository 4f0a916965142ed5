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
_TOOLS = "ToolNode tools_condition"
_NAMES = {
    "": "",
    ".cache": "",
    ".cache.memory": "InMemoryCache",
    ".checkpoint": "",
    ".checkpoint.base": "BaseCheckpointSaver",
    ".checkpoint.memory": "InMemorySaver MemorySaver",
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
    ".prebuilt.tool_node": _TOOLS,
    ".runtime": "Runtime get_runtime",
    ".store": "",
    ".store.base": "BaseStore InvalidNamespaceError Item",
    ".store.memory": "InMemoryStore",
    ".types": "CachePolicy Command Durability Interrupt Overwrite PregelTask RetryPolicy Send "
    "StateSnapshot StateUpdate StreamMode StreamWriter interrupt",
}
_MODULES = {f"langgraph{path}": names.split() for path, names in _NAMES.items()}


def install_aliases() -> None:
    """Replace `langgraph`, even if it is installed. Call this before importing the program."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        for name in [name for name in sys.modules if name.partition(".")[0] == "langgraph"]:
            del sys.modules[name]
        sys.meta_path.insert(0, _Finder())


class _Finder:
    """The import hook that answers for every `langgraph` module."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in _MODULES:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        if name.startswith("langgraph."):
            # Not a ModuleNotFoundError, whose message `from package import name` would replace.
            raise ImportError(lacks(f"`{name}`"), name=name)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Alias(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__all__"] = _MODULES[module.__name__]


class _Alias(ModuleType):
    """A `langgraph` module, whose names are the drop-in's."""

    def __getattr__(self, name: str) -> Any:
        if name in _MODULES[self.__name__]:
            return getattr(importlib.import_module("graphdbg.core.dropin"), name)
        # `from module import name` goes on to look for a submodule, which the finder refuses.
        raise AttributeError(lacks(f"`{self.__name__}.{name}`"))
