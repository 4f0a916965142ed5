"""Rows of text that are made only when they come into sight, and what each stands for."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from rich.text import Text

from graphdbg.renderers.values import prose, wrap


class Row(NamedTuple):
    """One line of a pane."""

    text: Text
    subject: Any = None
    """What keys act on while the row is selected."""


class NamedValue(NamedTuple):
    """The subject of a row that abbreviates a value."""

    title: str
    value: Any


class Rows:
    """A list of rows, some of which are made only when they are asked for."""

    def __init__(self) -> None:
        self.focus: int | None = None
        """The row that most deserves to be in sight."""
        self.top: int | None = None
        """The row to put at the top, where what follows it matters too."""
        self._starts: list[int] = []
        self._makers: list[Callable[[int], Row]] = []
        self._count = 0

    @staticmethod
    def saying(words: str, width: int, role: str = "muted") -> Rows:
        rows = Rows()
        for sentence in words.split("\n"):
            rows.add_all(wrap(prose(sentence, role), width))
        return rows

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Row:
        if not 0 <= index < self._count:
            raise IndexError(index)
        run = bisect_right(self._starts, index) - 1
        return self._makers[run](index - self._starts[run])

    def add(self, text: Text, subject: Any = None) -> None:
        self.add_all([text], subject)

    def add_all(self, texts: Iterable[Text], subject: Any = None) -> None:
        rows = [Row(text, subject) for text in texts]
        self.add_lazily(len(rows), rows.__getitem__)

    def add_lazily(self, count: int, make: Callable[[int], Row]) -> None:
        if count:
            self._starts.append(self._count)
            self._makers.append(make)
            self._count += count


Key = tuple[int, ...]
FIRST: Key = -(2**62), 0
Block = tuple[Key, list[Text]]


class Feed(Protocol):
    """A sequence of blocks of rows, ordered by key, that is read without counting it."""

    def onwards(self, start: Key, width: int) -> Iterator[Block]:
        """Those from `start` on."""

    def backwards(self, end: Key | None, width: int) -> Iterator[Block]:
        """Those before `end`, or all of them, last first."""
