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

    __slots__ = ("_capture", "_settled", "_value")

    def __init__(self, like: Capture | None) -> None:
        self._capture = like
        self._value: Value = None
        self._settled: set[Capture] = set()
        """The chunks whose items have been through the serializer."""

    def freeze(self, live: Any, taken: Capture | None) -> Value:
        self._capture = taken or capture(live, self._capture)
        self._value = _with_copies(self._capture.value)
        return self._value

    def freeze_update(self, live: Any) -> Value:
        """A write may hold most of the value, as a subgraph's does. A few items need no search."""
        is_short = type(live) is list and len(live) <= CHUNK
        like = None if is_short and self._capture and self._capture.levels else self._capture
        return _with_copies(capture(live, like).value)

    def lend(self, value: Value, serde: Any) -> Any:
        """Like `thaw`, but a long list's old items are the objects that the last turn had.

        Rebuilding a whole chat for each turn would take quadratic time, and quadratic space too,
        since sharing goes by identity. Items that were changed in place are rebuilt.
        """
        latest = self._capture
        is_latest = value is self._value and type(value) is Box and value.exact
        if not (is_latest and latest and latest.levels and type(latest.live) is list):
            return thaw(value, serde)
        items: list[Any] = []
        for chunk in latest.inner:
            if chunk in self._settled and chunk.unchanged():
                items += chunk.held
            else:
                assert type(chunk.value) is Box
                items += thaw(Box(PLAIN["list"], chunk.value.size, chunk.value.parts), serde)
        self._capture = capture(items, latest)
        self._settled = set(self._capture.inner)
        return items


class Columns(dict[str, Column]):
    """By channel. A subgraph's start from its caller's, since it is given the same objects."""

    def __init__(self, outer: Columns | None) -> None:
        self._outer = outer

    def __missing__(self, name: str) -> Column:
        captures = {
            n: column._capture for n, column in (self._outer or {}).items() if column._capture
        }
        # The input is a dict of any of them.
        like = (
            Capture(None, None, (), [*captures.values()]) if name == START else captures.get(name)
        )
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
