"""The path that a run has taken so far."""

from collections import Counter
from dataclasses import dataclass, field

from graphdbg.core.topology import EdgeKind, NodePath

Hop = tuple[NodePath, NodePath, EdgeKind]
"""Source, target and how. Inside a subgraph, START and END carry its path like any node."""


@dataclass
class Trail:
    visits: Counter[NodePath] = field(default_factory=Counter)
    """Finished tasks by node, in the order in which nodes first finished."""
    seconds: dict[NodePath, float] = field(default_factory=dict)
    hops: Counter[Hop] = field(default_factory=Counter)
    """May hold edges that the topology does not declare."""
    latest: dict[str, None] = field(default_factory=dict)
    """The root graph's nodes that finished since it was last called, as an ordered set."""
