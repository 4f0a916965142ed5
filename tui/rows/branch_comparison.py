"""The rows that put two branches side by side, with the words that differ marked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.text import Text

from graphdbg.core.analysis.branch_comparison import BranchComparison
from graphdbg.core.analysis.contrasts import Contrast, Phrase
from graphdbg.core.analysis.outcome import BranchOutcome
from graphdbg.renderers.text import visible
from graphdbg.renderers.values import line, prose, wrap
from graphdbg.tui.rows.base import Rows

_ROLES = "bad", "good"
_BETWEEN = " │ "
_MOST_ROWS = 60


def heading(comparison: BranchComparison, width: int) -> Text:
    def name(side: BranchOutcome, role: str) -> Text:
        return line((f" {side.number} ", f"{role}.badge"), " ", (side.name, "strong"))

    a, b = map(name, (comparison.a, comparison.b), _ROLES)
    return _across(line(), a, b, width)


def comparison_rows(comparison: BranchComparison, width: int) -> Rows:
    rows = Rows()
    for title, contrasts in comparison.sections.items():
        if contrasts or title == "Paths":
            rule = line((title, "name.strong"), (" " + "─" * width, "rule"))
            rows.add(rule[:width])
        if title == "Paths":
            rows.add_all(wrap(prose(comparison.parting, "muted"), width))
        for contrast in contrasts:
            rows.add_all(_contrast_rows(contrast, width))
    rows.focus = 0
    return rows


def _widths(width: int) -> tuple[int, int]:
    label = min(max(width // 7, 14), 22)
    return label, (width - label - 1 - len(_BETWEEN)) // 2


def _contrast_rows(contrast: Contrast, width: int) -> Iterator[Text]:
    label, column = _widths(width)
    sides = both_sides(contrast, column)
    titles = wrap(line((contrast.title, "muted")), label)
    for cells in zip_longest(titles, *sides, fillvalue=line()):
        yield _across(cells[0], cells[1], cells[2], width)


def both_sides(contrast: Contrast, width: int) -> list[list[Text]]:
    is_alone = not (contrast.a and contrast.b)
    return [
        _side(phrases, width, role if is_alone else f"{role}.marked")
        for phrases, role in zip(contrast.marked(), _ROLES, strict=True)
    ]


def _side(phrases: Sequence[Phrase], width: int, role: str) -> list[Text]:
    text = Text.assemble(*((visible(t, multiline=True), role * changed) for t, changed in phrases))
    rows = [row for each in text.split("\n", allow_blank=True) for row in wrap(each, width)]
    if len(rows) > _MOST_ROWS:
        rows[_MOST_ROWS:] = [line((f"… {len(rows) - _MOST_ROWS} more rows", "muted"))]
    return rows if phrases else [line(("—", "faint"))]


def _across(label: Text, a: Text, b: Text, width: int) -> Text:
    cells = [line(each) for each in (label, a, b)]
    for cell, room in zip(cells, (*_widths(width), _widths(width)[1]), strict=True):
        cell.truncate(room, overflow="ellipsis", pad=True)
    return line(cells[0], " ", cells[1], (_BETWEEN, "rule"), cells[2])
