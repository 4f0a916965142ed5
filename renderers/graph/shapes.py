"""How much room each thing takes, counting room for the marks that it may later get."""

from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from graphdbg.core.diagram import Link, Vertex
from graphdbg.core.topology import NodePath
from graphdbg.renderers.graph.drawing import Density, Form, NodeBox
from graphdbg.renderers.text import visible

LONGEST_TEXT = 40
# "│ ✓ name │" and "[✓ name ×2]"
WALLED_MARGIN = 6
ROW_MARGIN = 7
# Four cells for a time or a count on either side of the port.
NARROWEST_WALLED = 11
_ROOM_FOR_TWO_PARTS = 12


class Options(NamedTuple):
    """The choices that decide how large things are drawn."""

    density: Density = "full"
    folded: frozenset[NodePath] = frozenset()
    stacked: bool = False
    """One column of boxes, rather than layers."""
    longest: int | None = LONGEST_TEXT
    """The cells that a name or a label is cut to."""

    def name_of(self, vertex: Vertex) -> str:
        fold = "" if not vertex.inner else "▸ " if vertex.path in self.folded else "▾ "
        name = self._fitted(vertex.name)
        return f"{fold}{name}{' ⇢?' if vertex.open_ended else ''}"

    def label_of(self, link: Link) -> str:
        return self._fitted(link.caption())

    def _fitted(self, text: str) -> str:
        return shorten(visible(text), self.longest) if self.longest else visible(text)


def leaf_box(vertex: Vertex, options: Options) -> NodeBox:
    name = options.name_of(vertex)
    form: Form = "terminal" if vertex.terminal else "folded" if vertex.inner else "node"
    if form == "terminal":
        width, height = cell_len(name) + 4, 1
    elif options.density == "compact":
        width, height = cell_len(name) + ROW_MARGIN, 1
    else:
        width, height = max(cell_len(name) + WALLED_MARGIN, NARROWEST_WALLED), 3
    # An odd width has a middle column for the edges.
    return NodeBox(vertex.path, form, name, width | 1, height, width | 1)


def shorten(text: str, cells: int) -> str:
    """Cut out the middle, as names that start alike tend to differ at the end."""
    if cell_len(text) <= cells:
        return text
    owner, _, member = text.rpartition(".")
    if owner and member and cells >= _ROOM_FOR_TWO_PARTS:
        # Middleware is named `Class.hook`, and it takes the start of both to tell them apart.
        owner = owner.replace("Middleware", "") or owner
        member = _cut_end(member, max(cells - 1 - min(cell_len(owner), 9), cells // 2 - 1))
        return f"{_cut_end(owner, cells - 1 - cell_len(member))}.{member}"
    tail = text[len(text) - cells // 3 :]
    while cell_len(tail) > cells // 3 or (tail and not cell_len(tail[0])):
        tail = tail[1:]
    return _cut_end(text, cells - cell_len(tail)) + tail


def _cut_end(text: str, cells: int) -> str:
    return text if cell_len(text) <= cells else f"{set_cell_size(text, max(cells - 1, 0))}…"
