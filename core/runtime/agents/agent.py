"""`create_agent`: a graph in which a model calls tools until it has an answer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypedDict, get_type_hints

from graphdbg.core.runtime.agents.nodes import HookNode, ModelNode, jump_of, last_calls
from graphdbg.core.runtime.agents.tools import ToolNode
from graphdbg.core.runtime.building.builder import StateGraph
from graphdbg.core.runtime.checkpoints.savers import BaseCheckpointSaver
from graphdbg.core.runtime.errors import UnsupportedError, refuse
from graphdbg.core.runtime.graph import CompiledStateGraph
from graphdbg.core.runtime.messages import MessagesState
from graphdbg.core.runtime.store import BaseStore
from graphdbg.core.runtime.types import Send
from graphdbg.core.topology import END, START

Hook = Callable[..., Any]


class AgentState(MessagesState):
    """An agent's state. Subclass it to add fields."""


class AgentMiddleware:
    """The base class of code that runs around an agent's steps.

    Define any of `before_agent`, `before_model`, `after_model` and `after_agent`.
    Each takes `(state, runtime)`, may be async, returns an update or None, and becomes a node.
    A subclass may also bring `tools` and a `state_schema`.
    """

    @property
    def name(self) -> str:
        return type(self).__name__


def hook_config(*, can_jump_to: Sequence[str]) -> Callable[[Hook], Hook]:
    """Let a hook return `"jump_to"` with one of these: "model", "tools" or "end"."""

    def declare(hook: Hook) -> Hook:
        vars(hook)["__can_jump_to__"] = can_jump_to
        return hook

    return declare


def _decorator(point: str) -> Callable[..., Any]:
    def decorate(hook: Hook | None = None, *, can_jump_to: Sequence[str] = ()) -> Any:
        """Make middleware of a function that takes `(state, runtime)`."""
        if hook is None:
            return lambda hook: decorate(hook, can_jump_to=can_jump_to)
        declared = hook_config(can_jump_to=can_jump_to)(hook) if can_jump_to else hook
        return type(hook.__name__, (AgentMiddleware,), {point: staticmethod(declared)})()

    return decorate


before_model = _decorator("before_model")
after_model = _decorator("after_model")


def agent_factory(builder: type[StateGraph]) -> Callable[..., CompiledStateGraph]:
    def create_agent(
        model: Any,
        tools: Sequence[Any] | None = None,
        *,
        system_prompt: Any = None,
        middleware: Sequence[Any] = (),
        state_schema: Any = AgentState,
        context_schema: Any = None,
        checkpointer: BaseCheckpointSaver | bool | None = None,
        store: BaseStore | None = None,
        interrupt_before: Sequence[str] | None = None,
        interrupt_after: Sequence[str] | None = None,
        name: str | None = None,
        **unsupported: Any,
    ) -> CompiledStateGraph:
        """Compile a graph in which `model` and `tools` take turns on `messages`.

        `model` is a LangChain chat model, an object with `invoke(messages)`, or a function of the
        messages. A tool is a LangChain tool or a function. The calls in a reply run in parallel.
        """
        refuse(unsupported, "create_agent")
        if isinstance(model, str):
            raise TypeError(f"Pass a model, such as `init_chat_model({model!r})`, not its name.")
        tools = [*(tools or ()), *(t for each in middleware for t in getattr(each, "tools", ()))]
        if tools and hasattr(model, "bind_tools"):
            model = model.bind_tools(tools)
        graph = builder(_combined_schema(state_schema, middleware), context_schema)
        # A dict describes a tool that the model's provider runs.
        local = ToolNode([tool for tool in tools if not isinstance(tool, dict)])
        _wire(graph, ModelNode(model, system_prompt, name), local, middleware)
        return graph.compile(
            checkpointer,
            store=store,
            interrupt_before=interrupt_before,
            interrupt_after=interrupt_after,
            name=name,
        )

    return create_agent


create_agent = agent_factory(StateGraph)


def _wire(graph: StateGraph, model: ModelNode, tools: ToolNode, middleware: Sequence[Any]) -> None:
    """Hooks that come after something run in reverse, so that middleware nests."""
    opening = _hooks(middleware, "before_agent")
    turn = [*_hooks(middleware, "before_model"), ("model", model)]
    turn += _hooks(middleware[::-1], "after_model")
    closing = _hooks(middleware[::-1], "after_agent")
    for name, node in (*opening, *turn, *([("tools", tools)] if tools.actions else []), *closing):
        graph.add_node(name, node)
    first, last = turn[0][0], closing[0][0] if closing else END
    exits = ["tools", last] if tools.actions else [last]

    def tools_or_end(state: Any) -> list[Send] | str:
        calls, answered = last_calls(state["messages"])
        sends = [
            Send("tools", {**call, "type": "tool_call"})
            for call in calls
            if call["id"] not in answered
        ]
        # Middleware may have answered every call itself, and then the model has more to say.
        return (sends or (first if calls else last)) if tools.actions else last

    def model_or_end(state: Any) -> str:
        calls, _ = last_calls(state["messages"])
        return last if calls and all(call["name"] in tools.direct for call in calls) else first

    def link(name: str, node: object, following: str | None, end: str = last) -> None:
        jumps = node.jumps if isinstance(node, HookNode) else ()
        if following and not jumps:
            graph.add_edge(name, following)
            return
        places = {"model": [first], "end": [end], "tools": exits}
        onward = [following] if following else [*exits, *([first] if node is not model else [])]

        def jump_or_continue(state: Any) -> list[Send] | str:
            jump = jump_of()
            if jump == "tools" or not (jump or following):
                return tools_or_end(state)
            return places[jump][0] if jump else onward[0]

        router = jump_or_continue if jumps else tools_or_end
        graph.add_conditional_edges(name, router, [*onward, *(t for j in jumps for t in places[j])])

    graph.add_edge(START, [*opening, *turn][0][0])
    for (name, node), (following, _) in pairwise([*opening, *turn]):
        link(name, node, following)
    link(*turn[-1], None)
    for (name, node), (following, _) in pairwise([*closing, (END, None)]):
        link(name, node, following, END)
    if tools.direct:
        graph.add_conditional_edges("tools", model_or_end, [first, last])
    elif tools.actions:
        graph.add_edge("tools", first)


def _hooks(middleware: Sequence[Any], point: str) -> list[tuple[str, Any]]:
    nodes = []
    for each in middleware:
        for wrapper in "wrap_model_call", "wrap_tool_call", "awrap_model_call", "awrap_tool_call":
            if _defined(each, wrapper):
                raise UnsupportedError(f"middleware with `{wrapper}`")
        hook, async_hook = _defined(each, point), _defined(each, f"a{point}")
        if hook or async_hook:
            name = f"{getattr(each, 'name', type(each).__name__)}.{point}"
            nodes.append((name, HookNode(name, hook or async_hook, async_hook or hook)))
    return nodes


def _defined(middleware: object, method: str) -> Any:
    """LangChain's base class has every method, as a placeholder."""
    found = getattr(middleware, method, None)
    return None if getattr(found, "__qualname__", "") == f"AgentMiddleware.{method}" else found


def _combined_schema(schema: Any, middleware: Sequence[Any]) -> Any:
    brought = [vars(type(each)).get("state_schema") for each in middleware]
    if not any(brought):
        return schema
    fields: dict[str, Any] = {}
    for each in filter(None, [*brought, schema]):
        fields |= get_type_hints(each, include_extras=True)
    return TypedDict(schema.__name__, fields)  # type: ignore[operator]
