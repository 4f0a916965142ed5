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
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import NoReturn, cast

from graphdbg.core.debuggee import streams
from graphdbg.core.debuggee.call_recorder import CallRecorder, source_of
from graphdbg.core.debuggee.event_log import EventLog, OutputSource
from graphdbg.core.debuggee.graph_call import debugged_task
from graphdbg.core.debuggee.host import Host
from graphdbg.core.debuggee.loading.startup import Startup
from graphdbg.core.debuggee.runner import UNWATCHED
from graphdbg.core.debuggee.server import Server
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import (
    Choose,
    InputLine,
    Launch,
    Leave,
    Message,
    Pause,
    ProcessLost,
    Request,
    Response,
    WantsLine,
    decode,
    encode,
)
from graphdbg.core.tap import Restart

_LEAVING_SECONDS = 3
"""How long a finished program gets for its `atexit` functions once the debugger has gone."""


class ChildProcess:
    """A process that exists to be debugged: it stops if it cannot record, and ends when left."""

    def __init__(self, pipe: Connection, spools: list[streams.Spool]) -> None:
        self._pipe, self._spools = pipe, spools
        self._sending = threading.Lock()
        self._process = os.getpid()
        launch = cast(Launch, decode(pipe.recv_bytes()))
        log = EventLog(
            launch.recording,
            self._send,
            self._stop_unrecorded,
            continues=launch.continues,
            raw_output=self._read_spools,
        )
        self._host = Host(launch, self._send, log)
        self._startup = Startup(self._host)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._requests: queue.SimpleQueue[Request] = queue.SimpleQueue()

    def run(self) -> None:
        log = self._host.log
        streams.capture_output(lambda stream, text: log.say(source_of(stream), text))
        streams.capture_input(self._reading, self._lines if self._host.launch.console else None)
        log.flush_regularly()
        for work in self._listen, self._answer:
            threading.Thread(target=work, name=f"graphdbg{work.__name__}", daemon=True).start()
        self._startup.run()
        log.close()

    def _reading(self) -> bool:
        if not self._startup.may_read():
            return False
        with contextlib.suppress(Restart):
            self._host.log.flush()
        if self._host.launch.console:
            self._send(WantsLine(in_run=bool(self._host.script.calls or debugged_task())))
        return True

    def _stop_unrecorded(self, error: Exception) -> NoReturn:
        """A run that cannot be recorded must not go on spending."""
        self._send(ProcessLost(str(error)))
        raise Restart(None) from None

    def _read_spools(self) -> Iterator[tuple[OutputSource, str]]:
        for spool in self._spools:
            if text := spool.read():
                yield source_of(spool.stream, author=self._only_task()), text

    def _only_task(self) -> tuple[CallRecorder, int] | None:
        """A descriptor does not say who wrote to it, but often only one task could have."""
        running = [(call.recorder, task) for call in self._host.open_calls for task in call.running]
        alone = running and len(running) == len(running[-1][0].place.path) + 1
        return running[-1] if alone else None

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while not isinstance(message := decode(self._pipe.recv_bytes()), Leave):
                match message:
                    case Pause():
                        self._host.pause()
                    case InputLine(data):
                        self._lines.put(data)
                    case Choose(name):
                        self._startup.choices.put(name)
                    case Request():
                        self._requests.put(message)
        self._host.runner.stop()
        if self._host.runner.serving and not self._host.open_calls:
            time.sleep(_LEAVING_SECONDS)
        os.killpg(0, signal.SIGKILL)

    def _answer(self) -> None:
        UNWATCHED.set(True)
        server = Server(self._host, self._startup.engines)
        while True:
            try:
                self._send(Response(server.handle(self._requests.get())))
            except Refused as refusal:
                self._send(Response(refusal=refusal))
            except BaseException:
                bug = Refused(f"graphdbg failed to do that.\n{traceback.format_exc()}")
                self._send(Response(refusal=bug))

    def _send(self, message: Message) -> None:
        # A process that the program forked shares the pipe, and must keep quiet.
        if os.getpid() == self._process:
            with self._sending, contextlib.suppress(OSError):
                self._pipe.send_bytes(encode(message))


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
    ChildProcess(Connection(pipe), spools).run()
