"""The values that programs hand to the runtime, and those it hands back."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from graphdbg.core.runtime.errors import NodeTimeoutError, lacking, refuse

Config: TypeAlias = dict[str, Any]
StreamWriter: TypeAlias = Callable[[Any], None]
StreamMode: TypeAlias = Literal["values", "updates", "messages", "custom", "events"]
Durability: TypeAlias = Literal["sync", "async", "exit"]

INTERRUPT = "__interrupt__"

_Name_co = TypeVar("_Name_co", bound=Hashable, covariant=True)


@lacking("timeout")
@dataclass(init=False, unsafe_hash=True)
class Send:
    """A request to run `node` in the next step, with `arg` in place of the state."""

    node: str
    arg: Any

    def __init__(self, node: str, arg: Any, **unsupported: Any) -> None:
        if unsupported:
            refuse(unsupported, "Send")
        self.node = node
        self.arg = arg


@dataclass(frozen=True, kw_only=True)
class Command(Generic[_Name_co]):
    """A node's update together with what runs next, or an input that resumes a thread."""

    PARENT: ClassVar[str] = "__parent__"

    graph: str | None = None
    update: Any = None
    resume: Any = None
    goto: Send | str | Sequence[Send | str] = ()

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in vars(self).items() if value)
        return f"Command({', '.join(given)})"


def own(value: Any) -> Any:
    """The runtime's `Command` or `Send` for LangGraph's, alone or in a list. Others stay."""
    if type(value) in (list, tuple):
        return list(map(own, value)) if any(map(_is_langgraphs, value)) else value
    if not _is_langgraphs(value):
        return value
    if type(value).__name__ == "Send":
        return Send(value.node, value.arg, timeout=getattr(value, "timeout", None))
    return Command(
        graph=value.graph, update=value.update, resume=value.resume, goto=own(value.goto)
    )


def _is_langgraphs(value: object) -> bool:
    cls = type(value)
    return cls.__name__ in ("Command", "Send") and cls.__module__ == "langgraph.types"


@dataclass
class Overwrite:
    """A write that replaces the field's value, bypassing its reducer."""

    value: Any
    type: ClassVar[str] = "__overwrite__"


@lacking("from_ns interrupt_id")
@dataclass
class Interrupt:
    """A question that `interrupt()` asked. Answer it by `id` when several are open."""

    value: Any
    id: str = ""
    response_schema: ClassVar[None] = None


_PROGRAMMING_ERRORS = (
    ArithmeticError,
    ImportError,
    LookupError,
    NameError,
    OSError,
    ReferenceError,
    RuntimeError,
    StopAsyncIteration,
    StopIteration,
    SyntaxError,
    TypeError,
    ValueError,
)


def default_retry_on(error: Exception) -> bool:
    """Whether another attempt could end differently."""
    if isinstance(error, ConnectionError | NodeTimeoutError):
        return True
    if type(error).__name__ in ("HTTPError", "HTTPStatusError") and hasattr(error, "response"):
        status: int = getattr(error.response, "status_code", 500)
        return status >= 500
    return not isinstance(error, _PROGRAMMING_ERRORS)


class RetryPolicy(NamedTuple):
    """When and how often a node runs again after an error. Intervals are in seconds."""

    initial_interval: float = 0.5
    backoff_factor: float = 2.0
    max_interval: float = 128.0
    max_attempts: int = 3
    jitter: bool = True
    retry_on: type[Exception] | Sequence[type[Exception]] | Callable[[Exception], bool] = (
        default_retry_on
    )

    def covers(self, error: Exception) -> bool:
        if isinstance(self.retry_on, type):
            return isinstance(error, self.retry_on)
        if isinstance(self.retry_on, Sequence):
            return isinstance(error, tuple(self.retry_on))
        return self.retry_on(error)

    def delay(self, failures: int) -> float:
        from random import random

        interval = self.initial_interval * self.backoff_factor ** (failures - 1)
        return min(interval, self.max_interval) + (random() if self.jitter else 0)


@dataclass(frozen=True, kw_only=True)
class CachePolicy:
    """A rule to reuse a node's result for an equal input or `key_func(input)`, for `ttl` s."""

    key_func: Callable[[Any], Hashable] | None = None
    ttl: float | None = None


class Managed(NamedTuple):
    """The mark of a field that is computed from the number of steps left, and never stored."""

    compute: Callable[[int], Any]


RemainingSteps: TypeAlias = Annotated[int, Managed(lambda left: left)]
IsLastStep: TypeAlias = Annotated[bool, Managed(lambda left: left == 1)]


class EphemeralValue:
    """The mark of a field whose value lasts only until the end of the next step."""


class PregelTask(NamedTuple):
    """A task of a checkpoint's plan, and what came of it."""

    id: str
    name: str
    path: tuple[Any, ...]
    error: str | None = None
    interrupts: tuple[Interrupt, ...] = ()
    state: Config | StateSnapshot | None = None
    result: Any = None


class StateSnapshot(NamedTuple):
    """A thread at one checkpoint."""

    values: Any
    next: tuple[str, ...]
    config: Config
    metadata: dict[str, Any] | None
    created_at: str | None
    parent_config: Config | None
    tasks: tuple[PregelTask, ...]
    interrupts: tuple[Interrupt, ...]


class StateUpdate(NamedTuple):
    """One entry of `bulk_update_state`."""

    values: Any
    as_node: str | None = None
    task_id: str | None = None
