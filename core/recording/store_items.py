"""What a recording knows of the items of stores, from the table that indexes its store events."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from graphdbg.core.events import Moment, StoreItem, StoreUsed
from graphdbg.core.recording.filters import Filter, matching
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.values.storage import DamagedError

Namespace = tuple[str, ...]
Address = tuple[Namespace, str]


class Sighting(NamedTuple):
    """An item, and the read or write that shows it."""

    moment: Moment[StoreUsed]
    item: StoreItem

    @property
    def source(self) -> str:
        return self.moment.event.source

    @property
    def is_write(self) -> bool:
        return self.moment.event.writes


class StoreItems:
    """The recorded items of one store.

    A method that takes a cursor looks at the way there. An `undo` event sends it further back, to
    before the moment in its `options`.
    """

    def __init__(self, recording: Recording, store: str) -> None:
        self._recording, self._store = recording, store

    def sighting(self, moment: int, address: Address) -> Sighting:
        found: Moment[Any] = self._recording.moment(moment)
        if isinstance(found.event, StoreUsed):
            for item in found.event.items:
                if (item.namespace, item.key) == address:
                    return Sighting(found, item)
        raise DamagedError(f"moment {moment} lacks an item of the store")

    def latest(self, address: Address, at: Cursor, *, written: bool = False) -> Sighting | None:
        """The last time that an item was seen, or only that it was `written`."""
        while True:
            wanted = _all(_exactly(address), self._on_the_way(at), Filter(f"written >= {+written}"))
            sql = f"SELECT moment FROM store_items WHERE {wanted.sql} ORDER BY moment DESC LIMIT 1"
            rows = self._recording.rows(tuple[int], sql, *wanted.parameters)
            found = self.sighting(rows[0][0], address) if rows else None
            if found is None or found.moment.event.source != "undo":
                return found
            undone = found.moment.event.options
            if not isinstance(undone, int) or undone > found.moment.id:
                raise DamagedError(f"moment {found.moment.id} undoes nothing")
            at = at._replace(moment=undone - 1)

    def original(self, address: Address) -> Sighting | None:
        """The first time, on any branch, that the program's own store was asked or written."""
        wanted = _all(Filter("store = ?", (self._store,)), _exactly(address))
        sql = f"SELECT moment FROM store_items WHERE {wanted.sql} ORDER BY moment LIMIT 1"
        for (moment,) in self._recording.rows(tuple[int], sql, *wanted.parameters):
            first = self.sighting(moment, address)
            if not first.is_write or first.moment.event.source == "real":
                return first
        return None

    def addresses(self, prefix: Namespace, after: int = 0) -> list[Address]:
        """All that any branch has seen after a moment, in the order in which they turned up."""
        wanted = _all(Filter("store = ? AND moment > ?", (self._store, after)), _under(prefix))
        sql = (
            f"SELECT namespace, key FROM store_items WHERE {wanted.sql}"
            " GROUP BY namespace, key ORDER BY min(moment)"
        )
        rows = self._recording.rows(tuple[str, str], sql, *wanted.parameters)
        return [_address(*row) for row in rows]

    def written_apart(self, prefix: Namespace, a: Cursor, b: Cursor) -> list[Address]:
        """Those written on the way to one cursor, and not in the past that both share."""
        ours, theirs = (dict(self._recording.lineage(each.branch)) for each in (a, b))
        common = max(ours.keys() & theirs.keys())
        shared = min(ours[common], theirs[common], a.moment, b.moment)
        later = Filter("written AND moment > ?", (shared,))
        store = Filter("store = ?", (self._store,))
        wanted = _all(store, _under(prefix), later, self._on_the_way(a) | self._on_the_way(b))
        sql = f"SELECT DISTINCT namespace, key FROM store_items WHERE {wanted.sql}"
        rows = self._recording.rows(tuple[str, str], sql, *wanted.parameters)
        return [_address(*row) for row in rows]

    def originals(self, prefix: Namespace) -> dict[Address, int]:
        """The items that some branch read before any had written them, each with that moment."""
        wanted = _all(Filter("store = ?", (self._store,)), _under(prefix))
        sql = (
            "SELECT * FROM (SELECT namespace, key, min(moment), present AND NOT written AS was_read"
            f" FROM store_items WHERE {wanted.sql} GROUP BY namespace, key) WHERE was_read"
        )
        rows = self._recording.rows(tuple[str, str, int, bool], sql, *wanted.parameters)
        return {_address(*row[:2]): row[2] for row in rows}

    def last_moments(
        self, prefix: Namespace, at: Cursor, *, written: bool = False
    ) -> dict[Address, tuple[int, bool]]:
        """For each address, the moment that `latest` would give, and whether an item is there."""
        wanted = _all(_under(prefix), self._on_the_way(at), Filter(f"written >= {+written}"))
        sql = (
            "SELECT namespace, key, max(moment), present, written FROM store_items"
            f" WHERE {wanted.sql} GROUP BY namespace, key"
        )
        rows = self._recording.rows(tuple[str, str, int, bool, bool], sql, *wanted.parameters)
        found = {}
        for namespace, key, moment, is_there, is_written in rows:
            address = _address(namespace, key)
            # An undo is indexed as a deletion.
            if is_there or not is_written or self.sighting(moment, address).source != "undo":
                found[address] = moment, is_there
            elif before := self.latest(address, at, written=written):
                found[address] = before.moment.id, before.item.value is not None
        return found

    def is_real(self) -> bool:
        """Whether it was a store that outlived the program, to judge by its first read."""
        sql = "SELECT min(moment) FROM store_items WHERE store = ? AND NOT written"
        ((first,),) = self._recording.rows(tuple[int | None], sql, self._store)
        event = first and self._recording.moment(first).event
        return isinstance(event, StoreUsed) and event.source == "real"

    def _on_the_way(self, at: Cursor) -> Filter:
        spans = [(id, min(last, at.moment)) for id, last in self._recording.lineage(at.branch)]
        sql = " OR ".join(f"branch = {id} AND moment <= {last}" for id, last in spans)
        return Filter(f"store = ? AND ({sql})", (self._store,))


