"""Chat messages that hold only dicts, lists and scalars, which nearly all do.

They are most of what an agent's recording holds, so they are taken whole: their parts get boxes
but no captures of their own.
"""

from __future__ import annotations

import marshal
from collections.abc import Sequence
from gc import get_referents
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from graphdbg.core.values.decompose import split_model
from graphdbg.core.values.scrubbing import SHORTEST, is_header, is_secret_name
from graphdbg.core.values.tree import (
    BOX_WEIGHT,
    CHUNK,
    PLAIN,
    SCALAR_WEIGHT,
    SHORT_INT,
    SHORT_TEXT,
    Box,
    Shape,
    same,
)
from graphdbg.core.values.withheld import private_fields

if TYPE_CHECKING:
    from graphdbg.core.values.captured import Capture
    from graphdbg.core.values.references import References

_HEAVIEST = 2**16
_DEEPEST = 16
_VERSION = 4
"""Of `marshal`. One that writes no references never gets to the end of some cycles."""
_DICT, _LIST, _STR = PLAIN["dict"], PLAIN["list"], PLAIN["str"]
_NO_PAIRS, _NO_ITEMS = Box(_DICT, 0, (), BOX_WEIGHT), Box(_LIST, 0, (), BOX_WEIGHT)
_attributes, _extra = attrgetter("__dict__"), attrgetter("__pydantic_extra__")
_live = attrgetter("live")


def bytes_of(data: object) -> bytes:
    """Data with the same bytes as plain data is equal to it. Equal data may have other bytes."""
    try:
        return marshal.dumps(data, _VERSION)  # type: ignore[arg-type]
    except ValueError:
        return b""


def content_of(message: Any) -> bytes:
    """The bytes of its attributes. Empty if it is seen not to be plain."""
    return b"" if message.__pydantic_extra__ else bytes_of(message.__dict__)


def box_of(message: Any) -> Box | None:
    """None if it is not plain, is large, or has something under a secret's name."""
    shape, held = split_model(message)
    try:
        return None if any(private_fields(shape)) else _box(shape, held, 0)
    except (TypeError, RecursionError):
        return None


def _box(shape: Shape, held: tuple[Any, ...], depth: int) -> Box:
    if len(held) > CHUNK or depth > _DEEPEST or (len(held) == 2 and _is_pair(shape, held)):
        raise TypeError
    parts, weight = list(held), BOX_WEIGHT
    for at, item in enumerate(held):
        cls = type(item)
        if cls is str:
            size = len(item)
            if shape is _DICT and size >= SHORTEST and at % 2 and _names_secret(held[at - 1]):
                raise TypeError
            if size > SHORT_TEXT:
                parts[at] = Box(_STR, size, (item,), size)
            weight += size if size > SHORT_TEXT else size + 3
        elif cls is dict or cls is list:
            if not item:
                part = _NO_PAIRS if cls is dict else _NO_ITEMS
            elif cls is dict:
                part = _box(_DICT, tuple(chain.from_iterable(item.items())), depth + 1)
            else:
                part = _box(_LIST, tuple(item), depth + 1)
            parts[at] = part
            weight += part.weight
        elif item is None or cls is bool or cls is float or (cls is int and abs(item) < SHORT_INT):
            weight += SCALAR_WEIGHT
        else:
            raise TypeError
    if weight > _HEAVIEST:
        raise TypeError
    return Box(shape, len(held), tuple(parts), weight)


def _is_pair(shape: Shape, held: tuple[Any, ...]) -> bool:
    return shape is _LIST and is_header(held[0]) and _names_secret(held[0])


def _names_secret(key: object) -> bool:
    return type(key) is str and is_secret_name(key)


def is_unchanged(taken: Capture) -> bool:
    if (content := content_of(taken.live)) == taken.content:
        return True
    now, then = box_of(taken.live), taken.value
    assert type(then) is Box
    if now is None or not same(now, then):
        return False
    taken.content = content or taken.content
    return True


def references_of(captures: Sequence[Capture]) -> References:
    """All that the messages hold now, at any depth. They must still be plain."""
    # Imported here because ctypes is slow to load.
    from graphdbg.core.values.references import References

    messages = list(map(_live, captures))
    holders = list(map(_attributes, messages))
    values = list(chain.from_iterable(map(dict.values, holders)))
    sized: list[Any] = []
    while level := [each for each in values if type(each) is dict or type(each) is list]:
        holders += level
        sized += filter(None, level)
        values = get_referents(*level)
    return References([*messages, *map(_extra, messages), *holders], sized)
