"""The thread that takes a new snapshot of the session whenever it changes."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable

from graphdbg.core.debug.session import Session
from graphdbg.tui.job_queue import JobQueue
from graphdbg.tui.read_state import read_screen_state
from graphdbg.tui.screen_state import ScreenState

_QUICK_STEP = 0.1
"""A run that stops within this time is never shown as running, so stepping does not flicker."""
_FRAME = 0.125
_LONGEST_FRAME = 3.0
_AT_REST = 0.5
_SHARE = 0.1
"""The most of one core that following a run may take, painting included."""


class StateReader:
    """Reads a `ScreenState` after each change, and at a limited rate while the program runs."""

    def __init__(
        self, session: Session, jobs: JobQueue, deliver: Callable[[ScreenState], None]
    ) -> None:
        self._session, self._jobs, self._deliver = session, jobs, deliver
        self._stale = threading.Event()
        self._closed = False
        self.folds_agents = True
        self._thread = threading.Thread(target=self._watch, name="graphdbg-state", daemon=True)

    def start(self) -> None:
        self._stale.set()
        self._thread.start()

    def wake(self) -> None:
        self._stale.set()

    def close(self) -> None:
        self._closed = True
        self._stale.set()
        if self._thread.is_alive():
            self._thread.join()

    def _watch(self) -> None:
        session, shown = self._session, ScreenState()
        while not self._closed:
            spent = time.process_time()
            if session.activity == "running" and not shown.is_running:
                session.wait(_QUICK_STEP)
            if self._stale.is_set() or shown.mode == "running" or self._has_news(shown):
                self._stale.clear()
                shown = read_screen_state(session, self._jobs.running_since, self.folds_agents)
                self._deliver(shown)
            if not self._stale.wait(_FRAME if shown.mode == "running" else _AT_REST):
                busy = time.process_time() - spent
                self._stale.wait(min(busy / _SHARE, _LONGEST_FRAME) - _FRAME)

    def _has_news(self, shown: ScreenState) -> bool:
        """Files are edited, and the program's threads print, without the session being told."""
        session = self._session
        if tuple(session.changed_files()) != shown.changed_files:
            return True
        if len(session.early_output) != len(shown.early_output):
            return True
        with contextlib.suppress(Exception):
            return shown.recording is not None and shown.recording.newest() != shown.newest
        return False
