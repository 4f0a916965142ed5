"""`ToolNode`, which runs the tools that a model called, and its router `tools_condition`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

from graphdbg.core.runtime.agents import texts
from graphdbg.core.runtime.agents.nodes import RunnableNode, last_reply
from graphdbg.core.runtime.agents.requests import ToolCallRequest
from graphdbg.core.runtime.agents.tool_arguments import inject
from graphdbg.core.runtime.agents.tool_calls import (
    ErrorPolicy,
    PreparedTool,
    ToolCall,
    as_updates,
    check_commands,
    reply,
)
from graphdbg.core.runtime.agents.wrappers import Wrapper
from graphdbg.core.runtime.config import TASK, merge_configs
from graphdbg.core.runtime.context import CURRENT, Runtime
from graphdbg.core.runtime.errors import GraphBubbleUp, refuse
from graphdbg.core.runtime.execution.drivers import complete
from graphdbg.core.runtime.types import Config, own

Handling = bool | str | Callable[..., Any] | type[Exception] | tuple[type[Exception], ...]


class ToolNode(RunnableNode):
    """A node that runs the tool calls of the model's last reply in parallel, or those sent to it.

    The model is told of an unknown tool or a bad argument, and a tool's own exception is raised.
    `handle_tool_errors` tells it of those too: True, the classes to catch, the text to reply with,
    or a function from the exception to that text. With False a bad argument is raised as well.
    """

    def __init__(
        self,
        tools: Sequence[Any],
        *,
        name: str = "tools",
        tags: Sequence[str] | None = None,
        messages_key: str = "messages",
        handle_tool_errors: Handling | None = None,
        wrap_tool_call: Callable[..., Any] | None = None,
        awrap_tool_call: Callable[..., Any] | None = None,
        **unsupported: Any,
    ) -> None:
        refuse(unsupported, "ToolNode")
        self.name, self.tags, self.messages_key = name, tags, messages_key
        self.errors = ErrorPolicy(handle_tool_errors)
        self.prepared = {each.tool.name: each for each in map(PreparedTool, tools)}
        self.tools_by_name = {name: each.tool for name, each in self.prepared.items()}
        self.wrappers: Sequence[Wrapper] = ()
        if wrap_tool_call or awrap_tool_call:
            in_thread = wrap_tool_call and functools.partial(_in_thread, wrap_tool_call)
            self.wrappers = [
                Wrapper("wrap_tool_call", wrap_tool_call, awrap_tool_call or in_thread)
            ]
        self.func = self.run
        self.only_async = any(each.only_async for each in self.prepared.values())

    async def run(self, state: Any, config: Config | None, is_async: bool) -> Any:
        key: str | None = self.messages_key
        if sent := _sent_calls(state):
            calls, state = sent, state.get("state") if isinstance(state, dict) else None
        else:
            key = None if isinstance(state, list) else key
            if (message := last_reply(_messages_of(state, self.messages_key))[0]) is None:
                raise ValueError("The conversation has no message from the model to answer.")
            calls = message.tool_calls
        settings = config or merge_configs()

        async def answer(call: ToolCall, _: object = None) -> Any:
            metadata = {**settings.get("metadata", {}), "lc_tool_call_id": call["id"]}
            run = _CallRun(self, {**settings, "metadata": metadata}, key, is_async)
            return await run.answer(call, state)

        if len(calls) == 1:
            return as_updates([await answer(calls[0])], key)
        from graphdbg.core.runtime.execution.batches import in_tasks, in_threads

        if is_async:
            return as_updates(await in_tasks(answer, calls, settings), key)
        return as_updates(in_threads(lambda call, _: complete(answer(call)), calls, settings), key)


class _CallRun:
    """One tool call on its way through a `ToolNode`'s wrappers to its tool."""

    def __init__(
        self, node: ToolNode, config: Config, messages_key: str | None, is_async: bool
    ) -> None:
        self.node, self.config = node, config
        self.messages_key, self.is_async = messages_key, is_async

    async def answer(self, call: ToolCall, state: Any) -> Any:
        """`state` is None for a call that was sent, which sees the state of the graph."""
        node = self.node
        prepared = node.prepared.get(call["name"])
        request = ToolCallRequest(call, prepared and prepared.tool, None, None)
        if node.wrappers or (prepared and prepared.injections):
            request.runtime = self._runtime(call, state)
            request.state = request.runtime.state
        try:
            return await self._through(0, request)
        except GraphBubbleUp:
            raise
        except Exception as error:
            # As in LangGraph, whatever leaves a wrapper is handled, even of another class.
            if not node.wrappers or (text := node.errors.text(error)) is None:
                raise
            return reply(call, text, "error")

    async def _through(self, depth: int, request: ToolCallRequest) -> Any:
        if depth == len(self.node.wrappers):
            return await self._execute(request)
        inner = functools.partial(self._through, depth + 1)
        return own(await self.node.wrappers[depth].call(request, inner, self.is_async))

    async def _execute(self, request: ToolCallRequest) -> Any:
        node, call = self.node, request.tool_call
        prepared = node.prepared.get(call["name"])
        if request.tool is None:
            if prepared:
                raise TypeError(f"A request for `{call['name']}` has no `tool`. Override that too.")
            text = texts.UNKNOWN_TOOL.format(name=call["name"], known=", ".join(node.prepared))
            return reply(call, text, "error")
        if prepared is None or prepared.tool is not request.tool:
            prepared = PreparedTool(request.tool)
        arguments = call["args"]
        if prepared.injections:
            arguments = inject(prepared.injections, call, request.runtime, node.messages_key)
        try:
            result = await prepared.run(call, arguments, self.config, self.is_async)
            if not hasattr(result, "tool_call_id"):
                check_commands(result, call, self.messages_key)
        except GraphBubbleUp:
            raise
        except node.errors.classes as error:
            if (text := node.errors.text(error)) is None:
                raise
            return reply(call, text, "error")
        return result

    def _runtime(self, call: ToolCall, state: Any) -> Any:
        from graphdbg.core.runtime.agents.tool_types import ToolRuntime

        settings = self.config.get("configurable") or {}
        task = settings.get(TASK) or CURRENT.get()
        # A unit test gives LangGraph's `ToolNode` its runtime under this key.
        runtime = task.runtime if task else settings.get("__pregel_runtime") or Runtime()
        if state is None:
            state = task.graph_state() if task else {}
        tools = list(self.node.tools_by_name.values())
        return ToolRuntime.of(runtime, state, self.config, call["id"], tools)


