"""The overlay through which a fork sees a store as it was, by what the recording holds of it."""

from __future__ import annotations

import bisect
import contextlib
import time
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from graphdbg.core.events import Moment, StoreUsed
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.recording.store_items import Sighting, StoreItems, recorded_searches
from graphdbg.core.stores.access import (
    Address,
    Namespace,
    RealStore,
    Steps,
    StoreAnswer,
    StoreOp,
    address_of,
)
from graphdbg.core.stores.overlay import (
    KnownItem,
    StoreOverlay,
    Vectors,
    copied,
    revived,
    within,
)
from graphdbg.core.values.capture import capture
from graphdbg.core.values.restore import RestoreError, inert
from graphdbg.core.values.tree import same

_SEARCHES_TRIED = 3


class RecordedSearches:
    """The searches of a recording, by what they asked."""

    def __init__(self) -> None:
        self._moments = defaultdict[Hashable, list[int]](list)
        self._newest = 0

    def like(self, recording: Recording, store: str, op: StoreOp) -> list[int]:
        for moment in recorded_searches(recording, self._newest):
            event, self._newest = moment.event, moment.id
            key = _asked(event.store, event.action, event.namespace, event.options)
            self._moments[key].append(moment.id)
        options = capture(dict(op.options)).value
        return self._moments[_asked(store, op.action, op.namespace, options)]


def _asked(store: str, action: str, namespace: Namespace, options: Any) -> Hashable:
    return store, action, namespace, repr(inert(options))


class PastOverlay(StoreOverlay):
    """A store at a cursor. An item is the first of these that is known:

    - what was last read or written on the way to the cursor;
    - what any branch found there before anything had written it;
    - what it was in this process when the first graph was called;
    - what the program's store holds now.
    """

    embeds_at_once = False

    def __init__(
        self,
        recording: Recording,
        name: str,
        cursor: Cursor,
        at_start: dict[Address, KnownItem],
        searches: RecordedSearches,
        vectors: Vectors,
        seeded: int,
    ) -> None:
        """The program's own store has what was written up to the moment `seeded`."""
        super().__init__(vectors)
        self._recording, self._name, self._cursor = recording, name, cursor
        self._at_start, self._searches, self._seeded = at_start, searches, seeded
        self.items = StoreItems(recording, name)
        self._loaded: set[Namespace] = set()
        self._guessed: set[Address] = set()
        """They cannot be rebuilt, or were really overwritten by a run that had not read them."""
        self._last_search = min(recording.branch(cursor.branch).fork, cursor.moment)

    def forget(self, address: Address) -> None:
        """Ask the recording again, which has been told something that the overlay has not."""
        self.known.pop(address, None)
        self._loaded.clear()

    def sighting(self, address: Address) -> Sighting | None:
        """What the recording says is at an address."""
        if found := self.items.latest(address, self._cursor):
            return found
        first = self.items.original(address)
        if first and first.is_write:
            self._guessed.add(address)
            return first._replace(item=first.item._replace(value=None))
        return first

    def finds_as(self, prefix: Namespace, moment: Moment[StoreUsed]) -> bool:
        """Whether the writes under a prefix were the same just before a moment as they are here."""
        before = Cursor(moment.id - 1, moment.branch)

        def written(address: Address, at: Cursor) -> Any:
            found = self.items.latest(address, at, written=True)
            return found and found.item

        for address in self.items.written_apart(prefix, before, self._cursor):
            then, now = written(address, before), written(address, self._cursor)
            if not (then is now or (then and now and same(then.value, now.value))):
                return False
        return True

    def answer(self, real: RealStore, ops: Sequence[StoreOp]) -> Steps[list[StoreAnswer]]:
        answers = yield from super().answer(real, ops)
        self._guessed.difference_update(op.address for op in ops if op.writes)
        return answers

    def read(self, real: RealStore, op: StoreOp) -> Steps[StoreAnswer]:
        if op.action != "get" and (search := self._recorded(op)):
            with contextlib.suppress(RestoreError):
                return StoreAnswer((yield from self._as_recorded(real, search)))
        answer = yield from super().read(real, op)
        return answer._replace(is_guess=op.action == "get" and op.address in self._guessed)

    def at(self, real: RealStore, address: Address) -> Steps[KnownItem | None]:
        yield from self._load(real, address)
        return self.known.get(address) or self._from_start(real, address)

    def under(self, real: RealStore, prefix: Namespace) -> Steps[dict[Address, KnownItem]]:
        if prefix not in self._loaded:
            for address in self.items.addresses(prefix, 0 if real.persists else self._seeded):
                yield from self._load(real, address)
            self._loaded.add(prefix)
        for address in within(self._at_start, prefix).keys() - self.known.keys():
            yield from self.at(real, address)
        return within(self.known, prefix)

    def is_written(self, address: Address) -> bool:
        return self.items.latest(address, self._cursor, written=True) is not None

    def read_from_store(self, real: RealStore, item: Any) -> Any:
        own = _copy_of(real, item)
        self.known[address_of(item)] = KnownItem(_copy_of(real, own) if real.persists else own)
        return real.hit(own, item.score) if hasattr(item, "score") else own

    def _from_start(self, real: RealStore, address: Address) -> KnownItem | None:
        if (known := self._at_start.get(address)) is None:
            return None
        own = KnownItem(known.item and _copy_of(real, known.item), known.index)
        return self.known.setdefault(address, own)

    def _load(self, real: RealStore, address: Address) -> Steps[None]:
        if address in self.known or (found := self.sighting(address)) is None:
            return
        try:
            item = yield from revived(real, found.item, found.moment.time)
        except RestoreError:  # As of a client, or a secret. It is left to the program's store.
            self._guessed.add(address)
            return
        write = found if found.is_write else self.items.latest(address, self._cursor, written=True)
        options: Mapping[str, Any] = (write and inert(write.moment.event.options)) or {}
        known = KnownItem(item, options.get("index"), options.get("ttl"), time.time())
        self.known.setdefault(address, known)

    def _recorded(self, op: StoreOp) -> Moment[StoreUsed] | None:
        """The same search on the same writes. A fork tends to repeat its parent's, in order."""
        moments = self._searches.like(self._recording, self._name, op)
        next_one = bisect.bisect_right(moments, self._last_search)
        for id in [*moments[next_one : next_one + _SEARCHES_TRIED], *moments[:next_one][-1:]]:
            search: Any = self._recording.moment(id)
            if self.finds_as(search.event.namespace, search):
                self._last_search = max(self._last_search, id)
                return search  # type: ignore[no-any-return]
        return None

    def _as_recorded(self, real: RealStore, search: Moment[StoreUsed]) -> Steps[list[Any]]:
        if search.event.action == "list":
            return [*search.event.namespaces]
        hits = []
        for recorded in search.event.items:
            # A store that shares its values goes on doing so.
            known = real.shares_values and (yield from self.at(real, address_of(recorded)))
            item = (known and known.item) or (yield from revived(real, recorded, search.time))
            hits.append(real.hit(item, recorded.score))
        return hits


def _copy_of(real: RealStore, item: Any) -> Any:
    return real.item(address_of(item), copied(item.value), item.created_at, item.updated_at)
