"""Lay a diagram out in terminal cells.

This is Sugiyama's layered method, done in whole cells from the start, because lines that are
rounded onto a grid afterwards merge into edges that do not exist.

1. `ranks` puts each vertex below those that lead to it. Edges that close a cycle point up.
2. `grid` cuts every edge into steps between neighbouring rows, and orders each row.
3. `columns` chooses the columns that keep lines straight.
4. `channel` routes the steps between two rows, so that lines merge only where that is unambiguous.
5. `rows` stacks boxes, channels, labels and arrowheads, giving each a row only if it needs one.

A subgraph is laid out first, on its own, and is then one large box of its parent. Its title stands
for its START and its bottom wall for its END, so edges meet the frame just as they meet the
subgraph's node in the program, and nothing foreign can stray inside.

Marks play no part here. Boxes keep room for them, so a run is painted over one layout.
"""

from collections import defaultdict
from typing import NamedTuple

from rich.cells import cell_len

from graphdbg.core.diagram import Diagram, Link, Vertex
from graphdbg.core.topology import END, NodePath
from graphdbg.renderers.graph.columns import place_columns
from graphdbg.renderers.graph.drawing import Box, Caption, Drawing, Wire
from graphdbg.renderers.graph.grid import Grid, Slot
from graphdbg.renderers.graph.ranks import rank_vertices
from graphdbg.renderers.graph.rows import Rows
from graphdbg.renderers.graph.shapes import ROW_MARGIN, Options, leaf_box

FRAME_PADDING = 2


class _Piece(NamedTuple):
    """A vertex, and what is drawn with it, relative to the corner of its box."""

    box: Box
    exit: int
    """The column at which edges leave."""
    inner_boxes: tuple[Box, ...] = ()
    wires: tuple[Wire, ...] = ()

    @property
    def width(self) -> int:
        captions = (wire.caption for wire in self.wires if wire.caption)
        return max([self.box.width, *(caption.x + caption.room for caption in captions)])


def lay_out(diagram: Diagram, options: Options) -> Drawing:
    pieces = {vertex.path: _piece(vertex, options) for vertex in diagram.vertices}
    return _arrange(diagram, pieces, options)


def _piece(vertex: Vertex, options: Options) -> _Piece:
    if vertex.inner and vertex.path not in options.folded:
        return _frame(vertex, vertex.inner, options)
    box = leaf_box(vertex, options)
    return _Piece(box, box.anchor)


def _frame(vertex: Vertex, inner: Diagram, options: Options) -> _Piece:
    start, end = inner.vertices[0], (*vertex.path, END)
    name = options.name_of(vertex._replace(open_ended=vertex.open_ended or start.open_ended))
    if options.max_width:
        options = options._replace(max_width=max(options.max_width - 2 * FRAME_PADDING, 1))

    pieces = {child.path: _piece(child, options) for child in inner.vertices}
    title_width = cell_len(name) + ROW_MARGIN
    title = Box(start.path, "terminal", name, title_width, 1, title_width)
    pieces[start.path] = _Piece(title, title.anchor)
    if end in pieces:
        pieces[end] = _Piece(Box(end, "terminal", "", 1, 1, 1), 0)
    drawing = _arrange(inner, pieces, options, last=end)

    boxes = {box.path: box.moved(FRAME_PADDING, 0) for box in drawing.boxes}
    title, gate = boxes.pop(start.path), boxes.pop(end, None)
    width, height = drawing.width + 2 * FRAME_PADDING, max(drawing.height + (not gate), 3)
    return _Piece(
        Box(vertex.path, "frame", name, width, height, title_width, title.x),
        (gate or title).anchor,
        tuple(boxes.values()),
        tuple(wire.moved(FRAME_PADDING, 0) for wire in drawing.wires),
    )


def _arrange(
    diagram: Diagram, pieces: dict[NodePath, _Piece], options: Options, last: NodePath = ()
) -> Drawing:
    """Place one level's pieces. The vertex `last` gets the bottom row to itself."""
    labels: dict[Link, str] = {}
    loops: dict[NodePath, int] = defaultdict(int)
    for link in diagram.links:
        if link.source == link.target:
            piece, label = pieces[link.source], options.label_of(link)
            pieces[link.source] = _with_loop(piece, link, label, first=not loops[link.source])
            loops[link.source] += 1
        else:
            labels[link] = options.label_of(link)

    widths = {path: piece.width for path, piece in pieces.items()}
    rank, ties = rank_vertices(diagram, widths, options.max_width)
    if last in rank:
        rank[last] = 1 + max(r for path, r in rank.items() if path != last)
    slots = {
        path: Slot(
            2 * rank[path], box.anchor, widths[path] - 1 - box.anchor, box, exit - box.anchor
        )
        for path, (box, exit, *_) in pieces.items()
    }
    grid = Grid(slots, labels, [tie for tie in ties if tie[0] != last], loops.keys())
    width = place_columns(grid, squeeze=options.max_width is not None)
    rows = Rows(grid, width, options.density)

    boxes: list[Box] = []
    wires = [rows.wire(route) for route in grid.routes]
    for path, piece in pieces.items():
        box = rows.box(slots[path])
        boxes += [box, *(inner.moved(box.x, box.y) for inner in piece.inner_boxes)]
        wires += [wire.moved(box.x, box.y) for wire in piece.wires]
    width = max([width, *(x + 1 for wire in wires for x, _ in wire.points)])
    return Drawing(width, rows.height, options.density, tuple(boxes), tuple(wires))


def _with_loop(piece: _Piece, link: Link, label: str, *, first: bool) -> _Piece:
    """A self loop is drawn out where the box is tall enough, and is otherwise a stub and `↺`."""
    x, y = piece.width - 1, piece.box.side_row
    if first and piece.box.walled:
        points = [(x, y + 1), (x + 3, y + 1), (x + 3, y), (x + 1, y)]
    else:
        points = [(x, y), (x + 2, y)]
    tip = max(x for x, _ in points)
    caption = Caption(tip + 2, y, cell_len(label) if label else -1, label)
    return piece._replace(wires=(*piece.wires, Wire(link, tuple(points), None, caption)))
