"""The choice of each slot's column, so that lines are straight and the drawing is narrow.

Every sideways cell of a line has a price, and the cheapest arrangement is found exactly. Many are
equally cheap: a parent costs the same anywhere between its two children. A second pass picks the
one that looks balanced, and a third removes steps of one column, which look like mistakes.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from graphdbg.renderers.graph.graphviz_solver import Constraint, cheapest_values
from graphdbg.renderers.graph.grid import LEFT, RIGHT, Grid, Pin, Slot

# What it costs to move the two ends of a step one column apart.
CHAIN, BRANCH, BYPASS, BACK, SLACK = 32, 8, 4, 2, 1
# What a column of the drawing's width costs.
WIDTH = 3
# A jog is not worth pushing more slots than this aside.
MOST_PUSHED = 60


class Spring(NamedTuple):
    """A pull between two pins that is least when they are in one column."""

    upper: Pin
    lower: Pin
    weight: int


def place_columns(grid: Grid, axis: Sequence[Slot]) -> int:
    """Set each slot's `x`, and return the width. The slots of `axis` are lined up if possible."""
    springs = _springs(grid) + [Spring(Pin(a), Pin(b), CHAIN) for a, b in pairwise(axis)]
    _solve(grid, springs)
    slider = _Slider(grid, springs)
    slider.balance(_align_left(grid))
    slider.remove_jogs()
    return _align_left(grid)


def _springs(grid: Grid) -> list[Spring]:
    weights: dict[tuple[Pin, Pin], int] = {}
    for route in grid.routes:
        weight = BACK if route.back else BRANCH if len(route.pins) == 3 else BYPASS
        weights.update(dict.fromkeys(route.steps(), weight))
    fans = Counter((pin, upper.slot.row) for upper, lower in weights for pin in (upper, lower))
    own = {route.own_slot for route in grid.routes}
    springs = [Spring(Pin(upper), Pin(lower), BACK) for upper, lower in grid.ties]
    for step, weight in weights.items():
        alone = all(fans[pin, step[0].slot.row] == 1 for pin in step)
        trunk = not any(pin.slot in own or pin.slot.box or pin.slot.elbow_of for pin in step)
        springs.append(Spring(*step, CHAIN if alone or trunk else weight))
    return springs


def _distance(left: Slot, right: Slot) -> int:
    """The least distance between the columns of two neighbours."""
    walls = left.box and right.box and left.box.height > 1
    return left.right + right.left + (3 if walls else 2)


def _solve(grid: Grid, springs: list[Spring]) -> None:
    slots = [slot for row in grid.rows for slot in row]
    number = {slot: i for i, slot in enumerate(slots)}
    left_edge, right_edge = len(slots), len(slots) + 1
    constraints = [Constraint(left_edge, right_edge, 0, WIDTH)]
    for row in filter(None, grid.rows):
        constraints.append(Constraint(left_edge, number[row[0]], row[0].left, 0))
        constraints.append(Constraint(number[row[-1]], right_edge, row[-1].right, 0))
        for a, b in pairwise(row):
            weight = SLACK if a.elbow_of is b or b.elbow_of is a else 0
            constraints.append(Constraint(number[a], number[b], _distance(a, b), weight))
    # A helper left of both ends, and pulled towards both, pays for the distance between them.
    for helper, (upper, lower, weight) in enumerate(springs, right_edge + 1):
        for pin in (upper, lower):
            gap = max(upper.offset, lower.offset) - pin.offset
            constraints.append(Constraint(helper, number[pin.slot], gap, weight))
    for slot, x in zip(
        slots, cheapest_values(right_edge + 1 + len(springs), constraints), strict=False
    ):
        slot.x = x


def _align_left(grid: Grid) -> int:
    slots = [slot for row in grid.rows for slot in row]
    margin = min(slot.x - slot.left for slot in slots)
    for slot in slots:
        slot.x -= margin
    return max(slot.x + slot.right for slot in slots) + 1


