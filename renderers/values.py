"""Values, changes and prose as Rich text. Styles are the names of roles, which a theme colours."""

from __future__ import annotations

import re

from rich.cells import cell_len, chop_cells
from rich.text import Text

from graphdbg.core.values.text import brief, summary
from graphdbg.core.values.tree import Value, has_members
from graphdbg.renderers.text import visible

_TOKENS = re.compile(
    r"""(?P<string>"(?:[^"\\]|\\.)*"?|(?<!\w)'(?:[^'\\]|\\.)*'?)"""
    r"|(?P<number>(?<![\w.])-?\d[\d.e+-]*|\b(?:True|False|None)\b)"
    r"|(?P<type>\b[A-Za-z_]\w*(?=\())"
)
_QUOTED_NAME = re.compile(r"`([^`\n]+)`")
_WORD = re.compile(r"\s*\S+")
_CHANGES = {"+": "good", "-": "bad", "~": "warn"}


def line(*parts: str | tuple[str, str] | Text) -> Text:
    """One line from strings, (string, role) pairs and finished text. Strings are made safe."""
    text = Text(no_wrap=True, end="")
    for part in parts:
        if isinstance(part, Text):
            text.append_text(part)
        else:
            words, role = (part, "") if isinstance(part, str) else part
            text.append(visible(words), role or None)
    return text


def literal(source: str) -> Text:
    """A value that is already spelled out, with its strings, numbers and classes coloured."""
    text = line(source)
    for token in _TOKENS.finditer(text.plain):
        text.stylize(token.lastgroup or "", *token.span())
    return text


def value_text(value: Value, width: int) -> Text:
    return literal(brief(value, max(width, 4)))


def whole_or_summary(value: Value, width: int) -> Text:
    """A container that would be cut off is better told by its size."""
    spelled = brief(value, max(width, 4))
    cut = has_members(value) and spelled.endswith("…")
    return line((summary(value), "type")) if cut else literal(spelled)


def change_text(change: str) -> Text:
    """A line of a diff, which begins with `+`, `-` or `~` and then a path."""
    where = re.match(r"([-+~]) (.*?)(?= = |: )", change)
    if where is None:
        return line(change)
    return line((where[0], _CHANGES[where[1]]), literal(change[where.end() :]))


def prose(sentence: str, role: str = "") -> Text:
    """A line of the debugger's own words, in which `names` stand out instead of being quoted."""
    pieces = _QUOTED_NAME.split(sentence)
    return line(*((piece, "name" if n % 2 else role) for n, piece in enumerate(pieces)))


def wrap(text: Text, width: int, indent: str | Text = "") -> list[Text]:
    """Break one line at spaces, and inside a word only where that is longer than a row."""
    margin, plain = line(indent), text.plain
    room = max(width - margin.cell_len, 8)
    if cell_len(plain) <= room:
        return [line(margin, text)]
    spans, start, used = [], 0, 0
    for word in _WORD.finditer(plain):
        size = cell_len(word[0])
        if used and used + size > room:
            spans.append((start, word.start()))
            start = word.end() - len(word[0].lstrip())
            used, size = 0, cell_len(plain[start : word.end()])
        if size > room:
            *full, rest = chop_cells(plain[start : word.end()], room)
            for piece in full:
                spans.append((start, start := start + len(piece)))
            size = cell_len(rest)
        used += size
    cuts = [at for span in [*spans, (start, len(plain))] for at in span]
    return [line(margin, row) for row in list(text.divide(cuts))[1::2]]


def paragraphs(words: str, width: int, role: str = "", indent: str | Text = "") -> list[Text]:
    """Users' text of any number of lines, wrapped."""
    lines = visible(words, multiline=True).split("\n")
    return [row for each in lines for row in wrap(line((each, role)), width, indent)]
