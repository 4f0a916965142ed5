"""Read the name of a node or a field against every graph that it could be in."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

from graphdbg.core.analysis.called_graphs import inner_graphs, readings, with_called_graphs
from graphdbg.core.errors import Refused
from graphdbg.core.recording.reader import Recording
from graphdbg.core.topology import NodePath, Topology

_T = TypeVar("_T")


class KnownGraphs:
    """The graph in view with all that it has called, and then the program's other graphs."""

    def __init__(
        self,
        topology: Topology,
        recording: Recording | None,
        compiled: Callable[[], Sequence[Topology]],
    ) -> None:
        """`compiled` is called only if the first does not have a name."""
        self._own = with_called_graphs(topology, recording) if recording else topology
        self._recording, self._compiled = recording, compiled

    def read(self, read: Callable[[Topology], _T]) -> _T:
        """What `read` gives for the first graph that it does not refuse."""
        try:
            return read(self._own)
        except Refused:
            for topology in readings(self._own, self._others):
                with contextlib.suppress(Refused):
                    return read(topology)
            raise

    def doubt_about(self, node: NodePath) -> str:
        """Why a breakpoint there may never stop, if there is a reason."""
        if not node or node in self._own.paths():
            return ""
        if not any(each.node(node[-1]) for each in self._others):
            return f"No graph that is known so far has `{node[-1]}`, so this may never stop."
        if any(each.name == node[0] for each in inner_graphs(self._own)):
            return ""
        return (
            f"`{node[-1]}` is in a graph that has not been called here. It stops only if that is."
        )

    @cached_property
    def _others(self) -> list[Topology]:
        roots = [*self._compiled(), *(self._recording.graphs() if self._recording else ())]
        return list(
            dict.fromkeys([*roots, *(each for root in roots for each in inner_graphs(root))])
        )
