"""The narrow layout: a level's boxes in one column, with its edges down the margins.

    ╭╌╌[ supervisor ]◄─╮      Layers grow wide and tangle around a hub. A stack is as narrow as
    ├╌▷[ researcher ]──┤      its longest name, and a hub's edges become two combs.
    ├╌▷[ writer     ]──╯
    ╰╌╌╌╌╌▷( END )

An edge to the next box goes straight down the spine, which is column 0. The rest are gathered into
nets, each a fan-out or a fan-in with a lane of its own. A box's side takes one net; any other, and
any that needs a label, turns in to the box's top or bottom in a row of its own.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from rich.cells import cell_len

from graphdbg.core.diagram import CONDITIONAL, Link
from graphdbg.core.topology import NodePath
from graphdbg.renderers.graph.drawing import Caption, Density, Drawing, NodeBox, Point, Wire

LEFT, SPINE, RIGHT = -1, 0, 1
Wall = Literal["top", "side", "bottom"]


@dataclass(eq=False)
class _Port:
    """Where a net meets a box."""

    wall: Wall
    side: int
    arrives: bool
    label: str
    x: int = 0
    reach: int = 0
    """How many rows from the box it turns towards its lane."""
    caption: Caption | None = None


@dataclass(eq=False)
class _MarginNet:
    links: list[Link]
    side: int
    ports: dict[NodePath, _Port]
    lane: int = 0


class Stack:
    """The layout of one level in a single column."""

    def __init__(
        self,
        boxes: Mapping[NodePath, NodeBox],
        labels: Mapping[Link, str],
        loop_room: Mapping[NodePath, int],
        sideless: Container[NodePath],
        density: Density,
    ) -> None:
        """`boxes` are in order. Those that are `sideless` are parts of a frame's walls."""
        self._boxes, self._labels, self._density = dict(boxes), labels, density
        self._loop_room, self._sideless = loop_room, sideless
        self._place = {path: i for i, path in enumerate(boxes)}
        self._taken = {(path, RIGHT) for path in loop_room}
        self._ports: dict[tuple[NodePath, Wall], list[_Port]] = defaultdict(list)

        spine = self._spine()
        groups = self._groups([link for link in labels if spine.get(link.target) != link])
        self._nets = [self._net([link], SPINE) for link in spine.values()]
        for links in groups:
            self._nets.append(self._net(links, self._better_side(links)))
        # The shortest nets get the innermost lanes, and so the ports that turn off first.
        self._nets.sort(key=lambda net: len(self._span(net.links)))
        for net in self._nets:
            for path, port in net.ports.items():
                self._ports[path, port.wall].append(port)

        # How far each row is filled, on either side of the spine.
        self._skyline: dict[int, Counter[int]] = {LEFT: Counter(), RIGHT: Counter()}
        self._height = self._stack_boxes(spine)
        for net in self._nets:
            if net.side != SPINE:
                self._choose_lane(net)

    def drawing(self) -> Drawing:
        left, right = (max(self._skyline[side].values()) for side in (LEFT, RIGHT))
        boxes = tuple(box.moved(left, 0) for box in self._boxes.values())
        wires = (self._wire(net, link).moved(left, 0) for net in self._nets for link in net.links)
        return Drawing(left + 1 + right, self._height, self._density, boxes, tuple(wires))

    def _drop(self, link: Link) -> int:
        return self._place[link.target] - self._place[link.source]

    def _places(self, links: list[Link]) -> set[int]:
        return {self._place[end] for link in links for end in (link.source, link.target)}

    def _span(self, links: list[Link]) -> range:
        """The boxes that a net's lane passes, between its first and its last."""
        places = self._places(links)
        return range(min(places) + 1, max(places))

    def _spine(self) -> dict[NodePath, Link]:
        """The link straight down into each box. One of many alike stays with its comb."""
        down = {link: label for link, label in self._labels.items() if self._drop(link) > 0}
        plain = Counter(link.source for link, label in down.items() if not label)
        named = Counter((link.target, label) for link, label in down.items() if label)
        short = {link.target: link for link in down if self._drop(link) == 1}
        chained = {link.source for link in short.values()}

        def combed(link: Link) -> bool:
            if down[link]:
                return named[link.target, down[link]] > 1
            return plain[link.source] > 2 and link.target not in chained

        return {target: link for target, link in short.items() if not combed(link)}

    def _groups(self, links: list[Link]) -> Iterator[list[Link]]:
        """The largest fan first. Links share an arrowhead only if it says the same of them all."""
        while links:
            fans: dict[object, dict[NodePath, Link]] = defaultdict(dict)
            for link in links:
                down = self._drop(link) > 0
                fans[link.source, down][link.target] = link
                fans[link.target, down, link.kind, self._labels[link]][link.source] = link
            largest = list(max(fans.values(), key=len).values())
            yield largest
            links = [link for link in links if link not in largest]

    def _better_side(self, links: list[Link]) -> int:
        """Edges fan out on the left and come back on the right, unless they meet trouble there."""
        ends = {end for link in links for end in (link.source, link.target)}

        def trouble(side: int) -> int:
            crossings = 0
            for other in (net.links for net in self._nets if net.side == side):
                inner, outer = sorted((links, other), key=lambda each: len(self._span(each)))
                crossings += len(self._places(outer).intersection(self._span(inner)))
            return crossings + sum((end, side) in self._taken for end in ends)

        gathers = self._drop(links[0]) < 0 or len({link.source for link in links}) > 1
        return min((RIGHT, LEFT) if gathers else (LEFT, RIGHT), key=trouble)

    def _net(self, links: list[Link], side: int) -> _MarginNet:
        down = self._drop(links[0]) > 0
        ends = {link.source: (False, "") for link in links}
        ends |= {link.target: (True, self._labels[link]) for link in links}
        ports = {}
        for path, (arrives, label) in ends.items():
            # A run goes through a frame from top to bottom.
            upright = path in self._sideless or (down and self._boxes[path].form == "frame")
            wall: Wall = "top" if arrives == down else "bottom"
            if side != SPINE and not (label or upright or (path, side) in self._taken):
                wall = "side"
                self._taken.add((path, side))
            ports[path] = _Port(wall, side, arrives, label)
        return _MarginNet(links, side, ports)

    def _stack_boxes(self, spine: Mapping[NodePath, Link]) -> int:
        y = floor = 0
        for path, box in self._boxes.items():
            top, bottom = self._ports[path, "top"], self._ports[path, "bottom"]
            above, below = _spread(top), _spread(bottom)
            y += above
            if self._density == "full" and (link := spine.get(path)):
                has_stem = link.kind not in CONDITIONAL and self._boxes[link.source].height > 1
                y = max(y, floor + (1 if has_stem else 2))
            spread = max((abs(port.x) for port in top + bottom), default=0)
            if path not in self._sideless:
                box = box.widened(spread + 2)
            box = self._boxes[path] = box.moved(-box.anchor, y - box.y)
            self._fill_rows(path, range(y - above, box.bottom + below + 1), spread)
            floor = box.bottom + 1
            y = floor + below
        return y

    def _fill_rows(self, path: NodePath, rows: range, spread: int) -> None:
        box = self._boxes[path]
        self._fill(LEFT, rows, max(-box.x, spread))
        self._fill(RIGHT, rows, max(box.right, spread))
        self._fill(RIGHT, range(box.y, box.bottom + 1), box.right + self._loop_room.get(path, 0))
        for port in self._ports[path, "side"]:
            stub = (box.right if port.side == RIGHT else -box.x) + 1
            self._fill(port.side, range(box.side_row, box.side_row + 1), stub)
        for ports in (self._ports[path, "top"], self._ports[path, "bottom"]):
            for port in ports:
                if port.arrives:
                    next_port = min((other.x for other in ports if other.x > port.x), default=None)
                    port.caption = self._caption(path, port, next_port)

    def _caption(self, path: NodePath, port: _Port, next_port: int | None) -> Caption:
        """Beside the arrowhead on the spine, and otherwise on the way in from the lane."""
        x, y = self._approach(path, port)[-1]
        side, length = port.side or RIGHT, cell_len(port.label)
        # A label is nearer to its own wire than to any other, and leaves a dash at either end.
        margin = 2 if port.side == SPINE else 3
        self._fill(side, range(y, y + 1), abs(x) + length + margin)
        if port.side == SPINE:
            room = (self._skyline[side][y] if next_port is None else next_port - 2) - 1
        else:
            room = self._skyline[side][y] - abs(x) - margin
        left = x - margin - room + 1 if side == LEFT else x + margin
        return Caption(left, y, room, port.label, side == LEFT, on_wire=port.side != SPINE)

    def _fill(self, side: int, rows: range, extent: int) -> None:
        skyline = self._skyline[side]
        for y in rows:
            skyline[y] = max(skyline[y], extent)

    def _choose_lane(self, net: _MarginNet) -> None:
        turns = [self._approach(path, port)[-1][1] for path, port in net.ports.items()]
        rows = range(min(turns), max(turns) + 1)
        extent = max(self._skyline[net.side][y] for y in rows) + 2
        self._fill(net.side, rows, extent)
        net.lane = extent * net.side

    def _approach(self, path: NodePath, port: _Port) -> list[Point]:
        """From a box's outline, or the arrowhead next to it, to the row of the turn."""
        box = self._boxes[path]
        if port.wall == "side":
            x = box.x if port.side == LEFT else box.right
            return [(x + port.side * port.arrives, box.side_row)]
        y, outward = (box.y, -1) if port.wall == "top" else (box.bottom, 1)
        turn = [(port.x, y + outward * port.reach)] if port.side != SPINE else []
        return [(port.x, y + outward * port.arrives), *turn]

    def _wire(self, net: _MarginNet, link: Link) -> Wire:
        port = net.ports[link.target]
        way_out = self._approach(link.source, net.ports[link.source])
        way_in = self._approach(link.target, port)
        lane = [(net.lane, way[-1][1]) for way in (way_out, way_in) if net.side != SPINE]
        return Wire(link, (*way_out, *lane, *way_in[::-1]), port.caption)


def _spread(ports: list[_Port]) -> int:
    """Give the ports of a top or a bottom their columns and turns, and count the rows they take."""
    left, spine, right = ([p for p in ports if p.side == side] for side in (LEFT, SPINE, RIGHT))
    in_order = [*left, *spine, *right[::-1]]
    steps = [cell_len(port.label) + 4 if port.label and port in spine else 2 for port in in_order]
    columns = list(accumulate(steps, initial=0))
    middle = columns[min(len(left), len(ports) - 1)]
    for port, x in zip(in_order, columns, strict=False):
        port.x = x - middle
    arrowheads = int(any(port.arrives for port in ports))
    for side in (left, right):
        for reach, port in enumerate(side, arrowheads + 1):
            port.reach = reach
    return arrowheads + max(len(left), len(right))
