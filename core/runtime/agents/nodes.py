"""The base class of an agent's nodes, and the node that calls a middleware's hook."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any

from graphdbg.core.runtime.building.actions import Action, is_async
from graphdbg.core.runtime.context import current_task
from graphdbg.core.runtime.errors import InvalidUpdateError, lacking
from graphdbg.core.runtime.execution.drivers import complete
from graphdbg.core.runtime.runnables import Chainable
from graphdbg.core.runtime.types import Config
from graphdbg.core.versions import signature_of


@lacking("afunc explode_args func_accepts kwargs recurse trace")
class RunnableNode(Chainable, abc.ABC):
    """A node written as one coroutine, which serves sync and async runs as a Runnable does."""

    @abc.abstractmethod
    async def run(self, state: Any, config: Config | None, is_async: bool) -> Any: ...

    def invoke(self, state: Any, config: Config | None = None) -> Any:
        return complete(self.run(state, config, False))

    async def ainvoke(self, state: Any, config: Config | None = None) -> Any:
        return await self.run(state, config, True)


class HookNode(RunnableNode):
    """The node that calls one hook of a middleware, such as its `before_model`."""

    def __init__(self, name: str, hook: Callable[..., Any], async_hook: Callable[..., Any]) -> None:
        self.name, self.func = name, hook
        self.actions = _action(hook), _action(async_hook)
        self.only_async = self.actions[0].only_async
        self.jumps: Sequence[str] = getattr(
            hook, "__can_jump_to__", getattr(async_hook, "__can_jump_to__", ())
        )

    async def run(self, state: Any, config: Config | None, is_async: bool) -> Any:
        task = current_task("A middleware's hook")
        update = await self.actions[is_async].run(state, task)
        jump = update.get("jump_to") if isinstance(update, dict) else None
        if jump and jump not in self.jumps and task.run.program.strict:
            raise InvalidUpdateError(
                f"`{self.name}` jumped to {jump!r}, which it does not declare. "
                f"Decorate it with `@hook_config(can_jump_to=[{jump!r}])`."
            )
        return update


def last_reply(messages: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The model's last message, or None, and the messages from tools that came after it."""
    answers: list[Any] = []
    for message in reversed(messages):
        kind = getattr(message, "type", None)
        if kind in ("ai", "AIMessageChunk"):
            return message, answers
        if kind == "tool":
            answers.append(message)
    return None, []


def _action(hook: Callable[..., Any]) -> Action:
    """A hook's second parameter gets the runtime, whatever it is called."""
    action = Action(hook)
    if action.wants or len(signature_of(hook).parameters) == 1:
        return action

    async def wait(state: Any, runtime: Any) -> Any:
        return await hook(state, runtime)

    return Action(wait if is_async(hook) else lambda state, runtime: hook(state, runtime))
