"""Chat messages for where langchain-core is not installed, under the names that it uses."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any


@dataclass
class BaseMessage:
    content: str | list[Any] = ""
    _: KW_ONLY
    type: str = field(default="", repr=False)
    id: str | None = None
    name: str | None = None
    additional_kwargs: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def text(self) -> str:
        blocks = [self.content] if isinstance(self.content, str) else self.content
        return "".join(b if isinstance(b, str) else b.get("text", "") for b in blocks)

    def pretty_print(self) -> None:
        print(f"[{self.type}] {self.text}")


class BaseMessageChunk(BaseMessage):
    """Only LangChain's models stream, so there are never any here."""


@dataclass(kw_only=True)
class HumanMessage(BaseMessage):
    type: str = field(default="human", repr=False)


@dataclass(kw_only=True)
class SystemMessage(BaseMessage):
    type: str = field(default="system", repr=False)


@dataclass(kw_only=True)
class AIMessage(BaseMessage):
    type: str = field(default="ai", repr=False)
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    """Each has a `name`, `args` and an `id`."""


@dataclass(kw_only=True)
class ToolMessage(BaseMessage):
    type: str = field(default="tool", repr=False)
    tool_call_id: str
    status: str = "success"


@dataclass(kw_only=True)
class RemoveMessage(BaseMessage):
    """Deletes the message that has its `id`."""

    type: str = field(default="remove", repr=False)

    def __post_init__(self) -> None:
        # LangChain's takes the id as its first argument.
        self.id, self.content = self.id or str(self.content), ""


AnyMessage = HumanMessage | SystemMessage | AIMessage | ToolMessage

_ROLES: dict[str, type[BaseMessage]] = {
    "human": HumanMessage,
    "user": HumanMessage,
    "ai": AIMessage,
    "assistant": AIMessage,
    "system": SystemMessage,
    "developer": SystemMessage,
    "tool": ToolMessage,
    "remove": RemoveMessage,
}


def convert_to_messages(items: Iterable[Any]) -> list[BaseMessage]:
    return [_convert(item) for item in items]


def message_chunk_to_message(message: BaseMessage) -> BaseMessage:
    return message


def _convert(item: Any) -> BaseMessage:
    match item:
        case BaseMessage():
            return item
        case str():
            return HumanMessage(item)
        case [str(role), content]:
            return _build(role, content, {})
        case {"role": str(role), "content": content, **rest}:
            return _build(role, content, rest)
        case {"type": str(role), "content": content, **rest}:
            return _build(role, content, rest)
    raise ValueError(
        f"{item!r} is not a message. Give a string, a (role, content) pair, or a dict with a "
        "`role` and a `content`."
    )


def _build(role: str, content: Any, rest: dict[Any, Any]) -> BaseMessage:
    if role not in _ROLES:
        raise ValueError(f"{role!r} is not a role of a message. Use one of {', '.join(_ROLES)}.")
    cls = _ROLES[role]
    known = {f.name: rest.pop(f.name) for f in fields(cls) if f.name in rest}
    if "tool_calls" in known:
        known["tool_calls"] = [_tool_call(call) for call in known["tool_calls"] or ()]
    known["additional_kwargs"] = {**known.get("additional_kwargs", {}), **rest}
    return cls(content or "", **known)


def _tool_call(call: dict[str, Any]) -> dict[str, Any]:
    if function := call.get("function"):
        args = function["arguments"]
        args = json.loads(args) if isinstance(args, str) else args
        return {"name": function["name"], "args": args, "id": call["id"], "type": "tool_call"}
    return call
