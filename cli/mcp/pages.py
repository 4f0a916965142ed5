"""Cut long texts into pages, since every character of a reply costs its reader tokens."""

from __future__ import annotations

import itertools

from graphdbg.core.errors import Refused

_KEPT = 50


class Pages:
    """Shortens texts, and keeps what it cut off the latest ones for `more`."""

    def __init__(self) -> None:
        self._rests: dict[int, str] = {}
        self._numbers = itertools.count(1)

    def first(self, text: str, size: int) -> str:
        if len(text) <= size:
            return text
        end = text.rfind("\n", size // 2, size) + 1 or size
        number = next(self._numbers)
        self._rests[number] = text[end:]
        self._rests.pop(number - _KEPT, None)
        return (
            f"{text[:end].rstrip()}\n"
            f"[{len(text) - end:,} more characters: inspect `more {number}` shows the next part]"
        )

    def rest(self, number: int) -> str:
        if number not in self._rests:
            raise Refused(f"There is no cut text {number}. Give its command again.")
        return self._rests[number]
