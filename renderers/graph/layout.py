"""The layout of a diagram in terminal cells.

This is Sugiyama's layered method, done in whole cells from the start, because lines that are
rounded onto a grid afterwards merge into edges that do not exist.

1. `ranks` puts each vertex below those that lead to it. Edges that close a cycle point up.
2. `grid` cuts every edge into steps between neighbouring rows, and orders each row.
3. `columns` chooses the columns that keep lines straight.
4. `channel` routes the steps between two rows, so that lines merge only where that is unambiguous.
5. `row_placement` stacks boxes, channels, labels and arrowheads, in as few rows as they need.

Where layers would be too wide or too tangled, `stack` takes the place of steps 2 to 5.

A subgraph is laid out first, on its own, and is then one large box of its parent. Its title stands
for its START and its bottom wall for its END, so edges meet the frame just as they meet the
subgraph's node in the program, and nothing foreign can stray inside.

Marks play no part here. Boxes keep room for them, so a run is painted over one layout.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from graphdbg.core.diagram import Diagram, Link, Vertex
from graphdbg.core.topology import END, NodePath
from graphdbg.renderers.graph.columns import place_columns
from graphdbg.renderers.graph.drawing import Caption, Density, Drawing, NodeBox, Wire
from graphdbg.renderers.graph.grid import Grid, Slot
from graphdbg.renderers.graph.ranks import Ranking, in_one_column, rank_vertices
from graphdbg.renderers.graph.row_placement import RowPlacement
from graphdbg.renderers.graph.shapes import ROW_MARGIN, Options, leaf_box
from graphdbg.renderers.graph.stack import Stack

FRAME_PADDING = 2
LONGEST_SEQUENCE = 12


class _Piece(NamedTuple):
    """A vertex, and what is drawn inside it, relative to the corner of its box."""

    box: NodeBox
    exit: int
    """The column at which edges leave."""
    inner_boxes: tuple[NodeBox, ...] = ()
    wires: tuple[Wire, ...] = ()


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
    if not inner.links:
        # With no edges, as between an agent's tools, it is a list.
        options = options._replace(density="compact", stacked=True)
    pieces = {child.path: _piece(child, options) for child in inner.vertices}
    title_width = (cell_len(name) + ROW_MARGIN) | 1
    title = NodeBox(start.path, "terminal", name, title_width, 1, title_width)
    pieces[start.path] = _Piece(title, title.anchor)
    if end in pieces:
        pieces[end] = _Piece(NodeBox(end, "terminal", "", 1, 1, 1), 0)
    drawing = _arrange(
        inner, pieces, options, walls=[path for path in (start.path, end) if path in pieces]
    )

    boxes = {box.path: box.moved(FRAME_PADDING, 0) for box in drawing.boxes}
    title, gate = boxes.pop(start.path), boxes.pop(end, None)
    width, height = drawing.width + 2 * FRAME_PADDING, max(drawing.height + (not gate), 3)
    return _Piece(
        NodeBox(vertex.path, "frame", name, width, height, title_width, title.x),
        (gate or title).anchor,
        tuple(boxes.values()),
        tuple(wire.moved(FRAME_PADDING, 0) for wire in drawing.wires),
    )


def _arrange(
    diagram: Diagram,
    pieces: Mapping[NodePath, _Piece],
    options: Options,
    walls: Sequence[NodePath] = (),
) -> Drawing:
    """Place one level's pieces. `walls` are the vertices that its frame stands for."""
    labels: dict[Link, str] = {}
    loops: dict[NodePath, dict[Link, str]] = defaultdict(dict)
    for link in diagram.links:
        (loops[link.source] if link.source == link.target else labels)[link] = options.label_of(
            link
        )
    loop_room = {path: _self_loops(pieces[path].box, loops[path])[1] for path in loops}

    ranking = rank_vertices(diagram)
    if options.stacked or (walls and _is_sequence(pieces, labels, ranking)):
        column = _alike({path: pieces[path].box for path in in_one_column(diagram, ranking)})
        level = Stack(column, labels, loop_room, walls, options.density).drawing()
    else:
        level = _layers(pieces, labels, loop_room, ranking, walls, options.density)

    boxes, wires = [], list(level.wires)
    for box in level.boxes:
        piece = pieces[box.path]
        corner = box.anchor - piece.box.anchor, box.y
        boxes += [box, *(inner.moved(*corner) for inner in piece.inner_boxes)]
        wires += [wire.moved(*corner) for wire in piece.wires]
        wires += _self_loops(box, loops[box.path])[0]
    return level._replace(boxes=tuple(boxes), wires=tuple(wires))


