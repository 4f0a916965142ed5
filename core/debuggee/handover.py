"""What a new process needs from the old one and must never be stored.

A script's config and context, and the items of a store that lives in memory, go through the
session as bytes that it does not look into.
"""

from __future__ import annotations

import contextlib
import json
import sqlite3
from collections.abc import Hashable, Sequence
from typing import Any

from graphdbg.core.engines.interface import Graph
from graphdbg.core.protocol import Settings
from graphdbg.core.tap import Call
from graphdbg.core.values.capture import capture
from graphdbg.core.values.restore import RestoreError, restore
from graphdbg.core.values.storage import BLOBS_TABLE, BoxTable, to_bytes
from graphdbg.core.values.tree import first_flaw

_EVERYTHING = 2**31


def settings_of(run: int, call: Call) -> Settings | None:
    config = dict(call.config or {})
    own = {("configurable", key): value for key, value in config.pop("configurable", {}).items()}
    own |= {("call", "context"): call.context} if call.context is not None else {}
    entries = {("config", key): value for key, value in config.items()} | own
    entries |= {
        ("call", name): value for name in ("options", "is_async") if (value := getattr(call, name))
    }
    is_whole = not any(first_flaw(capture(value).value) for value in own.values())
    return Settings(run, _pack(entries), is_whole) if entries else None


def with_carried(call: Call, settings: Settings) -> Call:
    """Lay a recorded run's settings over those that loading the program found."""
    config = dict(call.config or {})
    parts: dict[str, dict[str, Any]] = {"config": config, "call": {}}
    parts["configurable"] = config["configurable"] = dict(config.get("configurable", {}))
    for (part, key), value in _unpack(settings.packed).items():
        parts[part][key] = value
    return call._replace(config=config, **parts["call"])


def store_items(graph: Graph, layers: Sequence[Hashable]) -> bytes | None:
    """What a branch sees of the graph's store, if that store ends with the process."""
    if type(graph.store(())).__name__ != "InMemoryStore":
        return None
    return _pack(_items(graph.store(layers)))


def refill_store(graph: Graph, layers: Sequence[Hashable], packed: bytes) -> None:
    """Put back what the run had stored."""
    store = graph.store(layers)
    present = _items(store)
    for (namespace, key), value in _unpack(packed).items():
        if present.get((namespace, key)) != value:
            store.put(namespace, key, value)


def _items(store: Any) -> dict[Any, Any]:
    return {(item.namespace, item.key): item.value for item in store.search((), limit=_EVERYTHING)}


def _pack(entries: dict[Any, Any]) -> bytes:
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(BLOBS_TABLE)
        blobs = BoxTable(database)
        index = to_bytes([blobs.pack(capture(entry).value) for entry in entries.items()])
        database.execute("INSERT INTO blobs VALUES (0, NULL, ?)", (index,))
        database.commit()
        return database.serialize()


def _unpack(packed: bytes) -> dict[Any, Any]:
    """The entries that can be rebuilt."""
    entries = []
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(packed)
        blobs = BoxTable(database)
        for entry in json.loads(
            database.execute("SELECT data FROM blobs WHERE id = 0").fetchone()[0]
        ):
            with contextlib.suppress(RestoreError):
                entries.append(restore(blobs.unpack(entry), imports=True))
    return dict(entries)
