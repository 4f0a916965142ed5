"""The functions that a running node or router can call, such as `interrupt`, and `Runtime`."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, NoReturn, Self, TypeVar

from graphdbg.core.runtime.errors import lacking, lacks, refuse
from graphdbg.core.runtime.types import Config, StreamWriter

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.task import Task
    from graphdbg.core.runtime.store import BaseStore

_Context = TypeVar("_Context")

CURRENT: ContextVar[Task | None] = ContextVar("graphdbg_task", default=None)


@lacking("patch")
class ExecutionInfo(NamedTuple):
    """The ids of the running task, as `Runtime.execution_info`."""

    checkpoint_id: str
    checkpoint_ns: str
    task_id: str
    thread_id: str | None = None
    node_attempt: int = 1
    run_id: str | None = None
    node_first_attempt_time: float | None = None


def _discard(chunk: Any) -> None:
    """The writer of a `Runtime` that was made by hand, as in a node's unit test."""


@dataclass(frozen=True, kw_only=True)
class Runtime(Generic[_Context]):
    """A run's context, store and writer, given to a node or router as its parameter `runtime`."""

    context: _Context = None  # type: ignore[assignment]
    store: BaseStore | None = None
    stream_writer: StreamWriter = _discard
    execution_info: ExecutionInfo | None = None
    previous: None = None
    """Only LangGraph's functional API sets it."""
    server_info: None = None
    """Only LangGraph's server sets it."""

    def override(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return replace(self, **changes)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise AttributeError(lacks(f"`Runtime.{name}`"))


def interrupt(value: Any, **unsupported: Any) -> Any:
    """Pause the graph with a question, and return the answer once it is resumed.

    On resuming, the node runs again from its first line, and answers are matched to its calls by
    position.
    """
    refuse(unsupported, "interrupt")
    return current_task("`interrupt()`").ask(value)


def get_config() -> Config:
    return current_task("`get_config()`").config


def get_store() -> BaseStore | None:
    return current_task("`get_store()`").store


def get_stream_writer() -> StreamWriter:
    """The function that sends a chunk to those who stream in `custom` mode."""
    return current_task("`get_stream_writer()`").writer


def get_runtime(context_schema: type[_Context] | None = None) -> Runtime[_Context]:
    """`context_schema` serves only to type the result."""
    return current_task("`get_runtime()`").runtime


def current_task(asker: str) -> Task:
    task = CURRENT.get()
    if task is None:
        raise RuntimeError(f"{asker} works only inside a node or router of a running graph.")
    return task