def tools_condition(state: Any, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """A router: to the node `tools` if the last message has tool calls, and otherwise to END."""
    messages = _messages_of(state, messages_key)
    return "tools" if getattr(messages[-1], "tool_calls", None) else "__end__"


def _sent_calls(input: Any) -> Sequence[ToolCall]:
    """The calls in the argument of a `Send`: one, a list, or one with a state of its own."""
    if isinstance(input, dict) and input.get("__type") == "tool_call_with_context":
        return [input["tool_call"]]
    calls = input if isinstance(input, list) else [input]
    is_call = calls and isinstance(calls[-1], dict) and calls[-1].get("type") == "tool_call"
    return calls if is_call else ()


def _messages_of(state: Any, key: str) -> Sequence[Any]:
    messages: Sequence[Any] | None
    if isinstance(state, list):
        messages = state
    else:
        messages = state.get(key) if isinstance(state, dict) else getattr(state, key, None)
    if not messages:
        raise ValueError(f"The state has no messages in `{key}`. Name the field in `messages_key`.")
    return messages


async def _in_thread(wrapper: Callable[..., Any], request: Any, handler: Callable[..., Any]) -> Any:
    """Run a sync wrapper in an async call, with its tool on the event loop."""
    import asyncio

    loop = asyncio.get_running_loop()
    return await asyncio.to_thread(
        wrapper, request, lambda it: asyncio.run_coroutine_threadsafe(handler(it), loop).result()
    )
