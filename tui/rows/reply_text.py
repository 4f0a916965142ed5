"""A call's reply as plain text to edit, and the expression for what was typed."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from graphdbg.core.analysis.calls import CallRow
from graphdbg.core.analysis.messages import is_text, parse_json, passages_in
from graphdbg.core.analysis.model_requests import read_reply
from graphdbg.core.values.text import to_json
from graphdbg.core.values.tree import kind_of, text_of
from graphdbg.tui.rows.value_text import editable, literal_or_text, read_literal


class ReplyText(NamedTuple):
    text: str
    to_source: Callable[[str], str]
    hint: str = ""


def reply_text(call: CallRow) -> ReplyText:
    reply = call.call.reply
    if call.kind == "model":
        return _of_model(reply)
    if call.kind == "retriever":
        texts, rule = [each.text for each in passages_in(reply)], "---"
        while any(rule in text.split("\n") for text in texts):
            rule += "-"
        hint, gap = f"A line of `{rule}` parts the documents.", f"\n{rule}\n"
        return ReplyText(gap.join(texts), partial(_documents, texts, gap), hint)
    if kind_of(reply) == "tuple" and reply.size == 2 and is_text(reply.get(0)):
        reply = reply.get(0)  # The content. Its artifact is kept.
    if is_text(reply):
        return ReplyText(text_of(reply), repr)
    source = "" if reply is None else editable(reply)
    try:
        read_literal(source or "None")
    except ValueError:
        return ReplyText(source, str, "This one is a Python expression.")
    return ReplyText(source, _data_or_text(reply))


def _data_or_text(old: Any) -> Callable[[str], str]:
    """Text may stand for data, but a slip in the data is not to be taken for text."""

    def to_source(typed: str) -> str:
        is_meant_as_data = old is not None and typed.lstrip().startswith(("{", "["))
        value = literal_or_text(typed)
        return typed if is_meant_as_data and isinstance(value, str) else repr(value)

    return to_source


def _of_model(reply: Any) -> ReplyText:
    message = read_reply(reply) if reply is not None else None
    if not (message and message.tool_uses):
        return ReplyText(message.text if message else "", _said)
    calls = [{"name": use.name, "args": to_json(use.args)} for use in message.tool_uses]
    text = json.dumps({"content": message.text, "tool_calls": calls}, indent=2, ensure_ascii=False)
    return ReplyText(text, _said, "Plain text in place of this calls no tool.")


def _said(typed: str) -> str:
    if not (typed.lstrip().startswith("{") and '"tool_calls"' in typed):
        return repr(typed)
    data = parse_json(typed)
    return typed if data is None else repr(data)


def _documents(old: list[str], gap: str, typed: str) -> str:
    """One that is untouched, or reworded in its place, keeps its metadata."""
    new = [text for text in typed.split(gap) if text.strip()]

    def spell(place: int, text: str) -> str:
        if text in old:
            return f"reply[{old.index(text)}]"
        if place < len(old) and old[place] not in new:
            return f"reply[{place}].model_copy(update={{'page_content': {text!r}}})"
        return repr(text)

    if new == old or typed == gap.join(old):
        return "reply"
    return f"[{', '.join(spell(*each) for each in enumerate(new))}]"
