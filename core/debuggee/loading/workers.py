"""Notice that a script starts worker processes, whose graph calls graphdbg cannot see."""

from __future__ import annotations

import multiprocessing.process
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any


def watch_workers(script: Path | None, before_start: Callable[[bool], None]) -> None:
    """`before_start` is told whether the worker is a fork, which keeps graphdbg's hooks."""
    process = multiprocessing.process.BaseProcess
    start, popen = process.start, subprocess.Popen.__init__

    def start_process(worker: Any) -> None:
        default = multiprocessing.get_start_method(allow_none=True)
        method = worker._start_method or default or multiprocessing.get_all_start_methods()[0]
        before_start(method == "fork")
        start(worker)

    def start_command(self: Any, args: Any = (), *more: Any, **options: Any) -> None:
        words = args if isinstance(args, list | tuple) else str(args).split()
        if script and any(os.path.basename(str(word)) == script.name for word in words):
            before_start(False)
        popen(self, args, *more, **options)

    process.start = start_process  # type: ignore[method-assign,assignment]
    subprocess.Popen.__init__ = start_command  # type: ignore[method-assign]
