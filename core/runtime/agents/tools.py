"""`ToolNode`, which runs the tools that a model called, and its router `tools_condition`."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from graphdbg.core import wording
from graphdbg.core.runtime.agents.nodes import RunnableNode, last_calls
from graphdbg.core.runtime.building.actions import Action, is_async, is_runnable
from graphdbg.core.runtime.errors import GraphBubbleUp, UnsupportedError, refuse
from graphdbg.core.runtime.execution.drivers import complete
from graphdbg.core.runtime.messages import has_langchain, library
from graphdbg.core.runtime.types import Command

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.task import Task

ToolCall = dict[str, Any]
Handling = bool | str | Callable[[Exception], str] | type[Exception] | tuple[type[Exception], ...]

_INJECTED = ("InjectedState", "InjectedStore", "ToolRuntime")


class ToolNode(RunnableNode):
    """A node that runs the tool calls of the model's last reply in parallel, or one sent to it.

    The model is told of an unknown tool or a bad argument, and a tool's own exception is raised.
    `handle_tool_errors` tells it of those too: True, the classes to catch, the text to reply with,
    or a function from the exception to that text. With False a bad argument is raised as well.
    """

    def __init__(
        self,
        tools: Sequence[Any],
        *,
        name: str = "tools",
        messages_key: str = "messages",
        handle_tool_errors: Handling | None = None,
        **unsupported: Any,
    ) -> None:
        refuse(unsupported, "ToolNode")
        self.name, self.messages_key, self.handling = name, messages_key, handle_tool_errors
        tools = list(map(_as_tool, tools))
        self.tools_by_name = {getattr(tool, "name", None) or tool.__name__: tool for tool in tools}
        self.actions = {name: _action(tool) for name, tool in self.tools_by_name.items()}
        self.direct = {n for n, t in self.tools_by_name.items() if getattr(t, "return_direct", 0)}
        self.func = self.run
        self.only_async = any(map(_needs_async, tools))

    def get_name(self) -> str:
        return self.name

    async def run(self, state: Any, task: Task) -> Any:
        if isinstance(state, dict) and state.get("type") == "tool_call":
            calls: Sequence[ToolCall] = [state]
        else:
            calls, _ = last_calls(_messages_of(state, self.messages_key))
        results = await self._answer_all(calls, task)

        def update(messages: list[Any]) -> Any:
            return messages if isinstance(state, list) else {self.messages_key: messages}

        if any(isinstance(result, Command) for result in results):
            return [each if isinstance(each, Command) else update([each]) for each in results]
        return update(results)

    async def _answer_all(self, calls: Sequence[ToolCall], task: Task) -> list[Any]:
        if len(calls) == 1:
            return [await self._answer(calls[0], task)]
        from graphdbg.core.runtime.execution.batches import in_tasks, in_threads

        if task.run.is_async:
            return await in_tasks(lambda call, _: self._answer(call, task), calls, task.config)
        return in_threads(lambda call, _: complete(self._answer(call, task)), calls, task.config)

    async def _answer(self, call: ToolCall, task: Task) -> Any:
        name = call["name"]
        if name not in self.actions:
            hint = wording.suggestion(name, self.actions, "tools")
            return _reply(call, f"Error: there is no tool `{name}`. {hint}", "error")
        mistake = _mistake_in(call["args"], self.tools_by_name[name])
        if mistake and self.handling is None:
            return _reply(call, f"Error: the arguments do not fit `{name}`: {mistake}", "error")
        try:
            result = await self.actions[name].run({**call, "type": "tool_call"}, task)
        except GraphBubbleUp:
            raise
        except Exception as error:
            if (text := self._error_text(error)) is None:
                raise
            return _reply(call, text, "error")
        result = result.command if isinstance(result, _Boxed) else result
        if isinstance(result, Command | library().ToolMessage):
            return result
        if not isinstance(result, str):
            result = json.dumps(result, ensure_ascii=False, default=str)
        return _reply(call, result, "success")

    def _error_text(self, error: Exception) -> str | None:
        """What to tell the model of a tool's exception. None if it is to be raised."""
        handling = self.handling
        if isinstance(handling, type | tuple):
            handling = isinstance(error, handling)
        if isinstance(handling, str):
            return handling
        if callable(handling):
            return handling(error)
        return f"Error: {error!r}" if handling else None


