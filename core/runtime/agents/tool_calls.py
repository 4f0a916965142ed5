"""Running one call of a tool: its arguments, its errors and the form of its result."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import json
import sys
from collections.abc import Callable
from types import UnionType
from typing import TYPE_CHECKING, Any, Union, get_args, get_origin, get_type_hints

from graphdbg.core.runtime.agents import texts
from graphdbg.core.runtime.agents.tool_arguments import injections_of
from graphdbg.core.runtime.building.actions import is_async, is_runnable, name_of
from graphdbg.core.runtime.errors import UnsupportedError
from graphdbg.core.runtime.messages import REMOVE_ALL_MESSAGES, has_langchain, library
from graphdbg.core.runtime.types import Command, Config, Send, own
from graphdbg.core.versions import signature_of

if TYPE_CHECKING:
    from graphdbg.core.runtime.agents.tool_types import ToolInvocationError

ToolCall = dict[str, Any]


class FunctionTool:
    """A function as a tool, for where LangChain is not installed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name, self.description = name_of(function), inspect.getdoc(function) or ""
        self.func = None if is_async(function) else function
        self.coroutine = function if is_async(function) else None
        self._signature = signature_of(function)

    def invoke(self, call: ToolCall, config: Any = None) -> Any:
        if self.func is None:
            raise TypeError(f"`{self.name}` is async, so call the graph with `ainvoke`.")
        return self.func(**self._checked(call))

    async def ainvoke(self, call: ToolCall, config: Any = None) -> Any:
        if self.coroutine:
            return await self.coroutine(**self._checked(call))
        from asyncio import to_thread

        return await to_thread(self.invoke, call)

    def _checked(self, call: ToolCall) -> Any:
        try:
            self._signature.bind(**call["args"])
        except TypeError as error:
            raise _MisfitError(error) from None
        return call["args"]


class _MisfitError(TypeError):
    """The arguments of a call do not fit a function's signature."""


class PreparedTool:
    """A tool, with all that can be worked out about it before it is called."""

    def __init__(self, tool: Any) -> None:
        if not is_runnable(tool):
            tool = _from_function(tool)
        self.tool = tool
        self.injections = injections_of(tool)
        self.only_async = getattr(tool, "func", tool) is None
        if has_langchain():
            _let_commands_through()

    async def run(self, call: ToolCall, arguments: Any, config: Config, is_async: bool) -> Any:
        """A `ToolMessage`, a `Command` or a list of those."""
        whole = {**call, "args": arguments, "type": "tool_call"}
        try:
            if is_async:
                result = await self.tool.ainvoke(whole, config)
            else:
                result = self.tool.invoke(whole, config)
        except _MisfitError as error:
            raise _invocation_error()(call["name"], error, call["args"]) from error
        except ValueError as error:
            if not isinstance(error, getattr(sys.modules.get("pydantic"), "ValidationError", ())):
                raise
            mistakes = self._mistakes(error)
            raise _invocation_error()(call["name"], error, call["args"], mistakes) from error
        if isinstance(result, library().ToolMessage):
            result.content = _as_content(result.content)
            return result
        parts = own(result if type(result) is list else [result])
        if parts and all(isinstance(part, Command | library().ToolMessage) for part in parts):
            return parts if type(result) is list else parts[0]
        return reply(call, _as_content(result), "success")

    def _mistakes(self, error: Any) -> list[Any]:
        """Only in the arguments that the model chose: it must not be shown the others."""
        found = [e for e in error.errors() if e["loc"] and e["loc"][0] not in self.injections]
        for each in found:
            if isinstance(given := each.get("input"), dict):
                each["input"] = {k: v for k, v in given.items() if k not in self.injections}
        return found


def _as_content(result: Any) -> Any:
    """Text and lists of content blocks stay as they are, and the rest becomes JSON."""
    if isinstance(result, str):
        return result
    if isinstance(result, list):
        kinds = getattr(
            sys.modules.get("langchain_core.tools.base"), "TOOL_MESSAGE_BLOCK_TYPES", ()
        )
        if kinds and all(isinstance(part, dict) and part.get("type") in kinds for part in result):
            return result
    return json.dumps(result, ensure_ascii=False, default=str)


def reply(call: ToolCall, content: Any, status: str) -> Any:
    return library().ToolMessage(content, name=call["name"], tool_call_id=call["id"], status=status)


