"""What LangGraph's stores have in common, and the kinds that are no database of LangGraph's."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from datetime import UTC, datetime
from typing import Any

from langgraph.config import get_store
from langgraph.store.base import Item, PutOp, SearchItem, SearchOp, get_text_at_path
from langgraph.store.memory import InMemoryStore

from graphdbg.core.stores.access import (
    EVERYTHING,
    Address,
    RealStore,
    Steps,
    StoreOp,
    address_of,
    at_once,
    serving,
)
from graphdbg.core.stores.names import name_of

Runner = Callable[[Any, Sequence[StoreOp]], Any]
"""Makes operations on a store object, where a hook stands. In async code it gives an awaitable."""


class LibraryStore(RealStore):
    """A `BaseStore`. What its class does not show is taken to be as in `InMemoryStore`."""

    def __init__(self, store: Any, runner: Runner, is_async: bool) -> None:
        super().__init__(store)
        self._runner, self._is_async = runner, is_async

    def is_graphs(self) -> bool:
        try:
            return get_store() is self.store
        except (RuntimeError, LookupError):  # No task of LangGraph's is running.
            return False

    def run(self, ops: Sequence[StoreOp]) -> Steps[list[Any]]:
        return (yield self._runner(self.store, ops))  # type: ignore[no-any-return]

    def item(self, address: Address, value: Any, created: datetime, updated: datetime) -> Any:
        namespace, key = address
        return Item(
            value=value, key=key, namespace=namespace, created_at=created, updated_at=updated
        )

    def hit(self, item: Any, score: float | None) -> Any:
        return SearchItem(*address_of(item), item.value, item.created_at, item.updated_at, score)

    def as_stored(self, value: Any) -> Steps[tuple[Any, datetime]]:
        return at_once((dict(value), datetime.now(UTC)))

    def matching(self, items: Sequence[Any], filter: Any) -> Steps[list[Any]]:
        return at_once(filtered_by(InMemoryStore(), items, filter))

    def indexed_texts(self, value: Any, index: Any) -> list[str] | None:
        config = getattr(self.store, "index_config", None)
        if not (isinstance(config, dict) and getattr(self.store, "embeddings", None)):
            return None
        paths = self._indexed_fields(config) if index is None else index or []
        return [text for path in paths for text in get_text_at_path(value, path)]

    def embed(self, texts: list[str], is_query: bool) -> Steps[list[Any]]:
        embeddings, prefix = self.store.embeddings, "a" if self._is_async else ""
        if is_query:
            return [(yield getattr(embeddings, f"{prefix}embed_query")(texts[0]))]
        return (yield getattr(embeddings, f"{prefix}embed_documents")(texts))  # type: ignore[no-any-return]

    def similarity(self, query: Any, vector: Any) -> float:
        lengths = math.hypot(*query) * math.hypot(*vector)
        return dot(query, vector) / lengths if lengths else 0.0

    def _indexed_fields(self, config: dict[str, Any]) -> list[str]:
        fields = config.get("fields") or ["$"]
        return [fields] if isinstance(fields, str) else fields


class MemoryStore(LibraryStore):
    """An `InMemoryStore`, or a class whose code cannot reach outside the process."""

    persists = False
    shares_values = True


class UnknownStore(LibraryStore):
    """A class that may write anywhere. It is read through its own methods."""

    def __init__(self, store: Any, runner: Runner, is_async: bool, data: Hashable) -> None:
        """`data` is equal for stores that were made alike."""
        super().__init__(store, runner, is_async)
        self._data = data

    def name(self) -> Steps[str]:
        return at_once(name_of(self.store, data=self._data))


def filtered_by(scratch: Any, items: Sequence[Any], filter: Any) -> list[Any]:
    """The items that a filter finds once they are put in an empty store."""
    with serving(scratch):
        for index, item in enumerate(items):
            scratch.batch([PutOp(("items",), str(index), item.value)])
        (found,) = scratch.batch([SearchOp(("items",), filter, EVERYTHING)])
    return [items[index] for index in sorted(int(hit.key) for hit in found)]


def dot(a: Sequence[float], b: Sequence[float]) -> float:
    return float(sum(x * y for x, y in zip(a, b, strict=False)))