def store_names(recording: Recording) -> list[str]:
    """The stores of which any item is known."""
    sql = "SELECT min(store) FROM store_items WHERE store > ?"
    names = [""]
    while name := recording.rows(tuple[str | None], sql, names[-1])[0][0]:
        names.append(name)
    return names[1:]


def graphs_store(recording: Recording, run: int) -> str | None:
    """The name of the store that a run's graph was compiled with, if it was ever used."""
    # `of_graph` is the event's last field.
    wanted = _all(matching(StoreUsed, run=run), Filter("CAST(data AS TEXT) LIKE '%true]'"))
    sql = f"SELECT id FROM moments WHERE {wanted.sql} LIMIT 1"
    for (id,) in recording.rows(tuple[int], sql, *wanted.parameters):
        if isinstance(event := recording.moment(id).event, StoreUsed) and event.of_graph:
            return event.store
    return None


def recorded_searches(recording: Recording, after: int) -> Iterator[Moment[StoreUsed]]:
    """Searches, and lists of namespaces, on any branch."""
    wanted = _mentioning("search") | _mentioning("list")
    sql = f"SELECT id FROM moments WHERE id > ? AND ({wanted.sql}) ORDER BY id"
    for (id,) in recording.rows(tuple[int], sql, after, *wanted.parameters):
        moment: Moment = recording.moment(id)
        if isinstance(moment.event, StoreUsed) and moment.event.action in ("search", "list"):
            yield moment  # type: ignore[misc]


def _mentioning(text: str) -> Filter:
    """The store events that have the text as one of their strings. The rest are not decoded."""
    spelled = json.dumps(text, ensure_ascii=False).encode("utf-8", "surrogatepass")
    return _all(matching(StoreUsed), Filter("instr(data, ?)", (spelled,)))


def _all(*filters: Filter) -> Filter:
    sql = " AND ".join(f"({each.sql})" for each in filters)
    return Filter(sql, tuple(value for each in filters for value in each.parameters))


def _exactly(address: Address) -> Filter:
    return Filter("namespace = ? AND key = ?", (json.dumps(address[0]), json.dumps(address[1])))


def _under(prefix: Namespace) -> Filter:
    """Namespaces are ASCII JSON, so those that start alike are one range of the index."""
    start = json.dumps(prefix)[:-1]
    return Filter("namespace >= ? AND namespace < ?", (start, start + "\x7f"))


@functools.lru_cache(maxsize=2**16)
def _address(namespace: str, key: str) -> Address:
    try:
        return tuple(json.loads(namespace)), json.loads(key)
    except (ValueError, TypeError) as error:
        raise DamagedError("an address in the store is malformed") from error
