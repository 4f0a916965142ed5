"""`StateGraph`: the builder that collects a graph's nodes and edges, checks and compiles them."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import timedelta
from types import UnionType
from typing import Any, ClassVar, Literal, Self, Union, get_args, get_origin

from graphdbg.core import graph_checks, wording
from graphdbg.core.runtime.building.actions import Action, name_of
from graphdbg.core.runtime.building.program import Node, NodeSpec, Program, Router, RouterSpec
from graphdbg.core.runtime.building.state import FieldSpec, State, View
from graphdbg.core.runtime.building.topology import outline
from graphdbg.core.runtime.cache import InMemoryCache
from graphdbg.core.runtime.checkpoints.savers import BaseCheckpointSaver
from graphdbg.core.runtime.errors import UnsupportedError, lacking, refuse
from graphdbg.core.runtime.graph import CompiledStateGraph
from graphdbg.core.runtime.store import BaseStore
from graphdbg.core.runtime.types import INTERRUPT, CachePolicy, Command, RetryPolicy
from graphdbg.core.topology import END, START, Join

Retry = RetryPolicy | Sequence[RetryPolicy]


@lacking("branches channels compiled managed schemas waiting_edges")
class StateGraph:
    """A graph whose nodes read a shared state and return updates to it.

    Every method returns the builder, so calls can be chained.
    """

    strict: ClassVar[bool] = True
    """Whether to refuse the mistakes that LangGraph lets pass."""

    def __init__(
        self,
        state_schema: Any,
        context_schema: Any = None,
        *,
        input_schema: Any = None,
        output_schema: Any = None,
        **older: Any,
    ) -> None:
        self.state_schema = state_schema
        self.context_schema = context_schema or older.pop("config_schema", None)
        self.input_schema = input_schema or older.pop("input", None) or state_schema
        self.output_schema = output_schema or older.pop("output", None) or state_schema
        refuse(older, "StateGraph")
        self.nodes: dict[str, NodeSpec] = {}
        self._edges: dict[tuple[str, str], None] = {}
        self._joins: dict[str, Join] = {}
        self._routers: dict[str, dict[str, RouterSpec]] = {}
        self._implied: list[str] = []
        """The nodes that a `path_map` added. Each leads to END unless it is given another way."""
        self._views: dict[Any, View] = {}
        self._fields: dict[str, FieldSpec] = {}
        self._view(state_schema)
        for schema in self.input_schema, self.output_schema:
            if (managed := self._view(schema).managed) and schema is not state_schema:
                raise ValueError(
                    f"The runtime supplies {wording.listing(managed)}, which cannot be part of "
                    "an input or output schema."
                )

    def __class_getitem__(cls, schemas: object) -> type[Self]:
        return cls

    @property
    def edges(self) -> set[tuple[str, str]]:
        return set(self._edges)

    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        defer: bool = False,
        metadata: Mapping[str, Any] | None = None,
        input_schema: Any = None,
        retry_policy: Retry | None = None,
        cache_policy: CachePolicy | None = None,
        destinations: Iterable[str] | Mapping[str, str] | None = None,
        timeout: float | timedelta | None = None,
        **older: Any,
    ) -> Self:
        """Add a function, a Runnable or a compiled graph, under a given name or its own."""
        retry = retry_policy or older.pop("retry", None) or ()
        input_schema = input_schema or older.pop("input", None)
        refuse(older, "add_node")
        name, action = (node, action) if isinstance(node, str) else (name_of(node), node)
        if name in self.nodes:
            raise ValueError(f"There is already a node named `{name}`. Give this one another name.")
        if name in (START, END, INTERRUPT) or ":" in name or "|" in name:
            raise ValueError(f"The name `{name}` is reserved, or has : or |. Choose another.")
        action = Action(action)
        annotated, returns = action.annotations()
        declared = _command_targets(returns) if destinations is None else destinations
        self.nodes[name] = NodeSpec(
            action,
            self._view(input_schema or annotated or self.state_schema),
            dict(declared) if isinstance(declared, Mapping) else dict.fromkeys(declared),
            (retry,) if isinstance(retry, RetryPolicy) else tuple(retry),
            cache_policy,
            _seconds(timeout),
            defer,
            metadata,
        )
        return self

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run `end_key` after a node, or, given several, once all of them have run."""
        sources = [start_key] if isinstance(start_key, str) else list(start_key)
        if END in sources:
            raise ValueError("No edge can leave END.")
        if end_key == START:
            raise ValueError("No edge can lead to START.")
        if isinstance(start_key, str):
            self._edges[start_key, end_key] = None
            return self
        for name in (*sources, end_key):
            if name not in self.nodes and name != END:
                raise ValueError(self._unknown("A joining edge names", name))
        join = Join(tuple(sources), end_key)
        self._joins[join.key] = join
        return self

    def add_conditional_edges(
        self, source: str, path: Any, path_map: Mapping[Any, Any] | Iterable[Any] | None = None
    ) -> Self:
        """After `source`, run what `path(state)` returns: names, keys of `path_map`, or Sends.

        A function or a compiled graph in `path_map` stands for its node, and is added if needed.
        """
        action = Action(path)
        routers = self._routers.setdefault(source, {})
        name = "condition" if action.name == "<lambda>" else action.name
        if name in routers:
            raise ValueError(f"`{source}` already has a router named `{name}`. Rename one of them.")
        annotated, returns = action.annotations()
        if path_map is None and get_origin(returns) is Literal:
            path_map = get_args(returns)
        targets: dict[Hashable, str]
        if isinstance(path_map, Mapping):
            targets = {label: self._named(target, label) for label, target in path_map.items()}
        else:
            targets = {target: target for target in map(self._named, path_map or ())}
        routers[name] = RouterSpec(action, targets or None, annotated and self._view(annotated))
        return self

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add actions or (name, action) pairs, with an edge from each to the next."""
        if not nodes:
            raise ValueError("A sequence needs at least one node.")
        previous = None
        for entry in nodes:
            name, action = entry if isinstance(entry, tuple) else (name_of(entry), entry)
            self.add_node(name, action)
            if previous is not None:
                self.add_edge(previous, name)
            previous = name
        return self

    def set_entry_point(self, key: str) -> Self:
        return self.add_edge(START, key)

    def set_conditional_entry_point(
        self, path: Any, path_map: Mapping[Any, Any] | Iterable[Any] | None = None
    ) -> Self:
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        return self.add_edge(key, END)

    def set_node_defaults(self, **defaults: Any) -> Self:
        raise UnsupportedError("`set_node_defaults`")

    def compile(
        self,
        checkpointer: BaseCheckpointSaver | bool | None = None,
        *,
        cache: InMemoryCache | None = None,
        store: BaseStore | None = None,
        interrupt_before: Sequence[str] | None = None,
        interrupt_after: Sequence[str] | None = None,
        name: str | None = None,
        timeout: float | timedelta | None = None,
        **unsupported: Any,
    ) -> CompiledStateGraph:
        """Check the graph and return it ready to run. Later changes to the builder miss it.

        A subgraph uses its parent's checkpointer. With `True` it also remembers its state from
        one call to the next, and with `False` it saves nothing.
        """
        refuse(unsupported, "compile")
        if not isinstance(checkpointer, BaseCheckpointSaver | bool | None):
            raise TypeError(
                f"A {type(checkpointer).__name__} is not a checkpointer of this runtime. Pass "
                "`InMemorySaver()`, or the saver that `with SqliteSaver.from_conn_string(path)` or "
                "`with PostgresSaver.from_conn_string(url)` gives. For any other, install "
                "LangGraph."
            )
        if not isinstance(cache, InMemoryCache | None):
            raise UnsupportedError(f"a cache of the class {type(cache).__name__}")
        lists = [names for names in (interrupt_before, interrupt_after) if names and names != "*"]
        self.validate(name for names in lists for name in names)
        program = self._program()
        if self.strict and (faults := graph_checks.faults(outline(program))):
            raise ValueError("\n".join(fault.message for fault in faults))
        return CompiledStateGraph(
            self,
            program,
            name=name or "LangGraph",
            checkpointer=checkpointer,
            store=store,
            cache=cache,
            interrupt_before_nodes=interrupt_before or (),
            interrupt_after_nodes=interrupt_after or (),
            timeout=_seconds(timeout),
        )

    def validate(self, interrupt: Iterable[str] | None = None) -> Self:
        """Raise unless there is an entry and every name that is used is a node."""
        uses = [("An interrupt is set at", name, "") for name in interrupt or ()]
        for source, target in self._edges:
            uses.append((f"The edge to {wording.code(target)} starts at", source, START))
            uses.append((f"The edge from {wording.code(source)} leads to", target, END))
        for source, routers in self._routers.items():
            for name, router in routers.items():
                uses.append((f"The router `{name}` starts at", source, START))
                where = f"The router `{name}` after {wording.code(source)} leads to"
                uses += [(where, target, END) for target in (router.path_map or {}).values()]
        for name, spec in self.nodes.items():
            uses += [(f"`{name}` declares the destination", t, END) for t in spec.destinations]
        problems = [
            self._unknown(where, name)
            for where, name, virtual in uses
            if name not in self.nodes and name != virtual
        ]
        if START not in self._routers and all(source != START for source, _ in self._edges):
            problems.append("The graph has no entry. Add one with `add_edge(START, ...)`.")
        if problems:
            raise ValueError("\n".join(problems))
        return self

    def _unknown(self, where: str, name: object) -> str:
        hint = wording.suggestion(name, [*self.nodes, END], "names")
        return f"{where} {wording.code(name)}, which is not a node. {hint}"

    def _named(self, target: Any, label: object = None) -> str:
        """The name of a `path_map` value's node."""
        if isinstance(target, str):
            return target
        for name, spec in self.nodes.items():
            if spec.action and spec.action.given == target:
                return name
        name = name_of(target)
        if label is not None and (name in ("<lambda>", "LangGraph") or name in self.nodes):
            name = str(label)
        self.add_node(name, target)
        self._implied.append(name)
        return name

    def _view(self, schema: Any) -> View:
        if schema not in self._views:
            view = View(schema)
            for name, spec in view.fields.items():
                known = self._fields.setdefault(name, spec).reducer
                if spec.reducer and not _same_reducer(known, spec.reducer):
                    raise ValueError(
                        f"`{view.name}` gives `{name}` a reducer that differs from the one in an "
                        "earlier schema. Declare the field the same way in both."
                    )
            self._views[schema] = view
        return self._views[schema]

    def _program(self) -> Program:
        state = State(self._fields, self.strict)
        readers = {view: view.reader(state) for view in self._views.values()}
        schema, input = self._views[self.state_schema], self._views[self.input_schema]
        nodes = {
            START: Node(
                START, NodeSpec(None, schema), readers[schema], frozenset(input.stored), True
            )
        }
        for name, spec in self.nodes.items():
            is_graph = bool(spec.action and isinstance(spec.action.given, CompiledStateGraph))
            nodes[name] = Node(
                name, dataclasses.replace(spec), readers[spec.view], state.stored, is_graph
            )
        for name, node in nodes.items():
            node.trigger_names = (f"branch:to:{name}",)
        for key, join in sorted(self._joins.items()):
            if join.target != END:
                nodes[join.target].trigger_names += (f"join:{key}",)
        for source, target in self._edges:
            if target != END:
                nodes[source].successors += (target,)
        for key, join in self._joins.items():
            for source in join.sources if join.target != END else ():
                nodes[source].joins += (key,)
        for source, routers in self._routers.items():
            node = nodes[source]
            for name, given in routers.items():
                view = given.view or node.spec.view
                node.routers += (
                    Router(name, given.action, given.path_map, view, readers[view], not given.view),
                )
        sources = {source for source, _ in self._edges}
        sources.update(
            n for n, each in nodes.items() if each.joins or each.routers or each.spec.destinations
        )
        return Program(
            state,
            nodes,
            (*self._edges, *((name, END) for name in self._implied if name not in sources)),
            dict(self._joins),
            schema,
            input,
            self._views[self.output_schema],
            self.context_schema,
            self.strict,
        )


def _command_targets(returns: Any) -> Sequence[str]:
    """The names in a return type of `Command[Literal[...]]`, alone or in a union."""
    for option in get_args(returns) if get_origin(returns) in (Union, UnionType) else [returns]:
        if get_origin(option) is Command and get_origin(names := get_args(option)[0]) is Literal:
            return get_args(names)
    return ()


def _same_reducer(a: Any, b: Any) -> bool:
    # Each schema that repeats a lambda makes a new one.
    return a is not None and (a == b or "<lambda>" in (name_of(a), name_of(b)))


def _seconds(timeout: float | timedelta | None) -> float | None:
    if timeout is None:
        return None
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else float(timeout)
    if seconds <= 0:
        raise ValueError("A timeout must be longer than 0 seconds.")
    return seconds
