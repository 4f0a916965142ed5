"""A store whose reads fall through to the program's, and whose writes stay in memory."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from langgraph.store.base import BaseStore, GetOp, Op, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore


class OverlayStore(BaseStore):
    """One branch's writes, laid over the program's store or over another overlay."""

    def __init__(self, store: BaseStore) -> None:
        self._store = store
        self._own = InMemoryStore(index=getattr(store, "index_config", None))
        self._written: set[tuple[tuple[str, ...], str]] = set()
        """Puts and deletions, either of which hides the program's item."""
        self.supports_ttl = store.supports_ttl

    @classmethod
    def of(
        cls,
        store: BaseStore | None,
        layers: Sequence[Hashable],
        known: dict[Hashable, OverlayStore],
    ) -> BaseStore | None:
        if store is not None and not isinstance(store, OverlayStore):
            for layer in layers:
                store = known.setdefault((id(store), layer), cls(store))
        return store

    def batch(self, ops: Iterable[Op]) -> list[Any]:
        results = []
        for op in ops:
            own, stored = self._split(op)
            results.append(
                self._join(op, self._own.batch(own), stored and self._store.batch(stored))
            )
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Any]:
        results = []
        for op in ops:
            own, stored = self._split(op)
            found = stored and await self._store.abatch(stored)
            results.append(self._join(op, await self._own.abatch(own), found))
        return results

    def _split(self, op: Op) -> tuple[list[Any], list[Any]]:
        """What to ask of the overlay, and of the program's store. Refreshing a TTL is a write."""
        if isinstance(op, PutOp):
            self._written.add((op.namespace, op.key))
            return [op], []
        if isinstance(op, GetOp):
            is_own = (op.namespace, op.key) in self._written
            return ([op], []) if is_own else ([], [op._replace(refresh_ttl=False)])
        wide = op._replace(offset=0, limit=op.offset + op.limit + len(self._written))
        return [wide], [wide._replace(refresh_ttl=False) if isinstance(wide, SearchOp) else wide]

    def _join(self, op: Op, own: list[Any], stored: list[Any]) -> Any:
        if isinstance(op, PutOp | GetOp):
            return (own or stored)[0]
        if isinstance(op, SearchOp):
            found = [i for i in stored[0] if (i.namespace, i.key) not in self._written] + own[0]
            found.sort(key=lambda item: (item.score is None, -(item.score or 0)))
        else:
            found = sorted({*own[0], *stored[0]})
        return found[op.offset : op.offset + op.limit]
