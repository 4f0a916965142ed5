"""The hooks on the runtime's stores, which hand each call to the context's `StoreClient`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from datetime import datetime
from typing import Any

from graphdbg.core.engines.class_hooks import for_each_subclass, own_methods, replace
from graphdbg.core.engines.isolation import Isolation
from graphdbg.core.faults import guarded
from graphdbg.core.runtime.context import CURRENT
from graphdbg.core.runtime.store import BaseStore, InMemoryStore, Item, Namespace
from graphdbg.core.stores import access
from graphdbg.core.stores.access import Address, RealStore, Steps, StoreOp, at_once, options_of
from graphdbg.core.stores.names import name_of

_LOW_LEVEL = ("read", "write", "scan")


def hook_stores(isolation: Isolation, undo: ExitStack) -> None:
    def hook_class(cls: type) -> None:
        for name, method in own_methods(cls, BaseStore).items():
            if name in _OPERATIONS and callable(method):
                replace(cls, name, _hooked(isolation, name, method), undo)

    hook_class(BaseStore)
    for_each_subclass(BaseStore, hook_class, undo)
    init = InMemoryStore.__init__

    @functools.wraps(init)
    def __init__(store: Any, /, **options: Any) -> None:
        init(store, **options)
        _introduce(isolation, store)

    replace(InMemoryStore, "__init__", __init__, undo)


@guarded
def _introduce(isolation: Isolation, store: BaseStore) -> None:
    """Stores are named in the order they are made, which is the same in the next process."""
    if not access.SERVING.get():
        name_of(store)


class NativeStore(RealStore):
    """A store of the runtime's. One that is not simply an `InMemoryStore` may write anywhere."""

    keeps_created = True

    def __init__(self, store: BaseStore, own_call: Callable[[], Any]) -> None:
        super().__init__(store)
        self._own_call, self.shares_values = own_call, type(store) is InMemoryStore
        self.persists = not self.shares_values

    def is_graphs(self) -> bool:
        return getattr(CURRENT.get(None), "store", None) is self.store

    def run(self, ops: Sequence[StoreOp]) -> Steps[list[Any]]:
        return at_once([self._own_call() if op.given else self._read(op) for op in ops])

    def item(self, address: Address, value: Any, created: datetime, updated: datetime) -> Any:
        return Item(*address, value, created, updated)

    def matching(self, items: Sequence[Any], filter: Any) -> Steps[list[Any]]:
        scratch = InMemoryStore()
        with access.serving(scratch):
            for index, item in enumerate(items):
                scratch.write(("items",), str(index), item)
            return at_once(scratch.search((), filter=filter, limit=len(items)))

    def _read(self, op: StoreOp) -> Any:
        options = dict(op.options)
        if op.action == "get":
            return self.store.get(*op.address)
        if op.action == "search":
            return self.store.search(op.namespace, **options)
        return self.store.list_namespaces(**dict(options.pop("patterns", ())), **options)


def _hooked(isolation: Isolation, name: str, method: Any) -> Any:
    @functools.wraps(method)
    def call(store: BaseStore, /, *args: Any, **kwargs: Any) -> Any:
        own_call = functools.partial(method, store, *args, **kwargs)
        client = access.current_client(store)
        if client is None or (op := _operation(isolation, name, args, kwargs)) is None:
            return own_call()
        real = NativeStore(store, (lambda: list(own_call())) if name == "scan" else own_call)
        return access.drive(store, access.serve(real, client, [op]))[0]

    return call


@guarded
def _operation(isolation: Isolation, name: str, args: Any, kwargs: Any) -> StoreOp:
    if not (isolation.only_listens or name in _LOW_LEVEL):
        # The store may never be asked, but bad arguments must fail as they do alone.
        with access.serving(_NOWHERE):
            getattr(_NOWHERE, name)(*args, **kwargs)
    return _OPERATIONS[name](*args, **kwargs)._replace(given=True)


class _Nowhere(BaseStore):
    """A store that keeps nothing."""

    def read(self, namespace: Namespace, key: str) -> None:
        return None

    def write(self, namespace: Namespace, key: str, item: Item | None) -> None:
        pass

    def scan(self, prefix: Namespace) -> Iterable[Item]:
        return ()


_NOWHERE = _Nowhere()


def _get(namespace: Namespace, key: str) -> StoreOp:
    return StoreOp("get", tuple(namespace), str(key))


def _put(namespace: Namespace, key: str, value: Any = None) -> StoreOp:
    return StoreOp("delete" if value is None else "put", tuple(namespace), str(key), value)


def _write(namespace: Namespace, key: str, item: Item | None) -> StoreOp:
    return _put(namespace, key, item and item.value)


def _search(prefix: Namespace, limit: int = 10, offset: int = 0, **given: Any) -> StoreOp:
    options = options_of(query=given.get("query"), filter=given.get("filter"))
    return StoreOp("search", tuple(prefix), options={**options, "limit": limit, "offset": offset})


def _list(max_depth: int | None = None, limit: int = 100, offset: int = 0, **sides: Any) -> StoreOp:
    patterns = tuple((side, tuple(path)) for side, path in sorted(sides.items()) if path) or None
    options = options_of(patterns=patterns, max_depth=max_depth, limit=limit, offset=offset)
    return StoreOp("list", options=options)


_OPERATIONS: dict[str, Callable[..., StoreOp]] = {
    "get": lambda namespace, key, **_: _get(namespace, key),
    "read": _get,
    "put": lambda namespace, key, value, **_: _put(namespace, key, value),
    "delete": _put,
    "write": _write,
    "search": _search,
    "scan": lambda prefix: _search(prefix, access.EVERYTHING),
    "list_namespaces": _list,
}
