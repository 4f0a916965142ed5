"""What the stores hold at a cursor, as far as the recording knows, and who wrote each item."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from graphdbg.core.analysis.result import Result
from graphdbg.core.errors import Refused
from graphdbg.core.events import Moment, StoreUsed, Value
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.recording.store_items import Address, Namespace, StoreItems, store_names
from graphdbg.core.values.text import brief, to_json

_MOST_LINES = 100


@dataclass(frozen=True)
class StoredItem:
    """An item at a cursor. Its value and its writer are read when they are asked for."""

    store: str
    namespace: Namespace
    key: str
    seen: int
    """The moment that shows its value."""
    written: int | None
    """The moment of its last write. None if it was there before the recording."""
    recording: Recording = field(repr=False, compare=False)

    @property
    def path(self) -> str:
        return "/".join((*self.namespace, self.key))

    @cached_property
    def value(self) -> Value:
        items = StoreItems(self.recording, self.store)
        return items.sighting(self.seen, (self.namespace, self.key)).item.value

    @property
    def write(self) -> Moment[StoreUsed] | None:
        return self.recording.moment(self.written) if self.written else None  # type: ignore[return-value]

    @property
    def writer(self) -> str:
        """In words."""
        if (write := self.write) is None:
            return "there before"
        if write.event.source == "edit":
            return "your edit"
        if write.event.node is None:
            return "the script"
        return f"{'/'.join((*write.path, write.event.node))}, step {write.step}"

    def to_json(self) -> dict[str, Any]:
        write = self.write
        by_task = write if write and write.event.node and write.event.source != "edit" else None
        return {
            "store": self.store,
            "namespace": self.namespace,
            "key": self.key,
            "value": to_json(self.value),
            "writer": self.writer,
            "node": by_task and by_task.event.node,
            "step": by_task and by_task.step,
        }


@dataclass(frozen=True)
class StoreContents(Result):
    """The items under a namespace that the recording has seen, sorted by store and address."""

    namespace: Namespace
    items: tuple[StoredItem, ...]
    stores: tuple[str, ...]
    """All that were used, whether or not they have an item here."""
    is_partial: bool
    """A store persists, so it may hold items that no run has read."""

    def describe(self) -> str:
        lines, heading = [], None
        for item in self.items[:_MOST_LINES]:
            if heading != (item.store, item.namespace):
                heading = item.store, item.namespace
                where = f"  in {item.store}" if len(self.stores) > 1 else ""
                lines.append("/".join(item.namespace) + where)
            width = 100 if len(self.items) > 1 else 4000
            lines.append(f"  {item.key} = {brief(item.value, width)}  ({item.writer})")
        if len(self.items) > _MOST_LINES:
            lines.append(f"And {len(self.items) - _MOST_LINES:,} more. Give a namespace.")
        if not self.stores:
            return "No store has been used."
        under = f" under {'/'.join(self.namespace)}" if self.namespace else ""
        lines = lines or [f"No item is known{under} here."]
        return "\n".join(
            lines + self.is_partial * ["The real store may hold more that no run read."]
        )

    def to_json(self) -> list[dict[str, Any]]:
        return [item.to_json() for item in self.items]


@dataclass(frozen=True)
class StoreEdited(Result):
    """An item that the user set or removed."""

    item: StoredItem
    branch: int
    branched: bool

    def describe(self) -> str:
        value = self.item.value
        change = "is removed" if value is None else f"= {brief(value)}"
        where = f"new branch {self.branch}" if self.branched else "this branch"
        return f"{self.item.path} {change}\nIt holds on {where}. The real store is not changed."

    def to_json(self) -> dict[str, Any]:
        return self.item.to_json() | {"branch": self.branch, "branched": self.branched}


def store_contents(recording: Recording, at: Cursor, prefix: Namespace = ()) -> StoreContents:
    """`prefix` is a namespace, or a namespace and then a key."""
    found, names = [], store_names(recording)
    for name in names:
        items = StoreItems(recording, name)
        own = _under(items, prefix, at)
        if not own and len(prefix) > 1:
            address = prefix[:-1], prefix[-1]
            own = [each for each in _under(items, prefix[:-1], at) if each[0] == address]
        found += [StoredItem(name, *at, seen, written, recording) for at, seen, written in own]
    is_partial = any(StoreItems(recording, name).is_real() for name in names)
    return StoreContents(prefix, tuple(found), tuple(names), is_partial)


def store_edited(recording: Recording, before: Cursor, after: Cursor) -> StoreEdited:
    """`after` is at the edit."""
    event = recording.moment(after.moment).event
    assert isinstance(event, StoreUsed)
    item = StoredItem(event.store, *event.items[0][:2], after.moment, after.moment, recording)
    return StoreEdited(item, after.branch, after.branch != before.branch)


def _under(items: StoreItems, prefix: Namespace, at: Cursor) -> list[tuple[Address, int, Any]]:
    seen = {address: (id, True) for address, id in items.originals(prefix).items()}
    seen |= items.last_moments(prefix, at)
    writes = items.last_moments(prefix, at, written=True)
    return [
        (address, id, writes[address][0] if address in writes else None)
        for address, (id, is_there) in sorted(seen.items())
        if is_there
    ]


def parse_labels(text: str) -> Namespace:
    """Read `users/ada`, or labels as Python spells them: `("users", "a/b")`."""
    text = text.strip()
    if not text.startswith(("(", "[", "'", '"')):
        return tuple(filter(None, map(str.strip, text.split("/"))))
    try:
        given = ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        given = None
    parts = given if isinstance(given, tuple | list) else [given]
    labels = [each for part in parts for each in (part if isinstance(part, tuple) else [part])]
    if not all(type(label) is str for label in labels):
        raise Refused('Write a namespace as users/ada, or as ("users", "ada").')
    return tuple(labels)
