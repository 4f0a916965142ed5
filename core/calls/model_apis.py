"""The HTTP APIs of OpenAI and Anthropic: their usage, and their streams as whole replies and back.

A streamed reply is kept as the whole one that it adds up to, with the sizes of its pieces of text.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from graphdbg.core.events import Usage

Json = dict[str, Any]
Cut = Callable[[str], list[str]]


class ModelApi(NamedTuple):
    """One provider's way to ask a model."""

    name: str
    provider: str
    usage: Callable[[Json], Usage]
    finish: Callable[[Json], Any]
    join: Callable[[list[Json]], tuple[Json, list[str]]]
    """The whole reply that a stream's events add up to, and its pieces of text."""
    split: Callable[[Json, Cut], Iterator[Json]]
    saying: Callable[[Json, str, list[Json]], Json]
    """The reply with other text and tool calls, each a dict of `id`, `name` and `args`."""


def api_at(path: str) -> ModelApi | None:
    return next((api for name, api in APIS.items() if path.endswith(f"/{name}")), None)


def parse_events(body: bytes) -> list[Json]:
    """The whole events of a stream, which may have been left at any byte."""
    lines = body.split(b"\n")[:-1]
    data = [line[5:].strip() for line in lines if line.startswith(b"data:")]
    return [json.loads(each) for each in data if each != b"[DONE]"]


def spell_events(api: ModelApi, reply: Json, sizes: Sequence[int]) -> Iterator[bytes]:
    cuts, offset = list(accumulate(sizes)), 0

    def cut(text: str) -> list[str]:
        nonlocal offset
        inside = [at - offset for at in cuts if 0 < at - offset < len(text)]
        offset += len(text)
        return [text[start:end] for start, end in pairwise([0, *inside, len(text)]) if text]

    for event in api.split(reply, cut):
        head = f"event: {event['type']}\n" if "type" in event else ""
        yield f"{head}data: {json.dumps(event)}\n\n".encode()
    if api is CHAT:
        yield b"data: [DONE]\n\n"


_REPEATED = ("role", "id", "type", "finish_reason", "native_finish_reason")
"""A stream may say these again, whole."""


def _add(whole: Json, delta: Json) -> None:
    for key, part in delta.items():
        if type(part) is dict and type(whole.get(key)) is dict:
            _add(whole[key], part)
        elif type(part) in (str, list) and key not in _REPEATED and whole.get(key):
            whole[key] += part
        elif part is not None or key not in whole:
            whole[key] = part


# Chat completions


def _chat_usage(usage: Json) -> Usage:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    thought = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    return Usage(usage["prompt_tokens"], usage["completion_tokens"], cached, 0, thought)


def _chat_join(events: list[Json]) -> tuple[Json, list[str]]:
    whole: Json = {}
    choices: dict[int, Json] = {}
    texts = []
    for event in events:
        whole |= {key: part for key, part in event.items() if part is not None}
        for piece in event.get("choices") or ():
            choice = choices.setdefault(piece["index"], {"message": {}})
            delta = dict(piece.pop("delta", None) or {})
            for call in delta.pop("tool_calls", None) or ():
                calls, index = choice["message"].setdefault("tool_calls", []), call.pop("index", 0)
                calls += [{} for _ in range(len(calls), index + 1)]
                _add(calls[index], call)
            _add(choice, {**piece, "message": delta})
            texts.append(delta.get("content") or "")
    return {**whole, "object": "chat.completion", "choices": list(choices.values())}, texts


def _chat_split(reply: Json, cut: Cut) -> Iterator[Json]:
    head = {key: part for key, part in reply.items() if key not in ("choices", "usage")}
    head["object"] = "chat.completion.chunk"
    for choice in reply["choices"]:
        message = dict(choice["message"])
        text, calls = message.get("content"), message.pop("tool_calls", None) or ()
        deltas = [{**message, "content": text and ""}, *({"content": p} for p in cut(text or ""))]
        deltas += [{"tool_calls": [{**call, "index": at}]} for at, call in enumerate(calls)]
        for delta in deltas:
            piece = {"index": choice["index"], "delta": delta, "finish_reason": None}
            yield {**head, "choices": [piece]}
        ending = {key: part for key, part in choice.items() if key != "message"}
        yield {**head, "choices": [{**ending, "delta": {}}]}
    if reply.get("usage"):
        yield {**head, "choices": [], "usage": reply["usage"]}


def _chat_saying(reply: Json, text: str, calls: list[Json]) -> Json:
    message: Json = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": json.dumps(call["args"])},
            }
            for call in calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {"id": "edited", "object": "chat.completion", "created": 0, **reply, "choices": [choice]}


CHAT = ModelApi(
    "chat/completions",
    "openai",
    _chat_usage,
    lambda reply: reply["choices"] and reply["choices"][0].get("finish_reason"),
    _chat_join,
    _chat_split,
    _chat_saying,
)


# Responses


