"""Stand-ins for the time functions that LangGraph's timeouts use.

Inside a debugged call they read that call's clock, and anywhere else real time.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from graphdbg.core.clock import REAL_TIME, Clock

_CLOCK: ContextVar[Clock] = ContextVar("graphdbg_clock", default=REAL_TIME)


@contextlib.contextmanager
def read_on(clock: Clock) -> Iterator[None]:
    """Use `clock` for the code inside, and for the tasks that it starts."""
    token = _CLOCK.set(clock)
    try:
        yield
    finally:
        # A coroutine that is dropped half way is closed in whatever context collects it.
        with contextlib.suppress(ValueError):
            _CLOCK.reset(token)


def monotonic() -> float:
    return _CLOCK.get().now()


def wait(futures: Any, timeout: float | None = None, **kwargs: Any) -> Any:
    deadline = monotonic() + (timeout or 0)
    while True:
        result = concurrent.futures.wait(futures, timeout, **kwargs)
        left = deadline - monotonic()
        if result.done or timeout is None or left <= 0:
            return result
        # The floor keeps a long stop just before the deadline from spinning.
        timeout = max(left, 0.005)
