"""How much room each thing takes, counting room for the marks that it may later get."""

from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from graphdbg.core.diagram import Link, Vertex
from graphdbg.core.topology import NodePath
from graphdbg.renderers.graph.drawing import Box, Density, Form
from graphdbg.renderers.text import visible

LONGEST_NAME = 40
LONGEST_LABEL = 32
# "│ ✓ name ⚠ │" and "[✓ name ×2]"
WALLED_MARGIN = 8
ROW_MARGIN = 7
# Five cells for a time or a count on either side of the port.
NARROWEST_WALLED = 13


class Options(NamedTuple):
    density: Density = "full"
    folded: frozenset[NodePath] = frozenset()
    max_width: int | None = None
    """A wish: ranks wider than this are staggered over several, and long texts are cut sooner."""

    whole_text: bool = False
    """Never cut a name or a label."""

    def name_of(self, vertex: Vertex) -> str:
        fold = "" if not vertex.inner else "▸ " if vertex.path in self.folded else "▾ "
        name = self._fitted(vertex.name, LONGEST_NAME)
        return f"{fold}{name}{' ⇢?' if vertex.open_ended else ''}"

    def label_of(self, link: Link) -> str:
        return self._fitted(link.caption(), LONGEST_LABEL)

    def _fitted(self, text: str, longest: int) -> str:
        if self.whole_text:
            return visible(text)
        if self.max_width:
            longest = min(longest, max(self.max_width - ROW_MARGIN, 22))
        return shorten(visible(text), longest)


def leaf_box(vertex: Vertex, options: Options) -> Box:
    name = options.name_of(vertex)
    form: Form = "terminal" if vertex.terminal else "folded" if vertex.inner else "node"
    if form == "terminal":
        width, height = cell_len(name) + 4, 1
    elif options.density == "compact":
        width, height = cell_len(name) + ROW_MARGIN, 1
    else:
        width, height = max(cell_len(name) + WALLED_MARGIN, NARROWEST_WALLED), 3
    return Box(vertex.path, form, name, width, height, width)


def shorten(text: str, cells: int) -> str:
    """Cut out the middle, as names that start alike tend to differ at the end."""
    if cell_len(text) <= cells:
        return text
    tail = text[len(text) - cells // 3 :]
    while cell_len(tail) > cells // 3 or (tail and not cell_len(tail[0])):
        tail = tail[1:]
    return f"{set_cell_size(text, max(cells - cell_len(tail) - 1, 0))}…{tail}"
