"""What a node's return value shows and its writes do not."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Iterator, Mapping
from typing import Any

from langgraph.types import Command, Send
from pydantic import BaseModel

from graphdbg.core.engines.langgraph.channels import target_of
from graphdbg.core.tap import Target

_DEEPEST_PATH = 20


def _parts(returned: Any) -> list[Any]:
    """What is meant for this graph: a list counts as several parts only if it has a Command."""
    several = isinstance(returned, list | tuple) and any(isinstance(p, Command) for p in returned)
    return [
        part
        for part in (returned if several else [returned])
        if not (isinstance(part, Command) and part.graph == Command.PARENT)
    ]


def goto_of(returned: Any) -> list[Target]:
    if type(returned) is dict:
        return []
    if isinstance(returned, Send):
        return [target_of(returned)]
    return [
        target_of(destination)
        for part in _parts(returned)
        if isinstance(part, Command)
        for destination in ([part.goto] if isinstance(part.goto, str | Send) else part.goto)
    ]


def dropped_keys(returned: Any, fields: Container[str]) -> list[str]:
    if type(returned) is dict:
        return [str(key) for key in returned if key not in fields]
    updates = [part.update if isinstance(part, Command) else part for part in _parts(returned)]
    keys = [key for update in updates for key, _ in _members(update) or ()]
    return [str(key) for key in keys if key not in fields]


def _members(value: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, BaseModel):
        return list(BaseModel.__iter__(value))  # A subclass's may yield anything.
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(f.name, getattr(value, f.name, None)) for f in dataclasses.fields(value)]
    return None


def refused(serde: Any, field: str, value: Any) -> list[tuple[str, str]]:
    """The smallest parts of a value that a serializer will not take, each with its reason."""
    opened: set[int] = set()

    def search(path: str, part: Any, depth: int) -> list[tuple[str, str]]:
        try:
            serde.dumps_typed(part)
        except Exception as error:
            # A cycle, or a depth that is itself the fault, has no smallest part.
            members = () if id(part) in opened or depth == _DEEPEST_PATH else _steps(part)
            opened.add(id(part))
            inner = [found for step, m in members for found in search(path + step, m, depth + 1)]
            return inner or [(path, str(error))]
        return []

    return search(field, value, 0)


def _steps(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
    for key, member in _members(value) or ():
        yield f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]", member
