"""The trace function that enters pdb at the first line of a node's function."""

from __future__ import annotations

import asyncio
import contextlib
import pdb
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any

from graphdbg.core.debuggee.host import Host
from graphdbg.core.topology import Code


def arm(host: Host, key: str, code: Code) -> None:
    """The next time the task starts, stop in its function, on whichever thread that runs."""
    waiting = [True]

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if not waiting:
            sys.settrace(None)
        elif (frame.f_code.co_filename, frame.f_code.co_firstlineno) == (code.file, code.line):
            waiting.clear()
            threading.settrace(None)
            pdb.Pdb(nosigint=True, readrc=False).set_trace(frame)
            return frame.f_trace
        return None

    def start_tracing() -> None:
        threading.settrace(trace)
        sys.settrace(trace)
        # An async graph runs a sync node in its executor, whose idle threads are untraced.
        with contextlib.suppress(RuntimeError):
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())

    host.at_next_start(key, start_tracing)
