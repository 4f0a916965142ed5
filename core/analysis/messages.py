"""What a chat message says, whichever library or provider shaped it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from graphdbg.core.events import Value
from graphdbg.core.values.capture import capture
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import SEQUENCES, Box, kind_of, text_of

_MOST_PARTS = 256
_ROLES = {
    **dict.fromkeys(["human", "HumanMessageChunk"], "user"),
    **dict.fromkeys(["ai", "AIMessageChunk", "function_call", "reasoning"], "assistant"),
    **dict.fromkeys(["tool_result", "function_call_output"], "tool"),
    "developer": "system",
}
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")
_THINKING_BLOCKS = ("thinking", "reasoning", "redacted_thinking")
_MEDIA = {"image_url": "image", "input_image": "image", "input_audio": "audio"}
_MEDIA |= {kind: kind for kind in ("image", "audio", "video", "file", "document")}
_MEDIA["input_file"] = "file"
_AT_LIMIT, _FILTERED = "cut short at the token limit", "stopped by the content filter"
_STOPPED_EARLY = {
    **dict.fromkeys(["length", "max_tokens", "max_output_tokens", "model_length"], _AT_LIMIT),
    **dict.fromkeys(["content_filter", "content_filtered", "guardrail_intervened"], _FILTERED),
    **dict.fromkeys(["safety", "recitation", "blocklist", "prohibited_content", "spii"], _FILTERED),
    "model_context_window_exceeded": "cut short at the model's context limit",
    "malformed_function_call": "ended by a malformed tool call",
    "refusal": "refused by the model",
}
_NOT_JSON = "its arguments are not valid JSON"


class ToolUse(NamedTuple):
    """A model's request to call a tool."""

    id: str
    name: str
    args: Value
    error: str = ""
    """Why it could not be parsed. Then `args` is the text as the model wrote it."""

    def arguments(self, limit: int = 200) -> str:
        """As they would be written between the brackets of a call."""
        if kind_of(self.args) != "dict":
            return text_of(self.args, limit)
        pairs = islice(self.args.members(), _MOST_PARTS)
        return ", ".join(f"{text_of(key)}={brief(value, limit)}" for key, value in pairs)


class Passage(NamedTuple):
    """A retrieved document."""

    source: str
    text: str


class MessageParts(NamedTuple):
    """A message, taken apart for reading."""

    role: str
    text: str = ""
    name: str = ""
    id: str = ""
    reasoning: str = ""
    attachments: tuple[str, ...] = ()
    """A few words for each image, sound or file."""
    tool_uses: tuple[ToolUse, ...] = ()
    answers: str = ""
    """For a tool's result, the id of the call."""
    failed: bool = False
    documents: tuple[Passage, ...] = ()
    warning: str = ""
    """Why the reply is not whole."""
    tokens: tuple[int, int] | None = None


def fields_of(value: Value) -> dict[Any, Value]:
    """The members of a dict or a record, by name. Empty for any other value."""
    if type(value) is not Box or not value.size:
        return {}
    if (shape := value.shape).fields:
        return dict(zip(shape.fields, value.parts, strict=False))
    return dict(value.members()) if shape.kind == "dict" else {}


def items_of(value: Value) -> list[Value]:
    """The first items of a sequence. Empty for any other value."""
    is_filled = type(value) is Box and value.size and value.shape.kind in SEQUENCES
    return list(islice(value.flat(), _MOST_PARTS)) if is_filled else []


def is_text(value: Value) -> bool:
    """A subclass of str counts: a message's `text` is one."""
    return kind_of(value.parts[0] if kind_of(value) == "scalar" else value) == "str"


def role_of(message: Value) -> str:
    return _role(_message_fields(message))


def read_message(message: Value, limit: int | None = None) -> MessageParts:
    """It may be an object, a dict, a (role, content) pair or bare text. Texts end at `limit`."""
    return _read(_message_fields(message), limit)


def read_messages(message: Value, limit: int | None = None) -> list[MessageParts]:
    """As `read_message`, but each tool result that it holds as a block is a message of its own."""
    fields = _message_fields(message)
    blocks = [fields_of(block) for block in items_of(fields.get("content"))]
    results = [block for block in blocks if block.get("type") == "tool_result"]
    if not results:
        return [_read(fields, limit)]
    rest = [_read(fields, limit, "tool_result")] if len(results) < len(blocks) else []
    parts = [_read(block, limit) for block in results]
    return [*parts, *rest] if blocks[0] is results[0] else [*rest, *parts]


def tool_uses_of(message: Value) -> Iterator[ToolUse]:
    return _tool_uses(_message_fields(message))


def read_tool_use(call: Value) -> ToolUse:
    return _tool_use(fields_of(call))


def passage_of(value: Value, limit: int | None = None) -> Passage | None:
    """None unless it is a LangChain `Document`, or a dict like one."""
    fields = fields_of(value)
    if kind_of(text := fields.get("page_content")) != "str":
        return None
    source = _first(fields_of(fields.get("metadata")), "source", "title", "url")
    return Passage(text_of(source, 200) or text_of(fields.get("id")), text_of(text, limit))


