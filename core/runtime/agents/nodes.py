"""An agent's nodes that call the model and the middleware's hooks."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from graphdbg.core.runtime.building.actions import Action, is_runnable
from graphdbg.core.runtime.context import CURRENT
from graphdbg.core.runtime.errors import InvalidUpdateError
from graphdbg.core.runtime.execution.drivers import complete
from graphdbg.core.runtime.messages import library

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.task import Task


class RunnableNode(abc.ABC):
    """A node written as one coroutine, which serves sync and async runs as a Runnable does."""

    @abc.abstractmethod
    async def run(self, state: Any, task: Task) -> Any: ...

    def invoke(self, state: Any, config: Any = None) -> Any:
        return complete(self.run(state, _task()))

    async def ainvoke(self, state: Any, config: Any = None) -> Any:
        return await self.run(state, _task())


class ModelNode(RunnableNode):
    """The node that sends the conversation to the model and appends its reply."""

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


class _Jump(dict[str, Any]):
    """A hook's update. It carries `jump_to` to the router without making a field of it."""

    to: str


class HookNode(RunnableNode):
    """The node that calls one hook of a middleware, such as its `before_model`."""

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


def last_calls(messages: Sequence[Any]) -> tuple[Sequence[dict[str, Any]], set[str]]:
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
    if task is None:
        raise RuntimeError("This node works only inside a running graph. Add it with `add_node`.")
    return task
