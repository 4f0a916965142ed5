"""Keep what is declared secret out of the recording, even where it arrives as plain text.

An engine stores a `SecretStr` field as it was written, and converts it only for the node.
"""

from __future__ import annotations

import functools
import typing
from collections.abc import Iterable, Mapping
from typing import Any

from graphdbg.core.engines.interface import Graph
from graphdbg.core.schemas import hints_of
from graphdbg.core.values.capture import CONCEALED
from graphdbg.core.values.decompose import is_secret, record_kind


@functools.cache
def secret_fields(graph: Graph) -> dict[str, Any]:
    """The annotation of each field that can hold a secret."""
    return {name: hint for name, hint in graph.field_types.items() if _has_secret(hint, set())}


def conceal_fields(graph: Graph, values: Iterable[tuple[str, Any]]) -> None:
    if fields := secret_fields(graph):
        for name, value in values:
            conceal(value, fields.get(name))


def conceal(value: Any, hint: Any) -> None:
    if not _has_secret(hint, set()):
        return
    if isinstance(hint, type) and is_secret(hint):
        if type(value) in (str, bytes) and len(value) > 1:
            CONCEALED[id(value)] = value
    elif members := _members(hint):
        held = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
        for name, member in held.items():
            conceal(member, members.get(name))
    else:
        contained = value.values() if type(value) is dict else value
        parts = [value, *contained] if type(value) in (dict, list, tuple, set) else [value]
        for argument in typing.get_args(hint):
            for part in parts:
                conceal(part, argument)


def _has_secret(hint: Any, seen: set[int]) -> bool:
    if id(hint) in seen:
        return False
    seen.add(id(hint))
    if isinstance(hint, type) and is_secret(hint):
        return True
    return any(
        _has_secret(each, seen) for each in (*typing.get_args(hint), *_members(hint).values())
    )


def _members(hint: Any) -> dict[str, Any]:
    if not isinstance(hint, type) or not (record_kind(hint) or hasattr(hint, "__total__")):
        return {}
    return hints_of(hint)
