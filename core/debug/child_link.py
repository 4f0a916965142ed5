"""Start the program's process, and talk to it over a pipe."""

from __future__ import annotations

import contextlib
import multiprocessing.connection
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from typing import Any

from graphdbg.core.errors import ProcessGone
from graphdbg.core.protocol import (
    Launch,
    Leave,
    Message,
    Notice,
    Notify,
    ProcessLost,
    Request,
    Response,
    Signal,
    decode,
    encode,
    proxy,
)

_LEAVING_SECONDS = 4
_LAST_WORDS = 2000


class ChildLink:
    """A program in a child process, reached through a pipe.

    The child leads its own process group: Ctrl-C misses it, and what it starts ends with it.
    """

    def __init__(self, launch: Launch, notify: Notify) -> None:
        self._notify = notify
        self._pipe, theirs = multiprocessing.connection.Pipe()
        watched, self._lifeline = os.pipe()
        writers, self._spools = zip(_spool(), _spool(), strict=True)
        passed = theirs.fileno(), watched, *self._spools
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-c",
                "from graphdbg.core.debuggee.main import main; main()",
                *map(str, passed),
            ],
            stdin=subprocess.DEVNULL if launch.console else None,
            stdout=writers[0],
            stderr=writers[1],
            pass_fds=passed,
            start_new_session=True,
        )
        theirs.close()
        for descriptor in (watched, *writers):
            os.close(descriptor)
        self.debuggee = proxy(self._request)
        self._replies: queue.SimpleQueue[Response | None] = queue.SimpleQueue()
        self._sending, self._asking = threading.Lock(), threading.Lock()
        self._closing = self._gone = False
        self._send(launch)
        self._listener = threading.Thread(target=self._listen, name="graphdbg-link", daemon=True)
        self._listener.start()

    def _request(self, request: Request) -> Any:
        with self._asking:
            self._send(request)
            response = None if self._gone else self._replies.get()
        if response is None:
            raise ProcessGone("The program's process ended before it could answer.")
        if response.refusal:
            raise response.refusal
        return response.value

    def signal(self, signal: Signal) -> None:
        self._send(signal)

    def close(self, *, at_once: bool = False) -> None:
        self._closing = True
        if not at_once:
            self._send(Leave())
            self._listener.join(_LEAVING_SECONDS)
        if not self._gone:
            self._kill()
        if threading.current_thread() is not self._listener:
            self._listener.join()

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _send(self, message: Message) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._pipe.send_bytes(encode(message))

    def _listen(self) -> None:
        # Whatever breaks the conversation, the session must hear that it has ended.
        with contextlib.suppress(Exception):
            # A process that the program forked holds the pipe open after the program has died.
            while (ready := self._pipe.poll(0.25)) or self._process.poll() is None:
                message = decode(self._pipe.recv_bytes()) if ready else None
                if isinstance(message, Response):
                    self._replies.put(message)
                elif isinstance(message, Notice):
                    self._notify(self, message)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_LEAVING_SECONDS)
        self._kill()
        status, self._gone = self._process.wait(), True
        last_words = os.read(self._spools[1], 2**20).decode(errors="replace")[:_LAST_WORDS]
        with self._sending:
            self._pipe.close()
        for descriptor in (self._lifeline, *self._spools):
            os.close(descriptor)
        if not self._closing:
            self._notify(self, ProcessLost(f"{_cause(status)}\n{_own_lines(last_words)}".strip()))
        self._replies.put(None)


def _spool() -> tuple[int, int]:
    """A nameless file, open for appending and, separately, for reading."""
    with tempfile.NamedTemporaryFile(prefix="graphdbg-") as file:
        return os.open(file.name, os.O_WRONLY | os.O_APPEND), os.open(file.name, os.O_RDONLY)


def _cause(status: int) -> str:
    if status >= 0:
        return f"The program's process exited with status {status}."
    name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
    return f"The program's process was killed by {name} ({signal.strsignal(-status)})."


def _own_lines(dump: str) -> str:
    """A crash dump lists frames innermost first; those past the node's own are machinery."""
    lines = [
        line
        for line in dump.splitlines()
        if line.strip() and not line.startswith("Extension modules")
    ]
    inner = [n for n, line in enumerate(lines) if "/langgraph/" in line or "/core/runtime/" in line]
    return "\n".join(lines[: inner[0] if inner else None])
