"""The one thread that gives a session its commands, so that the screen never waits.

Jobs run in order, each once the program has stopped, so three quick `n` make three steps. But a
run may take minutes. Once it has gone on for `PATIENCE`, whatever needs no stop goes ahead:
looking at the past, and a new `s` or `c`, which then redirects the running program.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from graphdbg.core.debug import commands
from graphdbg.core.debug.commands.table import Answer
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.tui.screen_state import trouble_text

PATIENCE = 0.5
_STEPS = frozenset({"step", "next", "out", "until"})
_ONWARD = _STEPS | {"continue", "resume", "retry", "say", "turn", "pdb"}
_AT_ONCE = frozenset({"break", "watch", "delete", "enable", "disable", "pause", "kill"})


class CommandOutcome(NamedTuple):
    line: str
    ok: bool
    answer: Answer
    after: int = 0
    """The recording's newest moment when the job began."""


Then = Callable[[CommandOutcome], object]
Work = Callable[[Session], Answer | None]


class _Job(NamedTuple):
    line: str
    name: str
    work: Work | None
    then: Then
    waits: Literal["not", "briefly", "for the stop"]
    scripted: bool = False
    typed_ahead: bool = False


class Driver:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.released = time.time()
        """When the program was last set running."""
        self._jobs: list[_Job] = []
        self._working = self._closed = False
        self._last_move = ""
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._serve, name="graphdbg-commands", daemon=True)
        self._thread.start()

    @property
    def is_idle(self) -> bool:
        with self._changed:
            return not (self._jobs or self._working)

    def command(self, line: str, then: Then, *, scripted: bool = False) -> None:
        """Queue a command. A `scripted` one always waits for the stop, however long that takes."""
        name = command_name(line)
        job = _Job(line, name, None, then, "briefly", scripted)
        if scripted or (name in _ONWARD and not self._redirects(name)):
            busy = self.session.is_running or not self.is_idle
            ahead = busy and not scripted and name in _STEPS | {"continue"}
            job = job._replace(waits="for the stop", typed_ahead=ahead)
        elif name in _AT_ONCE:
            job = job._replace(waits="not")
        self._add(job)

    def call(self, work: Work, then: Then) -> None:
        """Queue something that is not in the command language, or that chooses its command late."""
        self._add(_Job("", "", work, then, "briefly"))

    def cancel(self) -> None:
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

    def _add(self, job: _Job) -> None:
        with self._changed:
            self._jobs.append(job)
            self._changed.notify()

    @property
    def _is_slow(self) -> bool:
        return time.time() - self.released > PATIENCE

    def _redirects(self, name: str) -> bool:
        """Whether a move that is asked for now is meant for the run that is under way."""
        if not (self.session.is_running and self._is_slow):
            return False
        another_step = name in _STEPS - {"step"} and self._last_move in _STEPS
        return not (another_step and self.session.following)

    def _next_job(self) -> _Job | None:
        if self.session.activity != "running":
            paused_in_run = self.session.is_running
            ready = [job for job in self._jobs if not (paused_in_run and job.scripted)]
        elif self._is_slow:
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
            if not self._is_overshoot(job):
                job.then(self._carry_out(job))
            self._working = False
            # Breakpoints change, and the queue empties, without the session announcing it.
            self.session.on_change()

    def _is_overshoot(self, job: _Job) -> bool:
        """A move typed before a failure could be seen must not run the failed node again."""
        session = self.session
        if not job.typed_ahead or session.cursor is None or session.is_running:
            return False
        try:
            return session.position.status == "failed"
        except Exception:
            return False

    def _carry_out(self, job: _Job) -> CommandOutcome:
        session = self.session
        if session.activity != "running":
            self.released = time.time()
        if job.name in _ONWARD:
            self._last_move = job.name
        try:
            session.catch_up()
            after = session.history.newest() if session.history else 0
            if job.work is None:
                return CommandOutcome(job.line, *commands.execute(session, job.line), after)
            return CommandOutcome(job.line, True, job.work(session) or Answer(), after)
        except Exception as error:
            return CommandOutcome(job.line, False, Answer(trouble_text(error)))


def command_name(line: str) -> str:
    """Empty if the line is no command."""
    try:
        return commands.parse(line)[0].name
    except Refused:
        return ""
