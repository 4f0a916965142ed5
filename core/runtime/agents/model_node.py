"""The agent's node that calls the model, through the middleware that wraps it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Collection, Sequence
from types import SimpleNamespace
from typing import Any

from graphdbg.core import wording
from graphdbg.core.runtime.agents import texts
from graphdbg.core.runtime.agents.nodes import RunnableNode
from graphdbg.core.runtime.agents.requests import ModelRequest, ModelResponse, as_system_message
from graphdbg.core.runtime.agents.structured_output import (
    AutoStrategy,
    ProviderStrategy,
    ToolStrategy,
    strategy_for,
)
from graphdbg.core.runtime.agents.tool_calls import reply
from graphdbg.core.runtime.agents.wrappers import Wrapper
from graphdbg.core.runtime.building.actions import Action, is_runnable
from graphdbg.core.runtime.context import current_task
from graphdbg.core.runtime.messages import REMOVE_ALL_MESSAGES, library
from graphdbg.core.runtime.types import Command, Config, own

_Binding = tuple[Action, ToolStrategy | ProviderStrategy | None]


class ModelNode(RunnableNode):
    """The node that sends the conversation to the model and appends its reply."""

    name = "model"

    def __init__(
        self,
        model: Any,
        tools: list[Any],
        prompt: Any,
        response_format: Any,
        wrappers: Sequence[Wrapper],
        speaker: str | None,
    ) -> None:
        self.model, self.tools, self.wrappers, self.speaker = model, tools, wrappers, speaker
        self.system_message = as_system_message(prompt)
        self.strategy = strategy = strategy_for(response_format)
        by_tool = strategy.by_tool if isinstance(strategy, AutoStrategy) else strategy
        self.response_tools = by_tool.schemas if isinstance(by_tool, ToolStrategy) else {}
        """The tools by which the model can give a structured response, by name."""
        self.runnable_tools: Collection[str] | None = None
        """The tools that the agent can run. None if a wrapper may run any."""
        self.func = self.run
        self.only_async = _action(model).only_async or not all(w.function for w in wrappers)
        self._binding: _Binding | None = None

    async def run(self, state: Any, config: Config | None, is_async: bool) -> Any:
        messages = _with_malformed_calls_answered(state["messages"])
        repairs = len(messages) != len(state["messages"])
        request = ModelRequest(
            model=self.model,
            messages=messages,
            system_message=self.system_message,
            tools=list(self.tools),
            response_format=self.strategy,
            state=state,
            runtime=current_task("An agent's model").runtime if self.wrappers else None,
        )
        response, commands = await self._through(0, request, is_async)
        update: dict[str, Any] = {"messages": response.result}
        if repairs:
            clear = library().RemoveMessage(id=REMOVE_ALL_MESSAGES)
            update["messages"] = [clear, *messages, *response.result]
        if self.strategy or response.structured_response is not None:
            update["structured_response"] = response.structured_response
        if any(command.goto or command.resume or command.graph for command in commands):
            raise NotImplementedError(
                "A Command from `wrap_model_call` may only update the state. To choose what runs "
                "next, return `jump_to` from a hook."
            )
        return [Command(update=update), *commands] if commands else update

    async def _through(
        self, depth: int, request: ModelRequest, is_async: bool
    ) -> tuple[Any, list[Command[Any]]]:
        """The response, and the Commands that wrappers added to it, from the innermost out."""
        if depth == len(self.wrappers):
            return await self._call(request), []
        commands: list[Command[Any]] = []

        async def handler(inner: ModelRequest) -> Any:
            # Only those of the last attempt count.
            commands.clear()
            response, commands[:] = await self._through(depth + 1, inner, is_async)
            return response

        result = await self.wrappers[depth].call(request, handler, is_async)
        if hasattr(result, "model_response"):
            added = [own(result.command)] if result.command else []
            return result.model_response, commands + added
        if isinstance(result, library().BaseMessage):
            return ModelResponse([result]), commands
        if not hasattr(result, "result"):
            raise TypeError(
                f"`{self.wrappers[depth].name}` returned {result!r}. Return what its handler "
                "returns, a `ModelResponse` or an `AIMessage`."
            )
        return result, commands

    async def _call(self, request: ModelRequest) -> ModelResponse:
        action, strategy = binding = self._binding or self._bind(request)
        if not self.wrappers:
            # Nothing can change the request, so the tools are converted once.
            self._binding = binding
        system = [request.system_message] if request.system_message else []
        message = await action.run([*system, *request.messages], current_task("An agent's model"))
        if not isinstance(message, library().BaseMessage):
            [message] = library().convert_to_messages(
                [("ai", message) if isinstance(message, str) else message]
            )
        if self.speaker:
            message.name = self.speaker
        return strategy.read(message) if strategy else ModelResponse([message])

    def _bind(self, request: ModelRequest) -> _Binding:
        model, tools, settings = request.model, list(request.tools), dict(request.model_settings)
        self._check_tools(tools)
        strategy = strategy_for(request.response_format)
        if isinstance(strategy, AutoStrategy):
            strategy = strategy.choose(model, tools)
        if isinstance(strategy, ProviderStrategy):
            settings = strategy.to_model_kwargs() | settings | _provider_settings(model)
        elif strategy:
            if unknown := [name for name in strategy.schemas if name not in self.response_tools]:
                raise ValueError(
                    f"Middleware asks for a response as {wording.listing(unknown)}, which is not "
                    "in the `response_format` that the agent was made with."
                )
            tools += [each.tool for n, each in self.response_tools.items() if n in strategy.schemas]
            settings["tool_choice"] = "any"
        elif tools and request.tool_choice is not None:
            settings["tool_choice"] = request.tool_choice
        if (tools or strategy) and hasattr(model, "bind_tools"):
            model = model.bind_tools(tools, **settings)
        elif settings and hasattr(model, "bind"):
            model = model.bind(**settings)
        return _action(_unbound(model)), strategy

    def _check_tools(self, tools: Sequence[Any]) -> None:
        known = self.runnable_tools
        names = [tool.name for tool in tools if hasattr(tool, "name")]
        if known is not None and (unknown := [name for name in names if name not in known]):
            raise ValueError(
                f"Middleware offers the model {wording.listing(unknown)}, which the agent cannot "
                "run. Add it to the agent's `tools`, or run it in a `wrap_tool_call`."
            )


def _action(model: Any) -> Action:
    return Action(model if is_runnable(model) else getattr(model, "invoke", model))


def _unbound(model: Any) -> Any:
    """A quicker stand-in for a LangChain binding that adds only arguments, and so no config."""
    binding = getattr(sys.modules.get("langchain_core.runnables.base"), "RunnableBinding", None)
    if not (binding and isinstance(model, binding)) or model.config or model.config_factories:
        return model
    if (type(model).invoke, type(model).ainvoke) != (binding.invoke, binding.ainvoke):
        return model
    return SimpleNamespace(
        invoke=functools.partial(model.bound.invoke, **model.kwargs),
        ainvoke=functools.partial(model.bound.ainvoke, **model.kwargs),
    )


def _provider_settings(model: Any) -> dict[str, Any]:
    """OpenAI's Chat Completions take a response format only beside strict tools."""
    is_openai = any(cls.__name__ == "BaseChatOpenAI" for cls in type(model).__mro__)
    return {"strict": True} if is_openai and not getattr(model, "use_responses_api", None) else {}


def _with_malformed_calls_answered(messages: list[Any]) -> list[Any]:
    """Providers refuse a conversation in which a call that could not be parsed has no answer."""
    if not any(message.type == "ai" and _malformed(message) for message in messages):
        # Not a copy: in LangChain, what middleware appends to a request's stays in the state.
        return messages
    answered = {None, *(message.tool_call_id for message in messages if message.type == "tool")}
    repaired = []
    for message in messages:
        repaired.append(message)
        for call in _malformed(message):
            if call.get("id") not in answered:
                answered.add(call["id"])
                named = {"name": call.get("name") or "unknown", "id": call["id"]}
                repaired.append(reply(named, texts.MALFORMED_CALL.format(**named), "error"))
    return repaired


def _malformed(message: Any) -> Sequence[dict[str, Any]]:
    return getattr(message, "invalid_tool_calls", ())