def passages_in(value: Value, limit: int | None = None) -> list[Passage]:
    return [passage for each in items_of(value) if (passage := passage_of(each, limit))]


def parse_json(text: str) -> Any:
    """The object or array that a text spells, or None."""
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def stopped_early(finish_reason: str) -> str:
    """Why a reply with this finish reason is not whole. Empty if it is."""
    return _STOPPED_EARLY.get(finish_reason.lower(), "")


def _message_fields(message: Value) -> dict[Any, Value]:
    if kind_of(message) in SEQUENCES and message.size == 2:
        return dict(zip(("role", "content"), message.flat(), strict=True))
    fields = fields_of(message)
    if fields.get("type") in ("function_call", "reasoning"):
        # An item of OpenAI's Responses is like a message of one block.
        return {"type": fields["type"], "content": message}
    is_message = not fields.keys().isdisjoint(("content", "role", "call_id", "tool_use_id"))
    return fields if is_message else {"content": message}


def _role(fields: dict[Any, Value]) -> str:
    role = text_of(_first(fields, "role", "type")) or "message"
    return _ROLES.get(role, role)


def _blocks(fields: dict[Any, Value]) -> list[Value]:
    content = _first(fields, "content", "output")
    return items_of(content) if kind_of(content) in SEQUENCES else [content]


def _read(fields: dict[Any, Value], limit: int | None, left_out: str = "") -> MessageParts:
    extra = fields_of(fields.get("additional_kwargs")) or fields
    texts, thoughts, attachments = [], [text_of(extra.get("reasoning_content"))], []
    for value in _blocks(fields):
        if value is None or is_text(value):
            texts.append(text_of(value, limit))
            continue
        block = fields_of(value)
        kind = text_of(block.get("type"))
        if kind in _THINKING_BLOCKS:
            summary = [_text(each, "text") for each in items_of(block.get("summary"))]
            thoughts.append(text_of(block.get(kind)) or "\n".join(summary) or "(hidden)")
        elif kind in _MEDIA:
            attachments.append(_attachment(_MEDIA[kind], value))
        elif kind not in _CALL_BLOCKS and not (kind and kind == left_out):
            text = _first(block, "text", "content", "refusal")
            texts.append(text_of(text, limit) if is_text(text) else brief(value, 120))
    texts.append(text_of(extra.get("refusal")))
    usage = fields_of(fields.get("usage_metadata"))
    used = usage.get("input_tokens"), usage.get("output_tokens")
    return MessageParts(
        _role(fields),
        "\n".join(filter(None, texts))[:limit],
        text_of(fields.get("name")),
        text_of(fields.get("id")),
        "\n".join(filter(None, thoughts))[:limit],
        tuple(attachments),
        tuple(_tool_uses(fields)),
        text_of(_first(fields, "tool_call_id", "tool_use_id", "call_id")),
        fields.get("status") == "error" or fields.get("is_error") is True,
        tuple(passages_in(fields.get("artifact"), limit)),
        _warning(fields_of(fields.get("response_metadata"))),
        (used[0], used[1]) if type(used[0]) is int and type(used[1]) is int else None,
    )


def _tool_uses(fields: dict[Any, Value]) -> Iterator[ToolUse]:
    yield from map(read_tool_use, listed := items_of(fields.get("tool_calls")))
    for call in (invalid := items_of(fields.get("invalid_tool_calls"))):
        reason = _text(call, "error").strip().partition("\n")[0]
        yield read_tool_use(call)._replace(error=reason or _NOT_JSON)
    # LangChain lists a message's calls, and may keep them as blocks too.
    for block in () if listed or invalid else map(fields_of, _blocks(fields)):
        if block.get("type") in _CALL_BLOCKS:
            yield _tool_use(block)


def _tool_use(call: dict[Any, Value]) -> ToolUse:
    id, function = text_of(_first(call, "call_id", "id")), fields_of(call.get("function")) or call
    name, spelled = text_of(function.get("name")), function.get("arguments")
    if kind_of(spelled) != "str":
        return ToolUse(id, name, _first(function, "args", "input", "arguments"))
    if (parsed := parse_json(text_of(spelled).strip() or "{}")) is None:
        return ToolUse(id, name, spelled, _NOT_JSON)
    return ToolUse(id, name, capture(parsed).value)


def _warning(metadata: dict[Any, Value]) -> str:
    if not metadata:
        return ""
    reason = text_of(_first(metadata, "finish_reason", "stop_reason", "stopReason", "done_reason"))
    return stopped_early(reason or _text(metadata.get("incomplete_details"), "reason"))


def _attachment(kind: str, block: Value) -> str:
    places = [["image_url", "url"], ["image_url"], ["url"], ["source", "url"], ["filename"]]
    places += [["mime_type"], ["source", "media_type"], ["file", "filename"]]
    about = next(filter(None, (_text(block, *place, limit=100) for place in places)), "")
    inline = about.removeprefix("data:").partition(";")[0] if about.startswith("data:") else ""
    return f"{kind} {inline or about}".strip()


def _text(value: Value, *path: str, limit: int | None = None) -> str:
    for name in path:
        value = fields_of(value).get(name)
    return text_of(value, limit)


def _first(fields: dict[Any, Value], *names: str) -> Value:
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None
