"""The choice of the layout that suits a pane."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from rich.cells import cell_len

from graphdbg.core.diagram import Diagram
from graphdbg.core.topology import NodePath
from graphdbg.renderers.graph.drawing import Density, Drawing, Point
from graphdbg.renderers.graph.layout import lay_out
from graphdbg.renderers.graph.ranks import rank_vertices
from graphdbg.renderers.graph.shapes import LONGEST_TEXT, Options

# A larger graph fits no pane, so it is laid out once, whatever the pane's size.
MOST_THAT_MAY_FIT = 40
# Scrolling down follows the run; scrolling sideways loses it.
SIDEWAYS_PENALTY = 12
# How many more bends layers may have than a stack.
TANGLE = 3
# Wider than any terminal.
SPRAWL, MOST_SIDE_BY_SIDE = 250, 100
# Names are cut to make a stack fit, but never so far that they cannot be told apart.
SHORTEST_CUT = 14


class LayoutRequest(NamedTuple):
    """All that a layout depends on."""

    diagram: Diagram
    folded: frozenset[NodePath] = frozenset()
    density: Density | None = None
    """None leaves the choice to `best_fit`."""
    pane: tuple[int, int] | None = None
    foldable: frozenset[NodePath] = frozenset()
    """Subgraphs that are folded too, the deepest first, if the graph then fits the pane."""


def shown_vertices(diagram: Diagram, folded: frozenset[NodePath]) -> int:
    unfolded = (v.inner for v in diagram.vertices if v.inner and v.path not in folded)
    return len(diagram.vertices) + sum(shown_vertices(inner, folded) for inner in unfolded)


def best_fit(request: LayoutRequest) -> Drawing:
    """The roomiest drawing that fits, or else the one that leaves least to scroll."""
    if request.pane is None:
        return tidiest(request.diagram, Options(request.density or "compact", request.folded))[0]
    width, height = request.pane

    def overflow(drawing: Drawing) -> int:
        too_tall = max(drawing.height - height, 0)
        return too_tall + SIDEWAYS_PENALTY * _too_wide(drawing, width, height)

    tried = []
    for drawing in _candidates(request, width, height):
        if not overflow(drawing):
            return drawing
        tried.append(drawing)
    for depth in sorted(set(map(len, request.foldable)), reverse=True):
        folded = request.folded | {path for path in request.foldable if len(path) >= depth}
        drawings = _candidates(request._replace(folded=folded), width, height)
        if fitting := next((each for each in drawings if not overflow(each)), None):
            return fitting
    return min(tried, key=overflow)


def tidiest(diagram: Diagram, options: Options) -> list[Drawing]:
    """The better first. Layers show what runs side by side, so they yield only for good reason."""
    stacked = options._replace(stacked=True)
    if _widest_rank(diagram) > MOST_SIDE_BY_SIDE:
        return [lay_out(diagram, stacked)]
    layers = lay_out(diagram, options)
    if shown_vertices(diagram, options.folded) > MOST_THAT_MAY_FIT and layers.width <= SPRAWL:
        return [layers]
    stack = lay_out(diagram, stacked)
    sprawls = layers.width > max(SPRAWL, 2 * stack.width)
    return [stack] if sprawls or _clutter(stack) + TANGLE < _clutter(layers) else [layers, stack]


def _candidates(request: LayoutRequest, width: int, height: int) -> Iterator[Drawing]:
    densities: list[Density] = [request.density] if request.density else ["full", "compact"]
    options = [Options(density, request.folded) for density in densities]
    choices = [tidiest(request.diagram, each) for each in options]
    yield from (choice[0] for choice in choices)
    yield from (choice[-1] for choice in choices)

    # Cut the longest texts by what is over. That can take several goes, as others jut out next.
    stack, cut = choices[-1][-1], options[-1]._replace(stacked=True)
    longest = min(max(cell_len(box.name) for box in stack.boxes), LONGEST_TEXT)
    for _ in range(3):
        if excess := _too_wide(stack, width, height):
            longest = max(longest - excess, SHORTEST_CUT)
            stack = lay_out(request.diagram, cut._replace(longest=longest))
            yield stack


def _widest_rank(diagram: Diagram) -> int:
    return max(
        max(Counter(rank_vertices(level).rank.values()).values()) for level in diagram.levels()
    )


def _too_wide(drawing: Drawing, width: int, height: int) -> int:
    scrollbar = drawing.height > height
    return max(drawing.width + scrollbar - width, 0)


def _clutter(drawing: Drawing) -> int:
    """Bends, and the crossings that trouble a reader twice as much."""
    across: set[Point] = set()
    down: set[Point] = set()
    for wire in drawing.wires:
        for (x0, y0), (x1, y1) in map(sorted, pairwise(wire.points)):
            across.update((x, y0) for x in range(x0 + 1, x1))
            down.update((x0, y) for y in range(y0 + 1, y1))
    bends = {point for wire in drawing.wires for point in wire.points[1:-1]}
    return len(bends) + 2 * len(across & down - bends)
