"""The shape of a graph as plain data, the same whichever library built it."""

from __future__ import annotations

from typing import Literal, NamedTuple

START = "__start__"
END = "__end__"
ROOT = "__root__"
"""The only field of a state that is one value, such as a list."""

NodePath = tuple[str, ...]
"""A node's name after the names of the subgraph nodes that enclose it."""

EdgeKind = Literal["fixed", "join", "route", "command", "send"]


class Code(NamedTuple):
    """A function as it was written. `text` starts at `line`, and is empty if it is not on disk."""

    name: str
    file: str
    line: int
    text: str
    column: int = 0
    """Where a lambda's body starts, which tells it from others on its line."""


class Field(NamedTuple):
    """A key of the state."""

    name: str
    type: str = "Any"
    reducer: Code | None = None
    messages: bool = False
    """The reducer matches messages by id, as `add_messages` does."""
    default: str | None = None
    """The repr of a default that the schema declares; masked if secret, cut if long."""
    managed: bool = False
    """The runtime supplies the value, as for `RemainingSteps`; it is never stored."""


class View(NamedTuple):
    """The schema through which a node or router reads the state."""

    schema: str
    fields: tuple[str, ...]


class Node(NamedTuple):
    name: str
    code: Code | None = None
    view: View | None = None
    subgraph: Topology | None = None
    """The graph that this node is, or is known to call."""
    is_subgraph: bool = False
    """The node is that graph itself, so the graph's whole output is the node's update."""
    deferred: bool = False
    handles_errors: bool = False
    """The runtime starts it when another node fails, so no edge need lead to it."""
    tools: tuple[Code, ...] = ()
    """For a `ToolNode`, each tool's function, under the tool's name."""
    prompt: str = ""
    """An agent's system prompt, and the prompts that the node's code names."""


class Edge(NamedTuple):
    """A declared way from one node to another. A join has one edge for each of its sources."""

    source: str
    target: str
    kind: EdgeKind = "fixed"
    label: str | None = None


class Router(NamedTuple):
    """The function of a conditional edge. Its name is unique among those of its source."""

    source: str
    name: str
    labels: tuple[str, ...] | None = None
    """The results that its map accepts, as text; None if it may name any node."""
    code: Code | None = None
    view: View | None = None


class Join(NamedTuple):
    """An edge that waits for all its sources."""

    sources: tuple[str, ...]
    target: str

    @property
    def key(self) -> str:
        return f"{'+'.join(self.sources)}:{self.target}"


class Topology(NamedTuple):
    """Nodes are in the order they were added. START and END appear in edges only."""

    name: str
    nodes: tuple[Node, ...] = ()
    edges: tuple[Edge, ...] = ()
    routers: tuple[Router, ...] = ()
    joins: tuple[Join, ...] = ()
    fields: tuple[Field, ...] = ()
    schema: str = ""
    schema_kind: Literal["dict", "dataclass", "pydantic"] = "dict"
    interrupt_before: tuple[str, ...] = ()
    interrupt_after: tuple[str, ...] = ()
    functional: bool = False
    """An `@entrypoint`: one node between START and END, whose result is its return value."""

    def node(self, name: str) -> Node | None:
        return next((node for node in self.nodes if node.name == name), None)

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)

    def paths(self) -> list[NodePath]:
        """Every node, with those of its subgraphs."""
        found: list[NodePath] = []
        for node in self.nodes:
            found.append((node.name,))
            if node.subgraph:
                found.extend((node.name, *path) for path in node.subgraph.paths())
        return found
