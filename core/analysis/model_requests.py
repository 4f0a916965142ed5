"""The parts of a model call's request and reply, through LangChain or any provider's own API."""

from __future__ import annotations

from itertools import islice
from typing import Any

from graphdbg.core.analysis.messages import (
    MessageParts,
    fields_of,
    items_of,
    read_message,
    read_messages,
)
from graphdbg.core.events import Value
from graphdbg.core.values.tree import SEQUENCES, kind_of, text_of

_ANY_TOOL = ("any", "required")


def conversation_of(request: Value) -> Value:
    """The list of messages as it was sent, or the bare text that Responses takes for one."""
    fields = fields_of(request)
    return fields.get("messages", fields.get("input"))


def system_prompt_of(request: Value) -> Value:
    """Where an API takes it apart from the messages. Otherwise None."""
    fields = fields_of(request)
    return fields.get("system", fields.get("instructions"))


def request_messages(request: Value, limit: int | None = None) -> list[MessageParts]:
    """All that the model was given to read, in order. Texts end at `limit`."""
    first, sent = _system_message(request, limit), conversation_of(request)
    if kind_of(sent) not in SEQUENCES:
        return [*first, MessageParts("user", text_of(sent, limit))] if sent else first
    return [*first, *(parts for each in sent.flat() for parts in read_messages(each, limit))]


def request_ends(
    request: Value, limit: int, most: int, start: int = 0
) -> tuple[list[MessageParts], int, list[MessageParts]]:
    """From the message at `start`: the first, how many are left out, and the last `most`."""
    sent: Any = conversation_of(request)
    if kind_of(sent) not in SEQUENCES:
        return request_messages(request, limit), 0, []
    left_out = max(sent.size - start - 1 - most, 0)
    first, last = (
        [parts for each in said for parts in read_messages(each, limit)]
        for said in (islice(sent.flat(start), 1), sent.flat(start + 1 + left_out))
    )
    return first if start else [*_system_message(request, limit), *first], left_out, last


def _system_message(request: Value, limit: int | None) -> list[MessageParts]:
    system = system_prompt_of(request)
    blocks = [read_message(block, limit).text for block in items_of(system) or [system]]
    return [MessageParts("system", "\n".join(blocks)[:limit])] if any(blocks) else []


def read_reply(reply: Value, limit: int | None = None) -> MessageParts:
    """The answer as one message. Of several choices, the first."""
    fields = fields_of(reply)
    if choices := items_of(fields.get("choices")):
        return read_message(fields_of(choices[0]).get("message"), limit)
    if "output" not in fields:
        return read_message(next(iter(items_of(reply)), reply), limit)
    items = [read_message(item, limit) for item in items_of(fields["output"])]
    return MessageParts(
        "assistant",
        "\n".join(item.text for item in items if item.text)[:limit],
        reasoning="\n".join(item.reasoning for item in items if item.reasoning)[:limit],
        tool_uses=tuple(use for item in items for use in item.tool_uses),
    )


def offered_tools(request: Value) -> list[str]:
    """The names of the tools that the model may call."""
    fields = fields_of(request)
    return [_tool_name(tool) for tool in items_of(fields.get("tools") or fields.get("functions"))]


def required_tools(request: Value) -> list[str]:
    """The tools of which the model was told to call one. Empty if it was free to call none."""
    choice = fields_of(request).get("tool_choice")
    kind = text_of(fields_of(choice).get("type", choice))
    if choice is True or kind in _ANY_TOOL:
        return offered_tools(request)
    named = _tool_name(choice) if kind_of(choice) == "dict" else kind
    return [named] if named and named in offered_tools(request) else []


def required_schema(request: Value) -> str:
    """The name of the schema that the reply's text must follow, "JSON" for any, or else empty."""
    fields = fields_of(request)
    holder = fields_of(fields.get("text") or fields.get("output_config"))
    wanted = fields_of(fields.get("response_format") or holder.get("format"))
    if not wanted or wanted.get("type") == "text":
        return ""
    named = fields_of(wanted.get("json_schema")) or wanted
    schema = fields_of(named.get("schema")) or named
    return text_of(named.get("name") or schema.get("title")) or "JSON"


def _tool_name(tool: Value) -> str:
    fields = fields_of(tool)
    named = fields_of(fields.get("function") or fields.get("toolSpec")) or fields
    return text_of(named.get("name") or named.get("title") or fields.get("type") or tool)
