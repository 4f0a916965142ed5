"""Comparisons by identity that run in C, by reading the addresses that a list or tuple holds.

`==` would call the program's code and take 1 for True, and `is` costs a call for each item.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from gc import get_referents
from itertools import chain
from typing import Any

_ADDRESS = tuple.__itemsize__
_TUPLE_ITEMS = tuple.__basicsize__
_LIST_POINTER = list.__basicsize__ - 2 * _ADDRESS
"""A list ends with a pointer to its items, and their capacity."""
_Pointer = ctypes.POINTER(ctypes.c_char)


class References:
    """Everything that some objects refer to now, as the garbage collector lists it.

    They are kept, so that no address can be reused.
    """

    __slots__ = ("_addresses", "_dicts", "_holders", "_kept")

    def __init__(self, holders: Iterable[object], dicts: Iterable[dict[Any, Any]]) -> None:
        """`dicts` are the holders whose keys matter: the collector leaves out those of text."""
        self._holders, self._dicts = tuple(holders), tuple(dicts)
        self._kept = (*get_referents(*self._holders), *chain.from_iterable(self._dicts))
        self._addresses = addresses(self._kept)

    def unchanged(self) -> bool:
        """It cannot see an item move to the next holder, so compare their sizes too."""
        found = get_referents(*self._holders)
        if self._dicts:
            found += chain.from_iterable(self._dicts)
        items: Any = _Pointer.from_address(id(found) + _LIST_POINTER)
        return bool(items[: len(found) * _ADDRESS] == self._addresses)


def addresses(objects: tuple[object, ...]) -> bytes:
    return ctypes.string_at(id(objects) + _TUPLE_ITEMS, len(objects) * _ADDRESS)
