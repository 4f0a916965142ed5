"""The same names from LangGraph and from the drop-in, so that one program runs on both."""

import difflib
import importlib
import json
from types import SimpleNamespace

from graphdbg.core import dropin
from runtime.programs.observe import plain

_HOMES = {
    "langchain.agents": "AgentState create_agent",
    "langchain.agents.middleware": "AgentMiddleware ExtendedModelResponse HumanInTheLoopMiddleware "
    "ModelResponse after_agent after_model before_agent before_model dynamic_prompt hook_config "
    "wrap_model_call wrap_tool_call",
    "langchain.agents.middleware.types": "OmitFromInput PrivateStateAttr",
    "langchain.agents.structured_output": "ProviderStrategy ToolStrategy",
    "langchain_core.messages": "RemoveMessage",
    "langgraph.cache.memory": "InMemoryCache",
    "langgraph.checkpoint.memory": "InMemorySaver",
    "langgraph.config": "get_config get_store get_stream_writer",
    "langgraph.errors": "GraphRecursionError InvalidUpdateError",
    "langgraph.graph": "END START MessagesState StateGraph add_messages",
    "langgraph.graph.message": "REMOVE_ALL_MESSAGES",
    "langgraph.managed": "IsLastStep RemainingSteps",
    "langgraph.prebuilt": "InjectedState InjectedStore ToolNode ToolRuntime tools_condition",
    "langgraph.runtime": "Runtime",
    "langgraph.store.memory": "InMemoryStore",
    "langgraph.store.base": "BaseStore",
    "langgraph.types": "CachePolicy Command Overwrite RetryPolicy Send interrupt",
}

langgraph = SimpleNamespace(
    **{
        name: getattr(importlib.import_module(home), name)
        for home, names in _HOMES.items()
        for name in names.split()
    }
)


def assert_same_on_both(scenario):
    ours, theirs = (
        json.dumps(plain(scenario(api)), indent=1, sort_keys=True) for api in (dropin, langgraph)
    )
    sides = theirs.splitlines(), ours.splitlines()
    assert ours == theirs, "\n".join(difflib.unified_diff(*sides, "LangGraph", "drop-in", n=12))
