"""The marks on a graph: what the run has done, and breakpoints and findings."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Literal

from graphdbg.core.diagram import Hop, Trail
from graphdbg.core.events import Severity
from graphdbg.core.topology import NodePath

Status = Literal["planned", "running", "done", "failed", "interrupted"]


@dataclass(frozen=True)
class Marks:
    """Everything that is drawn on top of a graph's layout."""

    status: Mapping[NodePath, Status] = field(default_factory=dict)
    """A node that is not here counts as done if the trail has visited it."""
    trail: Trail = field(default_factory=Trail)
    """Its undeclared hops become edges: the only mark that can call for a new layout."""
    just_taken: Set[Hop] = frozenset()
    progress: Mapping[NodePath, tuple[int, int]] = field(default_factory=dict)
    """Tasks done and tasks in all, for a node that this step runs more than once."""
    break_before: Set[NodePath] = frozenset()
    """The debugger's own breakpoints. Those compiled in are read from the topology."""
    break_after: Set[NodePath] = frozenset()
    findings: Mapping[NodePath, Severity] = field(default_factory=dict)
    """The gravest finding about each node."""
    running_for: Mapping[NodePath, float] = field(default_factory=dict)
    """Seconds so far. The spinner turns as they grow."""
    heat: bool = False
    """Shade nodes by the time spent in them, or else by `amounts`."""
    amounts: Mapping[NodePath, tuple[float, str]] | None = None
    """Such as tokens: each with its text."""
