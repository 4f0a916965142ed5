"""What edits a called graph that this process has yet to build."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import Refused
from graphdbg.core.topology import Topology


class RecordedGraph:
    """As much of a `Graph` as a recorded topology gives. It refuses what needs the graph's code."""

    state_schema = input_schema = dict
    compiled = None

    def __init__(self, topology: Topology, root: Graph, caller: str) -> None:
        self.topology, self.engine, self._root, self._caller = topology, root.engine, root, caller
        self.field_types: Mapping[str, Any] = {}

    def subgraph(self, node: str) -> None:
        return None

    def reduce(self, field: str, old: Any, update: Any) -> Any:
        declared = self.topology.field(field)
        if declared is None or declared.reducer is None:
            return update
        # Graphs tend to share their reducers, above all that of messages.
        for twin in self._root.topology.fields:
            if twin.reducer == declared.reducer:
                return self._root.reduce(twin.name, old, update)
        raise self._refusal()

    def route(self, *_: Any) -> NoReturn:
        raise self._refusal()

    def _refusal(self) -> Refused:
        return Refused(
            f"`{self._caller}` builds its graph when it runs, and has not run in this process."
            " Type `rerun` and `step`, then edit."
        )
