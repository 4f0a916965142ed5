"""A store as one branch sees it: the items that are known, laid over the program's store."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from graphdbg.core.events import StoreItem
from graphdbg.core.stores.access import (
    EVERYTHING,
    Address,
    Namespace,
    RealStore,
    Steps,
    StoreAnswer,
    StoreOp,
    address_of,
    at_once,
)
from graphdbg.core.values.capture import capture
from graphdbg.core.values.restore import RestoreError, restore
from graphdbg.core.values.revival import Revival
from graphdbg.core.values.tree import same

Vectors = dict[tuple[str, bool], Any]
"""Embeddings, by their text and whether it is a query. They cost money, so branches share them."""


@dataclass
class KnownItem:
    """What is at an address, whatever the program's store holds there."""

    item: Any = None
    """None if nothing is."""
    index: Any = None
    ttl: float | None = None
    """In minutes from `touched`, which is seconds since the epoch."""
    touched: float = 0

    @property
    def has_expired(self) -> bool:
        return self.ttl is not None and self.touched + 60 * self.ttl < time.time()


class StoreOverlay:
    """Answers reads from what it knows, and else from the program's store. It keeps the writes."""

    embeds_at_once = True
    """A put embeds its texts, and fails if that does, as the store's would. Else a search does."""

    def __init__(self, vectors: Vectors) -> None:
        self.known: dict[Address, KnownItem] = {}
        self._vectors = vectors
        self._refreshed: dict[Address, float] = {}
        """When reads would have given items of the program's store more time."""

    def answer(self, real: RealStore, ops: Sequence[StoreOp]) -> Steps[list[StoreAnswer]]:
        answers: dict[int, StoreAnswer] = {}
        for index, op in enumerate(ops):
            if not op.writes:
                answers[index] = yield from self.read(real, op)
        writes = {index: op for index, op in enumerate(ops) if op.writes}
        # A batch that fails writes nothing.
        made = []
        for op in writes.values():
            made.append((yield from self._written(real, op)))
        if self.embeds_at_once:
            yield from self._embed(real, [text for known in made for text in _texts(real, known)])
        for (index, op), known in zip(writes.items(), made, strict=True):
            self.known[op.address] = known
            answers[index] = StoreAnswer(None, written=known.item)
        return [answers[index] for index in range(len(ops))]

    def read(self, real: RealStore, op: StoreOp) -> Steps[StoreAnswer]:
        if op.action == "list":
            return StoreAnswer((yield from self._list(real, op)), is_real=True)
        answer = yield from (self._get if op.action == "get" else self._search)(real, op)
        if op.refreshes and real.refreshes_on_read:
            for item in items_in(op, answer.result):
                self._refreshed[address_of(item)] = time.time()
                if known := self.known.get(address_of(item)):
                    known.touched = time.time()
        return answer

    def expired(self, real: RealStore) -> Steps[list[Address]]:
        known = yield from self.under(real, ())
        return [address for address, each in known.items() if each.has_expired] + [
            address
            for address, ttl in (yield from real.expired())
            if self._refreshed.get(address, 0) + 60 * ttl < time.time()
            and not (address in known and self.is_written(address))
        ]

    # What is known. A subclass may know more than it has been told.

    def at(self, real: RealStore, address: Address) -> Steps[KnownItem | None]:
        return at_once(self.known.get(address))

    def under(self, real: RealStore, prefix: Namespace) -> Steps[dict[Address, KnownItem]]:
        return at_once(within(self.known, prefix))

    def is_written(self, address: Address) -> bool:
        """Whether what is known was put there, rather than read from the program's store."""
        return True

    def read_from_store(self, real: RealStore, item: Any) -> Any:
        """What the program gets of an item of its own store."""
        return item

    # Operations

    def _get(self, real: RealStore, op: StoreOp) -> Steps[StoreAnswer]:
        if known := (yield from self.at(real, op.address)):
            return StoreAnswer(_given_out(real, known.item) if _is_there(real, known) else None)
        (item,) = yield from real.run([_harmless(op)])
        return StoreAnswer(item and self.read_from_store(real, item), is_real=True)

    def _search(self, real: RealStore, op: StoreOp) -> Steps[StoreAnswer]:
        known = yield from self.under(real, op.namespace)
        (stored,) = yield from real.run([_widened(op, len(known)) if known else _harmless(op)])
        own = [each.item for each in known.values() if _is_there(real, each)]
        if own and op.options.get("filter"):
            own = yield from real.matching(own, op.options["filter"])
        wanted = {address_of(item): known[address_of(item)] for item in own}

        # An item keeps the place that the store gave it, and its score unless it has changed.
        hits: dict[Address, Any] = {}
        scores: dict[Address, float | None] = {}
        for hit in stored:
            if (address := address_of(hit)) not in known:
                hits[address] = hit
            elif address in wanted:
                hits[address] = None
                if hit.score is not None and _is_alike(wanted[address], hit):
                    scores[address] = hit.score
        query = op.options.get("query")
        is_ranked = bool(query) and real.indexed_texts({}, False) is not None
        if query and is_ranked:
            changed = {address: each for address, each in wanted.items() if address not in scores}
            scores |= yield from self._scores(real, query, changed)
        for address, each in wanted.items():
            hits[address] = real.hit(each.item, scores.get(address))

        page = _page(op, real.in_order([*hits.values()], is_ranked)) if known else stored
        for index, hit in enumerate(page):
            if address_of(hit) in known:
                page[index] = real.hit(_given_out(real, hit), hit.score)
            else:
                page[index] = self.read_from_store(real, hit)
        return StoreAnswer(page, is_real=True)

    def _list(self, real: RealStore, op: StoreOp) -> Steps[list[Namespace]]:
        patterns, depth = op.options.get("patterns", ()), op.options.get("max_depth")
        known = yield from self.under(real, ())
        if not known:
            return (yield from real.run([op]))[0]  # type: ignore[no-any-return]
        whole = StoreOp("list", options={"patterns": patterns, "limit": EVERYTHING, "offset": 0})
        found = set((yield from real.run([whole]))[0])
        filled = {namespace for (namespace, _), each in known.items() if _is_there(real, each)}
        for namespace in found & {namespace for namespace, _ in known} - filled:
            rest = StoreOp("search", namespace, options={"limit": EVERYTHING, "offset": 0})
            addresses = map(address_of, (yield from real.run([rest]))[0])
            if all(address in known for address in addresses if address[0] == namespace):
                found.remove(namespace)
        found |= {each for each in filled if all(_fits(each, *pattern) for pattern in patterns)}
        return _page(op, (yield from real.sorted_namespaces({each[:depth] for each in found})))

    def _written(self, real: RealStore, op: StoreOp) -> Steps[KnownItem]:
        if op.action == "delete":
            return KnownItem()
        value, now = yield from real.as_stored(op.value)
        old = None
        if real.keeps_created:
            old = (yield from self._get(real, StoreOp("get", *op.address))).result
        item = real.item(op.address, value, old.created_at if old else now, now)
        return KnownItem(item, op.options.get("index"), op.options.get("ttl"), time.time())

    # Search by meaning

    def _scores(
        self, real: RealStore, query: str, known: dict[Address, KnownItem]
    ) -> Steps[dict[Address, float]]:
        """An item counts as much as its best text."""
        texts = {address: found for address, each in known.items() if (found := _texts(real, each))}
        if texts:
            yield from self._embed(real, [text for each in texts.values() for text in each])
            yield from self._embed(real, [query], is_query=True)
        vectors = self._vectors
        return {
            address: max(real.similarity(vectors[query, True], vectors[t, False]) for t in found)
            for address, found in texts.items()
        }

    def _embed(self, real: RealStore, texts: list[str], is_query: bool = False) -> Steps[None]:
        if new := [text for text in dict.fromkeys(texts) if (text, is_query) not in self._vectors]:
            vectors = yield from real.embed(new, is_query)
            self._vectors.update(zip([(text, is_query) for text in new], vectors, strict=True))


