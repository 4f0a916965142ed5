"""The program's process: its pipe to the terminal's, its standard streams and its end."""

from __future__ import annotations

import contextlib
import faulthandler
import fcntl
import os
import queue
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

from graphdbg.core.debug.errors import Refused
from graphdbg.core.debug.loading.startup import Startup
from graphdbg.core.debug.messages import WantsLine
from graphdbg.core.debug.program import streams
from graphdbg.core.debug.program.frame import CURRENT, Frame, source_of
from graphdbg.core.debug.program.host import Host
from graphdbg.core.debug.program.requests import Requests
from graphdbg.core.debug.program.runner import UNWATCHED
from graphdbg.core.engines.interface import EngineError
from graphdbg.core.tap import Restart

_LEAVING_SECONDS = 3
"""How long a finished program gets for its `atexit` functions once the debugger has gone."""


class Child:
    def __init__(self, pipe: Connection, spools: list[streams.Spool]) -> None:
        self._pipe, self._spools = pipe, spools
        self._sending = threading.Lock()
        self._process = os.getpid()
        self._host = Host(pipe.recv(), self._send)
        self._startup = Startup(self._host)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._requests: queue.SimpleQueue[tuple[Any, ...]] = queue.SimpleQueue()

    def run(self) -> None:
        journal = self._host.journal
        streams.capture_output(lambda stream, text: journal.say(source_of(stream), text))
        streams.capture_input(self._reading, self._lines if self._host.launch.console else None)
        journal.poll_output = self._poll_spools
        for work in self._listen, self._answer:
            threading.Thread(target=work, name=f"graphdbg{work.__name__}", daemon=True).start()
        self._startup.run()
        journal.close()

    def _reading(self) -> bool:
        if not self._startup.may_read():
            return False
        with contextlib.suppress(Restart):
            self._host.journal.flush()
        if self._host.launch.console:
            self._send(WantsLine(in_run=bool(self._host.script.frames or CURRENT.get())))
        return True

    def _poll_spools(self) -> None:
        for spool in self._spools:
            if text := spool.read():
                self._host.journal.say(source_of(spool.stream, current=self._only_task()), text)

    def _only_task(self) -> tuple[Frame, int] | None:
        """A descriptor does not say who wrote to it, but often only one task could have."""
        frames = [frame for lane in self._host.lanes for frame in list(lane.frames.values())]
        running = [(frame, task) for frame in frames for task in frame.running]
        alone = running and len(running) == len(running[-1][0].place.path) + 1
        return running[-1] if alone else None

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while message := self._pipe.recv():
                match message:
                    case ("pause",):
                        self._host.pause()
                    case ("line", data):
                        self._lines.put(data)
                    case ("choose", name):
                        self._startup.choices.put(name)
                    case _:
                        self._requests.put(message)
        self._host.runner.stop()
        if self._host.runner.serving and not any(lane.frames for lane in self._host.lanes):
            time.sleep(_LEAVING_SECONDS)
        os.killpg(0, signal.SIGKILL)

    def _answer(self) -> None:
        UNWATCHED.set(True)
        requests = Requests(self._host)
        while True:
            try:
                self._send(("result", requests.handle(*self._requests.get())))
            except (Refused, EngineError) as refusal:
                self._send(("refused", str(refusal)))
            except BaseException:
                self._send(("refused", f"graphdbg failed to do that.\n{traceback.format_exc()}"))

    def _send(self, message: object) -> None:
        # A process that the program forked shares the pipe, and must keep quiet.
        if os.getpid() == self._process:
            with self._sending, contextlib.suppress(OSError):
                self._pipe.send(message)


def _end_with_parent(lifeline: int) -> None:
    """On Linux, have the kernel end this process group when the debugger's end of a pipe closes.

    No Python code need run, so it works even while C code holds the GIL.
    """
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def main() -> None:
    pipe, lifeline, stdout, stderr = descriptors = [int(word) for word in sys.argv[1:]]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    _end_with_parent(lifeline)
    faulthandler.enable(2, all_threads=False)
    spools = [streams.Spool("stdout", stdout), streams.Spool("stderr", stderr)]
    Child(Connection(pipe), spools).run()
