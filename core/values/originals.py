"""The live objects behind a recording's display-only values, in the process that has them."""

from __future__ import annotations

import sys
import weakref
from collections import Counter, defaultdict, deque
from typing import Any

from graphdbg.core.values.decompose import is_constant

_ROOM = 64 * 2**20
_SMALL, _USUAL = 4096, _ROOM // 8


class Originals:
    """Objects by their row, for as long as the program uses them, and the latest a while longer.

    A fork wants them all, but to keep them all would fill the memory and put off their `__del__`.
    Their sizes cannot be known, so each class has room for eight. It has room for one that is known
    to be large or that has a `__del__`, and for thousands of locks, functions and the like.
    """

    def __init__(self) -> None:
        self._rows: dict[int, int] = {}
        self._kept: dict[int, Any] = {}
        self._queues: dict[type, deque[tuple[int, int]]] = defaultdict(deque)
        self._taken = Counter[type]()
        self._weak = weakref.WeakValueDictionary[int, Any]()
        self._in_use: dict[int, Any] = {}
        """Those that have had their time and allow no weak reference."""

    def __getitem__(self, row: int) -> Any:
        for holder in self._kept, self._in_use:
            if row in holder:
                return holder[row]
        return self._weak[row]

    def row_of(self, live: object) -> int | None:
        try:
            row = self._rows[id(live)]
            return row if self[row] is live else None
        except KeyError:
            return None

    def add(self, row: int, live: object, size: int | None = None) -> None:
        cls = type(live)
        if size is None:
            size = _SMALL if is_constant(cls) or cls.__module__ == "_thread" else _USUAL
            size = _ROOM if hasattr(cls, "__del__") else size
        self._rows[id(live)], self._kept[row] = row, live
        queue = self._queues[cls]
        queue.append((row, size := max(size, _SMALL)))
        self._taken[cls] += size
        while self._taken[cls] > _ROOM and len(queue) > 1:
            oldest, size = queue.popleft()
            self._taken[cls] -= size
            self._let_go(oldest)

    def _let_go(self, row: int) -> None:
        holder = self._weak if type(self._kept[row]).__weakrefoffset__ else self._in_use
        holder[row] = self._kept.pop(row)
        for each in list(self._in_use):
            # The dict's reference and the argument's.
            if sys.getrefcount(self._in_use[each]) <= 2:
                del self._in_use[each]
