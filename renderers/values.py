"""Values, changes and prose as Rich text. Styles are the names of roles, which a theme colours."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rich.cells import cell_len, chop_cells
from rich.text import Text

from graphdbg.core.tap import UNSET
from graphdbg.core.values.diff import Change
from graphdbg.core.values.paths import format_path
from graphdbg.core.values.text import brief, summary
from graphdbg.core.values.tree import Value, has_members
from graphdbg.renderers.text import visible

_TOKENS = re.compile(
    r"""(?P<string>"(?:[^"\\]|\\.)*"?|(?<!\w)'(?:[^'\\]|\\.)*'?)"""
    r"|(?P<number>(?<![\w.])-?\d[\d.e+-]*|\b(?:True|False|None)\b)"
    r"|(?P<type>\b[A-Za-z_]\w*(?=\())"
)
_QUOTED_NAME = re.compile(r"`([^`\n]+)`")
_WORDS = re.compile(r"\s*\S+\s*|\s+")
_PARTS_OF_A_WORD = re.compile(r"[^(\[{,=./_]*[(\[{,=./_]+\s*|.+")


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


def whole_or_summary(value: Value, width: int) -> Text:
    """A container that would be cut off is better told by its size."""
    spelled = brief(value, max(width, 4))
    cut = has_members(value) and spelled.endswith("…")
    return line((summary(value), "type")) if cut else literal(spelled)


def change_text(change: Change) -> Text:
    """A line of a diff, with its sign and path coloured by the kind of change."""
    role = "good" if change.old is UNSET else "bad" if change.new is UNSET else "warn"
    text = literal(change.text())
    text.stylize(role, 0, len(line("+ ", format_path(change.path))))
    return text


def prose(sentence: str, role: str = "") -> Text:
    """A line of the debugger's own words, in which `names` stand out instead of being quoted."""
    pieces = _QUOTED_NAME.split(sentence)
    return line(*((piece, "name" if n % 2 else role) for n, piece in enumerate(pieces)))


def wrap(text: Text, width: int, indent: str | Text = "") -> list[Text]:
    """Break one line at spaces, and inside a word only where that is longer than a row."""
    margin = line(indent)
    room = max(width - margin.cell_len, 8)
    if text.cell_len <= room:
        return [line(margin, text)]
    rows = text.divide(_breaks(text.plain, room))
    for row in rows:
        row.rstrip()
    return [line(margin, row) for row in rows]


def _breaks(words: str, room: int) -> Iterator[int]:
    offset = used = 0
    for piece in _pieces(words, room):
        if used and used + cell_len(piece.rstrip()) > room:
            yield offset
            used = 0
        offset, used = offset + len(piece), used + cell_len(piece)


def _pieces(words: str, room: int) -> Iterator[str]:
    """What is kept on one row: a word, or of a longer one, as far as a bracket or the like."""
    for word in _WORDS.findall(words):
        if cell_len(word.rstrip()) <= room:
            yield word
            continue
        for part in _PARTS_OF_A_WORD.findall(word):
            yield from [part] if cell_len(part.rstrip()) <= room else chop_cells(part, room)


def paragraphs(words: str, width: int, role: str = "", indent: str | Text = "") -> list[Text]:
    """Users' text of any number of lines, wrapped."""
    lines = visible(words, multiline=True).split("\n")
    return [row for each in lines for row in wrap(line((each, role)), width, indent)]
