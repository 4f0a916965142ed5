"""Inert values as Python source, for editing them and for writing them into tests."""

from __future__ import annotations

import keyword
import math
from collections.abc import Callable

from graphdbg.core.values.chat import is_message
from graphdbg.core.values.library_types import LIBRARY_TYPES, THIRD_PARTY
from graphdbg.core.values.restore import inert
from graphdbg.core.values.stand_in import StandIn
from graphdbg.core.values.text import BRACKETS
from graphdbg.core.values.tree import RECORDS, TEXTS, Box, Shape, Value, text_of

WIDTH = 88


class Unspellable(Exception):
    """The value has no source: it is display-only, or its constructor is unknown."""


def source(
    value: Value, name: Callable[[Shape], str] = lambda shape: shape.title, indent: int = 0
) -> str:
    """An expression for the value, on several lines if long. `name` spells each class."""
    if type(value) is not Box:
        return (
            f"float('{value}')"
            if type(value) is float and not math.isfinite(value)
            else repr(value)
        )
    kind, shape = value.kind, value.shape
    if kind in ("str", "scalar"):
        return source(value.parts[0]) if kind == "scalar" else repr(text_of(value))
    if kind == "enum":
        return f"{name(shape)}({source(value.parts[1], name)})"
    if kind in ("object", "table"):
        raise Unspellable(f"<{shape.title}>")
    if kind in TEXTS and (kind != "atom" or shape.name.startswith(THIRD_PARTY)):
        raise Unspellable(text_of(value.parts[0]))
    if kind == "atom":
        return _atom(value)

    def part(member: Value) -> str:
        return source(member, name, indent + 4)

    if kind in RECORDS:
        members = [
            _argument(str(key), part(member))
            for key, member in value.members()
            if _is_given(value, str(key), member)
        ]
        return _wrap(f"{name(shape)}(", members, ")", indent)
    items = [f"{part(k)}: {part(v)}" if kind == "dict" else part(v) for k, v in value.members()]
    if kind == "tuple" and len(items) == 1:
        return f"({items[0]},)"
    literal = (
        ""
        if kind in ("set", "frozenset") and not items
        else _wrap(BRACKETS[kind][0], items, BRACKETS[kind][1], indent)
    )
    if ":" in shape.note:
        raise Unspellable(f"<{shape.title} of {shape.note.split(':')[1]}>")
    if shape.note:  # A deque's bound, or a defaultdict's factory.
        literal = f"{literal}, {shape.note}" if kind == "deque" else f"{shape.note}, {literal}"
    if shape.name:
        return f"{name(shape)}({literal})"
    return f"{kind}({literal})" if kind == "frozenset" or not literal else literal


def _argument(name: str, text: str) -> str:
    is_plain = name.isidentifier() and not keyword.iskeyword(name)
    return f"{name}={text}" if is_plain else f"**{{{name!r}: {text}}}"


def _atom(box: Box) -> str:
    built = inert(box)
    if type(built) is StandIn or not LIBRARY_TYPES[box.shape.name].is_saveable:
        raise Unspellable(text_of(box.parts[0]))
    if box.shape.name.startswith("pathlib:"):
        return f"Path({str(built)!r})"
    if box.shape.name == "builtins:int":
        return hex(built) if built.bit_length() > 4096 else repr(built)
    return repr(built)


def _is_given(record: Box, name: str, member: Value) -> bool:
    """Whether a constructor call should name the member."""
    empty = member is None or (type(member) is Box and not member.size)
    if is_message(record):
        return name == "content" or not (empty or name == "type")
    return not name.startswith("_")


def _wrap(opening: str, parts: list[str], closing: str, indent: int) -> str:
    line = f"{opening}{', '.join(parts)}{closing}"
    if "\n" not in line and (indent + len(line) <= WIDTH or not parts):
        return line
    margin = " " * indent
    return f"{opening}\n" + "".join(f"{margin}    {part},\n" for part in parts) + margin + closing
