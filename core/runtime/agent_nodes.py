"""The nodes of the agent that `agent` wires together."""

from __future__ import annotations

import abc
import inspect
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from graphdbg.core import wording
from graphdbg.core.runtime.actions import Action, is_async, is_runnable
from graphdbg.core.runtime.context import CURRENT
from graphdbg.core.runtime.drivers import complete
from graphdbg.core.runtime.errors import InvalidUpdateError
from graphdbg.core.runtime.messages import library
from graphdbg.core.runtime.types import Command

if TYPE_CHECKING:
    from graphdbg.core.runtime.task import Task

ToolCall = dict[str, Any]


class _Node(abc.ABC):
    """Looks like a Runnable, so that one coroutine serves sync and async runs."""

    @abc.abstractmethod
    async def run(self, state: Any, task: Task) -> Any: ...

    def invoke(self, state: Any, config: object) -> Any:
        return complete(self.run(state, _task()))

    async def ainvoke(self, state: Any, config: object) -> Any:
        return await self.run(state, _task())


class ModelNode(_Node):
    def __init__(self, model: Any, prompt: Any, name: str | None) -> None:
        self.model = Action(model if is_runnable(model) else getattr(model, "invoke", model))
        self.prompt = [("system", prompt) if isinstance(prompt, str) else prompt] if prompt else []
        self.speaker = name
        self.func = self.run
        self.only_async = self.model.only_async

    async def run(self, state: Any, task: Task) -> Any:
        convert = library().convert_to_messages
        reply = await self.model.run([*convert(self.prompt), *state["messages"]], task)
        [message] = convert([("ai", reply) if isinstance(reply, str) else reply])
        message.name = self.speaker or message.name
        return {"messages": [message]}


class ToolNode(_Node):
    """Answers one call. The model is told of its own mistakes, and other errors are raised."""

    def __init__(self, tools: Sequence[Any]) -> None:
        self.by_name = {getattr(tool, "name", None) or tool.__name__: tool for tool in tools}
        self.direct = {
            n for n, tool in self.by_name.items() if getattr(tool, "return_direct", False)
        }
        self.func = self.run
        self.only_async = any(map(_needs_async, tools))

    async def run(self, state: ToolCall, task: Task) -> Any:
        name, arguments = state["name"], state["args"]
        tool, status = self.by_name.get(name), "success"
        if tool is None:
            hint = wording.suggestion(name, self.by_name, "tools")
            result, status = f"Error: there is no tool `{name}`. {hint}", "error"
        elif mistake := _mistake_in(arguments, tool):
            result, status = f"Error: the arguments do not fit `{name}`: {mistake}", "error"
        elif is_runnable(tool):
            given = {**state, "type": "tool_call"} if _needs_whole_call(tool) else arguments
            result = await Action(tool).run(given, task)
        else:
            result = await _spread(tool).run(arguments, task)
        if isinstance(result, Command):
            return result
        if not isinstance(result, library().ToolMessage):
            text = (
                result
                if isinstance(result, str)
                else json.dumps(result, ensure_ascii=False, default=str)
            )
            result = library().ToolMessage(text, name=name, tool_call_id=state["id"], status=status)
        return {"messages": [result]}


class _Jump(dict[str, Any]):
    """A hook's update. It carries `jump_to` to the router without making a field of it."""

    to: str


class HookNode(_Node):
    def __init__(self, name: str, hook: Callable[..., Any], async_hook: Callable[..., Any]) -> None:
        self.node_name, self.func = name, hook
        self.actions = Action(hook), Action(async_hook)
        self.only_async = self.actions[0].only_async
        self.jumps: Sequence[str] = getattr(hook, "__can_jump_to__", ())

    async def run(self, state: Any, task: Task) -> Any:
        update = await self.actions[task.run.is_async].run(state, task)
        if not isinstance(update, dict) or "jump_to" not in update:
            return update
        jump = _Jump(update)
        jump.to = jump.pop("jump_to")
        if jump.to and jump.to not in self.jumps:
            raise InvalidUpdateError(
                f"`{self.node_name}` jumped to {jump.to!r}, which it does not declare. "
                f"Decorate it with `@hook_config(can_jump_to=[{jump.to!r}])`."
            )
        return jump


def jump_of() -> str | None:
    """Where the hook that is being routed asked to go."""
    returned = _task().returned
    return returned.to if isinstance(returned, _Jump) else None


def last_calls(messages: Sequence[Any]) -> tuple[Sequence[ToolCall], set[str]]:
    """The tool calls of the model's last reply, and the ids of those that have an answer."""
    answered: set[str] = set()
    for message in reversed(messages):
        if message.type == "ai":
            return message.tool_calls, answered
        if message.type == "tool":
            answered.add(message.tool_call_id)
    return (), answered


def _task() -> Task:
    task = CURRENT.get()
    assert task
    return task


def _needs_async(tool: Any) -> bool:
    return getattr(tool, "func", tool) is None if is_runnable(tool) else is_async(tool)


def _needs_whole_call(tool: Any) -> bool:
    """Given the whole call, LangChain builds the reply, and would turn a Command into text."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    return "Command" not in str(getattr(function, "__annotations__", {}).get("return"))


def _spread(tool: Callable[..., Any]) -> Action:
    """An action that calls a plain function with a dict of arguments."""

    def call(arguments: dict[str, Any]) -> Any:
        return tool(**arguments)

    async def wait(arguments: dict[str, Any]) -> Any:
        return await tool(**arguments)

    action = Action(wait if is_async(tool) else call)
    action.name = tool.__name__
    return action


def _mistake_in(arguments: dict[str, Any], tool: Any) -> str | None:
    try:
        if not is_runnable(tool):
            inspect.signature(tool).bind(**arguments)
        elif validate := getattr(getattr(tool, "tool_call_schema", None), "model_validate", None):
            validate(arguments)
    except (TypeError, ValueError) as error:
        return str(error)
    return None