class _Slider:
    """Moves straight runs of slots sideways, each as a whole."""

    def __init__(self, grid: Grid, springs: list[Spring]) -> None:
        self._springs = springs
        self._pulls: dict[Slot, list[Spring]] = defaultdict(list)
        for upper, lower, weight in springs:
            self._pulls[upper.slot].append(Spring(upper, lower, weight))
            self._pulls[lower.slot].append(Spring(lower, upper, weight))
        right_of = {a: b for row in grid.rows for a, b in pairwise(row)}
        self._beside = {RIGHT: right_of, LEFT: {b: a for a, b in right_of.items()}}
        self._run_of = _straight_runs(grid, springs)

    def balance(self, width: int) -> None:
        """Boxes go to the middle of their cheapest range, and lines to its end."""
        for run in list({id(run): run for run in self._run_of.values()}.values()) * 2:
            if not (outside := self._pulls_on(run)):
                continue
            low, high = _cheapest_shifts([p for p in outside if p.weight > BACK] or outside)
            centred = high - low > 3 and any(slot.box for slot in run)
            shift = (low + high) // 2 if centred else min(low, high, key=abs)
            for slot in run:
                shift = min(max(shift, slot.left - slot.x), width - 1 - slot.right - slot.x)
                for side in (LEFT, RIGHT):
                    if (other := self._beside[side].get(slot)) and other not in run:
                        shift = side * min(side * shift, _slack(slot, other, side))
            if not _jogs(outside, shift):
                _shift(run, shift)

    def remove_jogs(self) -> None:
        """Close each by moving one of its ends, or failing that open it into a plain bend."""
        for upper, lower, _ in self._springs:
            if abs(gap := lower.x - upper.x) != 1:
                continue
            for pin, side in ((upper, gap), (lower, -gap), (upper, -gap), (lower, gap)):
                moved = self._pushed(pin.slot, side)
                if _jogs(outside := self._pulls_on(moved), side) < _jogs(outside, 0):
                    _shift(moved, side)
                    break

    def _pulls_on(self, slots: set[Slot]) -> list[Spring]:
        return [p for slot in slots for p in self._pulls[slot] if p.lower.slot not in slots]

    def _pushed(self, first: Slot, side: int) -> set[Slot]:
        """All that must move for one slot to move by a column; nothing if that is too much."""
        moved: set[Slot] = set()
        waiting = [first]
        while waiting and len(moved) <= MOST_PUSHED:
            for slot in self._run_of[waiting.pop()] - moved:
                moved.add(slot)
                if (other := self._beside[side].get(slot)) and not _slack(slot, other, side):
                    waiting.append(other)
        return moved if len(moved) <= MOST_PUSHED else set()


def _slack(slot: Slot, neighbour: Slot, side: int) -> int:
    left, right = (slot, neighbour)[::side]
    return right.x - left.x - _distance(left, right)


def _jogs(pulls: list[Spring], shift: int) -> int:
    return sum(abs(other.x - own.x - shift) == 1 for own, other, _ in pulls)


def _shift(slots: set[Slot], columns: int) -> None:
    for slot in slots:
        slot.x += columns


def _straight_runs(grid: Grid, springs: list[Spring]) -> dict[Slot, set[Slot]]:
    run_of = {slot: {slot} for row in grid.rows for slot in row}
    bonds = [(a.slot, b.slot) for a, b, weight in springs if weight == CHAIN and a.x == b.x]
    bonded = {slot for bond in bonds for slot in bond}
    bonds += [(slot.elbow_of, slot) for slot in run_of if slot.elbow_of and slot not in bonded]
    for a, b in bonds:
        small, large = sorted((run_of[a], run_of[b]), key=len)
        large |= small
        run_of.update(dict.fromkeys(small, large))
    return run_of


def _cheapest_shifts(pulls: list[Spring]) -> tuple[int, int]:
    """The ends of the weighted median."""
    wishes = sorted((other.x - own.x, weight) for own, other, weight in pulls)
    totals = list(accumulate(weight for _, weight in wishes))
    low = next(i for i, total in enumerate(totals) if 2 * total >= totals[-1])
    high = next(i for i, total in enumerate(totals) if 2 * total > totals[-1])
    return wishes[low][0], wishes[high][0]