def check_commands(result: Any, call: ToolCall, messages_key: str | None) -> None:
    """Raise if a tool's Commands leave its call without an answer, which providers refuse.

    `messages_key` is None if the state is a list of messages.
    """
    answers = 0
    for part in result if type(result) is list else [result]:
        if not isinstance(part, Command):
            answers += part.tool_call_id == call["id"]
            continue
        update = part.update
        if isinstance(update, dict if messages_key is None else list):
            wanted = "a list of messages" if messages_key is None else "a dict"
            raise ValueError(f"The update from the tool `{call['name']}` must be {wanted}.")
        written = update.get(messages_key, []) if isinstance(update, dict) else update
        messages = library().convert_to_messages(written) if isinstance(written, list) else ()
        for message in messages:
            if message.type == "tool" and message.tool_call_id == call["id"]:
                message.name = call["name"]
                answers += 1
        clears = [message.id for message in messages] == [REMOVE_ALL_MESSAGES]
        if part is result and (answers or clears or part.graph or not isinstance(written, list)):
            return
    if answers != 1:
        raise ValueError(
            f"The tool `{call['name']}` gave {answers} answers to its call, and must give one. Put "
            "`ToolMessage(text, tool_call_id=runtime.tool_call_id)` in the Command's messages."
        )


def as_updates(results: list[Any], messages_key: str | None) -> Any:
    """What a node returns for the results of its calls."""
    parts = [part for result in results for part in (result if type(result) is list else [result])]
    if not any(isinstance(part, Command) for part in parts):
        return parts if messages_key is None else {messages_key: parts}
    updates: list[Any] = []
    sends: list[Any] | None = None
    for part in parts:
        if not isinstance(part, Command):
            updates.append([part] if messages_key is None else {messages_key: [part]})
        elif _sends_to_parent(part):
            # The first Command for the parent ends the graph, so it must carry them all.
            sends = [*(sends or ()), *part.goto]  # type: ignore[misc]
        else:
            updates.append(part)
    return updates if sends is None else [*updates, Command(graph=Command.PARENT, goto=sends)]


@dataclasses.dataclass
class ErrorPolicy:
    """What `handle_tool_errors` says to tell the model, and of which exceptions."""

    handling: Any

    def __post_init__(self) -> None:
        self.classes: Any = Exception
        if isinstance(self.handling, type | tuple):
            self.classes = self.handling
        elif callable(self.handling):
            self.classes = _annotated_errors(self.handling)

    def text(self, error: Exception) -> Any:
        """None if it is to be raised, whatever its class."""
        if isinstance(error, UnsupportedError):
            # The advice is for the programmer, and the model cannot act on it.
            return None
        if self.handling is None:
            return error.message if isinstance(error, _invocation_error()) else None
        if not self.handling or isinstance(self.handling, str):
            return self.handling or None
        if isinstance(self.handling, bool | type | tuple):
            return texts.ERROR.format(error=repr(error))
        return self.handling(error)


def _invocation_error() -> type[ToolInvocationError]:
    from graphdbg.core.runtime.agents.tool_types import ToolInvocationError

    return ToolInvocationError


def _annotated_errors(handler: Callable[..., Any]) -> tuple[type, ...]:
    first = next(iter(signature_of(handler).parameters), "")
    hint = (
        get_type_hints(handler).get(first, Exception) if inspect.isroutine(handler) else Exception
    )
    classes = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if not all(isinstance(cls, type) and issubclass(cls, Exception) for cls in classes):
        raise ValueError(f"`{name_of(handler)}` must take an exception, not {hint}.")
    return classes


def _sends_to_parent(command: Command[Any]) -> bool:
    is_list = command.graph == Command.PARENT and isinstance(command.goto, list)
    return is_list and all(isinstance(target, Send) for target in command.goto)  # type: ignore[union-attr]


def _from_function(function: Any) -> Any:
    """Where LangChain is installed, it converts the arguments to their annotated types."""
    if not has_langchain():
        return FunctionTool(function)
    from langchain_core.tools import tool

    return tool(function, description=None if function.__doc__ else name_of(function))


@functools.cache
def _let_commands_through() -> None:
    """LangChain turns a tool's result into text unless it is of this class, which has no members.

    `Command` cannot extend it from the start, because LangChain is slow to import.
    """
    from langchain_core.messages.tool import ToolOutputMixin

    Command.__bases__ += (ToolOutputMixin,)
