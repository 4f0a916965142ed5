"""The store: long-term memory that all threads share, as dicts under a namespace and a key."""

from __future__ import annotations

import abc
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from graphdbg.core.runtime.errors import UnsupportedError, lacking, refuse

if TYPE_CHECKING:
    from datetime import datetime

Namespace = tuple[str, ...]

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


class InvalidNamespaceError(ValueError):
    """A namespace is empty, or one of its labels is."""


@dataclass(frozen=True)
class Item:
    """A stored dict, with its address and times."""

    namespace: Namespace
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    score: None = None
    """Searches are not ranked."""

    def dict(self) -> Mapping[str, Any]:
        return {
            "namespace": list(self.namespace),
            "key": self.key,
            "value": self.value,
            "created_at": self.created_at.isoformat(),
            "updated_at": self.updated_at.isoformat(),
        }


class BaseStore(abc.ABC):
    """The base class of stores. A subclass provides `read`, `write` and `scan`."""

    supports_ttl = False
    ttl_config = None

    @abc.abstractmethod
    def read(self, namespace: Namespace, key: str) -> Item | None: ...

    @abc.abstractmethod
    def write(self, namespace: Namespace, key: str, item: Item | None) -> None:
        """Store the item, or delete it if given None."""

    @abc.abstractmethod
    def scan(self, prefix: Namespace) -> Iterable[Item]:
        """The items in every namespace that starts with `prefix`."""

    def get(self, namespace: Namespace, key: str, **unsupported: Any) -> Item | None:
        refuse(unsupported, "a store's get")
        return self.read(_checked(namespace), str(key))

    def put(
        self, namespace: Namespace, key: str, value: dict[str, Any] | None, **unsupported: Any
    ) -> None:
        from datetime import UTC, datetime

        refuse(unsupported, "a store's put")
        if not namespace:
            raise InvalidNamespaceError("A namespace needs at least one label.")
        if namespace[0] == "langgraph":
            raise InvalidNamespaceError(
                'LangGraph reserves namespaces that start with "langgraph".'
            )
        namespace, key, now = _checked(namespace), str(key), datetime.now(UTC)
        old = self.read(namespace, key)
        created = old.created_at if old else now
        self.write(
            namespace, key, None if value is None else Item(namespace, key, value, created, now)
        )

    def delete(self, namespace: Namespace, key: str) -> None:
        self.write(_checked(namespace), str(key), None)

    def search(
        self,
        namespace_prefix: Namespace,
        /,
        *,
        query: str | None = None,
        filter: Mapping[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        **unsupported: Any,
    ) -> list[Item]:
        """`filter` maps keys of the value to what they equal, or to such as `{"$gt": 3}`.

        `query` ranks by a store's index. As in LangGraph, a store with none keeps its order.
        """
        refuse(unsupported, "a store's search")
        items = self.scan(_checked(namespace_prefix))
        found = [item for item in items if not filter or _matches(item.value, dict(filter))]
        return found[offset : offset + limit]

    def list_namespaces(
        self,
        *,
        prefix: Namespace | None = None,
        suffix: Namespace | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Namespace]:
        """In `prefix` and `suffix`, "*" matches any label."""
        found = {
            item.namespace[:max_depth]
            for item in self.scan(())
            if _starts(item.namespace, prefix or ())
            and _starts(item.namespace[::-1], (suffix or ())[::-1])
        }
        return sorted(found)[offset : offset + limit]

    def batch(self, operations: object) -> NoReturn:
        raise UnsupportedError("a store's `batch`")

    abatch = batch

    async def aget(self, namespace: Namespace, key: str, **options: Any) -> Item | None:
        return self.get(namespace, key, **options)

    async def aput(
        self, namespace: Namespace, key: str, value: dict[str, Any] | None, **options: Any
    ) -> None:
        self.put(namespace, key, value, **options)

    async def adelete(self, namespace: Namespace, key: str) -> None:
        self.delete(namespace, key)

    async def asearch(self, namespace_prefix: Namespace, /, **options: Any) -> list[Item]:
        return self.search(namespace_prefix, **options)

    async def alist_namespaces(self, **options: Any) -> list[Namespace]:
        return self.list_namespaces(**options)


@lacking("embeddings index_config")
class InMemoryStore(BaseStore):
    """A store that lasts as long as the process."""

    def __init__(self, **unsupported: Any) -> None:
        refuse(unsupported, "InMemoryStore")
        self._items: dict[Namespace, dict[str, Item]] = {}

    def read(self, namespace: Namespace, key: str) -> Item | None:
        return self._items.get(namespace, {}).get(key)

    def write(self, namespace: Namespace, key: str, item: Item | None) -> None:
        if item:
            self._items.setdefault(namespace, {})[key] = item
        else:
            self._items.get(namespace, {}).pop(key, None)

    def scan(self, prefix: Namespace) -> Iterable[Item]:
        return [
            item
            for namespace, items in list(self._items.items())
            if namespace[: len(prefix)] == prefix
            for item in list(items.values())
        ]


def _checked(namespace: Namespace) -> Namespace:
    for label in namespace:
        if not isinstance(label, str) or not label or "." in label:
            raise InvalidNamespaceError(
                f"{label!r} in {namespace} cannot be a label. Use a string that is not empty and "
                "has no period."
            )
    return tuple(namespace)


def _starts(namespace: Namespace, pattern: Namespace) -> bool:
    return len(namespace) >= len(pattern) and all(
        wanted in ("*", label) for wanted, label in zip(pattern, namespace, strict=False)
    )


def _matches(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, list | tuple):
        same_size = isinstance(value, list | tuple) and len(value) == len(wanted)
        return same_size and all(map(_matches, value, wanted))
    if not isinstance(wanted, dict):
        return bool(value == wanted)
    if any(str(key).startswith("$") for key in wanted):
        return all(_compare(value, name, operand) for name, operand in wanted.items())
    return isinstance(value, dict) and all(_matches(value.get(k), v) for k, v in wanted.items())


def _compare(value: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == operand) == (name == "$eq")
    if name not in _COMPARISONS:
        raise ValueError(
            f"A filter has no operator {name}. Use $eq, $ne, {', '.join(_COMPARISONS)}."
        )
    return value is not None and _COMPARISONS[name](float(value), float(operand))
