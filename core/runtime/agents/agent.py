"""`create_agent`: a graph in which a model calls tools until it has an answer."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypedDict, get_args, get_origin

from graphdbg.core.runtime.agents.middleware import (
    OmitFromInput,
    PrivateStateAttr,
    middleware_name,
)
from graphdbg.core.runtime.agents.model_node import ModelNode
from graphdbg.core.runtime.agents.tools import ToolNode
from graphdbg.core.runtime.agents.wiring import hook_nodes, wire
from graphdbg.core.runtime.agents.wrappers import wrappers_of
from graphdbg.core.runtime.building.builder import StateGraph
from graphdbg.core.runtime.cache import InMemoryCache
from graphdbg.core.runtime.chat_states import AgentState
from graphdbg.core.runtime.checkpoints.savers import BaseCheckpointSaver
from graphdbg.core.runtime.errors import refuse
from graphdbg.core.runtime.graph import CompiledStateGraph
from graphdbg.core.runtime.store import BaseStore
from graphdbg.core.runtime.types import EphemeralValue
from graphdbg.core.schemas import bare, written_hints

_LANGCHAIN_LIMIT = 9999


def agent_factory(builder: type[StateGraph]) -> Callable[..., CompiledStateGraph]:
    def create_agent(
        model: Any,
        tools: Sequence[Any] | None = None,
        *,
        system_prompt: Any = None,
        middleware: Sequence[Any] = (),
        response_format: Any = None,
        state_schema: Any = None,
        context_schema: Any = None,
        checkpointer: BaseCheckpointSaver | bool | None = None,
        store: BaseStore | None = None,
        interrupt_before: Sequence[str] | None = None,
        interrupt_after: Sequence[str] | None = None,
        name: str | None = None,
        cache: InMemoryCache | None = None,
        **unsupported: Any,
    ) -> CompiledStateGraph:
        """Compile a graph in which `model` and `tools` take turns on `messages`.

        `model` is a LangChain chat model or its name, an object with `invoke(messages)`, or a
        function of the messages. A tool is a LangChain tool or a function. The calls in a reply
        run in parallel. With a `response_format`, the answer is also in `structured_response`.
        """
        refuse(unsupported, "create_agent")
        if len({middleware_name(each) for each in middleware}) < len(middleware):
            raise AssertionError("Two of the middleware have one name. Give each its own `name`.")
        if isinstance(tools, ToolNode):
            raise TypeError("Give `create_agent` a list of tools. It makes its own `ToolNode`.")
        tools = [*(t for each in middleware for t in getattr(each, "tools", ())), *(tools or ())]
        # A dict describes a tool that the model's provider runs.
        remote = [tool for tool in tools if isinstance(tool, dict)]
        tool_node = ToolNode([tool for tool in tools if not isinstance(tool, dict)])
        tool_node.wrappers = wrappers_of(middleware, "wrap_tool_call")
        tool_node.only_async |= not all(wrapper.function for wrapper in tool_node.wrappers)
        model_node = ModelNode(
            _named_model(model) if isinstance(model, str) else model,
            [*tool_node.tools_by_name.values(), *remote],
            system_prompt or None,
            response_format,
            wrappers_of(middleware, "wrap_model_call"),
            name,
        )
        model_node.runnable_tools = None if tool_node.wrappers else tool_node.tools_by_name
        hooks = hook_nodes(middleware)

        # A strict agent has these fields only if it can use them, since a debugger shows them all.
        own: dict[str, Any] = {}
        if any(hooks.values()) or not builder.strict:
            own["jump_to"] = Annotated[str | None, EphemeralValue, PrivateStateAttr]
        if model_node.strategy or model_node.wrappers or own:
            own["structured_response"] = Annotated[Any, OmitFromInput]
        state, input, output = _schemas(state_schema or AgentState, middleware, own)
        graph = builder(state, context_schema, input_schema=input, output_schema=output)
        wire(graph, model_node, tool_node, hooks)
        compiled = graph.compile(
            checkpointer,
            store=store,
            cache=cache,
            interrupt_before=interrupt_before,
            interrupt_after=interrupt_after,
            name=name,
        )
        labels = {"ls_integration": "langchain_create_agent"}
        return compiled.with_config(
            metadata={**labels, "lc_agent_name": name} if name else labels,
            recursion_limit=None if builder.strict else _LANGCHAIN_LIMIT,
        )

    return create_agent


create_agent = agent_factory(StateGraph)


def _named_model(name: str) -> Any:
    if importlib.util.find_spec("langchain") is None:
        raise TypeError(f"To name a model, as in {name!r}, install `langchain`. Or pass the model.")
    from langchain.chat_models import init_chat_model

    return init_chat_model(name)


def _schemas(schema: Any, middleware: Sequence[Any], own: dict[str, Any]) -> list[Any]:
    """The schemas of the state, the input and the output."""
    declared = written_hints(schema)
    fields = written_hints(AgentState) | own
    for each in [*(getattr(each, "state_schema", AgentState) for each in middleware), schema]:
        for name, hint in written_hints(each).items():
            # LangChain's own `AgentState` has LangGraph's reducer.
            if not any(
                getattr(m, "__module__", "").startswith("langgraph.graph") for m in _marks(hint)
            ):
                fields[name] = hint

    def without(side: str | None) -> Any:
        kept = {
            name: hint
            for name, hint in fields.items()
            if not (side and any(_omits(mark, side) for mark in _marks(hint)))
        }
        return schema if kept == declared else TypedDict(schema.__name__, kept)  # type: ignore[operator]

    return [without(side) for side in (None, "input", "output")]


def _marks(hint: Any) -> tuple[Any, ...]:
    return get_args(bare(hint))[1:] if get_origin(bare(hint)) is Annotated else ()


def _omits(mark: Any, side: str) -> bool:
    return type(mark).__name__ == "OmitFromSchema" and getattr(mark, side)
