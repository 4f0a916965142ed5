"""Where an arrow key leads from a box."""

from collections.abc import Iterable

from graphdbg.renderers.graph.drawing import NodeBox

# A cell is about twice as tall as it is wide.
ROW_HEIGHT = 2


def neighbour(origin: NodeBox, boxes: Iterable[NodeBox], dx: int, dy: int) -> NodeBox | None:
    """The nearest box in that direction. Up and down never skip a row, so none is out of reach."""

    def offsets(box: NodeBox) -> tuple[int, int]:
        return box.anchor - origin.anchor, (box.y - origin.y) * ROW_HEIGHT

    def distance(box: NodeBox) -> tuple[int, int]:
        across, down = map(abs, offsets(box))
        return down, across

    ahead = (box for box in boxes if offsets(box)[0] * dx + offsets(box)[1] * dy > 0)
    return min(ahead, key=distance, default=None)
