"""Two versions of a text, and the words in which they differ."""

from __future__ import annotations

import difflib
import operator
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from graphdbg.core.analysis.messages import fields_of, is_text, read_message
from graphdbg.core.tap import UNSET
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import Value, text_of

LONGEST_TEXT = 50_000
_WORDS = re.compile(r"\s+|\w+|.", re.DOTALL)
_MOST_WORDS_ALIGNED = 3000
"""Aligning is quadratic. Beyond this, all between the first and last difference is marked."""
_CONTEXT = 30
"""How many words and spaces are kept beside a change."""


class Phrase(NamedTuple):
    text: str
    is_changed: bool


class Contrast(NamedTuple):
    """One thing, as each of two branches has it. Empty on a side that lacks it."""

    title: str
    a: str
    b: str
    is_figure: bool = False
    """It is read whole, so no words are marked."""

    def marked(self) -> tuple[list[Phrase], list[Phrase]]:
        """Each side in phrases, less any long unchanged stretch that is far from a change."""
        if self.is_figure:
            return [Phrase(self.a, False)], [Phrase(self.b, False)]
        words = [_WORDS.findall(text) for text in (self.a, self.b)]
        sides: tuple[list[Phrase], list[Phrase]] = [], []
        stretches = list(_aligned(*words))
        for place, (is_changed, *parts) in enumerate(stretches):
            for side, part in zip(sides, parts, strict=True):
                text = "".join(part)
                if not is_changed and len(part) > 3 * _CONTEXT and self.a != self.b:
                    opening = part[:_CONTEXT] if place else ()
                    closing = part[-_CONTEXT:] if place < len(stretches) - 1 else ()
                    text = " ".join(filter(None, ["".join(opening), "[…]", "".join(closing)]))
                side += [Phrase(text, is_changed)] if text else []
        return sides

    def describe(self) -> str:
        """With the changed words between `[-` `-]` and `{+` `+}`, as git shows them."""
        if self.a == self.b:
            return _indented(f"{self.title}: ", self.a)
        if self.is_figure:
            return f"{self.title}: {self.a} → {self.b}"
        lines = [f"{self.title}:"]
        for sign, marks, phrases in zip("-+", ("[-{}-]", "{{+{}+}}"), self.marked(), strict=True):
            is_alone = not (self.a and self.b)
            words = (marks.format(t) if changed and not is_alone else t for t, changed in phrases)
            lines += [_indented(f"  {sign} ", "".join(words))] if phrases else []
        return "\n".join(lines)


def readable(value: Value) -> str:
    """A text as it is, a message as what it says, and anything else as Python spells it."""
    if value is UNSET:
        return ""
    if is_text(value):
        return text_of(value, LONGEST_TEXT)
    fields = fields_of(value)
    if "content" in fields and ("role" in fields or "type" in fields):
        message = read_message(value, LONGEST_TEXT)
        uses = [f"→ {use.name}({use.arguments()})" for use in message.tool_uses]
        return "\n".join(filter(None, [message.text, *message.attachments, *uses]))
    return brief(value, LONGEST_TEXT // 10)


def _aligned(a: list[str], b: list[str]) -> Iterator[tuple[bool, Sequence[str], Sequence[str]]]:
    start = sum(takewhile(bool, map(operator.eq, a, b)))
    end = sum(takewhile(bool, map(operator.eq, a[start:][::-1], b[start:][::-1])))
    old, new = a[start : len(a) - end], b[start : len(b) - end]
    yield False, a[:start], b[:start]
    i = j = 0
    if max(len(old), len(new)) <= _MOST_WORDS_ALIGNED:
        for x, y, size in difflib.SequenceMatcher(None, old, new).get_matching_blocks():
            # A lone space or short word between two changes only makes them harder to read.
            if len("".join(old[x : x + size]).strip()) > 3:
                yield True, old[i:x], new[j:y]
                yield False, old[x : x + size], new[y : y + size]
                i, j = x + size, y + size
    yield True, old[i:], new[j:]
    yield False, a[len(a) - end :], b[len(b) - end :]


def _indented(lead: str, text: str) -> str:
    return lead + text.replace("\n", "\n    ")
