"""Keep asyncio's timers from firing because the debugger was stopped."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from graphdbg.core.tap import CLOCK

T = TypeVar("T")


def follow_clock() -> Callable[[], None]:
    """Make asyncio's event loops tell the time by `CLOCK`. Returns a function that undoes it."""
    loops: Any = asyncio.BaseEventLoop
    before = loops.time
    loops.time = staticmethod(CLOCK.now)
    return lambda: setattr(loops, "time", staticmethod(before) if before == CLOCK.now else before)


class _RealTimeLoop(asyncio.SelectorEventLoop):
    def time(self) -> float:
        return time.monotonic()


def run_in_real_time(coroutine: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, for work done during a stop, when other loops' timers stand still."""
    with asyncio.Runner(loop_factory=_RealTimeLoop) as runner:
        return runner.run(coroutine)
