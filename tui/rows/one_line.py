"""A value on one line. Messages and documents are told by what they say."""

from __future__ import annotations

from itertools import islice
from typing import Any

from rich.text import Text

from graphdbg.core.analysis.messages import passage_of, passages_in, read_message, role_of
from graphdbg.core.values.chat import is_message
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import SEQUENCES, Box, Value
from graphdbg.renderers.values import line, literal

_MOST_MESSAGES, _MOST_CHECKED = 2, 256


def value_text(value: Any, width: int) -> Text:
    width, is_list = max(width, 4), type(value) is Box and value.kind in SEQUENCES and value.size
    if _is_said(value):
        text = _said(value, width)
    elif is_list and value.size <= _MOST_MESSAGES and all(map(_is_said, value.flat())):
        text = line("[", line(", ").join(_said(each, width) for each in value.flat()), "]")
    elif is_list and all(passage_of(each, 0) for each in islice(value.flat(), _MOST_CHECKED)):
        text = _documents(value)
    else:
        return literal(brief(value, width))
    text.truncate(width, overflow="ellipsis")
    return text


def _is_said(value: Value) -> bool:
    return is_message(value) and role_of(value) in ("user", "assistant", "tool", "system")


def _said(value: Value, width: int) -> Text:
    """Its role and the tools that it calls, and then as much of its text as there is room for."""
    message = read_message(value, width)
    tools = "".join(f" ⚙ {use.name}" for use in message.tool_uses)
    words = f' "{message.text}"' if message.text or not tools else ""
    return line((message.role, "type"), (tools, "type.strong"), (words, "string"))


def _documents(value: Box) -> Text:
    names = (source or " ".join(text.split()) + "…" for source, text in passages_in(value, 24))
    count = f"▤ {value.length:,} document{'s' * (value.length > 1)}: "
    return line((count, "type"), (", ".join(names), "name"))
