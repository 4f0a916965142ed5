"""Middleware: the program's own code around an agent's steps, and the decorators that make it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from graphdbg.core.runtime.building.actions import is_async, name_of
from graphdbg.core.runtime.chat_states import AgentState

Hook = Callable[..., Any]


class OmitFromSchema(NamedTuple):
    """The mark of a field that the agent's caller cannot set, is not given, or both."""

    input: bool = True
    output: bool = True


OmitFromInput = OmitFromSchema(output=False)
OmitFromOutput = OmitFromSchema(input=False)
PrivateStateAttr = OmitFromSchema()


class AgentMiddleware:
    """The base class of code that runs around an agent's steps.

    The hooks `before_agent`, `before_model`, `after_model` and `after_agent` take
    `(state, runtime)`, return an update or None, and become nodes. The wrappers `wrap_model_call`
    and `wrap_tool_call` take `(request, handler)`, and call the handler as often as they choose.
    The async form of each starts with "a". A subclass may also bring `tools` and a `state_schema`.
    """

    state_schema: Any = AgentState
    trace_policy = None
    transformers = ()

    @property
    def name(self) -> str:
        return type(self).__name__

    def __class_getitem__(cls, schemas: object) -> type[Self]:
        return cls

    def _skip(self, state: Any, runtime: Any) -> Any:
        """What `super()` finds."""

    async def _askip(self, state: Any, runtime: Any) -> Any:
        """What `super()` finds."""

    def wrap_model_call(self, request: Any, handler: Hook) -> Any:
        raise NotImplementedError

    wrap_tool_call = awrap_model_call = awrap_tool_call = wrap_model_call
    before_agent = before_model = after_model = after_agent = _skip
    abefore_agent = abefore_model = aafter_model = aafter_agent = _askip


def defined(middleware: object, method: str) -> Any:
    """The method, unless it is missing or a placeholder of this base class or of LangChain's."""
    found = getattr(middleware, method, None)
    return None if getattr(found, "__qualname__", "").startswith("AgentMiddleware.") else found


def middleware_name(middleware: object) -> str:
    return getattr(middleware, "name", type(middleware).__name__)


def hook_config(*, can_jump_to: Sequence[str] | None = None) -> Callable[[Hook], Hook]:
    """Let a hook return `"jump_to"` with one of these: "model", "tools" or "end"."""

    def declare(hook: Hook) -> Hook:
        if can_jump_to is not None:
            vars(hook)["__can_jump_to__"] = can_jump_to
        return hook

    return declare


def _decorator(method: str) -> Callable[..., Any]:
    def decorate(
        function: Hook | None = None,
        *,
        state_schema: Any = None,
        tools: Sequence[Any] | None = None,
        can_jump_to: Sequence[str] | None = None,
        name: str | None = None,
    ) -> Any:
        """Make middleware of a function, as the method of this decorator's name."""

        def build(function: Hook) -> Any:
            hook_config(can_jump_to=can_jump_to)(function)
            return _middleware(
                name or name_of(function),
                state_schema=state_schema or AgentState,
                tools=tools or [],
                **{"a" * is_async(function) + method: staticmethod(function)},
            )

        return build(function) if function else build

    return decorate


before_agent = _decorator("before_agent")
before_model = _decorator("before_model")
after_model = _decorator("after_model")
after_agent = _decorator("after_agent")
wrap_model_call = _decorator("wrap_model_call")
wrap_tool_call = _decorator("wrap_tool_call")


def dynamic_prompt(function: Hook | None = None) -> Any:
    """Make middleware of a function from a `ModelRequest` to the system prompt for it."""
    if function is None:
        return dynamic_prompt

    def wrap(request: Any, handler: Hook) -> Any:
        return handler(request.override(system_prompt=function(request)))

    async def awrap(request: Any, handler: Hook) -> Any:
        prompt = await function(request) if is_async(function) else function(request)
        return await handler(request.override(system_prompt=prompt))

    return _middleware(
        name_of(function),
        tools=[],
        wrap_model_call=None if is_async(function) else staticmethod(wrap),
        awrap_model_call=staticmethod(awrap),
    )


def _middleware(name: str, /, **members: Any) -> Any:
    return type(name, (AgentMiddleware,), members)()
