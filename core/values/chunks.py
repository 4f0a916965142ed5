"""The tree of chunks that holds a large container, reusing those of its previous version."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter, is_
from typing import Any

from graphdbg.core.values.captured import Capture
from graphdbg.core.values.mutation_check import starts_with
from graphdbg.core.values.tree import BOX_WEIGHT, CHUNK, PLAIN, Box, Shape

_size, _weight, _exact = attrgetter("size"), attrgetter("weight"), attrgetter("exact")


def stack(
    shape: Shape, held: tuple[Any, ...], leaves: list[Capture], old: Sequence[list[Capture]]
) -> Capture:
    """A container made of `leaves`, with those of the `old` levels' chunks that still fit.

    The box of one that is short enough holds the items themselves.
    """
    levels = [leaves]
    while len(boxes := tuple([chunk.value for chunk in levels[-1]])) > CHUNK:
        runs = regroup(boxes, old[len(levels)] if len(old) > len(levels) else [], bool)
        levels.append(
            [
                run
                if type(run) is Capture
                else _bundle(PLAIN["chunk"], boxes[run.start : run.stop])
                for run in runs
            ]
        )
    taken = _bundle(shape, boxes)
    if len(held) <= CHUNK:
        box: Any = taken.value
        box.parts = tuple([part for chunk in box.parts for part in chunk.parts])
        box.weight -= BOX_WEIGHT * (len(leaves) - 1)
    taken.held, taken.inner, taken.levels, taken.joint = held, leaves, levels, None
    return taken


def only_appended(previous: Capture, held: tuple[Any, ...], pairs: bool) -> bool:
    alike = (previous.value.kind == "dict") == pairs  # type: ignore[union-attr]
    return alike and starts_with(held, previous.held)


def _bundle(shape: Shape, chunks: tuple[Any, ...]) -> Capture:
    size, weight = sum(map(_size, chunks)), sum(map(_weight, chunks))
    return Capture(None, Box(shape, size, chunks, weight, all(map(_exact, chunks))), chunks)


def regroup(
    items: tuple[Any, ...], old: list[Capture], reusable: Callable[[Capture], bool], stride: int = 1
) -> list[Any]:
    """Cover `items` with old chunks wherever they still fit, and with ranges for new ones.

    Chunks are found by their first item, not their position, so a removal at the front of a list
    leaves the rest shared. A small chunk is merged with new neighbours, to keep chunks large.
    """
    runs: list[Any] = []
    by_first: dict[int, int] | None = None
    at = loose = expected = 0
    total = len(items)
    while at < total and old:
        if expected >= len(old) or old[expected].held[0] is not items[at]:
            by_first = by_first or {id(chunk.held[0]): n for n, chunk in enumerate(old)}
            expected = by_first.get(id(items[at]), len(old))
        if expected < len(old):
            chunk = old[expected]
            size = len(chunk.held)
            end = at + size
            grows = expected == len(old) - 1 and end < total and size < CHUNK
            merges = loose < at and size < CHUNK // 2
            expected += 1
            if (
                not (grows or merges or end > total or size % stride)
                and all(map(is_, chunk.held, items[at:end]))
                and reusable(chunk)
            ):
                if loose < at:
                    runs += _ranges(loose, at)
                runs.append(chunk)
                at = loose = end
                continue
        at += stride
    return runs + _ranges(loose, total)


def _ranges(start: int, stop: int) -> list[range]:
    return [range(at, min(at + CHUNK, stop)) for at in range(start, stop, CHUNK)]
