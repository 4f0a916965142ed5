"""The stores of an exported test: what the recorded task read, laid over the program's."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from graphdbg.core.stores import access
from graphdbg.core.stores.access import Address, RealStore, Steps, StoreAnswer, StoreOp
from graphdbg.core.stores.names import name_of
from graphdbg.core.stores.overlay import KnownItem, StoreOverlay, copied

Read = dict[str, Any]
"""`{"get": (namespace, key), "found": value}`; or `search` and a namespace, or `list`, with the
other arguments and what was `found`. A search finds dicts of `namespace`, `key`, `value` and
`score`."""


class GivenStores:
    """The `StoreClient` of a test. It writes to no store that persists."""

    protects, is_fork = True, False

    def __init__(self) -> None:
        self._loaded = defaultdict[str, StoreOverlay](lambda: StoreOverlay({}))
        self._overlays: dict[str, _GivenOverlay] = {}
        self._reads: Sequence[Read] = ()
        self._repeated: list[StoreOp] = []
        self.written: dict[Address, Any] = {}
        """What the task has put so far, with None for what it has deleted."""

    def give(self, reads: Sequence[Read]) -> None:
        """Begin a task, with none of the last one's writes."""
        self._reads, self._overlays, self.is_fork = reads, {}, True
        self._repeated, self.written = [], {}

    def given(self) -> dict[Address, Any]:
        return _found_by(self._reads)

    def write(self, op: StoreOp) -> None:
        """Make a replayed tool's write again. Each store takes it when it is next used."""
        self._repeated.append(op)
        self.written[op.address] = op.value

    def answer(self, real: RealStore, ops: Sequence[StoreOp]) -> Steps[list[StoreAnswer]]:
        real.check(ops)
        # A task whose reads are all given needs no database.
        name = type(real.store).__name__ if real.persists else name_of(real.store)
        if not self.is_fork or access.is_inner_call():
            answer = self._loaded[name].answer if real.persists else access.unchanged
            return (yield from answer(real, ops))
        if name not in self._overlays:
            self._overlays[name] = overlay = _GivenOverlay(self._reads)
            overlay.known.update(self._loaded[name].known)
            overlay.add_given(real)
        overlay = self._overlays[name]
        due, overlay.repeated = self._repeated[overlay.repeated :], len(self._repeated)
        yield from overlay.answer(real, due)
        self.written |= {op.address: copied(op.value) for op in ops if op.writes}
        return (yield from overlay.answer(real, ops))

    def note(self, real: RealStore, op: StoreOp, answer: StoreAnswer) -> None:
        if self.is_fork and answer.is_real and real.persists:
            warnings.warn(
                f"The recorded task made no such {op.action} in {op.namespace}, so the real store"
                " was read as it is now.",
                stacklevel=1,
            )

    def known(self, real: RealStore) -> dict[Address, Any]:
        return {}

    def expired(self, real: RealStore) -> Steps[list[Address]]:
        return access.at_once([])


class _GivenOverlay(StoreOverlay):
    embeds_at_once = False

    def __init__(self, reads: Sequence[Read]) -> None:
        super().__init__({})
        self._reads = reads
        self._changed: set[Address] = set()
        self.repeated = 0
        """How many writes of replayed tools it has taken."""

    def add_given(self, real: RealStore) -> None:
        for address, value in _found_by(self._reads).items():
            self.known[address] = KnownItem(None if value is None else _item(real, address, value))

    def answer(self, real: RealStore, ops: Sequence[StoreOp]) -> Steps[list[StoreAnswer]]:
        answers = yield from super().answer(real, ops)
        self._changed.update(op.address for op in ops if op.writes)
        return answers

    def read(self, real: RealStore, op: StoreOp) -> Steps[StoreAnswer]:
        size, asked = len(op.namespace), {op.action: op.namespace, **op.options}
        if not any(namespace[:size] == op.namespace for namespace, _ in self._changed):
            for read in self._reads:
                if read == {**asked, "found": read["found"]}:
                    hits = [_hit(real, each) for each in read["found"] if op.action == "search"]
                    return StoreAnswer(hits or [*read["found"]])
        return (yield from super().read(real, op))

    def read_from_store(self, real: RealStore, item: Any) -> Any:
        own = real.item(
            access.address_of(item), copied(item.value), item.created_at, item.updated_at
        )
        return real.hit(own, item.score) if hasattr(item, "score") else own


def _found_by(reads: Sequence[Read]) -> dict[Address, Any]:
    """Each item as it was first read."""
    found = {}
    for read in reversed(reads):
        if "get" in read:
            found[read["get"]] = read["found"]
        elif "search" in read:
            found |= {(hit["namespace"], hit["key"]): hit["value"] for hit in read["found"]}
    return found


def _item(real: RealStore, address: Address, value: Any) -> Any:
    now = datetime.now(UTC)
    return real.item(address, copied(value), now, now)


def _hit(real: RealStore, found: dict[str, Any]) -> Any:
    item = _item(real, (found["namespace"], found["key"]), found["value"])
    return real.hit(item, found.get("score"))
