"""The secrets to search for, indexed so that a search costs the same however many there are."""

from __future__ import annotations

import json
from collections.abc import Iterator

_WORD = 8
_WINDOW = 2 * _WORD - 1
"""Wherever this many bytes lie in a text, one of the text's aligned words is within them."""


class _Generation:
    """Some secrets, by each word of their first bytes and of their last. It only ever grows."""

    def __init__(self) -> None:
        self.secrets: set[str] = set()
        self.heads: dict[int, list[str]] = {}
        self.tails: dict[int, list[str]] = {}

    def add(self, secret: str) -> None:
        for spelling in {secret, in_json(secret)}:
            data = spelling.encode("utf-8", "surrogatepass")
            for index, window in (self.heads, data[:_WINDOW]), (self.tails, data[-_WINDOW:]):
                for at in range(_WORD):
                    index.setdefault(_words(window[at:])[0], []).append(secret)
        self.secrets.add(secret)

    def suspects(self, words: memoryview, is_cut: bool) -> set[str]:
        # Keys of one kind often begin alike, and addresses end alike.
        if not (heads := self.heads.keys() & words):
            return set()
        found = [[self.heads[word] for word in heads]]
        if not is_cut:
            found.append([self.tails[word] for word in self.tails.keys() & words])
        return set().union(*min(found, key=lambda lists: sum(map(len, lists))))


class KnownSecrets:
    """Those that last, and the latest of the rest. Any thread may use it, with no lock."""

    def __init__(self) -> None:
        self._lasting, self._young, self._old = _Generation(), _Generation(), _Generation()
        self.is_empty = True

    def __iter__(self) -> Iterator[str]:
        return iter(self._young.secrets | self._old.secrets | self._lasting.secrets)

    def add(self, secret: str, room: int | None) -> None:
        """It is known until at least `room` others have been added; with None, for good."""
        generation = self._lasting if room is None else self._young
        if secret in generation.secrets or secret in self._lasting.secrets:
            return
        from urllib.parse import quote

        self.is_empty = False
        generation.add(secret)
        for spelling in {quote(secret, safe="", errors="replace")} - {secret}:
            generation.add(spelling)
        if room is not None and len(generation.secrets) > room:
            self._old, self._young = generation, _Generation()

    def suspects(self, text: str) -> set[str]:
        """Among them is each that the text holds, as it is or as JSON, whole or cut by `…`."""
        words, found = _words(text.encode("utf-8", "surrogatepass")), set()
        for generation in self._young, self._old, self._lasting:
            if generation.secrets:
                found |= generation.suspects(words, "…" in text)
        return found


def in_json(secret: str) -> str:
    return json.dumps(secret, ensure_ascii=False)[1:-1]


def _words(data: bytes) -> memoryview:
    return memoryview(data)[: len(data) - len(data) % _WORD].cast("Q")
