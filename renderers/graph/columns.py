"""Give each slot a column, so that lines are straight and the drawing is narrow.

Every sideways cell of a line has a price, and the cheapest arrangement is found exactly. Many are
equally cheap: a parent costs the same anywhere between its two children. A second pass picks the
one that looks balanced.
"""

from collections import Counter, defaultdict
from itertools import accumulate, pairwise
from typing import NamedTuple

from graphdbg.renderers.graph.dot import Constraint, cheapest_values
from graphdbg.renderers.graph.grid import Grid, Pin, Slot

# What it costs to move the two ends of a step one column apart.
CHAIN, BRANCH, BYPASS, BACK, SLACK = 32, 8, 4, 2, 1
# What a column of the drawing's width costs.
ROOMY, SQUEEZED = 3, 14


class Spring(NamedTuple):
    upper: Pin
    lower: Pin
    weight: int


def place_columns(grid: Grid, *, squeeze: bool) -> int:
    """Set each slot's `x`, and return the width."""
    springs = _springs(grid)
    _solve(grid, springs, SQUEEZED if squeeze else ROOMY)
    _balance(grid, springs, _align_left(grid))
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


def _solve(grid: Grid, springs: list[Spring], width_cost: int) -> None:
    slots = [slot for row in grid.rows for slot in row]
    number = {slot: i for i, slot in enumerate(slots)}
    left_edge, right_edge = len(slots), len(slots) + 1
    constraints = [Constraint(left_edge, right_edge, 0, width_cost)]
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


def _balance(grid: Grid, springs: list[Spring], width: int) -> None:
    """Slide each straight run: boxes to the middle of their cheapest range, lines to its end."""
    pulls: dict[Slot, list[Spring]] = defaultdict(list)
    for upper, lower, weight in springs:
        pulls[upper.slot].append(Spring(upper, lower, weight))
        pulls[lower.slot].append(Spring(lower, upper, weight))
    right_of = {a: b for row in grid.rows for a, b in pairwise(row)}
    left_of = {b: a for a, b in right_of.items()}

    runs = _straight_runs(grid, springs)
    for run in runs * 2:
        outside = [pull for slot in run for pull in pulls[slot] if pull.lower.slot not in run]
        forward = [pull for pull in outside if pull.weight > BACK]
        if not outside:
            continue
        low, high = _cheapest_shifts(forward or outside)
        centred = high - low > 3 and any(slot.box for slot in run)
        shift = (low + high) // 2 if centred else min(low, high, key=abs)
        for slot in run:
            least, most = slot.left, width - 1 - slot.right
            if (other := left_of.get(slot)) and other not in run:
                least = other.x + _distance(other, slot)
            if (other := right_of.get(slot)) and other not in run:
                most = other.x - _distance(slot, other)
            shift = min(max(shift, least - slot.x), most - slot.x)
        # A line that steps aside by one column looks like a mistake.
        if not any(abs(other.x - own.x - shift) == 1 for own, other, _ in outside):
            for slot in run:
                slot.x += shift


def _straight_runs(grid: Grid, springs: list[Spring]) -> list[set[Slot]]:
    run_of = {slot: {slot} for row in grid.rows for slot in row}
    bonds = [(a.slot, b.slot) for a, b, weight in springs if weight == CHAIN and a.x == b.x]
    bonded = {slot for bond in bonds for slot in bond}
    bonds += [(slot.elbow_of, slot) for slot in run_of if slot.elbow_of and slot not in bonded]
    for a, b in bonds:
        small, large = sorted((run_of[a], run_of[b]), key=len)
        large |= small
        run_of.update(dict.fromkeys(small, large))
    return list({id(run): run for run in run_of.values()}.values())


def _cheapest_shifts(pulls: list[Spring]) -> tuple[int, int]:
    """The ends of the weighted median."""
    wishes = sorted((other.x - own.x, weight) for own, other, weight in pulls)
    totals = list(accumulate(weight for _, weight in wishes))
    low = next(i for i, total in enumerate(totals) if 2 * total >= totals[-1])
    high = next(i for i, total in enumerate(totals) if 2 * total > totals[-1])
    return wishes[low][0], wishes[high][0]
