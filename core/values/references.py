"""A quick proof that some objects still hold exactly what they held, made in one pass in C."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable
from gc import get_referents
from itertools import chain
from typing import Any

_HEADER, _ADDRESS = tuple.__basicsize__, tuple.__itemsize__


class References:
    """Everything that some objects refer to now, as the garbage collector lists it.

    `==` would call the program's code and take 1 for True, and `is` costs a call for each
    reference. So the addresses are compared, as bytes. No address can be reused meanwhile, because
    the objects are kept.
    """

    __slots__ = ("_addresses", "_dicts", "_holders", "_kept")

    def __init__(self, holders: Iterable[object], dicts: Iterable[dict[Any, Any]]) -> None:
        """`dicts` are the holders whose keys matter: the collector leaves out those of text."""
        self._holders, self._dicts = tuple(holders), tuple(dicts)
        self._kept = self._now()
        self._addresses = _addresses(self._kept)

    def unchanged(self) -> bool:
        """It cannot see an item move to the next holder, so compare their sizes too."""
        return _addresses(self._now()) == self._addresses

    def _now(self) -> tuple[object, ...]:
        found = get_referents(*self._holders)
        if self._dicts:
            found += chain.from_iterable(self._dicts)
        return tuple(found)


def _addresses(objects: tuple[object, ...]) -> bytes:
    return ctypes.string_at(id(objects) + _HEADER, len(objects) * _ADDRESS)
