"""What the stores of LangGraph's SQLite and PostgreSQL packages have in common."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from graphdbg.core.engines.langgraph.stores.operations import check_labels, to_library
from graphdbg.core.engines.langgraph.stores.plain import LibraryStore
from graphdbg.core.stores.access import Steps, StoreOp, by_score, serving


class DatabaseStore(LibraryStore):
    """A store on a connection. A fork opens another if the script has closed that one."""

    def check(self, ops: Sequence[StoreOp]) -> None:
        for op in ops:
            check_labels(op)

    def run(self, ops: Sequence[StoreOp]) -> Steps[list[Any]]:
        def run(store: Any) -> Any:
            if store is self.store:
                return self._runner(store, ops)
            return (store.abatch if self._is_async else store.batch)([*map(to_library, ops)])

        return (yield self._connected(run))  # type: ignore[no-any-return]

    def embed(self, texts: list[str], is_query: bool) -> Steps[list[Any]]:
        return super().embed(texts, is_query=False)

    def in_order(self, hits: list[Any], is_ranked: bool) -> list[Any]:
        if is_ranked:
            return sorted((hit for hit in hits if hit.score is not None), key=by_score)
        return sorted(hits, key=lambda hit: hit.updated_at, reverse=True)

    def _is_closed(self) -> bool:
        raise NotImplementedError

    def _reopened(self) -> Any:
        """A context manager, async in async code, that gives a store on the same database."""
        raise NotImplementedError

    def _settings(self) -> dict[str, Any]:
        return {"index": self.store.index_config, "ttl": self.store.ttl_config}

    def _needs_reopening(self) -> bool:
        if not self.may_reopen:
            return False
        loop = getattr(self.store, "loop", None)
        is_elsewhere = loop and not (self._is_async and loop is asyncio.get_running_loop())
        return bool(is_elsewhere) or self._is_closed()

    def _connected(self, work: Callable[[Any], Any]) -> Any:
        """Call `work` with the store, or with one in its place."""

        async def on_another() -> Any:
            async with self._reopened() as store:
                with serving(store):
                    return await work(store)

        if not self._needs_reopening():
            return work(self.store)
        if self._is_async:
            return on_another()
        with self._reopened() as store, serving(store):
            return work(store)
