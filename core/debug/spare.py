"""A spare process for the program, which has imported its libraries and waits for a `reload`."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import threading

from graphdbg.core.debug.child_link import ChildLink
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import (
    ImportStep,
    Launch,
    Notice,
    Notify,
    ProcessLost,
    ProgramLink,
    ReplayChoices,
    SpareUnfit,
)

_DELAY_SECONDS = 0.5
"""The program's first steps get the processor, and a short session starts no spare."""


class Spare:
    """Keeps at most one such process. `debuggee.loading.prelude` is its other half."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None
        self._link: ChildLink | None = None
        self._wanted: tuple[Launch, tuple[ImportStep, ...]] | None = None
        self._made_for: object = None
        self._relay = _Relay()

    def prepare(self, launch: Launch, steps: tuple[ImportStep, ...]) -> None:
        """Start one soon, for a program that has just been loaded by these steps."""
        self.close()
        self._wanted = launch, steps
        self.renew()

    def renew(self) -> None:
        """Start another like the last, if that has been taken."""
        with self._lock:
            if self._wanted and not (self._timer or self._link):
                self._timer = threading.Timer(_DELAY_SECONDS, self._start, self._wanted)
                self._timer.daemon = True
                self._timer.start()

    def take(self, launch: Launch, notify: Notify) -> ChildLink | None:
        """Have it load the program, unless it was made for another launch or has given up."""
        if not (link := self._release()):
            return None
        if self._made_for != _conditions(launch) or not self._relay.connect(notify):
            link.close(at_once=True)
            return None
        link.wake(launch)
        return link

    def close(self) -> None:
        self._wanted = None
        if link := self._release():
            link.close(at_once=True)

    def _release(self) -> ChildLink | None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            link, self._link, self._timer = self._link, None, None
        return link

    def _start(self, launch: Launch, steps: tuple[ImportStep, ...]) -> None:
        launch = dataclasses.replace(launch, graph_only=True, continues=True)
        with self._lock, contextlib.suppress(Refused, OSError):
            if self._timer is threading.current_thread():
                self._relay, self._made_for = _Relay(), _conditions(launch)
                launch = dataclasses.replace(launch, imports_ahead=steps)
                self._link = ChildLink(launch, self._relay.notify)


class _Relay:
    """Passes on a spare's notices once it is taken."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listener: Notify | None = None
        self._has_ended = False

    def connect(self, listener: Notify) -> bool:
        """Returns False if it is too late."""
        with self._lock:
            self._listener = None if self._has_ended else listener
            return not self._has_ended

    def notify(self, link: ProgramLink, notice: Notice) -> None:
        with self._lock:
            self._has_ended |= isinstance(notice, SpareUnfit | ProcessLost)
            listener = self._listener
        if listener:
            listener(link, notice)


def _conditions(launch: Launch) -> object:
    """All that a process is started with, but for what a spare can be told when it is woken."""
    fixed = dataclasses.replace(
        launch, carried=(), through_script=False, script=None, test="", replay=ReplayChoices()
    )
    return fixed, dict(os.environ), os.getcwd()
