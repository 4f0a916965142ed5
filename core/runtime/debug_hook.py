"""The one place where a debugger hooks into the runtime."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Protocol

from graphdbg.core.tap import Call, Tap

if TYPE_CHECKING:
    from graphdbg.core.runtime.checkpoints.savers import BaseCheckpointSaver
    from graphdbg.core.runtime.graph import CompiledStateGraph
    from graphdbg.core.runtime.store import BaseStore


class Observer(Protocol):
    def tap(self, graph: CompiledStateGraph, call: Call) -> Tap | None: ...

    def saver(self, saver: BaseCheckpointSaver, thread: str, writes: bool) -> BaseCheckpointSaver:
        """What to use for a thread. `writes` says that the debugger must see to the saving."""

    def overlay(self, store: BaseStore, layers: Sequence[Hashable]) -> BaseStore:
        """What to use in place of a store that must not be written."""


observer: Observer | None = None


def saver_for(saver: BaseCheckpointSaver, thread: str, *, writes: bool) -> BaseCheckpointSaver:
    return observer.saver(saver, thread, writes) if observer else saver
