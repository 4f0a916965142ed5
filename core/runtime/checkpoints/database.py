"""All that the SQLite and PostgreSQL savers share. They add only their SQL and connections.

A database has four tables: threads, checkpoints, the results of tasks, and values. A value is a row
that never changes and that a thread's checkpoints share, so a step stores only what is new. Each
step is one transaction, which fails if the thread's latest checkpoint is not the one that the
writer knows.
"""

from __future__ import annotations

import abc
import contextlib
import json
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple
from weakref import WeakValueDictionary

from graphdbg.core.runtime.checkpoints import rows
from graphdbg.core.runtime.checkpoints.savers import (
    BaseCheckpointSaver,
    Checkpoint,
    Note,
    check_head,
)
from graphdbg.core.runtime.errors import CheckpointError
from graphdbg.core.values.storage import BoxRows, DamagedError

_IDLE_THREADS = 64
_PAGE = 256


class Queries(NamedTuple):
    """The SQL that reads a database. Text comes back as UTF-8 bytes, whatever the settings."""

    threads: str
    """The names of all threads."""
    namespaces: str
    """A thread's namespaces, given its key."""
    page: str
    """Id, data, task key and task data, newest first, given a thread's key, a namespace, an id to
    stay below and a number of checkpoints."""


class Step(NamedTuple):
    """What one transaction adds to a chain of checkpoints, besides values."""

    namespace: str
    head: int | None
    id: int | None
    """With `data`, the new checkpoint, if there is one."""
    data: bytes | None
    tasks: dict[tuple[int, str], bytes]
    """By their checkpoint's id and their key."""

    @property
    def moves_head(self) -> bool:
        return self.id is not None and not self.namespace


class ThreadChangedError(Exception):
    """Another writer deleted the thread, or added a checkpoint to it."""


class StoredThread(BoxRows):
    """One thread of a database, with what this process knows of its values."""

    def __init__(self, saver: DatabaseSaver, key: int, head: int | None) -> None:
        super().__init__()
        self.saver, self.key, self.head = saver, key, head
        self.lock = threading.RLock()
        self.unsaved: dict[int, bytes] = {}
        """The values of the step that is being written, by row."""
        self._free_rows = range(0)
        self._highest_row = 0
        self._read_ahead: dict[int, bytes] = {}

    def _insert(self, data: bytes) -> int:
        # A row may refer only to lower ones, and another writer may have taken higher ones since.
        if self._highest_row + 1 not in self._free_rows:
            self._free_rows = self.saver.reserve_rows(self)
            self._highest_row = self._free_rows.start - 1
        self._highest_row += 1
        self.unsaved[self._highest_row] = data
        return self._highest_row

    def _select(self, row: int) -> bytes:
        with self.lock:
            if row > self._highest_row:
                self._highest_row, self._free_rows = row, range(0)
            wanted = set() if row in self._read_ahead else {row}
            while wanted:
                found = dict(self.saver.read_values(self, list(wanted)))
                self._read_ahead |= found
                # Over a network, one query for each level of a value rather than for each part.
                parts = map(json.loads, found.values()) if self.saver.is_remote else ()
                wanted = {
                    inner
                    for part in parts
                    for inner in _references(part)
                    if inner not in self._read and inner not in self._read_ahead
                }
            return self._read_ahead.pop(row)

    def release_rows(self) -> None:
        """Give up the rows that were reserved, for a database that holds them for one step only."""
        self._free_rows = range(0)


