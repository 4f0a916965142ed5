"""A new process for the program, loaded beside the old one so that a failure loses nothing."""

from __future__ import annotations

import dataclasses
import queue
from collections.abc import Callable, Sequence

from graphdbg.core.debug.spare import Spare
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import (
    Choices,
    Choose,
    Connect,
    FileLoaded,
    Imported,
    Launch,
    Loaded,
    LoadFailed,
    Notice,
    ProcessLost,
    ProgramLink,
    SpareUnfit,
)


class NextProcess:
    """A process that is still loading. It keeps its notices to itself until `hand_over`."""

    def __init__(self, connect: Connect, launch: Launch, spare: Spare) -> None:
        self.sources: dict[str, int] = {}
        self.imported: Imported | None = None
        self._connect, self._has_loaded = connect, False
        self._notices: queue.SimpleQueue[tuple[ProgramLink | None, Notice]] = queue.SimpleQueue()
        self._listener: Callable[[ProgramLink, Notice], None] = lambda *sent: self._notices.put(
            sent
        )
        self.launch = dataclasses.replace(launch, graph_only=True, continues=True)
        self._woken = spare.take(self.launch, self._notify)
        self.link: ProgramLink = self._woken or connect(self.launch, self._notify)

    def load(self, chosen: Sequence[str]) -> Loaded:
        """Wait for the graph. `chosen` are the user's earlier picks among several."""
        while True:
            sender, notice = self._notices.get()
            match notice:
                case _ if sender not in (None, self.link):
                    pass
                case SpareUnfit() | ProcessLost() if sender and sender is self._woken:
                    self.link.close(at_once=True)
                    self.sources.clear()
                    self.link = self._connect(self.launch, self._notify)
                case Imported():
                    self.imported = notice
                case FileLoaded():
                    self.sources[notice.file] = notice.modified
                case Choices(names):
                    self.link.signal(Choose(next((n for n in chosen if n in names), names[0])))
                case LoadFailed() | ProcessLost():
                    raise Refused(notice.message)
                case Loaded():
                    self._has_loaded = True
                    return notice

    def cancel(self) -> None:
        self._notices.put((None, ProcessLost("Loading was cancelled.")))
        if self._has_loaded:  # A server's start-up runs when the graph is first asked for.
            self.link.close(at_once=True)

    def hand_over(self, listener: Callable[[ProgramLink, Notice], None]) -> None:
        self._listener = listener
        while not self._notices.empty():
            if isinstance(notice := self._notices.get()[1], FileLoaded):
                self.sources[notice.file] = notice.modified

    def _notify(self, link: ProgramLink, notice: Notice) -> None:
        self._listener(link, notice)
