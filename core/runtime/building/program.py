"""`Program`: a compiled graph's nodes, edges and schemas, in the form that the loop reads."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from graphdbg.core.runtime.building.actions import Action
from graphdbg.core.runtime.building.state import State, Values, View
from graphdbg.core.runtime.errors import lacking
from graphdbg.core.runtime.types import CachePolicy, RetryPolicy
from graphdbg.core.tap import Target
from graphdbg.core.topology import END, START, Join

Reader = Callable[[Values, int], Any]


@lacking("cache_policy ends error_handler_node input_schema is_error_handler retry_policy")
@lacking("runnable trace_policy")
@dataclass(slots=True)
class NodeSpec:
    """A node as `add_node` describes it."""

    action: Action | None
    """None for START, which passes the input on as its update."""
    view: View
    destinations: Mapping[str, str | None] = field(default_factory=dict)
    """The targets that its Commands and Sends declare, with their labels."""
    retry: tuple[RetryPolicy, ...] = ()
    cache: CachePolicy | None = None
    timeout: float | None = None
    defer: bool = False
    metadata: Mapping[str, Any] | None = None


@dataclass(slots=True)
class RouterSpec:
    """A conditional edge as `add_conditional_edges` describes it."""

    action: Action
    path_map: Mapping[Hashable, str] | None
    view: View | None
    """None if it reads the state as its source does."""


@dataclass(slots=True)
class Router:
    """A compiled conditional edge."""

    name: str
    action: Action
    path_map: Mapping[Hashable, str] | None
    view: View
    read: Reader
    sees_result: bool
    """It has no schema of its own, so it also sees keys of the node's result that are no field."""


@lacking(
    """ainvoke astream bound cache_policy channels copy error_handler_node flat_writers
    input_cache_key invoke is_error_handler mapper metadata node retry_policy stream subgraphs tags
    timeout trace_policy triggers writers"""
)
@dataclass(slots=True)
class Node:
    """A compiled node, with the edges that leave it."""

    name: str
    spec: NodeSpec
    read: Reader
    writable: frozenset[str]
    takes_any_key: bool
    """Its result is another graph's state, or the input, so other keys are no mistake."""
    successors: tuple[str, ...] = ()
    joins: tuple[str, ...] = ()
    """The keys of the joins that wait for it."""
    routers: tuple[Router, ...] = ()
    trigger_names: tuple[str, ...] = ()
    """LangGraph's names for what starts it, which its tasks' metadata has."""


_serials = itertools.count()


@dataclass(eq=False)
class Program:
    """All that `compile()` makes of a builder. It never changes, so runs share it."""

    state: State
    nodes: dict[str, Node]
    """START first, then in the order they were added."""
    edges: tuple[tuple[str, str], ...]
    joins: dict[str, Join]
    schema: View
    input: View
    output: View
    context_schema: Any
    strict: bool
    serial: int = field(default_factory=lambda: next(_serials))

    def __post_init__(self) -> None:
        self.start = self.nodes[START]
        self.editor = Node("Command", self.start.spec, self.start.read, self.state.stored, False)
        """Stands for a Command that is given as the input, and may write any field."""
        self.deferred = frozenset(name for name, node in self.nodes.items() if node.spec.defer)
        self.waits = bool(self.deferred or self.joins)
        self.targets = {name: Target(name) for name in (*self.nodes, END) if name != START}
        """Every name that can be chosen, END included."""

    @property
    def names(self) -> list[str]:
        return list(self.nodes)[1:]
