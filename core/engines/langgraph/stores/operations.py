"""LangGraph's store operations and method calls as `StoreOp`, and back."""

from __future__ import annotations

from typing import Any

from langgraph.store import base
from langgraph.store.base import BaseStore, GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp

from graphdbg.core.stores.access import StoreOp, options_of

METHODS = ("get", "search", "list_namespaces", "put", "delete")
"""Each is one operation, and has an async twin."""


def from_library(store: Any, op: Any) -> StoreOp:
    """Raises `TypeError` for an operation that LangGraph does not define."""
    refreshes = bool(getattr(store, "supports_ttl", False) and getattr(op, "refresh_ttl", False))
    if isinstance(op, GetOp):
        return StoreOp("get", tuple(op.namespace), op.key, refreshes=refreshes, given=op)
    if isinstance(op, PutOp) and op.value is None:
        return StoreOp("delete", tuple(op.namespace), op.key, given=op)
    if isinstance(op, PutOp):
        options = options_of(index=op.index, ttl=op.ttl)
        return StoreOp("put", tuple(op.namespace), op.key, op.value, options, given=op)
    if isinstance(op, SearchOp):
        options = options_of(query=op.query, filter=op.filter, limit=op.limit, offset=op.offset)
        return StoreOp("search", tuple(op.namespace_prefix), "", None, options, refreshes, op)
    if isinstance(op, ListNamespacesOp):
        patterns = tuple((side, tuple(path)) for side, path in op.match_conditions or ()) or None
        page = {"limit": op.limit, "offset": op.offset}
        options = options_of(patterns=patterns, max_depth=op.max_depth, **page)
        return StoreOp("list", options=options, given=op)
    raise TypeError(f"{type(op).__name__} is not an operation of a store")


def to_library(op: StoreOp) -> Any:
    """graphdbg makes only reads of its own."""
    if op.given is not None:
        return op.given
    if op.action == "get":
        return GetOp(op.namespace, op.key, refresh_ttl=False)
    if op.action == "search":
        return SearchOp(op.namespace, refresh_ttl=False, **op.options)
    options = dict(op.options)
    conditions = tuple(MatchCondition(*pattern) for pattern in options.pop("patterns", ()))
    return ListNamespacesOp(conditions, **options)


def as_method_call(store: Any, op: StoreOp, prefix: str) -> Any:
    """Make a read through the store's method for it. `prefix` is "a" for the async one."""
    options = dict(op.options)
    if op.action == "list":
        sides = dict(options.pop("patterns", ()))
        return getattr(store, f"{prefix}list_namespaces")(**sides, **options)
    options |= {"refresh_ttl": False} if getattr(store, "supports_ttl", False) else {}
    address = op.address if op.action == "get" else (op.namespace,)
    return getattr(store, prefix + op.action)(*address, **options)


def of_method_call(store: Any, method: str, args: Any, kwargs: Any) -> StoreOp:
    """The operation that one of `METHODS` stands for. Raises what `BaseStore` does of bad input."""
    probe = _Probe(store)
    getattr(BaseStore, method)(probe, *args, **kwargs)
    return from_library(store, probe.asked)


class _Probe:
    """Takes a store's place in a method of `BaseStore`, to see what that asks for."""

    def __init__(self, store: Any) -> None:
        self.supports_ttl, self.ttl_config = (
            getattr(store, "supports_ttl", False),
            getattr(store, "ttl_config", None),
        )
        self._class = type(store)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._class  # An error names it.

    def batch(self, ops: Any) -> list[None]:
        (self.asked,) = ops
        return [None]


def check_labels(op: StoreOp) -> None:
    """As the batch of a database's store does, in the releases that do."""
    if op.given is not None and (check := getattr(base, "validate_op_namespace", None)):
        check(op.given)
