"""The session's way to a program: in a child process, or in this one."""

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
from collections.abc import Callable
from typing import Any, Protocol

from graphdbg.core.debug.errors import Gone, Refused
from graphdbg.core.debug.messages import Broken, Launch, Notice

_LEAVING_SECONDS = 4
_LAST_WORDS = 2000


class Link(Protocol):
    def request(self, name: str, *arguments: Any) -> Any:
        """Call a method of `Requests`, or raise `Refused`."""

    def tell(self, *message: Any) -> None:
        """Send `pause`, `line` or `choose`, which need no answer."""

    def close(self, *, at_once: bool = False) -> None: ...


Connect = Callable[[Launch, Callable[[Link, Notice], None]], Link]


class ChildLink:
    """The child leads its own process group: Ctrl-C misses it, and what it starts ends with it."""

    def __init__(self, launch: Launch, notify: Callable[[Link, Notice], None]) -> None:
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
                "from graphdbg.core.debug.program.child import main; main()",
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
        self._replies: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._sending, self._asking = threading.Lock(), threading.Lock()
        self._closing = self._gone = False
        self._send(launch)
        self._listener = threading.Thread(target=self._listen, name="graphdbg-link", daemon=True)
        self._listener.start()

    def request(self, name: str, *arguments: Any) -> Any:
        with self._asking:
            self._send((name, *arguments))
            verdict, result = ("gone", None) if self._gone else self._replies.get()
        if verdict == "result":
            return result
        if verdict == "gone":
            raise Gone("The program's process ended before it could answer.")
        raise Refused(result)

    def tell(self, *message: Any) -> None:
        self._send(message)

    def close(self, *, at_once: bool = False) -> None:
        self._closing = True
        if not at_once:
            self._send(None)
            self._listener.join(_LEAVING_SECONDS)
        if not self._gone:
            self._kill()
        if threading.current_thread() is not self._listener:
            self._listener.join()

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _send(self, message: object) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._pipe.send(message)

    def _listen(self) -> None:
        # Whatever breaks the conversation, the session must hear that it has ended.
        with contextlib.suppress(Exception):
            # A process that the program forked holds the pipe open after the program has died.
            while (ready := self._pipe.poll(0.25)) or self._process.poll() is None:
                message = self._pipe.recv() if ready else None
                if type(message) is tuple:
                    self._replies.put(message)
                elif message is not None:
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
            self._notify(self, Broken(f"{_cause(status)}\n{_own_lines(last_words)}".strip()))
        self._replies.put(("gone", None))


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
