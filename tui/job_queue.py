"""The one thread that calls the session, so that the screen never waits.

Jobs run in order, each once the program has stopped, so three quick `n` make three steps. But a
run may take minutes. Once it has gone on for `PATIENCE`, whatever needs no stop goes ahead:
looking at the past, and a new `s` or `c`, which then redirects the running program.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from graphdbg.core.debug.session import Session

PATIENCE = 0.5

Waits = Literal["not", "briefly", "for the stop"]


class QueuedJob(NamedTuple):
    """Something to do with the session, and how long it waits while the program runs."""

    run: Callable[[], None]
    waits: Waits = "briefly"
    scripted: bool = False
    """It was given with -c, and so also waits while a node is reading a line."""


class JobQueue:
    """Runs jobs one at a time, and calls `after_each` when one has ended."""

    def __init__(self, session: Session, after_each: Callable[[], None]) -> None:
        self.running_since = time.time()
        """When the program was last set running."""
        self._session, self._after_each = session, after_each
        self._jobs: list[QueuedJob] = []
        self._working = self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._serve, name="graphdbg-commands", daemon=True)
        self._thread.start()

    @property
    def is_idle(self) -> bool:
        with self._changed:
            return not (self._jobs or self._working)

    @property
    def is_slow(self) -> bool:
        return time.time() - self.running_since > PATIENCE

    def add(self, job: QueuedJob) -> None:
        with self._changed:
            self._jobs.append(job)
            self._changed.notify()

    def cancel_moves(self) -> None:
        """Forget the moves that are waiting for their turn."""
        with self._changed:
            self._jobs = [job for job in self._jobs if job.waits != "for the stop"]

    def wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def close(self) -> None:
        self._closed = True
        self.wake()
        # A job that waits for the program ends when the session's owner closes it.
        self._thread.join(PATIENCE)

    def _next_job(self) -> QueuedJob | None:
        if self._session.activity != "running":
            reading_in_run = self._session.is_running
            ready = [job for job in self._jobs if not (reading_in_run and job.scripted)]
        elif self.is_slow:
            ready = [job for job in self._jobs if job.waits != "for the stop"]
        else:
            ready = [job for job in self._jobs[:1] if job.waits == "not"]
        return next(iter(ready), None)

    def _serve(self) -> None:
        while True:
            with self._changed:
                while not self._closed and (job := self._next_job()) is None:
                    self._changed.wait(PATIENCE / 5 if self._jobs else None)
                if self._closed or job is None:
                    return
                self._jobs.remove(job)
                self._working = True
            if self._session.activity != "running":
                self.running_since = time.time()
            job.run()
            self._working = False
            self._after_each()
