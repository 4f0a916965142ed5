"""What the debugger needs from a graph library, beside the reports that `core.tap` describes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from graphdbg.core.engines.isolation import Isolation
from graphdbg.core.events import EffectKind
from graphdbg.core.tap import Call, Outcome, Snapshot, Target, Watcher
from graphdbg.core.topology import Topology


class EngineError(Exception):
    """The library cannot do what was asked. The message names the cause and the next step."""


class StoredTask(NamedTuple):
    """What a checkpointer knows about one task in a checkpoint's plan."""

    outcome: Outcome | None = None
    questions: Sequence[tuple[str, Any]] = ()
    answers: Sequence[Any] = ()
    error: str | None = None
    calls: Sequence[tuple[Graph, Sequence[StoredCheckpoint]]] = ()
    """The subgraph calls that it made, in order."""


class StoredCheckpoint(NamedTuple):
    """A checkpoint whose input is applied. One that only holds raw input is left out."""

    id: str
    parent: str | None
    source: Literal["input", "step", "edit"]
    """`input` starts a turn; `edit` covers `update_state` and forks."""
    snapshot: Snapshot
    tasks: Sequence[StoredTask]
    """In the order of `snapshot.tasks`."""


class Graph(Protocol):
    """A compiled graph. An engine returns the same object each time for the same graph."""

    def __hash__(self) -> int: ...

    @property
    def engine(self) -> Engine: ...

    @property
    def compiled(self) -> Any:
        """The library's own object."""

    @property
    def topology(self) -> Topology: ...

    @property
    def state_schema(self) -> Any: ...

    @property
    def input_schema(self) -> Any:
        """The class that describes the input, or an `@entrypoint`'s annotation."""

    @property
    def field_types(self) -> Mapping[str, Any]:
        """The annotation of each stored field, with its constraints."""

    @property
    def is_async(self) -> bool:
        """Whether its saver, or a node or router here or in a subgraph, can only be awaited."""

    def subgraph(self, node: str) -> Graph | None: ...

    def callables(self, node: str) -> Sequence[Any]:
        """What the program gave as a node, and then as its routers. Empty if there is none."""

    def reduce(self, field: str, old: Any, update: Any) -> Any:
        """Return what a write would make of `old`, which may be `UNSET`."""

    def route(
        self, source: str, router: str, values: Mapping[str, Any], step: int, call: Call
    ) -> tuple[Any, Sequence[Target]]:
        """Ask a router, sync or async, outside any run, and return its result and its targets.

        `call` is the root call, for its config and context. No event loop runs in this thread.
        """

    @property
    def store(self) -> Any:
        """The graph's store, or the one supplied for it."""

    def repeat_effect(self, kind: EffectKind, value: Any) -> None:
        """In one of its running tasks, call `interrupt()` or write to the custom stream."""

    def invoke(self, call: Call) -> Any:
        """Call the graph as a server would, supplying a thread id or a store if one is missing."""

    async def ainvoke(self, call: Call) -> Any: ...

    def stored_threads(self, location: str | None) -> list[str]:
        """The thread ids in a SQLite file or at a URL; with None, in the graph's checkpointer."""

    def stored_history(
        self, location: str | None, thread: str, config: Mapping[str, Any] | None = None
    ) -> Iterator[StoredCheckpoint]:
        """A thread's checkpoints on every branch, oldest first. Nothing is written there.

        A saver may need entries of `config` to tell whose thread it is.
        """


class Engine(Protocol):
    """A graph library, as the debugger uses it."""

    @property
    def name(self) -> Literal["native", "langgraph"]: ...

    @property
    def title(self) -> str:
        """For the header, as in "LangGraph 1.3.6"."""

    def attach(self, watcher: Watcher, isolation: Isolation = ...) -> None:
        """Report every graph call in this process to `watcher` from now on."""

    def detach(self) -> None:
        """Leave the library as it was found."""

    def forget_graphs(self) -> None:
        """Let go of the graphs adopted so far. Adopting one again gives a new object."""

    def is_builder(self, candidate: object) -> bool: ...

    def adopt(self, candidate: object) -> Graph | None:
        """Wrap a compiled graph, or compile and wrap a builder. None for anything else."""


def no_database_at(location: str) -> EngineError:
    # A connection string may hold a password.
    shown = "that name" if any(mark in location for mark in ("://", "=", "@")) else location
    return EngineError(f"There is no file at {shown}. Name a SQLite file or a postgres:// URL.")
