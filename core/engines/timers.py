"""Keep asyncio's timers from firing because the debugger was stopped."""

from __future__ import annotations

import sys
from typing import Any

from graphdbg.core.tap import CLOCK


def running_loop() -> Any:
    module = sys.modules.get("asyncio")
    return module._get_running_loop() if module else None


def follow_clock() -> None:
    """Have this thread's event loop stand still during stops, so that no timer fires for one."""
    loop = running_loop()
    if "time" not in getattr(loop, "__dict__", ("time",)):
        offset = loop.time() - CLOCK.now()
        loop.time = lambda: CLOCK.now() + offset
