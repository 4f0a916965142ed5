"""Choose the layout that suits a pane."""

from collections.abc import Iterator
from typing import NamedTuple

from graphdbg.core.diagram import Diagram
from graphdbg.core.topology import NodePath
from graphdbg.renderers.graph.drawing import Density, Drawing
from graphdbg.renderers.graph.layout import lay_out
from graphdbg.renderers.graph.shapes import Options

# A larger graph fits no pane, so it is laid out once, whatever the pane's size.
MOST_THAT_MAY_FIT = 40
# Scrolling down follows the run; scrolling sideways loses it.
SIDEWAYS_PENALTY = 4


class Request(NamedTuple):
    """All that a layout depends on."""

    diagram: Diagram
    folded: frozenset[NodePath] = frozenset()
    density: Density | None = None
    """None leaves the choice to `best_fit`."""
    pane: tuple[int, int] | None = None


def shown_vertices(diagram: Diagram, folded: frozenset[NodePath]) -> int:
    unfolded = (v.inner for v in diagram.vertices if v.inner and v.path not in folded)
    return len(diagram.vertices) + sum(shown_vertices(inner, folded) for inner in unfolded)


def best_fit(request: Request) -> Drawing:
    """The roomiest drawing that fits, or else the one that leaves least to scroll."""
    if request.pane is None:
        return lay_out(request.diagram, Options(request.density or "compact", request.folded))
    width, height = request.pane

    def overflow(drawing: Drawing) -> int:
        return SIDEWAYS_PENALTY * max(drawing.width - width, 0) + max(drawing.height - height, 0)

    tried = []
    for drawing in _candidates(request, width, height):
        if not overflow(drawing):
            return drawing
        tried.append(drawing)
    return min(tried, key=overflow)


def _candidates(request: Request, width: int, height: int) -> Iterator[Drawing]:
    densities: list[Density] = [request.density] if request.density else ["full", "compact"]
    for density in densities:
        # Lines and labels take columns too, so the boxes may have to make do with fewer.
        for max_width in (None, width, width * 4 // 5, width * 3 // 5):
            drawing = lay_out(request.diagram, Options(density, request.folded, max_width))
            yield drawing
            if drawing.width <= width or (drawing.height > height and density != densities[-1]):
                break
