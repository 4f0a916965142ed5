"""Stand-ins that read the program's saver and store, and write to neither."""

from __future__ import annotations

import copy
import dataclasses
import threading
from collections.abc import Iterable

from graphdbg.core.runtime.checkpoints.savers import BaseCheckpointSaver, InMemorySaver
from graphdbg.core.runtime.store import BaseStore, Item, Namespace


class NativeShadowSaver(InMemorySaver):
    """Takes over a thread of the program's saver when the debugger first writes to it."""

    takes_any_value = True

    def __init__(self, original: BaseCheckpointSaver) -> None:
        super().__init__()
        self._original = original
        self._held: set[str] = set()
        self._taking = threading.Lock()

    def holds(self, thread: str) -> bool:
        return thread in self._held

    def take_over(self, thread: str) -> None:
        with self._taking:
            if thread not in self._held:
                for namespace in self._original.namespaces(thread):
                    head = None
                    for saved in reversed(list(self._original.history(thread, namespace))):
                        own = saved._replace(progress=dict(saved.progress))
                        self.write(thread, namespace, head, (), own)
                        head = saved.id
                self._held.add(thread)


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
