"""Findings: the mistakes that graphs hide, each explained by one small rule."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from graphdbg.core import structure, wording
from graphdbg.core.events import Checkpoint, Finding, Moment
from graphdbg.core.recording.causes import Wiring
from graphdbg.core.recording.history import History
from graphdbg.core.recording.progress import Progress
from graphdbg.core.topology import Topology

RULES = frozenset({"unreachable-node"})


class Scene(NamedTuple):
    """A round that has just committed, or in which its frame has just ended."""

    history: History
    moment: Moment
    """The `Committed` or `RunEnded`."""
    wiring: Wiring
    before: Checkpoint | None
    """Where the round began; None while the input is applied."""
    after: Checkpoint | None
    """None if the frame ended."""
    progress: Progress


def check(topology: Topology, disabled: frozenset[str] = frozenset()) -> list[Finding]:
    """The findings that need no run."""
    return [
        Finding("unreachable-node", "warning", wording.unreachable(node), node, ((node,),))
        for node in structure.unreachable(topology)
        if "unreachable-node" not in disabled
    ]


class Inspector:
    def __init__(self, disabled: frozenset[str]) -> None:
        self._disabled = disabled

    def review(self, scene: Scene) -> Iterator[Finding]:
        if scene.before is None and not scene.moment.path:
            yield from check(scene.wiring.topology, self._disabled)