def within(known: dict[Address, KnownItem], prefix: Namespace) -> dict[Address, KnownItem]:
    size = len(prefix)
    return {address: each for address, each in [*known.items()] if address[0][:size] == prefix}


def items_in(op: StoreOp, result: Any) -> list[Any]:
    """Those that a read gave."""
    if op.action == "search":
        return [*result]
    return [result] if op.action == "get" and result is not None else []


def recorded_form(item: Any) -> StoreItem:
    created, updated = (_time_text(getattr(item, n, None)) for n in ("created_at", "updated_at"))
    score = getattr(item, "score", None)
    return StoreItem(
        *address_of(item),
        capture(item.value).value,
        "" if created == updated else created,
        updated,
        None if score is None else float(score),
    )


def revived(real: RealStore, recorded: StoreItem, when: float) -> Steps[Any]:
    """The item, or None. Raises `RestoreError`. `when` is the time of the event that holds it."""
    if recorded.value is None:
        return None
    value = Revival().restore(recorded.value)
    if recorded.updated:
        updated = datetime.fromisoformat(recorded.updated)
    else:  # The value is as it was given to `put`.
        value, now = yield from real.as_stored(value)
        updated = datetime.fromtimestamp(when, UTC).replace(tzinfo=now.tzinfo and UTC)
    created = datetime.fromisoformat(recorded.created) if recorded.created else updated
    return real.item((recorded.namespace, recorded.key), value, created, updated)


def copied(value: Any) -> Any:
    """A copy in which live objects, such as clients, are still themselves."""
    with contextlib.suppress(RestoreError):
        return restore(capture(value).value, imports=True)
    return value


def _given_out(real: RealStore, item: Any) -> Any:
    value = item.value if real.shares_values else copied(item.value)
    return real.item(address_of(item), value, item.created_at, item.updated_at)


def _time_text(when: Any) -> str:
    return when.isoformat() if isinstance(when, datetime) else ""


def _is_there(real: RealStore, known: KnownItem) -> bool:
    return known.item is not None and not (real.hides_expired and known.has_expired)


def _is_alike(known: KnownItem, hit: Any) -> bool:
    return known.index is None and same(capture(known.item.value).value, capture(hit.value).value)


def _texts(real: RealStore, known: KnownItem) -> list[str]:
    return (known.item and real.indexed_texts(known.item.value, known.index)) or []


def _harmless(op: StoreOp) -> StoreOp:
    """The read without its refresh, which is a write."""
    return op._replace(refreshes=False, given=None) if op.refreshes else op


def _widened(op: StoreOp, hidden: int) -> StoreOp:
    """A search that fills the page however many of its hits are hidden."""
    limit, offset = op.options["limit"], op.options["offset"]
    wide = min(limit + offset + hidden, EVERYTHING) if limit >= 0 else limit
    return StoreOp("search", op.namespace, options={**op.options, "limit": wide, "offset": 0})


def _page(op: StoreOp, found: list[Any]) -> list[Any]:
    limit, offset = op.options["limit"], op.options["offset"]
    return found[offset : offset + limit if limit >= 0 else None]


def _fits(namespace: Namespace, side: str, pattern: Namespace) -> bool:
    labels = namespace if side == "prefix" else namespace[len(namespace) - len(pattern) :]
    return len(namespace) >= len(pattern) and all(
        wanted in ("*", label) for wanted, label in zip(pattern, labels, strict=False)
    )
