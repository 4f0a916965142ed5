"""Looks into the program's objects without running any of their code."""

from __future__ import annotations

import datetime
import decimal
import enum
import sys
import uuid
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from graphdbg.core.debuggee.loading.own_files import is_own
from graphdbg.core.debuggee.loading.slices import ReadPath
from graphdbg.core.values.decompose import record_kind
from graphdbg.core.values.objects import own_modules
from graphdbg.core.values.scrubbing import is_secret_name

_ATOMS = (str, int, float, type(None), enum.Enum, uuid.UUID, datetime.date, decimal.Decimal)
_DEEPEST, _SHORTEST_CONSTANT = 8, 20


def members_at(value: Any, paths: Iterable[ReadPath]) -> dict[ReadPath, Any]:
    """Each path as far as it leads, with what is there. A missing key gives an empty dict."""
    found: dict[ReadPath, Any] = {}
    empty: dict[ReadPath, Any] = {}
    for path in paths:
        member, length = value, 1
        for key in path[1:]:
            is_dict = type(member) is dict
            members = member if is_dict else _members(member)
            if is_dict == key.startswith(".") or not (is_dict or key[1:] in members):
                break
            if is_dict and key not in members:
                empty[path[:length]], length = {}, 0
                break
            member, length = members[key.removeprefix(".")], length + 1
        found |= {path[:length]: member} if length else {}
    # The whole of something makes its parts needless.
    every = (empty | found).items()
    return {p: m for p, m in every if not any(p[:size] in found for size in range(len(p)))}


def is_data(value: Any, depth: int = 0) -> bool:
    """A config or the program's settings are never recorded."""
    kind = type(value)
    if issubclass(kind, _ATOMS):
        return True
    if kind is dict:
        parts = None if "configurable" in value else [*value, *value.values()]
    elif kind in (list, tuple, set, frozenset):
        parts = list(value)
    else:
        file = getattr(sys.modules.get(kind.__module__), "__file__", None) or "<none>"
        is_settings = any(each.__name__ == "BaseSettings" for each in kind.__mro__)
        is_record = record_kind(kind) and is_own(file) and not is_settings
        parts = list(_members(value).values()) or None if is_record else None
    return parts is not None and depth < _DEEPEST and all(is_data(p, depth + 1) for p in parts)


def has_secret(value: Any) -> bool:
    members = value if type(value) is dict else _members(value) if record_kind(type(value)) else {}
    return any(is_secret_name(str(name)) or has_secret(each) for name, each in members.items())


def place_among_globals(value: Any) -> str:
    """A short text or a number may be a global's by chance."""
    is_long = type(value) is str and len(value) >= _SHORTEST_CONSTANT
    if issubclass(type(value), (*_ATOMS, tuple)) and not is_long:
        return ""
    level = [(f"{name}:", vars(module)) for name, module in own_modules()]
    for _ in range(3):
        members = [(f"{place}{key}", each) for place, s in level for key, each in list(s.items())]
        if found := next((place for place, each in members if each is value), ""):
            return found
        holders = [] if is_data(value) else members
        level = [(f"{p}.", _members(each)) for p, each in holders if type(each) is not ModuleType]
    return ""


def _members(value: Any) -> dict[str, Any]:
    try:
        members: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    # Starlette's `State` keeps its attributes so.
    is_state = type(value).__name__ == "State" and type(members.get("_state")) is dict
    return members["_state"] if is_state else members if type(members) is dict else {}
