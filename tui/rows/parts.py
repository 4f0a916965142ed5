"""The parts of a call's request, and a run's settings, that can be typed anew: likeliest first."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from graphdbg.core.analysis.calls import CallRow
from graphdbg.core.analysis.messages import fields_of, is_text, items_of, role_of
from graphdbg.core.protocol import InputField
from graphdbg.core.values.paths import Path, format_path, lookup
from graphdbg.core.values.text import to_json
from graphdbg.core.values.tree import SEQUENCES, has_members, kind_of
from graphdbg.tui.settings import holds_secret

_ENGINES_OWN = re.compile(r"__.*|(thread|run|graph|assistant)_id|checkpoint_\w+|langgraph_\w+")
_LATEST_MESSAGES = 12
TALK = ("system", "instructions", "messages", "input")


class EditablePart(NamedTuple):
    """A message's text, a setting or an argument. Its value is JSON data."""

    title: str
    path: Path
    value: Any


def request_parts(call: CallRow) -> list[EditablePart]:
    """For a model: its system prompt, its messages from the last, and then its settings."""
    fields = fields_of(call.call.request)
    if call.kind != "model":
        return [EditablePart(str(name), (name,), to_json(v)) for name, v in fields.items()]
    texts = [part for name in TALK if name in fields for part in _talk(name, fields[name])]
    settings = [
        EditablePart(str(name), (name,), to_json(value))
        for name, value in fields.items()
        if name not in TALK and not has_members(value)
    ]
    return sorted(texts, key=lambda part: part.title != "the system prompt") + settings


def setting_parts(context: Any, config: Any, declared: Sequence[InputField]) -> list[EditablePart]:
    """`context` and `config` are JSON data. Secrets and the engine's own entries are left out."""
    defaults = {field.name: field.schema.get("default") for field in declared if not field.whole}
    groups = {
        ("context",): defaults | (context if isinstance(context, dict) else {}),
        ("config", "configurable"): (config or {}).get("configurable") or {},
    }
    parts = [
        EditablePart(format_path((*place, name)), ("runtime", *place, name), value)
        for place, values in groups.items()
        for name, value in values.items()
        if not (_ENGINES_OWN.fullmatch(name) or holds_secret(name, value))
    ]
    return sorted(parts, key=lambda part: "model" not in part.title)


def _talk(name: str, value: Any) -> Iterator[EditablePart]:
    if name in TALK[:2] or kind_of(value) not in SEQUENCES:
        yield from _texts("the system prompt" if name in TALK[:2] else "the input", (name,), value)
        return
    places = range(value.size)[::-1]
    for index in dict.fromkeys([*places[:_LATEST_MESSAGES], *places[-1:]]):
        message = value.get(index)
        role = role_of(message)
        title = "the system prompt" if role == "system" else f"message {index}, the {role}'s,"
        yield from _texts(title, (name, index, "content"), lookup(message, ["content"]))


def _texts(title: str, path: Path, content: Any) -> Iterator[EditablePart]:
    if is_text(content) and content != "":
        yield EditablePart(title, path, to_json(content))
    for index, block in enumerate(items_of(content)):
        if is_text(text := lookup(block, ["text"])):
            yield EditablePart(title, (*path, index, "text"), to_json(text))
