"""The stored form of a checkpoint, the base class of savers, and `InMemorySaver`.

A saver holds only inert values (`core.values`), so nothing that a program does to its state can
change one. `writer` translates between those and live values.
"""

from __future__ import annotations

import abc
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from graphdbg.core.runtime import debug_hook
from graphdbg.core.runtime.errors import ThreadConflictError, lacking, refuse
from graphdbg.core.runtime.execution.threads import off_loop
from graphdbg.core.values.capture import Capture
from graphdbg.core.values.tree import Value

_Result = TypeVar("_Result")


class TaskRecord(NamedTuple):
    """The stored outcome of one task of a checkpoint's plan, over all the times that it ran."""

    writes: Sequence[tuple[str, Value]] | None = None
    """None until it has finished."""
    names: Sequence[str] = ()
    sends: Value = None
    """A list of node, argument, node, argument ..."""
    questions: Value = None
    answers: Value = None
    error: str | None = None


class Checkpoint(NamedTuple):
    """A thread between two steps: its state, what runs next, and what those tasks have done."""

    id: int
    """When it was made, in nanoseconds, and greater than any before it in its thread."""
    parent: int | None
    step: int
    source: str
    values: Value
    names: Sequence[str]
    """This and the next six are the `Schedule`."""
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


@lacking(
    """acopy_thread adelete_for_runs aget aget_delta_channel_history aget_transcript aget_tuple
    alist aprune aput aput_writes config_specs copy_thread delete_for_runs get
    get_delta_channel_history get_next_version get_transcript get_tuple list prune put put_writes
    serde with_allowlist"""
)
class BaseCheckpointSaver(abc.ABC):
    """The base class of checkpointers, which store threads.

    A thread has one chain of checkpoints for its graph, and one for each subgraph call. A chain is
    named by its namespace, which is "" for the graph's own.
    """

    is_remote = False
    """Its methods wait for a network, so async calls must not make them on the event loop."""

    def __init__(self) -> None:
        self.recent: dict[tuple[str, str], tuple[int, Mapping[str, Capture]]] = {}
        """The state that the latest runs ended with, for the next turn to build on."""

    def __class_getitem__(cls, version_type: object) -> type[Self]:
        return cls

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.recent.clear()

    def delete_thread(self, thread_id: object) -> None:
        debug_hook.saver_for(self, str(thread_id), writes=True).erase(str(thread_id))

    async def adelete_thread(self, thread_id: object) -> None:
        await self.without_blocking(self.delete_thread, thread_id)

    async def without_blocking(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Call a function that uses this saver, in a way that leaves the event loop free."""
        return await off_loop(function, *arguments) if self.is_remote else function(*arguments)

    def database(self) -> Hashable:
        """A value that is equal for savers that hold the same threads."""
        return id(self)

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


@lacking("blobs stack storage transcript_entries transcripts writes")
class InMemorySaver(BaseCheckpointSaver):
    """A saver that keeps checkpoints for as long as the process lives."""

    def __init__(self, **unsupported: Any) -> None:
        refuse(unsupported, "InMemorySaver")
        super().__init__()
        self._chains: dict[str, dict[str, list[Checkpoint]]] = {}
        self._lock = threading.Lock()

    def threads(self) -> list[str]:
        return list(self._chains)

    def namespaces(self, thread: str) -> list[str]:
        return list(self._chains.get(thread, ()))

    def history(
        self, thread: str, namespace: str, before: int | None = None
    ) -> Iterator[Checkpoint]:
        chain = self._chains.get(thread, {}).get(namespace, [])
        end = len(chain) if before is None else _position(chain, before)
        return (chain[at] for at in reversed(range(end)))

    def write(
        self,
        thread: str,
        namespace: str,
        head: int | None,
        notes: Sequence[Note],
        new: Checkpoint | None,
    ) -> None:
        with self._lock:
            chain = self._chains.setdefault(thread, {}).setdefault(namespace, [])
            if new:
                check_head(thread, namespace, head, chain[-1].id if chain else None)
            for id, key, record in notes if chain else ():
                noted = chain[-1] if chain[-1].id == id else chain[_position(chain, id)]
                noted.progress[key] = record
            if new:
                chain.append(new)
                if len(chain) > 1 and chain[-2].id > new.id:
                    chain.sort(key=_id)

    def erase(self, thread: str) -> None:
        with self._lock:
            self._chains.pop(thread, None)


def check_head(thread: str, namespace: str, known: int | None, actual: int | None) -> None:
    """Raise if another run has added a checkpoint since the writer last looked.

    Subgraphs are exempt: their parent's chain guards them, and parallel calls may share a chain.
    """
    if known != actual and not namespace:
        raise ThreadConflictError(
            f"Another run changed the thread {thread!r} while this one was using it, so this step "
            "was not saved. Call again, and make one call at a time on each thread."
        )


def id_text(id: int) -> str:
    """An id in the form of a UUID, which sorts as the number does."""
    return as_uuid(id.to_bytes(16).hex())


def as_uuid(digits: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def id_number(text: object) -> int:
    """The inverse of `id_text`; 0, which no checkpoint has, for any other text."""
    try:
        number = int(str(text).replace("-", ""), 16)
    except ValueError:
        return 0
    return number if number < 2**63 - 1 else 0


def _id(checkpoint: Checkpoint) -> int:
    return checkpoint.id


def _position(chain: list[Checkpoint], id: int) -> int:
    from bisect import bisect_left

    return bisect_left(chain, id, key=_id)
