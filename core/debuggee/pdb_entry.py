"""Enter pdb at the first line of a node's function."""

from __future__ import annotations

import asyncio
import contextlib
import pdb
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any

from graphdbg.core.debuggee.graph_call import GraphCall
from graphdbg.core.debuggee.host import Host
from graphdbg.core.events import Task
from graphdbg.core.topology import Code


def arm(host: Host, key: str, code: Code) -> None:
    """The next time the task starts, stop in its function, on whichever thread that runs."""
    plain, waiting = host.prepare, [True]

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if not waiting:
            sys.settrace(None)
        elif (frame.f_code.co_filename, frame.f_code.co_firstlineno) == (code.file, code.line):
            waiting.clear()
            threading.settrace(None)
            pdb.Pdb(nosigint=True, readrc=False).set_trace(frame)
            return frame.f_trace
        return None

    def prepare(frame: GraphCall, task: Task) -> None:
        if task.key == key:
            host.prepare = plain
            threading.settrace(trace)
            sys.settrace(trace)
            # An async graph runs a sync node in its executor, whose idle threads are untraced.
            with contextlib.suppress(RuntimeError):
                asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())

    host.prepare = prepare
