"""What passes between the hooks on a library's store classes and whoever follows the stores.

A hook puts a call in the words of `StoreOp`, and hands it to the context's `StoreClient` with a
`RealStore`, through which the client can reach the program's store.

Work that may wait for a database is written once, as `Steps`: a generator that yields what a call
returned, and is sent its value. In async code that is awaited on the way.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from graphdbg.core.stores.names import name_of

_T = TypeVar("_T")
Steps = Generator[Any, Any, _T]
Namespace = tuple[str, ...]
Address = tuple[Namespace, str]

EVERYTHING = 2**31 - 1
"""A limit that no search reaches."""


class StoreOp(NamedTuple):
    """One read or write."""

    action: Literal["get", "search", "list", "put", "delete"]
    namespace: Namespace = ()
    key: str = ""
    value: Any = None
    options: Mapping[str, Any] = MappingProxyType({})
    """Those that are not None, of `query`, `filter`, `limit` and `offset` for a search; `patterns`,
    `max_depth`, `limit` and `offset` for a list; `index` and `ttl` for a put."""
    refreshes: bool = False
    """A read starts the time to live again."""
    given: Any = None
    """The library's own form of it, while it is just what the program asked."""

    @property
    def address(self) -> Address:
        return self.namespace, self.key

    @property
    def writes(self) -> bool:
        return self.action in ("put", "delete")


def options_of(**given: Any) -> dict[str, Any]:
    return {name: value for name, value in given.items() if value is not None}


def address_of(item: Any) -> Address:
    return tuple(item.namespace), item.key


class RealStore:
    """One of the program's stores, during one call. The defaults suit one that is in memory.

    Items are the library's own objects.
    """

    persists = True
    """What is written to it outlives the session."""
    is_copy = False
    """It stands for a database, as that was when the process opened it."""
    shares_values = False
    """A read gives the very value that it holds, so a change in place is a change to the store."""
    keeps_created = False
    """A put leaves an item's `created_at` as it was."""
    hides_expired = False
    """An item is gone once its time to live has passed, without waiting for a sweep."""
    refreshes_on_read = True

    def __init__(self, store: Any) -> None:
        self.store = store
        self.may_reopen = False
        """If the program's connection cannot be used, one of graphdbg's own will do."""

    def name(self) -> Steps[str]:
        """What the recording calls it. Store objects that share their items share a name."""
        return at_once(name_of(self.store))

    def is_graphs(self) -> bool:
        """Whether it is the one that the running task was given."""
        raise NotImplementedError

    def check(self, ops: Sequence[StoreOp]) -> None:
        """Raise what the store would of operations that are malformed."""

    def run(self, ops: Sequence[StoreOp]) -> Steps[list[Any]]:
        """Do it to the store itself."""
        raise NotImplementedError

    def item(self, address: Address, value: Any, created: datetime, updated: datetime) -> Any:
        raise NotImplementedError

    def hit(self, item: Any, score: float | None) -> Any:
        """An item as a search gives it."""
        return item

    def as_stored(self, value: Any) -> Steps[tuple[Any, datetime]]:
        """What a put would keep of a value, and the store's time. Raises what a put would."""
        return at_once((value, datetime.now(UTC)))

    def matching(self, items: Sequence[Any], filter: Any) -> Steps[list[Any]]:
        raise NotImplementedError

    def indexed_texts(self, value: Any, index: Any) -> list[str] | None:
        """What a put would embed, given its `index`. None if the store has no index."""
        return None

    def embed(self, texts: list[str], is_query: bool) -> Steps[list[Any]]:
        raise NotImplementedError

    def similarity(self, query: Any, vector: Any) -> float:
        raise NotImplementedError

    def in_order(self, hits: list[Any], is_ranked: bool) -> list[Any]:
        """Put the store's own hits, and after them those that it lacks, as a search would."""
        return sorted(hits, key=by_score) if is_ranked else hits

    def sorted_namespaces(self, namespaces: set[Namespace]) -> Steps[list[Namespace]]:
        return at_once(sorted(namespaces))

    def expired(self) -> Steps[list[tuple[Address, float]]]:
        """What a sweep would delete, each with its time to live in minutes."""
        return at_once([])


