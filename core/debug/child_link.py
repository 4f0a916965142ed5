"""Start the program's process, and talk to it over a pipe."""

from __future__ import annotations

import contextlib
import os
import queue
import re
import signal
import subprocess
import tempfile
import threading
from typing import TYPE_CHECKING, Any

from graphdbg.core import system
from graphdbg.core.debug.interpreter import find_interpreter
from graphdbg.core.errors import LoadError, ProcessGone, Refused
from graphdbg.core.pipe import Pipe
from graphdbg.core.protocol import (
    Launch,
    Leave,
    Notice,
    Notify,
    ProcessLost,
    Request,
    Response,
    Signal,
    proxy,
)

if TYPE_CHECKING:
    from graphdbg.core.debug.terminal import ProgramTerminal

_LEAVING_SECONDS = 4
_LAST_WORDS = 2000
_MACHINERY = re.compile(r"[/\\](langgraph|core[/\\]runtime)[/\\]")


class ChildLink:
    """A program in a child process, reached through a pipe.

    Ctrl-C misses the child, and what the child starts ends with it.
    """

    def __init__(self, launch: Launch, notify: Notify) -> None:
        try:
            interpreter = find_interpreter(launch.python, launch.target)
        except LoadError as error:
            raise Refused(str(error)) from None
        self._notify = notify
        self.terminal = _terminal(behind_screen=launch.console)
        (their_reading, writing), (reading, their_writing) = os.pipe(), os.pipe()
        self._pipe = Pipe(reading, writing)
        watched, self._lifeline = os.pipe()
        writers, self._spools = zip(_spool(), _spool(), strict=True)
        theirs = their_reading, their_writing, watched
        self._process = system.start_child(
            interpreter.command(),
            [*theirs, *self._spools, *([self.terminal.descriptor] if self.terminal else [])],
            cwd=launch.folder,
            env=interpreter.variables() | launch.variables,
            stdin=subprocess.DEVNULL if launch.console else None,
            stdout=writers[0],
            stderr=writers[1],
        )
        for descriptor in (*theirs, *writers):
            os.close(descriptor)
        self.debuggee = proxy(self._request)
        self._replies: queue.SimpleQueue[Response | None] = queue.SimpleQueue()
        self._asking = threading.Lock()
        self._closing = self._gone = False
        if launch.imports_ahead is None:
            self.wake(launch)
        else:
            self._pipe.send(launch)
        self._listener = threading.Thread(target=self._listen, name="graphdbg-link", daemon=True)
        self._listener.start()

    def wake(self, launch: Launch) -> None:
        """Have the process load the program."""
        if self.terminal:
            self.terminal.remember_modes()
        self._pipe.send(launch)

    def _request(self, request: Request) -> Any:
        with self._asking:
            self._pipe.send(request)
            response = None if self._gone else self._replies.get()
        if response is None:
            raise ProcessGone("The program's process ended before it could answer.")
        if response.refusal:
            raise response.refusal
        return response.value

    def signal(self, signal: Signal) -> None:
        self._pipe.send(signal)

    def close(self, *, at_once: bool = False) -> None:
        self._closing = True
        if not at_once:
            self._pipe.send(Leave())
            self._listener.join(_LEAVING_SECONDS)
        if not self._gone:
            system.kill_child(self._process)
        if threading.current_thread() is not self._listener:
            self._listener.join()

    def _listen(self) -> None:
        # Whatever breaks the conversation, the session must hear that it has ended.
        with contextlib.suppress(Exception):
            while True:
                message = self._pipe.receive()
                if isinstance(message, Response):
                    self._replies.put(message)
                elif isinstance(message, Notice):
                    self._notify(self, message)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_LEAVING_SECONDS)
        system.kill_child(self._process)
        status, self._gone = self._process.wait(), True
        last_words = os.read(self._spools[1], 2**20).decode(errors="replace")[:_LAST_WORDS]
        self._pipe.close()
        if self.terminal:
            self.terminal.close()
        for descriptor in (self._lifeline, *self._spools):
            os.close(descriptor)
        if not self._closing:
            self._notify(self, ProcessLost(f"{_cause(status)}\n{_own_lines(last_words)}".strip()))
        self._replies.put(None)


def _spool() -> tuple[int, int]:
    """A nameless file, open for appending and, separately, for reading."""
    with tempfile.NamedTemporaryFile(prefix="graphdbg-") as file:
        writer = os.open(file.name, os.O_WRONLY | os.O_APPEND | system.REOPEN_TEMPORARY)
        return writer, os.open(file.name, os.O_RDONLY | system.REOPEN_TEMPORARY)


def _terminal(behind_screen: bool) -> ProgramTerminal | None:
    """The program has a terminal if the debugger has."""
    if system.WINDOWS or not os.isatty(0):
        return None
    from graphdbg.core.debug.terminal import ProgramTerminal

    try:
        return ProgramTerminal(behind_screen)
    except OSError:  # It is another user's, as after `su`.
        return None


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
    inner = [n for n, line in enumerate(lines) if _MACHINERY.search(line)]
    return "\n".join(lines[: inner[0] if inner else None])
