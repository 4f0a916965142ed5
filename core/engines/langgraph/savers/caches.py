"""Keep a node cache that outlives the process from being written or cleared."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

from langgraph.cache.base import BaseCache
from langgraph.cache.memory import InMemoryCache

from graphdbg.core.engines.class_hooks import for_each_subclass, replace

_READING = ContextVar("graphdbg_reading_cache", default=False)


class _Changes(InMemoryCache[Any]):
    """What has been set in one cache, and cleared from it."""

    def __init__(self, cache: BaseCache[Any]) -> None:
        super().__init__(serde=cache.serde)
        self.cache = cache  # Held, so that its id stays its own.
        self._cleared: set[Any] | None = set()
        """The namespaces whose real entries are hidden. None is all of them."""

    def clear(self, namespaces: Sequence[Any] | None = None) -> None:
        super().clear(namespaces)
        is_all = namespaces is None or self._cleared is None
        self._cleared = None if is_all else {*(self._cleared or ()), *(namespaces or ())}

    def not_cleared(self, keys: Sequence[Any]) -> list[Any]:
        return [key for key in keys if self._cleared is not None and key[0] not in self._cleared]


def protect_caches(applies: Callable[[], bool], undo: ExitStack) -> None:
    """Reads fall through to each cache's own code. Its other calls change a layer in memory."""
    changes: dict[int, _Changes] = {}

    def changes_to(cache: Any) -> _Changes | None:
        if _READING.get() or not applies():
            return None
        return changes.get(id(cache)) or changes.setdefault(id(cache), _Changes(cache))

    def overlaid(name: str, plain: Any) -> Any:
        def call(cache: Any, /, *args: Any, **kwargs: Any) -> Any:
            if (own := changes_to(cache)) is None:
                return plain(cache, *args, **kwargs)
            given = [*args, *kwargs.values()]
            if name != "get":
                return getattr(own, name)(*given)
            token = _READING.set(True)
            try:
                return {**plain(cache, own.not_cleared(*given)), **own.get(*given)}
            finally:
                _READING.reset(token)

        async def awaited(cache: Any, /, *args: Any, **kwargs: Any) -> Any:
            if (own := changes_to(cache)) is None:
                return await plain(cache, *args, **kwargs)
            given = [*args, *kwargs.values()]
            if name != "aget":
                return await getattr(own, name)(*given)
            token = _READING.set(True)
            try:
                return {**await plain(cache, own.not_cleared(*given)), **own.get(*given)}
            finally:
                _READING.reset(token)

        return functools.wraps(plain)(awaited if inspect.iscoroutinefunction(plain) else call)

    def wrap(cls: type) -> None:
        for name in ("get", "aget", "set", "aset", "clear", "aclear"):
            if name in vars(cls) and not issubclass(cls, InMemoryCache):
                replace(cls, name, overlaid(name, vars(cls)[name]), undo)

    for_each_subclass(BaseCache, wrap, undo)
