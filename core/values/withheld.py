"""Values that stay in memory and out of the recording, because the program keeps them private.

They are known by identity, so they are withheld wherever they turn up: in a Send, say.
"""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from graphdbg.core.values.scrubbing import SHORTEST, is_secret_name
from graphdbg.core.values.tree import PLAIN, Box, Shape, Value
from graphdbg.core.versions import pydantic_fields

NOT_RECORDED = "<not recorded>"
WITHHELD: dict[int, tuple[object, str]] = {}
"""By id: the value, and the text that is shown for it."""

_KEPT_FOR_A_FIELD = 4
_latest: dict[str, deque[list[int]]] = defaultdict(deque)
_public: deque[object] = deque(maxlen=64)


def withhold(values: Iterable[tuple[object, str]], field: str) -> None:
    """Withhold the private parts of a field's new value, each with the text to show for it.

    Only a field's latest values are listed, so that the rest can be freed. One that has been
    captured stays withheld.
    """
    new = {
        id(value): (value, text)
        for value, text in values
        if id(value) not in WITHHELD and (text != NOT_RECORDED or not _is_public(value))
        if not _is_universal(value)
    }
    if new:
        WITHHELD.update(new)
        _latest[field].append(list(new))
        if len(_latest[field]) > _KEPT_FOR_A_FIELD:
            for stale in _latest[field].popleft():
                WITHHELD.pop(stale, None)


def disclose(value: object) -> None:
    """The program stores this very object in an ordinary field, as it may a literal like "done"."""
    is_literal = type(value) in (int, float) or (type(value) is str and len(value) < SHORTEST)
    if is_literal and not _is_public(value):
        _public.append(value)
    if WITHHELD.get(id(value), (None, ""))[1] == NOT_RECORDED:
        del WITHHELD[id(value)]


def _is_public(value: object) -> bool:
    return any(each is value for each in _public)


def withheld_box(value: Value, text: str = NOT_RECORDED) -> Box:
    weight, exact = (value.weight, value.exact) if type(value) is Box else (0, True)
    return Box(PLAIN["withheld"], 2, (text, value), weight + 100, exact)


@functools.lru_cache(maxsize=4096)
def private_fields(shape: Shape) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The places of a record's fields that are named as secrets, and of those that it excludes."""
    declared = pydantic_fields(shape.cls)
    named = [at for at, name in enumerate(shape.fields) if is_secret_name(name)]
    excluded = [
        at for at, name in enumerate(shape.fields) if name in declared and declared[name].exclude
    ]
    return tuple(named), tuple(excluded)


def _is_universal(value: Any) -> bool:
    """Whether Python has just one such object, which innocent values hold as well."""
    if type(value) in (str, bytes, tuple):
        return len(value) < (1 if type(value) is tuple else 2)
    return value is None or type(value) is bool or (type(value) is int and -5 <= value <= 256)