def _responses_usage(usage: Json) -> Usage:
    cached = (usage.get("input_tokens_details") or {}).get("cached_tokens") or 0
    thought = (usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0
    return Usage(usage["input_tokens"], usage["output_tokens"], cached, 0, thought)


def _responses_finish(reply: Json) -> Any:
    if reply.get("status") in ("in_progress", "queued"):
        return None
    return (reply.get("incomplete_details") or {}).get("reason") or reply.get("status")


def _responses_join(events: list[Json]) -> tuple[Json, list[str]]:
    whole = [event["response"] for event in events if "response" in event][-1]
    texts = [event["delta"] for event in events if event["type"] == "response.output_text.delta"]
    if not whole.get("output"):
        whole["output"] = _responses_saying({}, "".join(texts), [])["output"]
    return whole, texts


def _responses_split(reply: Json, cut: Cut) -> Iterator[Json]:
    for number, (kind, fields) in enumerate(_responses_events(reply, cut)):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _responses_events(reply: Json, cut: Cut) -> Iterator[tuple[str, Json]]:
    begun: Json = {"response": {**reply, "status": "in_progress", "output": [], "usage": None}}
    yield from (("created", begun), ("in_progress", begun))
    for index, item in enumerate(reply["output"]):
        at = {"output_index": index, "item_id": item.get("id")}
        empty = {key: type(item[key])() for key in ("content", "arguments") if item.get(key)}
        yield "output_item.added", {"output_index": index, "item": {**item, **empty}}
        if item["type"] == "function_call":
            yield "function_call_arguments.delta", {**at, "delta": item["arguments"]}
            yield "function_call_arguments.done", {**at, "arguments": item["arguments"]}
        for inner, part in enumerate(item["content"] if item["type"] == "message" else ()):
            here = {**at, "content_index": inner}
            is_text = part["type"] == "output_text"
            yield "content_part.added", {**here, "part": {**part, "text": ""} if is_text else part}
            if is_text:
                for piece in cut(part["text"]):
                    yield "output_text.delta", {**here, "delta": piece, "logprobs": []}
                yield "output_text.done", {**here, "text": part["text"], "logprobs": []}
            yield "content_part.done", {**here, "part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    if _responses_finish(reply):
        yield reply["status"], {"response": reply}


def _responses_saying(reply: Json, text: str, calls: list[Json]) -> Json:
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"type": "message", "id": "msg_edited", "role": "assistant", "content": [part]}
    output: list[Json] = [{**message, "status": "completed"}] if text or not calls else []
    output += [
        {
            "type": "function_call",
            "call_id": call["id"],
            "name": call["name"],
            "arguments": json.dumps(call["args"]),
        }
        for call in calls
    ]
    ending = {"status": "completed", "incomplete_details": None, "output": output}
    return {"id": "resp_edited", "object": "response", "created_at": 0, **reply, **ending}


RESPONSES = ModelApi(
    "responses",
    "openai",
    _responses_usage,
    _responses_finish,
    _responses_join,
    _responses_split,
    _responses_saying,
)


# Anthropic's messages


def _messages_usage(usage: Json) -> Usage:
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    return Usage(usage["input_tokens"] + read + written, usage["output_tokens"], read, written)


def _messages_join(events: list[Json]) -> tuple[Json, list[str]]:
    whole, texts = events[0]["message"], []
    for event in events:
        delta = event.get("delta") or {}
        if event["type"] == "content_block_start":
            whole["content"].append(event["content_block"])
        elif event["type"] == "content_block_delta":
            cited = {"citations": [delta.pop("citation")]} if "citation" in delta else {}
            del delta["type"]
            _add(whole["content"][event["index"]], delta | cited)
            texts.append(delta.get("text") or "")
        elif event["type"] == "content_block_stop":
            block = whole["content"][event["index"]]
            if given := block.pop("partial_json", None):
                block["input"] = json.loads(given)
        elif event["type"] == "message_delta":
            _add(whole, {**delta, "usage": event.get("usage")})
    return whole, texts


def _messages_split(reply: Json, cut: Cut) -> Iterator[Json]:
    usage = reply.get("usage") or {"input_tokens": 0, "output_tokens": 0}
    begun: Json = {
        **reply,
        "content": [],
        "stop_reason": None,
        "usage": {**usage, "output_tokens": 0},
    }
    yield {"type": "message_start", "message": begun}
    for index, block in enumerate(reply["content"]):
        deltas: list[Json] = []
        if block["type"] == "text":
            deltas = [{"type": "text_delta", "text": piece} for piece in cut(block["text"])]
            block = {**block, "text": ""}
        elif block["type"] == "thinking":
            deltas = [{"type": "thinking_delta", "thinking": block["thinking"]}]
            block = {**block, "thinking": ""}
        elif "input" in block:
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
            block = {**block, "input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {key: reply.get(key) for key in ("stop_reason", "stop_sequence")}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _messages_saying(reply: Json, text: str, calls: list[Json]) -> Json:
    content: list[Json] = [{"type": "text", "text": text}] if text or not calls else []
    content += [
        {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["args"]}
        for call in calls
    ]
    base = {"id": "msg_edited", "type": "message", "role": "assistant"}
    base |= {"usage": {"input_tokens": 0, "output_tokens": 0}}  # type: ignore[dict-item]
    return {**base, **reply, "content": content, "stop_reason": "tool_use" if calls else "end_turn"}


MESSAGES = ModelApi(
    "messages",
    "anthropic",
    _messages_usage,
    lambda reply: reply.get("stop_reason"),
    _messages_join,
    _messages_split,
    _messages_saying,
)

APIS = {api.name: api for api in (CHAT, RESPONSES, MESSAGES)}
