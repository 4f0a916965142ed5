"""The placing of a grid from top to bottom, and of each route through it.

Between two rows of boxes lie, each only if needed: tracks that fan out, a row of labels, tracks
that fan in, and a row of arrowheads.
"""

from collections import Counter, defaultdict
from itertools import pairwise

from graphdbg.core.diagram import CONDITIONAL
from graphdbg.renderers.graph.channel import Channel
from graphdbg.renderers.graph.drawing import Caption, Density, NodeBox, Point, Wire
from graphdbg.renderers.graph.grid import Grid, Route, Slot


class RowPlacement:
    """The vertical position of each row of a grid, and the cells of each route."""

    def __init__(self, grid: Grid, width: int, density: Density) -> None:
        self._width = width
        self._right_of = {a: b for row in grid.rows for a, b in pairwise(row)}
        lines: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for route in grid.routes:
            for upper, lower in route.steps():
                lines[upper.slot.row].append((upper.x, lower.x))
        self._channels = [Channel(lines[i], fans_out=i % 2 == 0) for i in range(len(grid.rows))]

        wanted = _rows_with_something_to_say(grid, density)
        self._top: dict[int, int] = {}
        self._channel_top: list[int] = []
        y = 0
        for i, (row, channel) in enumerate(zip(grid.rows, self._channels, strict=True)):
            if i % 2 == 0:
                self._top[i] = y
                y += max((slot.box.height for slot in row if slot.box), default=0)
            else:
                # With no track below them, labels can share the row of arrowheads.
                if i in wanted or not channel.height:
                    self._top[i] = y
                y += i in wanted and (density == "full" or channel.height > 0)
            self._channel_top.append(y)
            y += channel.height + i % 2
        self.height = y

    def box(self, slot: Slot) -> NodeBox:
        assert slot.box
        return slot.box.moved(slot.x - slot.box.anchor, self._top[slot.row])

    def wire(self, route: Route) -> Wire:
        bends: list[Point] = []
        for upper, lower in route.steps():
            row = upper.slot.row
            bends += self._channels[row].bends(upper.x, lower.x, self._channel_top[row])

        upper, lower = route.pins[0], route.pins[-1]
        if not route.back:
            start = (upper.x, self.box(upper.slot).bottom)
            points = [start, *bends, (lower.x, self._top[lower.slot.row] - 1)]
        else:
            by_top = [(lower.x, self._top[lower.slot.row])]
            way_out = by_top if lower.slot.box else self._elbow(route.source, lower.x, 0)
            points = [*way_out, *bends[::-1], *self._elbow(route.target, upper.x, 1)[::-1]]

        caption = self._caption(route) if route.own_slot.row in self._top else None
        return Wire(route.link, tuple(points), caption)

    def _elbow(self, slot: Slot, corner: int, clearance: int) -> list[Point]:
        """From `clearance` cells outside a box's side to the corner beside it."""
        box = self.box(slot)
        x = box.x - clearance if corner < box.x else box.right + clearance
        return [(x, box.side_row), (corner, box.side_row)]

    def _caption(self, route: Route) -> Caption:
        own, y = route.own_slot, self._top[route.own_slot.row]
        if own.left:
            return Caption(own.x - own.left + 1, y, own.left - 2, route.label, flush_right=True)
        neighbour = self._right_of.get(own)
        end = neighbour.x - neighbour.left - 2 if neighbour else self._width
        return Caption(own.x + 2, y, end - own.x - 2, route.label)


def _rows_with_something_to_say(grid: Grid, density: Density) -> set[int]:
    """Those with a label, or with an edge that would otherwise lack its dashes or its stem."""
    arrivals = Counter((route.link.target, route.back) for route in grid.routes)

    def needs_row(route: Route) -> bool:
        conditional, upper = route.link.kind in CONDITIONAL, route.pins[0].slot.box
        if density == "full":
            return conditional or (upper is not None and upper.height == 1)
        return conditional and arrivals[route.link.target, route.back] > 1

    return {route.own_slot.row for route in grid.routes if route.label or needs_row(route)}
