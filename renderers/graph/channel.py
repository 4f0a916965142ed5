"""The routing of lines between two neighbouring rows.

A net is a group of lines that may touch. It is a fan-out or a fan-in, never both, so a reader who
follows it can only arrive where an edge really leads. Each net gets a horizontal track.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations, count

from graphdbg.renderers.graph.drawing import Point


@dataclass(eq=False)
class _Net:
    tops: set[int] = field(default_factory=set)
    bottoms: set[int] = field(default_factory=set)
    track: int = -1
    sequel: _Net | None = None
    """The lower half of a net that takes a detour."""

    @property
    def span(self) -> range:
        columns = self.tops | self.bottoms
        return range(min(columns), max(columns) + 1)

    def crossings_above(self, other: _Net) -> int:
        mine, theirs = self.span, other.span
        return sum(x in theirs for x in self.bottoms) + sum(x in mine for x in other.tops)


class Channel:
    """The space between two rows, and the track that each line takes across it."""

    def __init__(self, lines: Iterable[tuple[int, int]], *, fans_out: bool) -> None:
        """Each line is a column at the top and a column at the bottom."""
        self._fans_out = fans_out
        self._nets: dict[int, _Net] = defaultdict(_Net)
        for top, bottom in lines:
            net = self._net(top, bottom)
            net.tops.add(top)
            net.bottoms.add(bottom)
        self._used = {x for net in self._nets.values() for x in net.tops | net.bottoms}
        self.height = self._assign_tracks([n for n in self._nets.values() if len(n.span) > 1])

    def bends(self, top: int, bottom: int, y: int) -> list[Point]:
        """The corners of one line, if the channel starts in row `y`."""
        net = self._net(top, bottom)
        if net.sequel:
            (via,) = net.bottoms
            first, second = y + net.track, y + net.sequel.track
            return [(top, first), (via, first), (via, second), (bottom, second)]
        return [] if top == bottom else [(top, y + net.track), (bottom, y + net.track)]

    def _net(self, top: int, bottom: int) -> _Net:
        return self._nets[top if self._fans_out else bottom]

    def _assign_tracks(self, waiting: list[_Net]) -> int:
        regret = _regrets(waiting)
        height_at: dict[int, int] = defaultdict(int)
        while waiting:
            # A net that comes down a column must turn off before another one takes that column.
            arriving = {x: net for net in waiting for x in net.tops}
            free = [n for n in waiting if all(arriving.get(x, n) is n for x in n.bottoms)]
            net = min(free or waiting, key=lambda net: sum(regret[net].values()))
            waiting.remove(net)
            for other in regret.pop(net):
                del regret[other][net]
            if not free:
                waiting.append(self._detour(net))
                regret[waiting[-1]] = {}
            net.track = max(height_at[x] for x in net.span)
            height_at.update(dict.fromkeys(net.span, net.track + 1))
        return max(height_at.values(), default=0)

    def _detour(self, net: _Net) -> _Net:
        """Break a cycle of nets that wait for each other, by way of an empty column."""
        middle = net.span[len(net.span) // 2]
        nearby = (x for distance in count() for x in (middle + distance, middle - distance))
        via = next(x for x in nearby if x >= 0 and x not in self._used)
        self._used.add(via)
        net.sequel = _Net({via}, net.bottoms)
        net.bottoms = {via}
        return net.sequel


def _regrets(nets: list[_Net]) -> dict[_Net, dict[_Net, int]]:
    """How many more crossings each net causes above another than below it."""
    regret: dict[_Net, dict[_Net, int]] = {net: {} for net in nets}
    for (a, first), (b, second) in combinations([(net, net.span) for net in nets], 2):
        if first.start < second.stop and second.start < first.stop:
            regret[a][b] = a.crossings_above(b) - b.crossings_above(a)
            regret[b][a] = -regret[a][b]
    return regret
