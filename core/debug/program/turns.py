"""While the user steps, the tasks of a plan go one at a time, so that each can be followed."""

from __future__ import annotations

import contextlib
from concurrent.futures import Future, InvalidStateError


class Turns:
    """First come, first served: a busy thread pool may never start the plan's first task."""

    def __init__(self) -> None:
        self._holders: set[int] = set()
        self._waiting: dict[int, Future[None]] = {}

    def take(self, task: int) -> Future[None] | None:
        if not self._holders:
            self._holders.add(task)
            return None
        return self._waiting.setdefault(task, Future())

    def give_back(self, task: int) -> None:
        if task in self._holders:
            self._holders.discard(task)
            self.open(one=not self._holders)

    def open(self, *, everyone: bool = False, one: bool = False) -> None:
        for task in sorted(self._waiting)[: None if everyone else int(one)]:
            self._holders.add(task)
            # An async sibling's failure may have cancelled the wait.
            with contextlib.suppress(InvalidStateError):
                self._waiting.pop(task).set_result(None)
