"""The reply or request that the user gives a call, made into what its client really uses."""

from __future__ import annotations

import json
import uuid
from typing import Any

from graphdbg.core.analysis.messages import items_of, parse_json
from graphdbg.core.analysis.model_requests import (
    offered_tools,
    read_reply,
    required_schema,
    required_tools,
)
from graphdbg.core.calls.errors import error_data
from graphdbg.core.calls.model_apis import APIS
from graphdbg.core.debuggee.editing.replace_at import replace
from graphdbg.core.debuggee.seed import revive
from graphdbg.core.errors import Refused
from graphdbg.core.events import CallEnded
from graphdbg.core.recording.calls import RecordedCall
from graphdbg.core.recording.failures import describe_failure
from graphdbg.core.values.capture import capture
from graphdbg.core.values.chat import is_live_message
from graphdbg.core.values.paths import Path
from graphdbg.core.values.text import to_json
from graphdbg.core.values.tree import first_flaw, kind_of

Json = dict[str, Any]

_WHOLE_REPLIES = ("choices", "output", "stop_reason")


def edited_end(call: RecordedCall, value: Any) -> CallEnded:
    """The end of a call that answers `value`, or that raises it if it is an exception."""
    start = call.start.event
    end = CallEnded(start.task, start.node, call.start.id, None, 0.0, source="edited")
    if call.end:
        end = end._replace(nearest=call.end.id, request=call.end.event.request)
    if isinstance(value, BaseException):
        if (data := error_data(value)) is None:
            raise Refused(f"A {type(value).__name__} cannot be raised in place of a reply.")
        return end._replace(failure=describe_failure(value), error=capture(data).value)
    reply = capture(_REPLY_MAKERS[start.kind](call, value)).value
    if flaw := first_flaw(reply):
        raise Refused(f"`reply{flaw[0]}` is {flaw[1]}, which cannot be kept in a recording.")
    return end._replace(reply=reply)


def edited_request(call: RecordedCall, path: Path, value: Any) -> Json:
    request: Json = replace(revive(call.request, "request"), ("request", *path), value)
    if call.start.event.api:  # How the reply comes is for the program to say.
        return {key: part for key, part in request.items() if not key.startswith("stream")}
    return request


def _tool_result(call: RecordedCall, value: Any) -> Any:
    if kind_of(call.reply) == "tuple" and call.reply.size == 2 and type(value) is str:
        return value, call.reply.get(1)  # Content, with its artifact.
    return value


def _documents(call: RecordedCall, value: Any) -> Any:
    if call.start.event.api:
        raise Refused("The vectors of an embedding cannot be given. Edit its `request` instead.")
    from langchain_core.documents import Document

    listed = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(each, str | Document) for each in listed):
        raise Refused("A retriever answers with a list of texts or of `Document`s.")
    found = [Document(page_content=each) if type(each) is str else each for each in listed]
    if not call.start.event.name.endswith(("_score", "_scores")):
        return found
    # Each takes the score of the one that was in its place, or else the last's.
    scores = [pair.get(1) for pair in items_of(call.reply)] or [1.0]
    return [(each, scores[min(at, len(scores) - 1)]) for at, each in enumerate(found)]


def _model_reply(call: RecordedCall, value: Any) -> Any:
    """The whole message is made anew, since providers keep copies of its parts."""
    api = APIS.get(call.start.event.api)
    if api and type(value) is dict and not value.keys().isdisjoint(_WHOLE_REPLIES):
        return value
    text, calls = _text_and_calls(call, value)
    if api:
        old = to_json(call.reply) if call.end and not call.end.event.failure else {}
        return api.saying({**old, "model": call.start.event.name}, text, calls)
    from langchain_core.messages import AIMessage

    # OpenAI's structured output reads this, and not the text.
    parsed = parse_json(text) if required_schema(call.request) else None
    extra = {} if parsed is None else {"parsed": parsed}
    # LangChain refuses a provider's stream that has no finish reason, and programs route by it.
    finish = {"finish_reason": "tool_calls" if calls else "stop"}
    if call.start.event.provider == "anthropic":
        finish = dict.fromkeys([*finish, "stop_reason"], "tool_use" if calls else "end_turn")
    return AIMessage(text, tool_calls=calls, additional_kwargs=extra, response_metadata=finish)


def _text_and_calls(call: RecordedCall, value: Any) -> tuple[str, list[Json]]:
    if is_live_message(value):
        value = {"content": read_reply(capture(value).value).text} | {
            "tool_calls": getattr(value, "tool_calls", [])
        }
    if type(value) is dict and value and value.keys() <= {"role", "content", "tool_calls"}:
        return str(value.get("content") or ""), list(map(_tool_call, value.get("tool_calls") or ()))
    data = parse_json(value) if type(value) is str else to_json(capture(value).value)
    # Structured output may be asked for as a call of a tool.
    if type(data) is dict and (forced := required_tools(call.request)):
        used = [use.name for use in read_reply(call.reply).tool_uses if use.name in forced]
        return "", [_tool_call({"name": (used or forced)[0], "args": data})]
    if value is None:
        tools = " or `{'tool_calls': [{'name': ..., 'args': {...}}]}`"
        raise Refused(f"Give the model's text{tools if offered_tools(call.request) else ''}.")
    return value if type(value) is str else json.dumps(data, ensure_ascii=False), []


def _tool_call(call: Any) -> Json:
    match call:
        case {"name": str(name)} if type(arguments := call.get("args", {})) is dict:
            id = call.get("id") or f"call_{uuid.uuid4().hex[:24]}"
            return {"name": name, "args": arguments, "id": id}
    raise Refused("Write each tool call as `{'name': 'search', 'args': {'query': 'tides'}}`.")


_REPLY_MAKERS = {"model": _model_reply, "tool": _tool_result, "retriever": _documents}
