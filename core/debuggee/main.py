"""The program's process: its pipe to the terminal's, its standard streams and its end."""

from __future__ import annotations

import contextlib
import faulthandler
import io
import os
import queue
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NoReturn

from graphdbg.core import system
from graphdbg.core.calls.code_facts import note_program_start
from graphdbg.core.debuggee import streams
from graphdbg.core.debuggee.call_recorder import CallRecorder, source_of
from graphdbg.core.debuggee.event_log import EventLog, OutputSource
from graphdbg.core.debuggee.graph_call import debugged_task
from graphdbg.core.debuggee.host import Host
from graphdbg.core.debuggee.loading.startup import Startup
from graphdbg.core.debuggee.runner import UNWATCHED
from graphdbg.core.debuggee.server import Server
from graphdbg.core.errors import Refused
from graphdbg.core.pipe import Pipe
from graphdbg.core.protocol import (
    Choose,
    InputKind,
    InputLine,
    Launch,
    Leave,
    Message,
    Pause,
    ProcessLost,
    Request,
    Response,
    WantsLine,
)
from graphdbg.core.tap import Restart

if TYPE_CHECKING:
    from graphdbg.core.debuggee.key_prompts import KeyPrompts

_LEAVING_SECONDS = 3
"""How long the program gets to unwind, and for its `atexit` functions, once the user has left."""
_PRINTING_SECONDS = 0.12
"""How long `graphdbg run` takes to print what has been recorded."""
_SHOWN_ABOVE_PROMPT = 3000


class ChildProcess:
    """A process that exists to be debugged: it stops if it cannot record, and ends when left."""

    def __init__(self, pipe: Pipe, spools: list[streams.Spool], prompts: KeyPrompts | None) -> None:
        self._pipe, self._spools, self._prompts = pipe, spools, prompts
        self._unseen = ""
        """The end of what was printed since the last prompt, to show above the next."""
        self._process = os.getpid()
        launch: Launch = pipe.receive()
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
        streams.capture_output(self._say, self._prompts)
        streams.capture_input(lambda: self._startup.read_input(self._read_line), self._prompts)
        streams.capture_passwords(self._read_secret if self._host.launch.console else None)
        if self._prompts:
            self._prompts.watch(self._open_prompt, self._keep_keys)
        log.flush_regularly()
        for work in self._listen, self._answer:
            threading.Thread(target=work, name=f"graphdbg{work.__name__}", daemon=True).start()
        self._startup.run()
        log.close()

    def _say(self, stream: streams.Stream, text: str) -> None:
        if self._prompts:
            self._unseen = (self._unseen + text)[-_SHOWN_ABOVE_PROMPT:]
        self._host.log.say(source_of(stream), text)

    def _read_line(self) -> bytes:
        if self._host.launch.console:
            return self._ask("line")
        self._flush()
        return os.read(0, io.DEFAULT_BUFFER_SIZE)

    def _read_secret(self) -> bytes:
        return self._startup.read_input(lambda: self._ask("secret"))

    def _open_prompt(self) -> bytes | None:
        """For `reload` to repeat, a prompt counts as two reads: its opening and its keys."""
        is_new = False

        def show() -> bytes:
            nonlocal is_new
            is_new = True
            self._show_prompt()
            return b"\n"

        if not self._startup.read_input(show):
            raise EOFError("The program asks at the terminal before it has made its graph.")
        self._unseen = ""
        return None if is_new else self._startup.read_input(bytes)

    def _keep_keys(self, keys: bytes) -> None:
        self._startup.read_input(lambda: keys)

    def _show_prompt(self) -> None:
        assert self._prompts
        if self._host.launch.console:
            self._ask("keys")
            self._prompts.show(self._unseen)
        elif self._unseen:
            self._flush()
            time.sleep(_PRINTING_SECONDS)

    def _ask(self, kind: InputKind) -> bytes:
        self._flush()
        self._send(WantsLine(bool(self._host.script.calls or debugged_task()), kind))
        return self._lines.get()

    def _flush(self) -> None:
        with contextlib.suppress(Restart):
            self._host.log.flush()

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
            while not isinstance(message := self._pipe.receive(), Leave):
                match message:
                    case Pause():
                        self._host.pause()
                    case InputLine(data):
                        self._lines.put(data)
                    case Choose(name):
                        self._startup.choices.put(name)
                    case Launch():
                        note_program_start()
                        self._startup.launches.put(message)
                    case Request():
                        self._requests.put(message)
        threading.Thread(target=self._startup.quit, name="graphdbg-quit", daemon=True).start()
        time.sleep(_LEAVING_SECONDS)
        system.kill_self()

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
            self._pipe.send(message)


def main(descriptors: Sequence[str]) -> None:
    reading, writing, lifeline, stdout, stderr, *terminal = map(system.take_descriptor, descriptors)
    system.end_with_parent(lifeline)
    system.close_in_forks(writing)
    faulthandler.enable(2, all_threads=False)
    spools = [streams.Spool("stdout", stdout), streams.Spool("stderr", stderr)]
    prompts = None
    if terminal:
        from graphdbg.core.debuggee.key_prompts import KeyPrompts

        prompts = KeyPrompts(*terminal)
    ChildProcess(Pipe(reading, writing), spools, prompts).run()
