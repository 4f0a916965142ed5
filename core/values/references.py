"""Comparisons by identity that run in C, by reading the addresses that a list or tuple holds.

`==` would call the program's code and take 1 for True, and `is` costs a call for each item.
"""

from __future__ import annotations

import ctypes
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

    __slots__ = ("_addresses", "_dicts", "_holders", "_kept", "_keys", "_sized", "_sizes")

    def __init__(self, holders: list[Any], sized: list[Any]) -> None:
        """`sized` are the containers among the holders that are not empty."""
        self._holders, self._sized = tuple(holders), sized
        # Sizes show an item that moves to the next holder. The collector leaves out keys of text.
        self._sizes = list(map(len, sized))
        self._dicts = [each for each in sized if type(each) is dict]
        self._kept = tuple(get_referents(*self._holders))
        self._keys = tuple(chain.from_iterable(self._dicts))
        self._addresses = addresses(self._kept + self._keys)

    def __add__(self, other: References) -> References:
        """The two together, as they were when each was made."""
        both = References.__new__(References)
        both._holders, both._sized = self._holders + other._holders, self._sized + other._sized
        both._sizes, both._dicts = self._sizes + other._sizes, self._dicts + other._dicts
        both._kept, both._keys = self._kept + other._kept, self._keys + other._keys
        both._addresses = addresses(both._kept + both._keys)
        return both

    def unchanged(self) -> bool:
        if self._sized and list(map(len, self._sized)) != self._sizes:
            return False
        found = get_referents(*self._holders)
        if self._dicts:
            found += chain.from_iterable(self._dicts)
        items: Any = _Pointer.from_address(id(found) + _LIST_POINTER)
        return bool(items[: len(found) * _ADDRESS] == self._addresses)


def addresses(objects: tuple[object, ...]) -> bytes:
    return ctypes.string_at(id(objects) + _TUPLE_ITEMS, len(objects) * _ADDRESS)
