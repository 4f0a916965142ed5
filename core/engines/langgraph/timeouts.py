"""Stand-ins for the time functions that LangGraph's timeouts use.

Inside a debugged call they read that call's clock, and anywhere else real time.
"""

from __future__ import annotations

import concurrent.futures
from contextvars import ContextVar
from typing import Any

from graphdbg.core.clock import REAL_TIME, Clock

CLOCK: ContextVar[Clock] = ContextVar("graphdbg_clock", default=REAL_TIME)
"""That of the graph call whose code is running, and of the tasks that it starts."""


def monotonic() -> float:
    return CLOCK.get().now()


def wait(futures: Any, timeout: float | None = None, **kwargs: Any) -> Any:
    deadline = monotonic() + (timeout or 0)
    while True:
        result = concurrent.futures.wait(futures, timeout, **kwargs)
        left = deadline - monotonic()
        if result.done or timeout is None or left <= 0:
            return result
        # The floor keeps a long stop just before the deadline from spinning.
        timeout = max(left, 0.005)
