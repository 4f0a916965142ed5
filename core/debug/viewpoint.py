"""Where in its recording a session is looking."""

from __future__ import annotations

import threading
from collections.abc import Callable

from graphdbg.core.errors import Refused
from graphdbg.core.protocol import Stop
from graphdbg.core.recording.position import Position, locate
from graphdbg.core.recording.reader import Cursor, Recording

_NO_RUN = "No run has started yet."


class Viewpoint:
    """A recording and a cursor in it. Both the user and the running program move the cursor."""

    def __init__(self) -> None:
        self.opened: Recording | None = None
        self.cursor: Cursor | None = None
        self.stop: Stop | None = None
        """How the cursor came to be where it is, if a move brought it there."""
        self.following = False
        """The program was set running, and the user has not moved away to look at the past."""
        self.changed = threading.Condition(threading.RLock())
        """Held while the cursor or the program's activity changes, so the two change as one."""
        self.listeners: list[Callable[[], None]] = []
        self._position: Position | None = None

    @property
    def recording(self) -> Recording:
        if self.opened is None:
            raise Refused(_NO_RUN)
        return self.opened

    @property
    def position(self) -> Position:
        if (cursor := self.cursor) is None:
            raise Refused(_NO_RUN)
        if (known := self._position) is None or known.cursor != cursor:
            known = self._position = locate(self.recording, cursor)
        return known

    def tip(self, branch: int) -> Cursor | None:
        """The last moment of a branch, if it has one."""
        tip = self.opened.tip(branch) if self.opened else None
        return Cursor(tip.id, branch) if tip else None

    def move(self, cursor: Cursor, stop: Stop | None = None) -> None:
        with self.changed:
            self.cursor, self.stop, self.following = cursor, stop, False
        self.announce()

    def announce(self) -> None:
        for listener in list(self.listeners):
            listener()
