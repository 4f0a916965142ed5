"""Keep the runtime's savers from writing to their databases, and a fork from writing to any."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from typing import Any

from graphdbg.core.engines.isolation import Isolation, is_seeded
from graphdbg.core.runtime.checkpoints.database import DatabaseSaver
from graphdbg.core.runtime.checkpoints.savers import BaseCheckpointSaver, Checkpoint, InMemorySaver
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
            read: dict[int, Box] = {}
            for namespace in namespaces(thread):
                head = None
                for saved in reversed(list(history(thread, namespace))):
                    _read_whole(saved, read)
                    own = saved._replace(progress=dict(saved.progress))
                    self.write(thread, namespace, head, (), own)
                    head = saved.id
            self.taken.add(thread)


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
        if isolation.owns_process:
            self._wrap_database_savers(undo)

    def saver_for(
        self, saver: BaseCheckpointSaver, thread: str, writes: bool
    ) -> BaseCheckpointSaver:
        """The saver itself, unless this is a fork or only its class knows where it writes."""
        is_known = isinstance(saver, InMemorySaver | DatabaseSaver)
        if isinstance(saver, CopiedThreads) or (is_known and not self._isolation.saves_aside()):
            return saver
        copied = self._copies_of(("aside", id(saver)), saver)
        if is_seeded(thread):
            copied.taken.add(thread)
        elif writes:
            copied.take_over(thread, saver.namespaces, saver.history)
        return copied if thread in copied.taken else saver

    def _copies_of(self, key: Hashable, saver: BaseCheckpointSaver) -> CopiedThreads:
        return (self._copies.get(key) or self._copies.setdefault(key, (CopiedThreads(), saver)))[0]

    def _wrap_database_savers(self, undo: ExitStack) -> None:
        """These five are all that touch rows. A subclass's methods run above them."""
        names = ("threads", "namespaces", "history", "write", "erase")
        plain = {name: getattr(DatabaseSaver, name) for name in names}

        def call(name: str, saver: DatabaseSaver, *args: Any, **kwargs: Any) -> Any:
            real = {name: functools.partial(method, saver) for name, method in plain.items()}
            if not self._isolation.is_debugging():
                return real[name](*args, **kwargs)
            copied = self._copies_of(saver.database(), saver)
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
            setattr(DatabaseSaver, name, wrapper(name))
            undo.callback(setattr, DatabaseSaver, name, plain[name])
