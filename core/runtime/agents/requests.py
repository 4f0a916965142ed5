"""What middleware that wraps a model call or a tool call is given, and what it gives back."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from graphdbg.core.runtime.messages import library
from graphdbg.core.runtime.types import Command


class _Subscriptable:
    def __class_getitem__(cls, schemas: object) -> type[Self]:
        return cls


@dataclass(init=False)
class ModelRequest(_Subscriptable):
    """A call of the model that is about to be made. `messages` leaves out the system message."""

    model: Any
    messages: list[Any]
    system_message: Any
    tool_choice: Any
    tools: list[Any]
    response_format: Any
    state: Any
    runtime: Any
    model_settings: dict[str, Any]

    def __init__(
        self,
        *,
        model: Any,
        messages: list[Any],
        system_message: Any = None,
        system_prompt: Any = None,
        tool_choice: Any = None,
        tools: list[Any] | None = None,
        response_format: Any = None,
        state: Any = None,
        runtime: Any = None,
        model_settings: dict[str, Any] | None = None,
    ) -> None:
        if system_prompt is not None and system_message is not None:
            raise ValueError("Give `system_prompt` or `system_message`, not both.")
        self.model, self.messages, self.runtime = model, messages, runtime
        self.system_message = system_message or as_system_message(system_prompt)
        self.tools, self.tool_choice = tools or [], tool_choice
        self.response_format, self.model_settings = response_format, model_settings or {}
        self.state = {"messages": []} if state is None else state

    @property
    def system_prompt(self) -> str | None:
        return None if self.system_message is None else str(self.system_message.text)

    @system_prompt.setter
    def system_prompt(self, prompt: Any) -> None:
        self.system_message = as_system_message(prompt)

    def override(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        if "system_prompt" in changes:
            changes.setdefault("system_message", None)
        return dataclasses.replace(self, **changes)


@dataclass
class ModelResponse(_Subscriptable):
    """The model's reply, followed by any messages that acknowledge a structured response."""

    result: list[Any]
    structured_response: Any = None


@dataclass
class ExtendedModelResponse(_Subscriptable):
    """A model's response, and a `Command` whose update is applied after it."""

    model_response: ModelResponse
    command: Command[Any] | None = None


@dataclass
class ToolCallRequest:
    """A call of a tool that is about to be made. `tool` is None if none has the call's name."""

    tool_call: dict[str, Any]
    tool: Any
    state: Any
    runtime: Any

    def override(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        runtime = changes.get("runtime", self.runtime)
        if "state" in changes and dataclasses.is_dataclass(runtime):
            changes["runtime"] = dataclasses.replace(runtime, state=changes["state"])  # type: ignore[type-var]
        return dataclasses.replace(self, **changes)


ModelCallResult = Any
"""A `ModelResponse`, an `ExtendedModelResponse` or an `AIMessage`."""
ToolCallWrapper = Callable[[ToolCallRequest, Callable[[ToolCallRequest], Any]], Any]
ToolCallWithContext = dict[str, Any]


def as_system_message(prompt: Any) -> Any:
    return library().SystemMessage(prompt) if isinstance(prompt, str | list) else prompt
