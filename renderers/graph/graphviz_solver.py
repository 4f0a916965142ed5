"""Two problems that Graphviz solves for the layout. Its `phase` option stops it after them.

No text is sent, so no font is measured and the answers are the same on every machine.
"""

from collections.abc import Iterable
from typing import NamedTuple

# Past this many variables, a good answer soon beats the best one late.
_LARGE = 3000


class Constraint(NamedTuple):
    """Variable `high` is at least `gap` above `low`, and each unit between them costs `weight`."""

    low: int
    high: int
    gap: int = 1
    weight: int = 1


def order_within_ranks(count: int, edges: Iterable[Constraint]) -> list[int]:
    """Each node's place in its rank, in an order with few crossings."""
    return _ask(count, edges, "order", f"phase=2 mclimit={0.2 if count > _LARGE else 1}")


def cheapest_values(count: int, constraints: Iterable[Constraint]) -> list[int]:
    """Whole numbers that meet the constraints at least cost: dot's ranking solves just that."""
    return _ask(count, constraints, "rank", f"phase=1 {'nslimit1=0.3' if count > _LARGE else ''}")


def _ask(count: int, edges: Iterable[Constraint], answer: str, settings: str) -> list[int]:
    import pygraphviz

    nodes = " ".join(map(str, range(count)))
    links = " ".join(f"{a}->{b}[minlen={gap} weight={weight}]" for a, b, gap, weight in edges)
    graph = pygraphviz.AGraph(string=f'digraph {{ {settings} node[label=""] {nodes} {links} }}')
    graph.layout("dot")
    return [int(graph.get_node(i).attr[answer]) for i in range(count)]
