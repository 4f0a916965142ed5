"""Checkpoints as they are stored, and the saver that keeps them in memory.

A saver holds only inert values (`core.recording.values`), so nothing that a program does to its
state can reach back into one. `ledger` translates between those and live values.
"""

from __future__ import annotations

import abc
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from graphdbg.core.runtime import debug_hook
from graphdbg.core.runtime.errors import ThreadConflictError, lacks, refuse
from graphdbg.core.values.capture import Capture
from graphdbg.core.values.tree import Value

_LANGGRAPH_METHODS = ("get", "get_tuple", "list", "put", "put_writes", "serde", "storage")


class TaskRecord(NamedTuple):
    """What came of a task of a checkpoint's plan, over all the times that it ran."""

    writes: Sequence[tuple[str, Value]] | None = None
    """None until it has finished."""
    names: Sequence[str] = ()
    sends: Value = None
    """A list of node, argument, node, argument ..."""
    questions: Value = None
    answers: Value = None
    error: str | None = None


class Checkpoint(NamedTuple):
    id: int
    """When it was made, in nanoseconds, and greater than any before it in its thread."""
    parent: int | None
    step: int
    source: str
    values: Value
    names: Sequence[str]
    """This and the next six are the `Agenda`."""
    writers: Sequence[str]
    sends: Value
    input: Value
    joins: Mapping[str, Any]
    deferred: Any
    released: Any
    labels: Mapping[str, Any]
    progress: dict[str, TaskRecord]
    """By task key. A key such as ":0" is that of a Command that was given as the input here."""


Note = tuple[int, str, TaskRecord]
"""A checkpoint's id, a key of its `progress`, and the new record there."""


class BaseCheckpointSaver(abc.ABC):
    """Holds threads, each with a line of checkpoints for its graph and for each subgraph call."""

    takes_any_value = False

    def __init__(self) -> None:
        self.recent: dict[tuple[str, str], tuple[int, Mapping[str, Capture]]] = {}
        """The state that the latest runs ended with, for the next turn to build on."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.recent.clear()

    def __getattr__(self, name: str) -> Any:
        if name.removeprefix("a") in _LANGGRAPH_METHODS:
            raise AttributeError(lacks(f"a checkpointer's `{name}`"))
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def delete_thread(self, thread_id: object) -> None:
        debug_hook.saver_for(self, str(thread_id), writes=True).erase(str(thread_id))

    async def adelete_thread(self, thread_id: object) -> None:
        self.delete_thread(thread_id)

    @abc.abstractmethod
    def threads(self) -> list[str]: ...

    @abc.abstractmethod
    def namespaces(self, thread: str) -> list[str]: ...

    @abc.abstractmethod
    def history(
        self, thread: str, namespace: str, before: int | None = None
    ) -> Iterator[Checkpoint]:
        """The checkpoints whose id is less than `before`, newest first."""

    @abc.abstractmethod
    def write(
        self,
        thread: str,
        namespace: str,
        head: int | None,
        notes: Sequence[Note],
        new: Checkpoint | None,
    ) -> None:
        """Store all of it or none. `head` is the latest checkpoint that the writer knows of."""

    @abc.abstractmethod
    def erase(self, thread: str) -> None: ...

    def find(self, thread: str, namespace: str, id: int | None = None) -> Checkpoint | None:
        """The checkpoint with that id, or the latest."""
        found = next(self.history(thread, namespace, None if id is None else id + 1), None)
        return found if found and id in (None, found.id) else None


class InMemorySaver(BaseCheckpointSaver):
    """Keeps checkpoints for as long as the process lives."""

    def __init__(self, **unsupported: Any) -> None:
        refuse(unsupported, "InMemorySaver")
        super().__init__()
        self._lines: dict[str, dict[str, list[Checkpoint]]] = {}
        self._lock = threading.Lock()

    def threads(self) -> list[str]:
        return list(self._lines)

    def namespaces(self, thread: str) -> list[str]:
        return list(self._lines.get(thread, ()))

    def history(
        self, thread: str, namespace: str, before: int | None = None
    ) -> Iterator[Checkpoint]:
        line = self._lines.get(thread, {}).get(namespace, [])
        end = len(line) if before is None else _position(line, before)
        return (line[at] for at in reversed(range(end)))

    def write(
        self,
        thread: str,
        namespace: str,
        head: int | None,
        notes: Sequence[Note],
        new: Checkpoint | None,
    ) -> None:
        with self._lock:
            line = self._lines.setdefault(thread, {}).setdefault(namespace, [])
            if new:
                check_head(thread, namespace, head, line[-1].id if line else None)
            for id, key, record in notes if line else ():
                noted = line[-1] if line[-1].id == id else line[_position(line, id)]
                noted.progress[key] = record
            if new:
                line.append(new)
                if len(line) > 1 and line[-2].id > new.id:
                    line.sort(key=_id)

    def erase(self, thread: str) -> None:
        with self._lock:
            self._lines.pop(thread, None)


def check_head(thread: str, namespace: str, known: int | None, actual: int | None) -> None:
    """Subgraphs are exempt: their parent's line guards them, and parallel calls may share one."""
    if known != actual and not namespace:
        raise ThreadConflictError(
            f"Another run changed the thread {thread!r} while this one was using it, so this step "
            "was not saved. Call again, and make one call at a time on each thread."
        )


def id_text(id: int) -> str:
    """An id in the form of a UUID, which sorts as the number does."""
    d = f"{id:032x}"
    return f"{d[:8]}-{d[8:12]}-{d[12:16]}-{d[16:20]}-{d[20:]}"


def id_number(text: object) -> int:
    """The inverse of `id_text`; 0, which no checkpoint has, for any other text."""
    try:
        number = int(str(text).replace("-", ""), 16)
    except ValueError:
        return 0
    return number if number < 2**63 - 1 else 0


def _id(checkpoint: Checkpoint) -> int:
    return checkpoint.id


def _position(line: list[Checkpoint], id: int) -> int:
    from bisect import bisect_left

    return bisect_left(line, id, key=_id)
