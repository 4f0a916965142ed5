"""A new process for the program, loaded beside the old one so that a failure loses nothing."""

from __future__ import annotations

import dataclasses
import queue
from collections.abc import Callable, Sequence

from graphdbg.core.errors import Refused
from graphdbg.core.protocol import (
    Choices,
    Choose,
    Connect,
    FileLoaded,
    Launch,
    Loaded,
    LoadFailed,
    Notice,
    ProcessLost,
    ProgramLink,
)


class NextProcess:
    """A process that is still loading. It keeps its notices to itself until `hand_over`."""

    def __init__(self, connect: Connect, launch: Launch) -> None:
        self.sources: dict[str, int] = {}
        self._notices: queue.SimpleQueue[Notice] = queue.SimpleQueue()
        self._listener: Callable[[ProgramLink, Notice], None] = lambda _, notice: self._notices.put(
            notice
        )
        launch = dataclasses.replace(launch, graph_only=True, continues=True)
        self.link = connect(launch, lambda link, notice: self._listener(link, notice))

    def load(self, chosen: Sequence[str]) -> Loaded:
        """Wait for the graph. `chosen` are the user's earlier picks among several."""
        while True:
            match notice := self._notices.get():
                case FileLoaded():
                    self.sources[notice.file] = notice.modified
                case Choices(names):
                    self.link.signal(Choose(next((n for n in chosen if n in names), names[0])))
                case LoadFailed() | ProcessLost():
                    raise Refused(notice.message)
                case Loaded():
                    return notice

    def cancel(self) -> None:
        self._notices.put(ProcessLost("Loading was cancelled."))

    def hand_over(self, listener: Callable[[ProgramLink, Notice], None]) -> None:
        self._listener = listener
