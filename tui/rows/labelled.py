"""Rows in sections, each with its label in the margin of its first row."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from rich.text import Text

from graphdbg.renderers.values import line, wrap
from graphdbg.tui.rows.base import Row, Rows
from graphdbg.tui.rows.one_line import value_text

_MARGIN = 8


class LabelledRows(Rows):
    """A section that gets no row leaves no trace."""

    def __init__(self, width: int, height: int) -> None:
        super().__init__()
        self.width, self.room = width, width - _MARGIN
        self._rows_for_a_value = max(height // 10, 1)
        self._label = self._blank = line(" " * _MARGIN)

    def heading(self, title: str, inside: str) -> None:
        where = f" in {inside}" if inside else ""
        text = line((title, "strong"), (where, "muted"), (" " + "─" * self.width, "rule"))
        text.truncate(self.width, overflow="crop")
        self.add(text)

    def section(self, label: str, role: str = "muted.strong") -> None:
        self._label = line((label.ljust(_MARGIN), role))

    def put(self, *parts: str | tuple[str, str] | Text, subject: Any = None) -> None:
        self.put_all([line(*parts)], subject)

    def put_all(self, texts: Iterable[Text], subject: Any = None) -> None:
        rows = [Row(text, subject) for text in texts]
        self.put_lazily(len(rows), rows.__getitem__)

    def put_lazily(self, count: int, make: Callable[[int], Row]) -> None:
        label = self._label

        def with_margin(index: int) -> Row:
            text, subject = make(index)
            return Row(line(self._blank if index else label, text), subject)

        self.add_lazily(count, with_margin)
        self._label = self._blank if count else label

    def put_value(self, lead: Text, value: Any, subject: Any) -> None:
        """In a tall pane, a value may take several rows."""
        room, most = self.room - lead.cell_len, self._rows_for_a_value
        text = value_text(value, room * most)
        first, *rest = wrap(text, room)[:most] if most > 1 else [text]
        if rest and not text.plain.endswith(rest[-1].plain):
            rest[-1].append("…")
        indent = " " * lead.cell_len
        self.put_all([line(lead, first), *(line(indent, row) for row in rest)], subject)
