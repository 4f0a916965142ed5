"""The marks that apply to one box. A folded subgraph has those of all the nodes inside it."""

from collections.abc import Iterable, Iterator, Mapping, Set
from math import ceil
from typing import NamedTuple, TypeVar

from graphdbg.core.diagram import count
from graphdbg.core.events import SEVERITIES, Severity
from graphdbg.core.topology import NodePath, Topology
from graphdbg.renderers.graph.drawing import NodeBox
from graphdbg.renderers.graph.glyphs import HEAT, Stop
from graphdbg.renderers.graph.marks import Marks, Status

T = TypeVar("T")

BY_URGENCY: tuple[Status, ...] = ("failed", "interrupted", "running", "planned", "done")


class Facts(NamedTuple):
    """What the marks say about one box."""

    status: Status | None
    tally: str
    seconds: float | None
    """How long it has been running, or else how long it took in all."""
    heat: int | None
    finding: Severity | None
    before: Stop | None
    after: Stop | None
    amount: str | None = None
    """What the heat stands for, if that is not time."""


class FactFinder:
    """Looks up the facts of each box in a set of marks."""

    def __init__(self, topology: Topology, marks: Marks) -> None:
        self._marks = marks
        levels = list(_levels(topology, ()))
        self._before = {p for at, t in levels for p in _named(t, at, t.interrupt_before)}
        self._after = {p for at, t in levels for p in _named(t, at, t.interrupt_after)}
        self._amounts: Mapping[NodePath, float] = marks.trail.seconds
        if marks.amounts is not None:
            self._amounts = {path: amount for path, (amount, _) in marks.amounts.items()}
        self._largest = max(self._amounts.values(), default=0)

    def about(self, box: NodeBox) -> Facts:
        marks, path = self._marks, box.path
        visits = marks.trail.visits[path]
        status = _first(BY_URGENCY, _values(box, marks.status)) or ("done" if visits else None)
        spent = marks.trail.seconds.get(path)
        running_for = max(_values(box, marks.running_for), default=None)
        return Facts(
            status,
            _tally(visits, marks.progress.get(path)),
            running_for if status == "running" else spent,
            self._heat(self._amounts[path]) if marks.heat and path in self._amounts else None,
            _first(SEVERITIES[::-1], _values(box, marks.findings)),
            _stop(box, marks.break_before, self._before),
            _stop(box, marks.break_after, self._after),
            None if marks.amounts is None else marks.amounts.get(path, (0, ""))[1],
        )

    def _heat(self, amount: float) -> int:
        return max(ceil(amount / (self._largest or 1) * len(HEAT)) - 1, 0)


def _levels(topology: Topology, path: NodePath) -> Iterator[tuple[NodePath, Topology]]:
    yield path, topology
    for node in topology.nodes:
        if node.subgraph:
            yield from _levels(node.subgraph, (*path, node.name))


def _named(topology: Topology, path: NodePath, names: tuple[str, ...]) -> list[NodePath]:
    every = (node.name for node in topology.nodes)
    return [(*path, name) for name in (every if "*" in names else names)]


def _hidden(box: NodeBox, paths: Iterable[NodePath]) -> list[NodePath]:
    if box.form != "folded":
        return []
    return [path for path in paths if path != box.path and path[: len(box.path)] == box.path]


def _values(box: NodeBox, by_path: Mapping[NodePath, T]) -> list[T]:
    return [by_path[path] for path in (box.path, *_hidden(box, by_path)) if path in by_path]


def _first(ranking: tuple[T, ...], found: list[T]) -> T | None:
    return min(found, key=ranking.index, default=None)


def _tally(visits: int, progress: tuple[int, int] | None) -> str:
    if progress and progress[1] > 1:
        done, total = progress
        return f"{done}/{total}" if 0 < done < total else count(total)
    return count(visits)


def _stop(box: NodeBox, chosen: Set[NodePath], compiled: Set[NodePath]) -> Stop | None:
    if box.path in chosen:
        return "both" if box.path in compiled else "set"
    if box.path in compiled:
        return "compiled"
    return "inside" if _hidden(box, chosen | compiled) else None
