"""Keep the runtime's savers from writing to their databases, and a fork from writing to any."""

from __future__ import annotations

import functools
import os
import sqlite3
import threading
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from graphdbg.core.engines import sqlite_connections
from graphdbg.core.engines.class_hooks import for_each_subclass, replace
from graphdbg.core.engines.file_copies import SqliteCopy
from graphdbg.core.engines.isolation import Isolation, is_seeded
from graphdbg.core.engines.native.own_sql import guard_postgres
from graphdbg.core.runtime.checkpoints.database import DatabaseSaver
from graphdbg.core.runtime.checkpoints.savers import BaseCheckpointSaver, Checkpoint, InMemorySaver
from graphdbg.core.runtime.errors import CheckpointError
from graphdbg.core.values.tree import Box


class CopiedThreads(InMemorySaver):
    """The threads of one database that have been written to, each copied before its first write."""

    def __init__(self) -> None:
        super().__init__()
        self.taken: set[str] = set()
        self._taking = threading.Lock()

    def take_over(self, thread: str, namespaces: Callable[..., Any], history: Any) -> None:
        with self._taking:
            if thread in self.taken:
                return
            _copy_thread(thread, namespaces(thread), history, self.write)
            self.taken.add(thread)


def _copy_thread(thread: str, namespaces: list[str], history: Any, write: Any) -> None:
    read: dict[int, Box] = {}
    for namespace in sorted(namespaces):
        head = None
        for saved in reversed(list(history(thread, namespace))):
            _read_whole(saved, read)
            write(thread, namespace, head, (), saved._replace(progress=dict(saved.progress)))
            head = saved.id


def _read_whole(checkpoint: Checkpoint, read: dict[int, Box]) -> None:
    """A stored value is read when it is first looked at, and by then its saver may be closed."""
    pending: list[Any] = [checkpoint]
    while pending:
        part = pending.pop()
        if type(part) is Box and id(part) not in read:
            read[id(part)] = part
            pending += part.parts
        elif isinstance(part, tuple | list | dict):
            pending += part.values() if isinstance(part, dict) else part


class SaverProtection:
    """Decides where each saver's threads really go while the engine is attached."""

    def __init__(self, isolation: Isolation, undo: ExitStack) -> None:
        self._isolation = isolation
        # Each with a saver of that database, so that an id in its key stays that object's.
        self._copies: dict[Hashable, tuple[CopiedThreads, BaseCheckpointSaver]] = {}
        self._databases: dict[int, tuple[Hashable, BaseCheckpointSaver]] = {}
        """The latest of each saver, by its id. One that is closed cannot say."""
        self._moved: dict[Hashable, DatabaseSaver] = {}
        """A saver on the copy of each SQLite file whose tables the program's own SQL has used."""
        if isolation.owns_process:
            self._wrap_database_savers(undo)
            for_each_subclass(DatabaseSaver, lambda cls: self._guard_sql(cls, undo), undo)

    def saver_for(
        self, saver: BaseCheckpointSaver, thread: str, writes: bool
    ) -> BaseCheckpointSaver:
        """The saver itself, unless this is a fork or only its class knows where it writes."""
        is_known = isinstance(saver, InMemorySaver | DatabaseSaver)
        if isinstance(saver, CopiedThreads) or (is_known and not self._isolation.saves_aside()):
            return saver
        copied = self._copies_of(("aside", id(saver)), saver)
        if is_seeded(thread):
            self._take_subgraph_memories(saver, thread, copied)
        elif writes:
            copied.take_over(thread, saver.namespaces, saver.history)
        return copied if thread in copied.taken else saver

    def _take_subgraph_memories(
        self, saver: BaseCheckpointSaver, thread: str, copied: CopiedThreads
    ) -> None:
        """A seed has all else, but not a `checkpointer=True` subgraph that is yet to be called."""
        source = saver
        if id(saver) in self._databases:
            database = self._databases[id(saver)][0]
            written = self._copies[database][0]
            source = self._moved.get(database) or (written if thread in written.taken else saver)

        def lasting(thread: str) -> list[str]:
            return [name for name in source.namespaces(thread) if name and ":" not in name]

        # It is closed, and the script never used the thread. So `--thread` has read it all.
        with suppress(CheckpointError):
            copied.take_over(thread, lasting, source.history)
        copied.taken.add(thread)

    def _guard_sql(self, cls: type, undo: ExitStack) -> None:
        def has_written() -> bool:
            return any(self._copies[key][0].taken for key, _ in [*self._databases.values()])

        if cls.__name__ == "PostgresSaver" and cls.__module__.startswith("graphdbg."):
            guard_postgres(self._isolation.is_debugging, has_written, undo)

    def _database_of(self, saver: DatabaseSaver) -> Hashable:
        is_new = (database := saver.database()) not in self._copies
        copied = self._copies_of(database, saver)
        self._databases[id(saver)] = database, saver
        if is_new and isinstance(database, bytes):  # A SQLite file's path.
            move = functools.partial(self._move, database, copied)
            sqlite_connections.copies.when_copied(Path(os.fsdecode(database)), move)
        return database

    def _move(self, database: Hashable, copied: CopiedThreads, copy: SqliteCopy) -> None:
        """This waits until the program's own SQL needs it, since a large file is slow to copy."""
        from graphdbg.core.runtime.checkpoints.sqlite import SqliteSaver

        connection = sqlite3.Connection(copy.path, timeout=30, check_same_thread=False)
        copy.fill_for(None, "SELECT", None)
        on_copy = self._moved[database] = SqliteSaver(connection)
        for thread in copied.taken:
            on_copy.erase(thread)
            _copy_thread(thread, copied.namespaces(thread), copied.history, on_copy.write)

    def _copies_of(self, key: Hashable, saver: BaseCheckpointSaver) -> CopiedThreads:
        return (self._copies.get(key) or self._copies.setdefault(key, (CopiedThreads(), saver)))[0]

    def _wrap_database_savers(self, undo: ExitStack) -> None:
        """These five are all that touch rows. A subclass's methods run above them."""
        names = ("threads", "namespaces", "history", "write", "erase")
        plain = {name: getattr(DatabaseSaver, name) for name in names}

        def call(name: str, saver: DatabaseSaver, *args: Any, **kwargs: Any) -> Any:
            real = {name: functools.partial(method, saver) for name, method in plain.items()}
            if saver in self._moved.values() or not self._isolation.is_debugging():
                return real[name](*args, **kwargs)
            database = self._database_of(saver)
            if database == id(getattr(saver, "conn", None)):  # It is SQLite's `:memory:`.
                return real[name](*args, **kwargs)
            if on_copy := self._moved.get(database):
                return plain[name](on_copy, *args, **kwargs)
            copied = self._copies[database][0]
            if name == "threads":
                own = copied.threads()
                kept = [each for each in real[name]() if each in own or each not in copied.taken]
                return list(dict.fromkeys([*kept, *own]))
            thread = args[0] if args else kwargs["thread"]
            if name == "erase":
                copied.taken.add(thread)
            elif name == "write":
                copied.take_over(thread, real["namespaces"], real["history"])
            method = getattr(copied, name) if thread in copied.taken else real[name]
            return method(*args, **kwargs)

        def wrapper(name: str) -> Any:
            return functools.wraps(plain[name])(lambda *args, **named: call(name, *args, **named))

        for name in names:
            replace(DatabaseSaver, name, wrapper(name), undo)
