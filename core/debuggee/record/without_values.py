"""Events with their values left out, for a thread that the program stores encrypted."""

from __future__ import annotations

import functools
import typing
from collections.abc import Callable
from typing import Any

from graphdbg.core.events import Failure, RunOrigin, StoreItem, Value
from graphdbg.core.values.capture import capture
from graphdbg.core.values.tree import Box
from graphdbg.core.values.withheld import NOT_RECORDED, withheld_box

_LEFT_OUT = withheld_box(None)
_DICTS = ("values", "request", "depends")
"""Fields that readers take apart, so they keep their keys."""


def without_values(event: Any) -> Any:
    """Works from the annotations of the event's fields, so that a new field cannot be missed."""
    if type(event) is RunOrigin:
        return event
    hints = _hints(type(event))
    parts = {name: _emptied(part, hints[name]) for name, part in event._asdict().items()}
    for name in _DICTS:
        if type(whole := getattr(event, name, None)) is Box and whole.kind == "dict":
            parts[name] = capture({key: _LEFT_OUT for key, _ in whole.members()}).value
    if type(event) is Failure:
        parts |= {"message": NOT_RECORDED, "cause": None, "names": ()}
    elif type(event) is StoreItem:
        parts["key"] = NOT_RECORDED
    return type(event)(**parts)


def _emptied(part: Any, hint: Any) -> Any:
    if part is None:
        return None
    if hint == Value:
        return _LEFT_OUT
    if hasattr(part, "_fields"):
        return without_values(part)
    if type(part) is not tuple:
        return part
    if typing.get_origin(hint) is not tuple:  # It is optional.
        hint = typing.get_args(hint)[0]
    members = typing.get_args(hint)
    return tuple(map(_emptied, part, members[:1] * len(part) if ... in members else members))


_hints: Callable[[type], dict[str, Any]] = functools.cache(typing.get_type_hints)
