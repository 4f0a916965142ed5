"""The one place where a debugger hooks into the runtime."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from graphdbg.core.tap import Call, Tap

if TYPE_CHECKING:
    from graphdbg.core.runtime.checkpoints.savers import BaseCheckpointSaver
    from graphdbg.core.runtime.graph import CompiledStateGraph


class Observer(Protocol):
    """What the debugger's engine provides while it is attached."""

    def tap(self, graph: CompiledStateGraph, call: Call) -> Tap | None: ...

    def is_debugging(self) -> bool:
        """Whether the code that is running belongs to a debugged program."""

    def enter_task(self, tap: Tap) -> None:
        """Called in the context of each task that has a tap, before its node."""

    def saver(self, saver: BaseCheckpointSaver, thread: str, writes: bool) -> BaseCheckpointSaver:
        """What to use for a thread. `writes` says that the debugger must see to the saving."""


observer: Observer | None = None


def saver_for(saver: BaseCheckpointSaver, thread: str, *, writes: bool) -> BaseCheckpointSaver:
    """The saver for code that is not itself a debugged call, such as `update_state`."""
    return observer.saver(saver, thread, writes) if observer and observer.is_debugging() else saver
