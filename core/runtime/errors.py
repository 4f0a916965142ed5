"""The runtime's exceptions, and the wording that refuses a LangGraph feature."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

if TYPE_CHECKING:
    from graphdbg.core.runtime.types import Command, Interrupt


_Class = TypeVar("_Class", bound=type)


class InvalidUpdateError(Exception):
    """A node's result, or a step's writes together, cannot be applied."""


class GraphRecursionError(RecursionError):
    """The run used up its `recursion_limit`."""


class EmptyInputError(Exception):
    """There is neither an input nor a run to resume."""


class GraphTimeoutError(TimeoutError):
    """The run outlasted `compile(timeout=)`."""

    def __init__(self, timeout: float, where: str) -> None:
        super().__init__(f"The run did not finish within its timeout of {timeout:g} s: {where}.")
        self.timeout, self.where = timeout, where

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.timeout, self.where)


class NodeTimeoutError(TimeoutError):
    """One attempt outlasted `add_node(timeout=)`."""

    def __init__(self, node: str, timeout: float) -> None:
        super().__init__(f"`{node}` did not finish within its timeout of {timeout:g} s.")
        self.node, self.timeout = node, timeout

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.node, self.timeout)


class CheckpointError(Exception):
    """A checkpoint or a database cannot be used."""


class ThreadConflictError(CheckpointError):
    """Another run wrote to the thread first."""


class GraphBubbleUp(Exception):
    """The base class of exceptions that steer the graph. A node must not catch them."""


class GraphInterrupt(GraphBubbleUp):
    """Raised by `interrupt()`, and by a subgraph that pauses."""

    def __init__(self, interrupts: Sequence[Interrupt] = ()) -> None:
        super().__init__(interrupts)
        self.interrupts = interrupts


class ParentCommand(GraphBubbleUp):
    """Carries a `Command(graph=Command.PARENT)` out of a subgraph."""

    def __init__(self, command: Command[Any]) -> None:
        super().__init__(command)
        self.command = command


class UnsupportedError(NotImplementedError):
    """A LangGraph feature that this runtime lacks."""

    def __init__(self, feature: str) -> None:
        super().__init__(lacks(feature))


def lacks(feature: str) -> str:
    """The message that refuses a LangGraph feature."""
    return (
        f"graphdbg's own runtime does not have {feature}. Install LangGraph "
        "(`pip install langgraph`) and run the program on that."
    )


def lacking(names: str) -> Callable[[_Class], _Class]:
    """Refuse, with advice, the attributes that only LangGraph's class of the same kind has.

    A `__getattr__` would slow every other attribute, and let an assignment pass unnoticed.
    """

    def decorate(cls: _Class) -> _Class:
        for name in names.split():
            setattr(cls, name, _Lacking(f"`{cls.__name__}.{name}`"))
        return cls

    return decorate


class _Lacking:
    def __init__(self, feature: str) -> None:
        self._feature = feature

    def __get__(self, instance: object, cls: type) -> NoReturn:
        raise AttributeError(lacks(self._feature))

    def __set__(self, instance: object, value: object) -> NoReturn:
        raise UnsupportedError(self._feature)


def refuse(options: Mapping[str, Any], where: str) -> None:
    """Raise `UnsupportedError` for the first of these options that is set."""
    for name, value in options.items():
        if value is not None and value is not False and value != ():
            raise UnsupportedError(f"the option `{name}` of `{where}`")
