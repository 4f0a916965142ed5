"""Values as the shadow keeps them: safe from changes in place, and sharing what did not change."""

from __future__ import annotations

import copy
from typing import Any

from graphdbg.core.topology import START
from graphdbg.core.values.capture import Capture, capture
from graphdbg.core.values.restore import restore
from graphdbg.core.values.tree import CHUNK, PLAIN, Box, Value


def thaw(value: Value, serde: Any) -> Any:
    """A new live value, as the program's serializer would have given it back."""
    live = restore(_with_copies(value))
    try:
        return serde.loads_typed(serde.dumps_typed(live))
    except Exception:
        return live


class Column:
    """The successive values of one channel."""

    __slots__ = ("_settled", "_shot", "_value")

    def __init__(self, like: Capture | None) -> None:
        self._shot = like
        self._value: Value = None
        self._settled: set[Capture] = set()
        """The chunks whose items have been through the serializer."""

    def freeze(self, live: Any, taken: Capture | None) -> Value:
        self._shot = taken or capture(live, self._shot)
        self._value = _with_copies(self._shot.value)
        return self._value

    def freeze_update(self, live: Any) -> Value:
        """A write may hold most of the value, as a subgraph's does. A few items need no search."""
        is_short = type(live) is list and len(live) <= CHUNK
        like = None if is_short and self._shot and self._shot.levels else self._shot
        return _with_copies(capture(live, like).value)

    def lend(self, value: Value, serde: Any) -> Any:
        """Like `thaw`, but a long list's old items are the objects that the last turn had.

        Rebuilding a whole chat for each turn would take quadratic time, and quadratic space too,
        since sharing goes by identity. Items that were changed in place are rebuilt.
        """
        shot = self._shot
        is_latest = value is self._value and type(value) is Box and value.exact
        if not (is_latest and shot and shot.levels and type(shot.live) is list):
            return thaw(value, serde)
        items: list[Any] = []
        for chunk in shot.inner:
            if chunk in self._settled and chunk.unchanged():
                items += chunk.held
            else:
                assert type(chunk.value) is Box
                items += thaw(Box(PLAIN["list"], chunk.value.size, chunk.value.parts), serde)
        self._shot = capture(items, shot)
        self._settled = set(self._shot.inner)
        return items


class Columns(dict[str, Column]):
    """By channel. A subgraph's start from its caller's, since it is given the same objects."""

    def __init__(self, outer: Columns | None) -> None:
        self._outer = outer

    def __missing__(self, name: str) -> Column:
        shots = {n: column._shot for n, column in (self._outer or {}).items() if column._shot}
        # The input is a dict of any of them.
        like = Capture(None, None, (), [*shots.values()]) if name == START else shots.get(name)
        return self.setdefault(name, Column(like))


def _with_copies(value: Value) -> Value:
    """The codec holds by reference what it cannot take apart. Copy that, where it allows."""
    if type(value) is not Box or value.exact:
        return value
    box = Box(value.shape, value.size, tuple(map(_with_copies, value.parts)), value.weight, False)
    if value.kind == "opaque":
        try:
            box.live = copy.deepcopy(value.live)
        except Exception:
            box.live = value.live
    return box
