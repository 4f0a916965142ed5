"""A safe look at where the other threads are."""

import gc
import operator
import sys
from types import FrameType
from typing import Any


def top_frames() -> dict[int, FrameType]:
    """By thread. On Python 3.11, a collection inside `_current_frames` can deadlock the process."""
    if not gc.isenabled():
        return sys._current_frames()
    # As one call in C, so that no other thread finds the collector off.
    steps: Any = gc.disable, sys._current_frames, gc.enable
    frames: dict[int, FrameType] = list(map(operator.call, steps))[1]
    return frames
