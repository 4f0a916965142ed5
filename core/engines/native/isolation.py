"""A stand-in that reads the program's store, and does not write to it."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable

from graphdbg.core.runtime.store import BaseStore, Item, Namespace


class NativeOverlayStore(BaseStore):
    """A store whose reads fall through to the program's, and whose writes stay in memory."""

    def __init__(self, original: BaseStore) -> None:
        self._original = original
        self._changes: dict[tuple[Namespace, str], Item | None] = {}

    def read(self, namespace: Namespace, key: str) -> Item | None:
        if (namespace, key) in self._changes:
            return self._changes[namespace, key]
        item = self._original.read(namespace, key)
        return item and _detached(item)

    def write(self, namespace: Namespace, key: str, item: Item | None) -> None:
        self._changes[namespace, key] = item

    def scan(self, prefix: Namespace) -> Iterable[Item]:
        items: dict[tuple[Namespace, str], Item | None] = {
            (item.namespace, item.key): _detached(item) for item in self._original.scan(prefix)
        }
        items |= self._changes
        return [i for i in items.values() if i and i.namespace[: len(prefix)] == prefix]


def _detached(item: Item) -> Item:
    """Nodes often change a value in place before they put it back."""
    return dataclasses.replace(item, value=copy.deepcopy(item.value))