def by_score(hit: Any) -> tuple[bool, float]:
    return hit.score is None, -(hit.score or 0)


class StoreAnswer(NamedTuple):
    """How an operation went."""

    result: Any
    """What the program gets."""
    is_real: bool = False
    """The program's own store was asked, or written."""
    written: Any = None
    """The item as a put left it, if that is known."""
    is_guess: bool = False
    """The recording cannot give the item as it was."""


class StoreClient(Protocol):
    """Follows the store operations of one task, or of a script between its graph calls."""

    protects: bool
    """Nothing may be written to a store that persists."""
    is_fork: bool
    """The script may have closed its connections, or be stopped with their event loop."""

    def answer(self, real: RealStore, ops: Sequence[StoreOp]) -> Steps[list[StoreAnswer]]:
        """As in a batch, the reads do not see the writes."""

    def note(self, real: RealStore, op: StoreOp, answer: StoreAnswer) -> None:
        """Record an operation that it asked for."""

    def expired(self, real: RealStore) -> Steps[list[Address]]:
        """What a sweep deletes. Only asked if it `protects`."""

    def known(self, real: RealStore) -> dict[Address, Any]:
        """The items that it lays over a store that has been used. None stands for no item."""


CLIENT_FINDERS: list[Callable[[], StoreClient | None]] = []
"""Each says who follows the stores in the context that it is called in. The last comes first."""

SERVING: ContextVar[tuple[int, ...]] = ContextVar("graphdbg_stores", default=())
"""The ids of the stores whose calls are being answered. Their methods call each other."""


def current_client(store: object) -> StoreClient | None:
    """None if the call is to be left alone."""
    if id(store) not in SERVING.get():
        for find in reversed(CLIENT_FINDERS):
            if client := find():
                return client
    return None


def is_inner_call() -> bool:
    """Whether the call being answered is one that another store makes, as part of its own."""
    return len(SERVING.get()) > 1


def serve(real: RealStore, client: StoreClient, ops: Sequence[StoreOp]) -> Steps[list[Any]]:
    """Answer operations and record them."""
    real.may_reopen = client.is_fork
    answers = yield from client.answer(real, ops)
    if not is_inner_call():
        for op, answer in sorted(zip(ops, answers, strict=True), key=lambda pair: pair[0].writes):
            client.note(real, op, answer)
    return [answer.result for answer in answers]


def unchanged(real: RealStore, ops: Sequence[StoreOp]) -> Steps[list[StoreAnswer]]:
    """Leave operations to the program's store."""
    return [StoreAnswer(result, is_real=True) for result in (yield from real.run(ops))]


def sweep(real: RealStore, client: StoreClient) -> Steps[int]:
    """Delete what has expired, as the client deletes anything."""
    real.may_reopen = client.is_fork
    ops = [StoreOp("delete", *address) for address in (yield from client.expired(real))]
    return len((yield from serve(real, client, ops)))


def at_once(value: _T) -> Steps[_T]:
    """Steps that wait for nothing."""
    yield from ()
    return value


@contextlib.contextmanager
def serving(store: object) -> Iterator[None]:
    """Have a store's hooks let its calls through."""
    token = SERVING.set((*SERVING.get(), id(store)))
    try:
        yield
    finally:
        SERVING.reset(token)


def drive(store: object, steps: Steps[_T]) -> _T:
    value = None
    with serving(store):
        try:
            while True:
                value = steps.send(value)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]


async def drive_async(store: object, steps: Steps[_T]) -> _T:
    value = None
    with serving(store), contextlib.closing(steps):
        try:
            while True:
                value = steps.send(value)
                if inspect.isawaitable(value):
                    value = await value
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
