"""A copy of a live value with one part replaced, which keeps the type of everything around it."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping, MutableMapping, MutableSequence
from typing import Any

from graphdbg.core import wording
from graphdbg.core.debuggee.editing.validation import conform
from graphdbg.core.errors import Refused
from graphdbg.core.recording.failures import describe_failure
from graphdbg.core.schemas import hints_of
from graphdbg.core.values.chat import is_live_message
from graphdbg.core.values.decompose import record_kind
from graphdbg.core.values.paths import Key, Path, format_path

REMOVE: Any = object()
"""In place of a new value: take the part out."""


def replace(holder: Any, path: Path, value: Any, depth: int = 1) -> Any:
    """Return a copy of `holder`, which is at `path[:depth]`, with `value` at `path`."""
    if depth == len(path):
        if type(value) is str and is_live_message(holder):
            return replace(holder, (*path, "content"), value, depth)
        return value
    key, where = path[depth], format_path(path[:depth])
    last = depth == len(path) - 1
    if kind := record_kind(type(holder)):
        return _replace_member(holder, kind, path, value, depth)
    if isinstance(holder, Mapping):
        if key not in holder and (value is REMOVE or not last):
            raise Refused(f"`{where}` has no key {key!r}.")
        return _put(holder, key, replace(holder.get(key), path, value, depth + 1))
    if not isinstance(holder, MutableSequence | tuple | set | frozenset):
        raise Refused(f"`{where}` is a {type(holder).__name__}, whose parts cannot be edited.")
    items = list(holder)
    if key == len(items) and last and value is not REMOVE:
        items.append(value)
    elif type(key) is not int or not -len(items) <= key < len(items):
        raise Refused(f"`{where}` has {len(items)} items, so it has no index {key!r}.")
    else:
        items = _put(items, key, replace(items[key], path, value, depth + 1))
    if not isinstance(holder, MutableSequence):
        return type(holder)(items)
    changed = copy.copy(holder)
    changed.clear()
    changed.extend(items)
    return changed


def _put(container: Any, key: Key, value: Any) -> Any:
    if not isinstance(container, MutableMapping | MutableSequence):
        raise Refused(f"A {type(container).__name__} cannot be edited.")
    changed: Any = copy.copy(container)
    if value is REMOVE:
        del changed[key]
    else:
        changed[key] = value
    return changed


def _replace_member(record: Any, kind: str, path: Path, value: Any, depth: int) -> Any:
    cls, name = type(record), path[depth]
    hints = hints_of(cls)
    members = list(getattr(cls, "_fields", ()) or hints or vars(record))
    if kind == "namedtuple" and type(name) is int and -len(members) <= name < len(members):
        name = members[name]
    if name not in members and name not in (getattr(record, "__pydantic_extra__", None) or ()):
        advice = wording.suggestion(name, members, "members")
        raise Refused(f"`{format_path(path[:depth])}` has no member `{name}`. {advice}")
    assert isinstance(name, str)
    old = getattr(record, name, None)
    new = replace(old, path, value, depth + 1)
    if new is REMOVE:
        raise Refused(f"A {cls.__name__} always has `{name}`. Set it to something else instead.")
    new = conform(new, hints.get(name, Any), path[: depth + 1], ... if new is value else old)
    if kind == "namedtuple":
        return record._replace(**{name: new})
    if kind == "model":
        changed = record.model_copy(update={name: new})
        members_now = {**vars(changed), **(changed.__pydantic_extra__ or {})}
        _check(lambda: cls.model_validate(members_now, by_name=True), path[:depth])
        return changed
    changed = copy.copy(record)
    object.__setattr__(changed, name, new)
    if kind == "dataclass" and all(field.init for field in dataclasses.fields(cls)):
        _check(lambda: dataclasses.replace(copy.copy(changed)), path[:depth])
    return changed


def _check(build: Any, path: Path) -> None:
    """Let a class's own validators see the result."""
    try:
        build()
    except Exception as error:
        problems = [e["msg"] for e in error.errors()] if hasattr(error, "errors") else []
        raise Refused(
            f"`{format_path(path)}`: {'; '.join(problems) or describe_failure(error)}."
        ) from None