def tools_condition(state: Any, messages_key: str = "messages") -> Literal["tools", "__end__"]:
    """A router: to the node `tools` if the last message has tool calls, and otherwise to END."""
    messages = _messages_of(state, messages_key)
    return "tools" if getattr(messages[-1], "tool_calls", None) else "__end__"


def _messages_of(state: Any, key: str) -> Sequence[Any]:
    messages: Sequence[Any] | None
    if isinstance(state, list):
        messages = state
    else:
        messages = state.get(key) if isinstance(state, dict) else getattr(state, key, None)
    if not messages:
        raise ValueError(f"The state has no messages in `{key}`. Name the field in `messages_key`.")
    return messages


def _reply(call: ToolCall, text: str, status: str) -> Any:
    return library().ToolMessage(text, name=call["name"], tool_call_id=call["id"], status=status)


def _as_tool(tool: Any) -> Any:
    """Where LangChain is installed, it converts a function's arguments to their annotated types."""
    _refuse_injections(tool)
    if is_runnable(tool) or not has_langchain():
        return tool
    from langchain_core.tools import StructuredTool

    function, coroutine = (None, tool) if is_async(tool) else (tool, None)
    return StructuredTool.from_function(function, coroutine, description=tool.__doc__ or "")


def _needs_async(tool: Any) -> bool:
    return getattr(tool, "func", tool) is None if is_runnable(tool) else is_async(tool)


def _action(tool: Any) -> Action:
    """What calls the tool, given a whole tool call."""
    if hasattr(tool, "_run"):
        tool = tool.model_copy()
        vars(tool).update(_run=_boxing(tool._run), _arun=_boxing(tool._arun))
    if is_runnable(tool):
        return Action(tool)

    def call(request: ToolCall) -> Any:
        return tool(**request["args"])

    async def wait(request: ToolCall) -> Any:
        return await tool(**request["args"])

    action = Action(wait if is_async(tool) else call)
    action.name = tool.__name__
    return action


def _refuse_injections(tool: Any) -> None:
    functions = [tool, *(getattr(tool, part, None) for part in ("func", "coroutine", "_run"))]
    annotations = str([inspect.get_annotations(f) for f in functions if inspect.isroutine(f)])
    for marker in _INJECTED:
        if marker in annotations:
            raise UnsupportedError(f"tools that take `{marker}`")


@dataclasses.dataclass
class _Boxed:
    command: Command[Any]


@functools.cache
def _box_class() -> type[_Boxed]:
    from langchain_core.messages.tool import ToolOutputMixin

    return type("_Boxed", (_Boxed, ToolOutputMixin), {})


def _boxing(function: Callable[..., Any]) -> Callable[..., Any]:
    """LangChain would turn a Command into text, so it is handed through in a class it respects."""

    def box(result: Any) -> Any:
        return _box_class()(result) if isinstance(result, Command) else result

    def call(*arguments: Any, **named: Any) -> Any:
        return box(function(*arguments, **named))

    async def wait(*arguments: Any, **named: Any) -> Any:
        return box(await function(*arguments, **named))

    return functools.wraps(function)(wait if is_async(function) else call)


def _mistake_in(arguments: dict[str, Any], tool: Any) -> str | None:
    try:
        if not is_runnable(tool):
            inspect.signature(tool).bind(**arguments)
        elif hasattr(getattr(tool, "args_schema", None), "model_validate"):
            tool.tool_call_schema.model_validate(arguments)
    except (TypeError, ValueError) as error:
        return str(error)
    return None
