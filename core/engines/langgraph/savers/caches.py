"""A node cache whose reads fall through to the program's, and whose writes stay in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from langgraph.cache.base import BaseCache
from langgraph.cache.memory import InMemoryCache


class OverlayCache(InMemoryCache[Any]):
    """Stands in for a cache that outlives the process."""

    def __init__(self, cache: BaseCache[Any]) -> None:
        super().__init__(serde=cache.serde)
        self._real = cache
        self._cleared: set[Any] | None = set()
        """The namespaces whose real entries are hidden. None is all of them."""

    def get(self, keys: Sequence[Any]) -> dict[Any, Any]:
        return {**self._real.get(self._visible(keys)), **super().get(keys)}

    async def aget(self, keys: Sequence[Any]) -> dict[Any, Any]:
        return {**await self._real.aget(self._visible(keys)), **super().get(keys)}

    def clear(self, namespaces: Sequence[Any] | None = None) -> None:
        super().clear(namespaces)
        is_all = namespaces is None or self._cleared is None
        self._cleared = None if is_all else {*(self._cleared or ()), *(namespaces or ())}

    def _visible(self, keys: Sequence[Any]) -> list[Any]:
        return [key for key in keys if self._cleared is not None and key[0] not in self._cleared]


class OverlayCaches:
    """One overlay for each cache of the program's that needs one."""

    def __init__(self) -> None:
        self._overlays: dict[int, OverlayCache] = {}

    def of(self, cache: Any) -> Any:
        if not isinstance(cache, BaseCache) or isinstance(cache, InMemoryCache):
            return cache
        return self._overlays.setdefault(id(cache), OverlayCache(cache))
