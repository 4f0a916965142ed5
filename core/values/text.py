"""Inert values as one-line text and as JSON data. Both read no more of a value than they show."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import Any

from graphdbg.core.values.chat import is_message
from graphdbg.core.values.tree import RECORDS, SEQUENCES, SETS, TEXTS, Box, Value, text_of

JSON_DEPTH = 100
BRACKETS = {
    "list": "[]",
    "tuple": "()",
    "deque": "[]",
    "set": "{}",
    "frozenset": "{}",
    "dict": "{}",
}
_FIRST = {"content": 0, "page_content": 0, "tool_calls": 1, "invalid_tool_calls": 2, "name": 3}
_quote = json.JSONEncoder(ensure_ascii=False).encode


def brief(value: Value, limit: int = 80) -> str:
    """The value much as Python would write it, cut with an ellipsis at `limit` characters."""
    pieces, length = [], 0
    for piece in _spell(value, limit):
        pieces.append(piece)
        length += len(piece)
        if length > limit:
            return "".join(pieces)[: max(limit - 1, 0)] + "…"
    return "".join(pieces)


def summary(value: Value) -> str:
    """A container's type and size, as in `list[3]`."""
    if type(value) is not Box:
        return type(value).__name__
    sized = value.kind in BRACKETS or value.kind == "str"
    return f"{value.shape.title}[{value.length:,}]" if sized else value.shape.title


def shown_members(record: Box) -> Iterator[tuple[Value, Value]]:
    """A record's members, less the private ones. What a message or document says comes first."""
    if record.kind == "object":
        return record.members()  # An ordinary class often has nothing but private ones.
    members = [each for each in record.members() if not str(each[0]).startswith("_")]
    if is_message(record) or record.shape.title == "Document":
        members = [each for each in members if not _is_bookkeeping(*each)]
        members.sort(key=lambda each: _FIRST.get(str(each[0]), len(_FIRST)))
    return iter(members)


def _is_bookkeeping(name: Value, member: Value) -> bool:
    empty = member is None or (type(member) is Box and not member.size)
    return name != "content" and (empty or name in ("type", "id"))


def _spell(value: Value, limit: int) -> Iterator[str]:
    if type(value) is not Box:
        yield _quote(value) if type(value) is str else repr(value)
        return
    kind, title = value.kind, value.shape.title
    if kind == "str":
        yield _quote(text_of(value, limit + 1))
    elif kind == "scalar":
        yield from _spell(value.parts[0], limit)
    elif kind == "enum":
        yield f"{title}.{value.parts[0]}"
    elif kind in RECORDS:
        yield f"{title}("
        for index, (name, member) in enumerate(shown_members(value)):
            yield (", " if index else "") + (
                "" if name == "content" and is_message(value) else f"{name}="
            )
            yield from _spell(member, limit)
        yield ")"
    elif kind in SETS and not value.size:
        yield f"{title}()"
    elif kind in BRACKETS:
        yield BRACKETS[kind][0]
        for index, part in enumerate(value.flat()):
            if index:
                yield ": " if kind == "dict" and index % 2 else ", "
            yield from _spell(part, limit)
        yield ",)" if kind == "tuple" and value.size == 1 else BRACKETS[kind][1]
    else:
        yield text_of(value.parts[0], limit + 1)


def to_json(value: Value, budget: int | None = None) -> Any:
    """Data that strict JSON can hold. With a `budget` in characters, the excess is abbreviated."""
    return _Json(budget).convert(value, 0)


class _Json:
    """One conversion to JSON data, which counts down its budget."""

    def __init__(self, budget: int | None) -> None:
        self.left = math.inf if budget is None else budget

    def convert(self, value: Value, depth: int) -> Any:
        self.left -= len(value) + 4 if type(value) is str else 4
        if type(value) is not Box:
            return repr(value) if type(value) is float and not math.isfinite(value) else value
        kind = value.kind
        if kind == "str":
            shown = text_of(value, int(min(max(self.left, 80), value.size)))
            self.left -= len(shown)
            return shown if len(shown) == value.size else f"{shown}… ({value.size:,} characters)"
        if kind in ("scalar", "enum"):
            return self.convert(value.parts[-1], depth)
        if kind in TEXTS:
            text = text_of(value.parts[0])
            big_int = value.shape.name == "builtins:int" and len(text) < 4000 and text[0] != "<"
            return int(text) if big_int else text
        if kind == "dataclass" and value.shape.title == "Overwrite":
            return {"__overwrite__": self.convert(value.get("value"), depth + 1)}
        if depth >= JSON_DEPTH:
            return f"<{summary(value)}>"
        return self._members(value, depth + 1)

    def _members(self, box: Box, depth: int) -> Any:
        listed = box.kind in SEQUENCES or box.kind in SETS or box.kind == "namedtuple"
        members: dict[Any, Any] = {}
        for count, (key, member) in enumerate(box.members()):
            if self.left <= 0 and box.kind not in RECORDS:
                members["…"] = f"… {box.length - count:,} more"
                break
            if box.kind not in ("model", "table") or not str(key).startswith("_"):
                name = key if listed or type(key) is str else text_of(key) or brief(key, 200)
                while name in members:  # As with the keys 1 and "1".
                    name = f"{name}_"
                members[name] = self.convert(member, depth)
        return list(members.values()) if listed else members
