"""Paths into the state, such as `messages[2].content`."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Sequence
from typing import Any

from graphdbg.core.errors import Refused
from graphdbg.core.tap import UNSET
from graphdbg.core.topology import ROOT
from graphdbg.core.values.capture import capture
from graphdbg.core.values.text import summary
from graphdbg.core.values.tree import Box, Value, has_members

Key = str | int | float | bool | None
Path = tuple[Key, ...]
"""A field, then keys, indexes and member names. `.name` and `["name"]` mean the same."""

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NAME = r"""[^\s.\[\]='"]+"""
_FIELD = re.compile(rf"\s*(?:(?P<name>{_NAME})|(?P<literal>{_QUOTED}))")
_STEP = re.compile(rf"\.(?P<name>{_NAME})|\[\s*(?P<literal>{_QUOTED}|[^\]\s]+)\s*\]")


def split_path(text: str) -> tuple[Path, str]:
    """Read the path at the start of `text`, and return it with the rest."""
    keys: list[Key] = []
    at = 0
    while match := (_STEP if keys else _FIELD).match(text, at):
        keys.append(match["name"] or _literal(match["literal"]))
        at = match.end()
    if not keys:
        raise Refused("Name a field, as in `count` or `messages[0].content`.")
    return tuple(keys), text[at:].strip()


def parse_path(text: str) -> Path:
    path, rest = split_path(text)
    if rest:
        raise Refused(f"`{text}` is not a path: `{rest}` does not belong in one.")
    return path


def _literal(text: str) -> Key:
    try:
        with warnings.catch_warnings(action="ignore"):
            key = ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        key = ...
    if key is None or isinstance(key, str | int | float):
        return key
    raise Refused(f"`{text}` is not an index or a quoted key.")


def format_path(path: Sequence[Key]) -> str:
    field = str(path[0])
    steps = [
        f".{key}" if type(key) is str and key.isidentifier() else f"[{key!r}]" for key in path[1:]
    ]
    return (field if re.fullmatch(_NAME, field) else repr(field)) + "".join(steps)


def from_field(path: Path, fields: Sequence[str]) -> Path:
    """Drop a leading `state`, which people type out of habit."""
    if path[0] == "state" and ROOT in fields:
        return (ROOT, *path[1:])
    return path[1:] if path[0] == "state" and len(path) > 1 and "state" not in fields else path


def lookup(value: Value, path: Sequence[Key]) -> Any:
    """The inert value at a path, or `UNSET`."""
    for key in path:
        if type(value) is not Box:
            return UNSET
        if value.kind == "namedtuple" and type(key) is int and -value.size <= key < value.size:
            key = value.shape.fields[key]
        value = value.get(capture(key).value, UNSET)
    return value


def require(values: Box, path: Path) -> Any:
    """The inert value at a path; says where the path leaves the state, if it does."""
    for length in range(1, len(path) + 1):
        if (found := lookup(values, path[:length])) is UNSET:
            if length == 1:
                raise Refused(f"`{path[0]}` is not set here.")
            holder = lookup(values, path[: length - 1])
            lacks = f"has no {path[length - 1]!r}" if has_members(holder) else "has no parts"
            raise Refused(
                f"`{format_path(path[: length - 1])}` is {summary(holder)}, which {lacks}."
            )
    return found