def _is_sequence(
    pieces: Mapping[NodePath, _Piece], labels: Mapping[Link, str], ranking: Ranking
) -> bool:
    """Nothing runs side by side, as in an agent's loop, so layers would only widen its frame."""
    rank = ranking.rank
    ranks = [rank[path] for path, piece in pieces.items() if piece.box.form != "terminal"]
    return (
        len(set(ranks)) == len(ranks) <= LONGEST_SEQUENCE
        and all(piece.exit == piece.box.anchor for piece in pieces.values())
        # Layers have a better place for the label of a way back.
        and not any(label and rank[to] < rank[at] for (at, to, *_), label in labels.items())
    )


def _alike(boxes: Mapping[NodePath, NodeBox]) -> dict[NodePath, NodeBox]:
    """The nodes at one width, so that they read as a list."""
    nodes = {path: box for path, box in boxes.items() if box.form in ("node", "folded")}
    reach = max((box.width // 2 for box in nodes.values()), default=0)
    return {**boxes, **{path: box.widened(reach) for path, box in nodes.items()}}


def _with_last(ranking: Ranking, end: NodePath) -> Ranking:
    last = 1 + max(rank for path, rank in ranking.rank.items() if path != end)
    return Ranking(ranking.rank | {end: last}, [tie for tie in ranking.ties if tie[0] != end])


def _layers(
    pieces: Mapping[NodePath, _Piece],
    labels: Mapping[Link, str],
    loop_room: Mapping[NodePath, int],
    ranking: Ranking,
    walls: Sequence[NodePath],
    density: Density,
) -> Drawing:
    # A frame's bottom wall has the last rank to itself, and its way out is below its way in.
    axis = walls if len(walls) == 2 else ()
    if axis:
        ranking = _with_last(ranking, axis[-1])
    slots = {}
    for path, (box, exit, *_) in pieces.items():
        right = box.right - box.anchor + loop_room.get(path, 0)
        slots[path] = Slot(2 * ranking.rank[path], box.anchor, right, box, exit - box.anchor)
    grid = Grid(slots, labels, ranking.ties, loop_room.keys())
    width = place_columns(grid, [slots[path] for path in axis])
    rows = RowPlacement(grid, width, density)
    wires = tuple(rows.wire(route) for route in grid.routes)
    width = max([width, *(x + 1 for wire in wires for x, _ in wire.points)])
    return Drawing(width, rows.height, density, tuple(map(rows.box, slots.values())), wires)


def _self_loops(box: NodeBox, labels: Mapping[Link, str]) -> tuple[list[Wire], int]:
    """The loops to the right of a box, and the cells that they take.

    The first is drawn out if the box is tall enough. Any other is a stub and `↺`.
    """
    wires: list[Wire] = []
    end, y = box.right, box.side_row
    for link, label in labels.items():
        x = end + 1 if wires else end
        if box.walled and not wires:
            points = [(x, y + 1), (x + 3, y + 1), (x + 3, y), (x + 1, y)]
        else:
            points = [(x, y), (x + 2, y)]
        tip = max(x for x, _ in points)
        wires.append(Wire(link, tuple(points), Caption(tip + 2, y, cell_len(label), label)))
        end = tip + (cell_len(label) + 2 if label else 0)
    return wires, end - box.right
