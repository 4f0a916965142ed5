"""Conversions between values and the text that people read and type in dialogs."""

from __future__ import annotations

import ast
import json
import re
import warnings
from typing import Any, NoReturn

from graphdbg.core.values.literals import Unspellable, source
from graphdbg.core.values.text import brief

LONGEST_EDIT = 20_000
LONGEST_COPY = 1_000_000


def editable(value: Any) -> str:
    """Source to start an edit from. Empty for a value that is too large, or has none."""
    return _source(value, LONGEST_EDIT) or ""


def in_full(value: Any) -> str:
    """Laid out over several lines where that can be done."""
    if isinstance(value, dict):
        return "\n".join(f"{name} = {in_full(part)}" for name, part in value.items())
    return _source(value, LONGEST_COPY) or brief(value, LONGEST_COPY + 1)


def _source(value: Any, limit: int) -> str | None:
    try:
        return source(value) if len(brief(value, limit)) < limit else None
    except (Unspellable, RecursionError):
        return None


def read_literal(text: str) -> Any:
    """A JSON or Python literal. Raises `ValueError` for anything else."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    try:
        return json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text.strip())
    except (TypeError, SyntaxError, MemoryError, RecursionError) as error:
        raise ValueError(text) from error


def literal_or_text(text: str) -> Any:
    """`1, 2` and `...` are what a person writes in a sentence, so they stay text."""
    try:
        value = read_literal(text)
    except ValueError:
        return text
    bare_tuple = isinstance(value, tuple) and not text.lstrip().startswith("(")
    return text if bare_tuple or value is ... else value


def split_pair(typed: str) -> tuple[Any, str]:
    """The key and the value's source in `key: value`. A key may hold a colon if it is quoted."""
    pair = re.match(r"""\s*('[^']*'|"[^"]*"|[^:]*?)\s*:(.*)""", typed, re.DOTALL)
    key, source = pair.groups() if pair else (typed, "")
    number_or_text = literal_or_text(key)
    return number_or_text if isinstance(number_or_text, str | int) else key, source.strip()


def read_like(old: Any, text: str) -> Any:
    """A value of the same JSON type as `old`. Raises `ValueError` with what to tell the user."""
    if isinstance(old, str):
        return text
    new = literal_or_text(text)
    kinds = {bool: "true or false", int: "a number", float: "a number"}
    kinds |= {list: "a list, as […]", dict: "an object, as {…}"}
    if old is not None and new is not None and kinds.get(type(new)) != kinds.get(type(old)):
        raise ValueError(f"Give {kinds[type(old)]}.")
    return new