class DatabaseSaver(BaseCheckpointSaver):
    """The base class of savers that keep threads in SQL tables."""

    queries: ClassVar[Queries]

    def __init__(self) -> None:
        super().__init__()
        # A thread stays known for as long as a run holds any of its values, however many there are.
        self._known: WeakValueDictionary[str, StoredThread] = WeakValueDictionary()
        self._latest: deque[StoredThread] = deque(maxlen=_IDLE_THREADS)

    def threads(self) -> list[str]:
        return [name.decode() for (name,) in self.select(self.queries.threads)]

    def namespaces(self, thread: str) -> list[str]:
        stored = self._open(thread)
        found = self.select(self.queries.namespaces, stored.key) if stored else ()
        return [namespace.decode() for (namespace,) in found]

    def history(
        self, thread: str, namespace: str, before: int | None = None
    ) -> Iterator[Checkpoint]:
        stored = self._open(thread)
        bound, size = 2**63 - 1 if before is None else before, 1
        while stored and (
            page := self.select(self.queries.page, stored.key, namespace, bound, size)
        ):
            for (id, data), tasks in groupby(page, itemgetter(0, 1)):
                yield _unpack(id, data, [task[2:] for task in tasks if task[2]], stored)
            bound, size = page[-1][0], _PAGE

    def write(
        self,
        thread: str,
        namespace: str,
        head: int | None,
        notes: Sequence[Note],
        new: Checkpoint | None,
    ) -> None:
        if new and new.progress:
            notes = [*notes, *((new.id, *entry) for entry in new.progress.items())]
        while True:
            if (stored := self._known.get(thread) or self._open(thread)) is None:
                if new:
                    check_head(thread, namespace, head, None)
                self.add_thread(thread)
                continue
            try:
                if self._write_step(thread, stored, namespace, head, notes, new):
                    return
            except ThreadChangedError:
                stored = self._open(thread)
                if new:
                    check_head(thread, namespace, head, stored.head if stored else None)

    def erase(self, thread: str) -> None:
        if found := self.find_thread(thread):
            self.delete_rows(found[0])
        self._known.pop(thread, None)

    @abc.abstractmethod
    def select(self, query: str, *parameters: object) -> list[Any]:
        """The rows of a query, or none if the tables have not been made."""

    @abc.abstractmethod
    def find_thread(self, thread: str) -> tuple[int, int | None] | None:
        """Its key, which no other thread ever has, and the id of its latest checkpoint."""

    @abc.abstractmethod
    def read_values(self, stored: StoredThread, rows: list[int]) -> list[tuple[int, bytes]]: ...

    @abc.abstractmethod
    def add_thread(self, thread: str) -> None:
        """Make the tables and the thread's row, unless they exist."""

    @abc.abstractmethod
    def reserve_rows(self, stored: StoredThread) -> range:
        """Numbers for new values, above any that the thread has."""

    @abc.abstractmethod
    def insert(self, stored: StoredThread, step: Step) -> None:
        """Store the step and the thread's unsaved values, or raise `ThreadChangedError`."""

    @abc.abstractmethod
    def delete_rows(self, key: int) -> None: ...

    def transaction(self) -> contextlib.AbstractContextManager[object]:
        """What surrounds `reserve_rows` and `insert`, if they need anything."""
        return contextlib.nullcontext()

    def _open(self, thread: str) -> StoredThread | None:
        """The thread as it is now. What was known of it is dropped if another writer changed it."""
        known = self._known.get(thread)
        with known.lock if known else contextlib.nullcontext():
            found = self.find_thread(thread)
            if known and (known.key, known.head) == found:
                return known
            if found is None:
                self._known.pop(thread, None)
                return None
            stored = self._known[thread] = StoredThread(self, *found)
            self._latest.append(stored)
            return stored

    def _write_step(
        self,
        thread: str,
        stored: StoredThread,
        namespace: str,
        head: int | None,
        notes: Sequence[Note],
        new: Checkpoint | None,
    ) -> bool:
        """False if `stored` was dropped while this waited for it."""
        with stored.lock:
            if self._known.get(thread) is not stored:
                return False
            try:
                with self.transaction():
                    data = new and rows.pack_checkpoint(new, stored)
                    tasks = {(id, key): rows.pack_task(task, stored) for id, key, task in notes}
                    step = Step(namespace, head, new and new.id, data, tasks)
                    self.insert(stored, step)
            except BaseException:
                # It remembers rows that were not stored.
                self._known.pop(thread, None)
                raise
            stored.unsaved.clear()
            if step.moves_head:
                stored.head = step.id
            return True


def check_format(found: int, supported: int) -> None:
    if found != supported:
        raise CheckpointError(
            f"The database has checkpoints in format {found}, and this release of graphdbg reads "
            f"format {supported}. Upgrade graphdbg."
        )


def _unpack(id: int, data: bytes, tasks: list[Any], stored: StoredThread) -> Checkpoint:
    try:
        progress = {key.decode(): rows.unpack_task(record, stored) for key, record in tasks}
        return rows.unpack_checkpoint(id, data, progress, stored)
    except (DamagedError, TypeError, ValueError) as error:
        raise CheckpointError(f"A checkpoint in the database is damaged: {error}.") from error


def _references(packed: Any) -> Iterator[int]:
    """The rows that a packed value refers to."""
    for part in packed:
        if type(part) is list and part:
            yield from part[:1] if type(part[0]) is int else _references(part)
