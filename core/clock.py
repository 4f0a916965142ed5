"""The time that a graph call's timeouts are read on. It stands still while that call is stopped."""

from __future__ import annotations

import sys
import time
from typing import Any


class Clock:
    """Monotonic time, less the time for which it has been stopped."""

    def __init__(self) -> None:
        # One tuple, so that other threads never see half a change.
        self._state: tuple[float, float | None] = (0.0, None)

    def now(self) -> float:
        lost, stopped_at = self._state
        return (stopped_at or time.monotonic()) - lost

    def stop(self) -> None:
        lost, stopped_at = self._state
        self._state = (lost, stopped_at or time.monotonic())

    def start(self) -> None:
        self._state = (time.monotonic() - self.now(), None)

    def drive_running_loop(self) -> None:
        """Put this thread's event loop on this clock, so that no timer fires because of a stop."""
        loop = running_loop()
        if hasattr(loop, "__dict__") and getattr(loop.time, "clock", None) is not self:
            loop.time = _LoopTime(self, loop.time())


REAL_TIME = Clock()
"""The clock of every call that is not being debugged. Nothing stops it."""


class _LoopTime:
    """An event loop's `time` method, which goes on from `start` at the pace of a clock."""

    def __init__(self, clock: Clock, start: float) -> None:
        self.clock, self._offset = clock, start - clock.now()

    def __call__(self) -> float:
        return self.clock.now() + self._offset


def running_loop() -> Any:
    """This thread's event loop, or None. It does not import asyncio."""
    module = sys.modules.get("asyncio")
    return module._get_running_loop() if module else None


def use_asyncio_for_uvloop(uvloop: Any) -> None:
    """Make uvloop give asyncio's own event loop. Its timers are in C, where no clock reaches."""
    import asyncio

    # `new_event_loop`, and through it `run` and the policy, call the class by this name.
    uvloop.Loop = type("Loop", (asyncio.SelectorEventLoop,), {"__module__": "uvloop"})
