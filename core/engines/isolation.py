"""Which code is kept from the program's databases, and which from its checkpointers as well."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple

from graphdbg.core.faults import OnFault, raise_again
from graphdbg.core.tap import Call, Tap

FORK: ContextVar[Call | None] = ContextVar("graphdbg_fork", default=None)
"""The fork that the running code is part of. Each has a context of its own."""


class Isolation(NamedTuple):
    """How far an attached engine keeps the running code from what it would write."""

    is_debugging: Callable[[], bool] = lambda: True
    """Whether the running code belongs to a debugged program. Any other is left alone."""
    owns_process: bool = False
    """The process exists to be debugged, so its savers can be taken from their databases for good.

    Otherwise they will be used for real again, and everything debugged is treated as a fork.
    """
    only_listens: bool = False
    """No call will have a controller, so savers, caches and timers need no hooks."""
    on_fault: OnFault = raise_again
    """Gets what a hook raises where it has no tap. The program's call then goes unreported."""

    def protects_databases(self) -> bool:
        return self.owns_process and self.is_debugging()

    def saves_aside(self) -> bool:
        """Whether checkpoints go to an overlay, where the program's own calls do not find them."""
        return FORK.get() is not None or (not self.owns_process and self.is_debugging())


def note_fork(tap: Tap | None, call: Call) -> None:
    """Call this in the context of each graph call, before it starts."""
    if tap and tap.controller and tap.controller.is_fork:
        FORK.set(call)


def is_seeded(thread: str) -> bool:
    """Whether the running fork has this thread from its seed, and needs none of it read.

    The script may have ended, and closed its saver.
    """
    fork = FORK.get()
    return fork is not None and fork.thread == thread
