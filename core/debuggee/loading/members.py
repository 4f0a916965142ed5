"""Looks into the program's objects without running any of their code."""

from __future__ import annotations

import datetime
import decimal
import enum
import functools
import re
import sys
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from types import ModuleType
from typing import Any

from graphdbg.core.attributes import stored_attributes
from graphdbg.core.debuggee.loading.own_files import is_own
from graphdbg.core.debuggee.loading.slices import ReadPath
from graphdbg.core.values.decompose import record_kind
from graphdbg.core.values.objects import own_modules
from graphdbg.core.values.scrubbing import is_secret_name

_ATOMS = (str, int, float, type(None), enum.Enum, uuid.UUID, datetime.date, decimal.Decimal)
_DEEPEST, _SHORTEST_CONSTANT, _SHORTEST_PART, _MOST_MEMBERS = 8, 20, 6, 50
_SECRET_WORD = re.compile(
    r"(?i)(?:^|[_-])(?:keys?|token|cookies?|cred(?:ential)?s?|dsn|auth|jwt|bearer|pass|(?-i:pwd?)|pin)$"
)
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s@]+@")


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


def secrets_among(spaces: Iterable[Mapping[str, Any]]) -> set[str]:
    """The texts that some variables hold under a secret's name. Another name may hold one too."""
    named = (item for space in spaces for item in list(space.items()) if item[0][:2] != "__")
    texts = (text for name, value in named for text in _texts(name, value, 3, _MOST_MEMBERS))
    return {text for text, is_named in texts if is_named}


def has_secret(path: ReadPath, value: Any, known: Collection[str]) -> bool:
    """Stricter than masking, and at any length: a value that is left out misleads nobody."""
    return any(
        is_named
        or _URL_WITH_PASSWORD.search(text)
        or any(each == text or (len(each) >= _SHORTEST_PART and each in text) for each in known)
        for text, is_named in _texts(" ".join(path), value, _DEEPEST, None)
    )


def _texts(name: str, value: Any, depth: int, most: int | None) -> Iterator[tuple[str, bool]]:
    """Each text inside a value, and whether a name on the way to it is a secret's."""
    kind = type(value)
    if issubclass(kind, str):
        yield from [(value, _is_secret_path(name))] if value else ()
    elif depth and kind in (list, tuple, set, frozenset):
        for each in list(islice(value, most)):
            yield from _texts(name, each, depth - 1, most)
    elif depth and (kind is dict or record_kind(kind)):
        for key, each in list(islice((value if kind is dict else _members(value)).items(), most)):
            yield from _texts(f"{name} {key}" if type(key) is str else name, each, depth - 1, most)


@functools.lru_cache(1024)
def _is_secret_path(names: str) -> bool:
    words = names.replace(".", "").split()
    return any(is_secret_name(word) or _SECRET_WORD.search(word) for word in words)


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
    members = stored_attributes(value)
    # Starlette's `State` keeps its attributes so.
    is_state = type(value).__name__ == "State" and type(members.get("_state")) is dict
    return members["_state"] if is_state else members if type(members) is dict else {}
