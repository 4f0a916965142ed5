"""The chunks of one `stream` call, on their way from tasks to its reader."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, get_args

from graphdbg.core.runtime.errors import UnsupportedError
from graphdbg.core.runtime.types import StreamMode

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.loop import Run

_MODES = frozenset(get_args(StreamMode))
_DURING_TASKS = frozenset({"custom", "messages", "events"})


class ChunkQueue:
    """The chunks that wait for one reader, each in the form that the reader asked for."""

    def __init__(self, mode: str | Sequence[str], subgraphs: bool) -> None:
        self.modes = frozenset([mode] if isinstance(mode, str) else mode)
        for unknown in self.modes - _MODES:
            raise UnsupportedError(f"the stream mode {unknown!r}")
        self.subgraphs = subgraphs
        self.names_mode = isinstance(mode, list)
        self.eager = subgraphs or not self.modes.isdisjoint(_DURING_TASKS)
        """Chunks come while a task runs, so the reader's thread must be free for them."""
        self.chunks: deque[Any] = deque()
        self.wake: Callable[[], object] | None = None
        """Called at the next chunk, once. A driver sets it before it looks at `chunks`."""
        self.seen_messages: set[str] = set()

    def put(self, run: Run, mode: str, chunk: Any) -> None:
        if self.subgraphs:
            namespace = tuple(run.namespace.split("|")) if run.parent else ()
            chunk = (namespace, mode, chunk) if self.names_mode else (namespace, chunk)
        elif self.names_mode:
            chunk = (mode, chunk)
        self.chunks.append(chunk)
        if wake := self.wake:
            self.wake = None
            wake()
