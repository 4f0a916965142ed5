"""Stack a grid from top to bottom, and trace each route through it.

Between two rows of boxes lie, each only if needed: tracks that fan out, a row of labels, tracks
that fan in, and a row of arrowheads.
"""

from collections import Counter, defaultdict
from itertools import pairwise

from graphdbg.core.diagram import CONDITIONAL
from graphdbg.renderers.graph.channel import Channel
from graphdbg.renderers.graph.drawing import Box, Caption, Density, Point, Wire
from graphdbg.renderers.graph.grid import Grid, Route, Slot


class Rows:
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

    def box(self, slot: Slot) -> Box:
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
            way_out = self._elbow(lower.slot, 0) if lower.slot.elbow_of else by_top
            points = [*way_out, *bends[::-1], *self._elbow(upper.slot, 1)[::-1]]

        own = route.own_slot
        if own.row not in self._top:
            return Wire(route.link, tuple(points))
        return Wire(route.link, tuple(points), (own.x, self._top[own.row]), self._caption(route))

    def _elbow(self, slot: Slot, clearance: int) -> list[Point]:
        """From `clearance` cells outside a box's side to the corner beside it."""
        assert slot.elbow_of
        box = self.box(slot.elbow_of)
        x = box.x - clearance if slot.x < box.x else box.right + clearance
        return [(x, box.side_row), (slot.x, box.side_row)]

    def _caption(self, route: Route) -> Caption:
        own, y = route.own_slot, self._top[route.own_slot.row]
        if own.left:
            return Caption(own.x - own.left + 1, y, own.left - 2, route.label, flush_right=True)
        neighbour = self._right_of.get(own)
        end = neighbour.x - neighbour.left - 2 if neighbour else self._width
        return Caption(own.x + 2, y, end - own.x - 2, route.label)


def _rows_with_something_to_say(grid: Grid, density: Density) -> set[int]:
    """Those with a label, or with an edge whose kind its arrowhead alone would not tell."""
    arrivals = Counter((route.link.target, route.back) for route in grid.routes)
    return {
        route.own_slot.row
        for route in grid.routes
        if route.label
        or (
            route.link.kind in CONDITIONAL
            and (density == "full" or arrivals[route.link.target, route.back] > 1)
        )
    }
