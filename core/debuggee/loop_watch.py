"""Notices a task that blocks its event loop, by looking at the loop's thread from another one.

Nothing is patched or scheduled, so it works on any loop and leaves the program's timing alone.
"""

from __future__ import annotations

import _thread
import linecache
import os
import sys
import threading
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from types import FrameType

from graphdbg.core.clock import Clock
from graphdbg.core.debuggee.stacks import top_frames
from graphdbg.core.events import Line
from graphdbg.core.source import is_library
from graphdbg.core.topology import Code, Node

_EVERY, _LONG = 0.05, 0.45
_IS_COROUTINE = 0x80 | 0x200


@dataclass(eq=False)
class WatchedTask:
    """A task that started on an event loop."""

    thread: int
    functions: Sequence[Code]
    """Its node's and its tools', by which it is known on the stack."""
    clock: Clock
    blocked: tuple[float, Line] | None = None
    """The longest time for which it held the loop, and where."""


@dataclass
class _Stay:
    """Where a thread has been since some time."""

    place: tuple[object, ...]
    since: float


class LoopWatch:
    """Its thread runs only while there are tasks to watch, and for a moment after."""

    def __init__(self) -> None:
        self._tasks: dict[WatchedTask, None] = {}
        self._runs_in = 0
        """The process that has its thread, if one has. A forked process inherits no thread."""

    def watch(self, node: Node | None, clock: Clock) -> WatchedTask | None:
        """Called as a task starts. None if no event loop is running here."""
        asyncio = sys.modules.get("asyncio")
        if asyncio is None or asyncio._get_running_loop() is None:
            return None
        codes = [node.code, *node.tools] if node else []
        functions = [code for code in codes if code and not is_library(code.file)]
        task = WatchedTask(threading.get_ident(), functions, clock)
        self._tasks[task] = None
        if self._runs_in != os.getpid():
            # Unknown to `threading`, since a program may count or join all its threads.
            self._runs_in = os.getpid()
            _thread.start_new_thread(self._look, ())
        return task

    def forget(self, task: WatchedTask) -> None:
        self._tasks.pop(task, None)

    def _look(self) -> None:
        stays: dict[int, _Stay] = {}
        idle, never = 0, threading.Event()
        # Programs replace `time.sleep` in their tests.
        while idle < 100 and not never.wait(_EVERY):
            tasks = list(self._tasks)
            idle = 0 if tasks else idle + 1
            stays = {
                thread: stay
                for thread in {task.thread for task in tasks}
                if (stay := _sample(thread, tasks, stays.get(thread)))
            }
        self._runs_in = 0


def _sample(thread: int, tasks: list[WatchedTask], last: _Stay | None) -> _Stay | None:
    top = top_frames().get(thread)
    frames = [frame for frame, _ in traceback.walk_stack(top)] if top else []
    own = [frame for frame in frames if not is_library(frame.f_code.co_filename)]
    coroutine = next((frame for frame in own if frame.f_code.co_flags & _IS_COROUTINE), None)
    # An import is slow only once.
    if coroutine is None or any("importlib" in frame.f_code.co_filename for frame in frames):
        return None
    if (task := _owner([task for task in tasks if task.thread == thread], own)) is None:
        return None
    # In a library, only a wait counts: on a busy machine any work there can take long.
    wait = None if frames[0] is own[0] else (id(frames[0]), frames[0].f_lasti)
    place, now = (task, id(coroutine), coroutine.f_lasti, wait), task.clock.now()
    if last is None or last.place != place:
        return _Stay(place, now)
    if (seconds := now - last.since) >= max(_LONG, task.blocked[0] if task.blocked else 0):
        file, number = own[0].f_code.co_filename, own[0].f_lineno
        text = linecache.getline(file, number).strip()[:300]
        task.blocked = round(seconds + _EVERY, 1), Line(file, number, own[0].f_code.co_name, text)
    return last


def _owner(tasks: list[WatchedTask], frames: list[FrameType]) -> WatchedTask | None:
    """The task whose function is on the stack, or else the latest that has no known function."""
    on_stack = {(frame.f_code.co_filename, frame.f_code.co_firstlineno) for frame in frames}
    known = [task for task in tasks if any((f.file, f.line) in on_stack for f in task.functions)]
    return next(reversed(known or [task for task in tasks if not task.functions]), None)


LOOP_WATCH = LoopWatch()
