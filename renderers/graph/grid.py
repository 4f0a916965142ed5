"""The graph as rows of slots, in their final order from left to right.

Boxes take the even rows. A link has a slot in each row that it passes, so every step of its route
joins two neighbouring rows. Its first slot is its own and carries its label; later ones are shared
by the links that go the same way to the same target, which makes many jumps to END one trunk.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from itertools import pairwise
from statistics import mean
from typing import NamedTuple

from rich.cells import cell_len

from graphdbg.core.diagram import Link
from graphdbg.core.topology import NodePath
from graphdbg.renderers.graph.drawing import NodeBox
from graphdbg.renderers.graph.graphviz_solver import Constraint, order_within_ranks

LEFT, RIGHT = -1, 1


@dataclass(eq=False)
class Slot:
    """Room in a row, reaching `left` and `right` of column `x`."""

    row: int
    left: int = 0
    right: int = 0
    box: NodeBox | None = None
    exit: int = 0
    """Where edges leave the box, relative to `x`."""
    elbow_of: Slot | None = None
    """The box at whose side a back edge turns here."""
    place: float = 0
    x: int = 0


class Pin(NamedTuple):
    """The point at which a line meets a slot."""

    slot: Slot
    offset: int = 0

    @property
    def x(self) -> int:
        return self.slot.x + self.offset


@dataclass(eq=False)
class Route:
    """The slots that one edge passes through."""

    link: Link
    label: str
    source: Slot
    target: Slot
    back: bool
    pins: list[Pin]
    """From top to bottom, whichever way the link points."""

    @property
    def own_slot(self) -> Slot:
        return self.pins[-2 if self.back else 1].slot

    def steps(self) -> Iterator[tuple[Pin, Pin]]:
        return pairwise(self.pins)


class Grid:
    """One level of a graph, as rows of slots and the routes between them."""

    def __init__(
        self,
        boxes: Mapping[NodePath, Slot],
        labels: Mapping[Link, str],
        ties: list[tuple[NodePath, NodePath]],
        looped: Set[NodePath],
    ) -> None:
        self.rows: list[list[Slot]] = [[] for _ in range(max(s.row for s in boxes.values()) + 1)]
        self.ties = [(boxes[upper], boxes[lower]) for upper, lower in ties]
        self._boxes = boxes
        # A self loop takes its box's right side.
        self._looped = {boxes[path] for path in looped}
        self._trunks: dict[tuple[int, NodePath, bool], Slot] = {}
        for slot in boxes.values():
            self._add(slot)

        routes = [self._route(link, label) for link, label in labels.items()]
        self.routes = sorted(routes, key=lambda route: route.back)
        self._exits: dict[Slot, list[Slot]] = defaultdict(list)
        self._entries: dict[Slot, list[Slot]] = defaultdict(list)
        for route in self.routes:
            if not route.back:
                self._exits[route.pins[0].slot].append(route.pins[1].slot)
                self._entries[route.pins[-1].slot].append(route.pins[-2].slot)

        partners = self._partners()
        self._order([route for route in self.routes if route not in partners])
        for back, forward in partners.items():
            back.own_slot.place = forward.own_slot.place + self._outer_side(forward) / 4
        self._attach_back_edges(partners)
        for row in self.rows:
            row.sort(key=lambda slot: slot.place)
        self._join_trunks_sideways()

    def _add(self, slot: Slot) -> Slot:
        self.rows[slot.row].append(slot)
        return slot

    def _route(self, link: Link, label: str) -> Route:
        source, target = self._boxes[link.source], self._boxes[link.target]
        back = target.row < source.row
        step = -1 if back else 1
        own = self._add(Slot(source.row + step, right=cell_len(label) + 2 if label else 0))
        pins = [Pin(source, source.exit), Pin(own)]
        for row in range(own.row + step, target.row, step):
            key = (row, link.target, back)
            if key not in self._trunks:
                self._trunks[key] = self._add(Slot(row))
            pins.append(Pin(self._trunks[key]))
        pins.append(Pin(target))
        return Route(link, label, source, target, back, pins[::step])

    def _partners(self) -> dict[Route, Route]:
        """Each back edge of a two-node cycle, and the forward edge that it runs beside."""
        short = [route for route in self.routes if len(route.pins) == 3]
        forward = {(r.link.target, r.link.source): r for r in short if not r.back}
        return {r: forward[ends] for r in short if (ends := r.link[:2]) in forward}

    def _order(self, routes: list[Route]) -> None:
        steps = dict.fromkeys((a.slot, b.slot) for route in routes for a, b in route.steps())
        slots = dict.fromkeys([*self._boxes.values(), *(slot for step in steps for slot in step)])
        number = {slot: i for i, slot in enumerate(slots)}
        edges = [Constraint(number[a], number[b], b.row - a.row) for a, b in [*steps, *self.ties]]
        for slot, place in zip(slots, order_within_ranks(len(slots), edges), strict=True):
            slot.place = place

    def _outer_side(self, forward: Route) -> int:
        upper = forward.pins[0].slot
        if upper in self._looped:
            return LEFT
        return self._side_of(forward.own_slot, upper, self._exits[upper])

    def _side_of(self, lane: Slot, box: Slot, spine: list[Slot]) -> int:
        """On which side of a box a lane lies, going by the box's forward edges in the same row."""
        if spine:
            return LEFT if lane.place < mean(slot.place for slot in spine) else RIGHT
        lane_share = (lane.place + 0.5) / len(self.rows[lane.row])
        return LEFT if lane_share < (box.place + 0.5) / len(self.rows[box.row]) else RIGHT

    def _attach_back_edges(self, partners: Mapping[Route, Route]) -> None:
        """They enter a box at its side, and leave by a free side or else by the top."""
        back_routes = [route for route in self.routes if route.back]
        elbows: dict[tuple[Slot, int], Slot] = {}
        for route in back_routes:
            box, lane = route.pins[0].slot, route.pins[1].slot
            side = LEFT if box in self._looped else self._side_of(lane, box, self._exits[box])
            if (box, side) not in elbows:
                elbows[box, side] = self._elbow(box, side)
            route.pins[0] = Pin(elbows[box, side])

        ways_out: dict[Slot, Pin] = {}
        for route in back_routes:
            box, lane = route.pins[-1].slot, route.own_slot
            side = self._side_of(lane, box, self._entries[box])
            if box not in ways_out:
                taken = (box, side) in elbows or (side == RIGHT and box in self._looped)
                hemmed_in = any(
                    s.box and (s.place - box.place) * side > 0 for s in self.rows[box.row]
                )
                by_top = taken or (hemmed_in and route in partners)
                ways_out[box] = Pin(box, 2 * side) if by_top else Pin(self._elbow(box, side))
            route.pins[-1] = ways_out[box]
            # Labels face away from the line that they would otherwise push aside.
            if side == LEFT:
                _label_on_left(lane)
            elif route in partners and ways_out[box].slot is box:
                _label_on_left(partners[route].own_slot)

    def _join_trunks_sideways(self) -> None:
        """A back edge runs straight into a trunk that passes its box on the way to its target."""
        back_routes = [route for route in self.routes if route.back]
        users = Counter(route.pins[-1].slot for route in back_routes)
        entry_from = {route.pins[1].slot: route.pins[0] for route in back_routes}
        for route in back_routes:
            elbow, own = route.pins[-1].slot, route.own_slot
            trunk = self._trunks.get((elbow.row, route.link.target, True))
            if not (trunk and elbow.elbow_of) or route.label or users[elbow] > 1:
                continue
            above, row = self._trunks[own.row, route.link.target, True], self.rows[elbow.row]
            # A trunk that forked to both sides of its target would mix up its edges.
            forks = entry_from.get(above, route.pins[0]) != route.pins[0]
            if abs(row.index(trunk) - row.index(elbow)) == 1 and not forks:
                row.remove(elbow)
                self.rows[own.row].remove(own)
                route.pins[-2:] = Pin(above), Pin(trunk)

    def _elbow(self, box: Slot, side: int) -> Slot:
        return self._add(Slot(box.row, elbow_of=box, place=box.place + side / 4))


def _label_on_left(slot: Slot) -> None:
    slot.left, slot.right = slot.left + slot.right, 0
