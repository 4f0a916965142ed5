"""The cache for nodes that have a `CachePolicy`."""

from __future__ import annotations

import time
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from graphdbg.core.runtime.building.program import Node
from graphdbg.core.runtime.checkpoints.writer import thaw
from graphdbg.core.runtime.errors import lacking, refuse
from graphdbg.core.runtime.types import CachePolicy
from graphdbg.core.tap import Target, Writes
from graphdbg.core.values.capture import capture
from graphdbg.core.values.tree import SETS, Box, Value

Key = tuple[Hashable, Hashable]


@lacking("aget aset serde")
class InMemoryCache:
    """A cache of nodes' writes and routes, by their input.

    Entries are inert copies, so changing a result in place does not change the next hit.
    """

    def __init__(self, **unsupported: Any) -> None:
        refuse(unsupported, "InMemoryCache")
        self._entries: dict[Key, tuple[Value, float | None]] = {}

    def key(self, node: Node, policy: CachePolicy, input: Any) -> Key:
        content = policy.key_func(input) if policy.key_func else _content(capture(input).value)
        return _identity(node), content

    def get(self, key: Key) -> tuple[Writes, Sequence[Target]] | None:
        outcome, expiry = self._entries.get(key, (None, None))
        if expiry is not None and expiry <= time.monotonic():
            self._entries.pop(key, None)
            return None
        hit: tuple[Writes, Sequence[Target]] | None = thaw(outcome, "the cached result")
        return hit

    def set(self, key: Key, writes: Writes, targets: Sequence[Target], ttl: float | None) -> None:
        expiry = None if ttl is None else time.monotonic() + ttl
        self._entries[key] = capture((writes, targets)).value, expiry

    def forget(self, nodes: Iterable[Node]) -> None:
        owners = {_identity(node) for node in nodes}
        self._entries = {
            key: kept for key, kept in list(self._entries.items()) if key[0] not in owners
        }

    def clear(self) -> None:
        self._entries.clear()

    async def aclear(self) -> None:
        self.clear()


def _identity(node: Node) -> Hashable:
    """A key for the node that is the same in a rebuilt graph, so graphs can share a cache."""
    function = node.spec.action.written if node.spec.action else None
    return node.name, getattr(function, "__module__", ""), getattr(function, "__qualname__", "")


def _content(value: Value) -> Hashable:
    """A key that is equal for values with the same types and content."""
    if type(value) is not Box:
        return type(value).__name__, value
    kind, name = value.shape.kind, value.shape.name
    if kind == "opaque":
        import pickle

        return name, pickle.dumps(value.live)
    if kind == "str":
        return value.parts
    parts = map(_content, value.flat())
    return kind, name, value.shape.fields, frozenset(parts) if kind in SETS else tuple(parts)
