"""An edit of a store's item, as an event."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import Refused
from graphdbg.core.events import StoreItem, StoreUsed
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.reader import Recording
from graphdbg.core.recording.store_items import Address, StoreItems, graphs_store, store_names
from graphdbg.core.stores.names import facts_of
from graphdbg.core.tap import UNSET
from graphdbg.core.values.capture import capture


def store_edit(
    recording: Recording, at: Position, graph: Graph, store: str, address: Address, value: Any
) -> StoreUsed:
    """With `UNSET` the item is removed. With no `store`, it is the one that has the item."""
    if value is not UNSET and not isinstance(value, Mapping):
        raise Refused(f"An item of a store is a dict, not a {type(value).__name__}.")
    if not address[0] or not all(label and "." not in label for label in address[0]):
        raise Refused("A namespace needs labels that are not empty and have no period.")
    own = graphs_store(recording, at.moment.run)
    names = [store] if store else [*filter(None, [own]), *store_names(recording)]
    holders = [
        name for name in names if address in StoreItems(recording, name).addresses(address[0])
    ]
    name = store or next(iter(holders), own) or _name_for(graph.store)
    return StoreUsed(
        at.task,
        getattr(at.moment.event, "node", None),
        name,
        "delete" if value is UNSET else "put",
        (StoreItem(*address, None if value is UNSET else capture(dict(value)).value),),
        "edit",
        of_graph=name == own or not (own or store or holders),
    )


def _name_for(store: object) -> str:
    """The graph's store has yet to be used in the run, so this decides what it is called."""
    facts = facts_of(store)
    return str(facts.setdefault("recorded", facts.get("name") or type(store).__name__))
