"""One row of cells, painted in layers and then handed to Rich."""

from itertools import groupby

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from graphdbg.renderers.graph.glyphs import Arms, with_port


class CellRow:
    """A row of characters, each with its style."""

    def __init__(self, width: int, paper: Style) -> None:
        self._cells = [(" ", paper)] * width
        self.wire_arms: dict[int, Arms] = {}

    def write(self, x: int, text: str, style: Style) -> None:
        """Text with wide or joined characters is kept whole in its first cell."""
        if len(text) == cell_len(text) and all(cell_len(character) == 1 for character in text):
            self._cells[x : x + len(text)] = [(character, style) for character in text]
        elif cells := cell_len(text):
            self._cells[x : x + cells] = [(text, style)] + [("", style)] * (cells - 1)

    def is_blank(self, x: int, cells: int) -> bool:
        return x >= 0 and [text for text, _ in self._cells[x : x + cells]] == [" "] * cells

    def fill(self, x: int, cells: int, style: Style) -> None:
        self._cells[x : x + cells] = [(" ", style)] * cells

    def wall(self, x: int, glyph: str, style: Style) -> None:
        """Part of an outline, which becomes a port if a wire starts here."""
        arms = self.wire_arms.get(x)
        self._cells[x] = (with_port(glyph, arms) if arms else glyph, style)

    def segments(self) -> list[Segment]:
        runs = groupby(self._cells, key=lambda cell: cell[1])
        return [Segment("".join(text for text, _ in cells), style) for style, cells in runs]
