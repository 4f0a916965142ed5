"""The program's standard streams, inside its own process."""

from __future__ import annotations

import codecs
import getpass
import io
import os
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TextIO

from graphdbg.core.values import scrubbing

if TYPE_CHECKING:
    from graphdbg.core.debuggee.key_prompts import KeyPrompts

Stream = Literal["stdout", "stderr"]
_DESCRIPTORS: dict[Stream, int] = {"stdout": 1, "stderr": 2}
_MOST_AT_ONCE = 2**22
_TERMINAL_MODES = re.compile(rb"(\x1b\[\?\d+[hl])+")
"""A prompt sets such things as the cursor's visibility just before it opens."""


class Output(io.RawIOBase):
    """Hands on what Python code writes at once, in the writer's own context."""

    def __init__(
        self, stream: Stream, say: Callable[[Stream, str], None], prompts: KeyPrompts | None
    ) -> None:
        self.name = f"<{stream}>"
        self._prompts = prompts
        self._stream, self._say, self._process = stream, say, os.getpid()
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return _DESCRIPTORS[self._stream]

    def isatty(self) -> bool:
        # prompt_toolkit asks once, before its first prompt. If others were told yes, they would
        # fill the recording with colours and progress bars.
        asker = str(sys._getframe(1).f_globals.get("__name__"))
        prompts = self._prompts
        return prompts is not None and (prompts.is_open or asker.startswith("prompt_toolkit."))

    def write(self, data: Any) -> int:
        data = bytes(data)
        if os.getpid() != self._process or (self._prompts and self._prompts.is_open):
            return os.write(self.fileno(), data)
        if not (self._prompts and _TERMINAL_MODES.fullmatch(data)):
            self._say(self._stream, self._decode(data))
        return len(data)


def capture_output(say: Callable[[Stream, str], None], prompts: KeyPrompts | None) -> None:
    for stream in _DESCRIPTORS:
        raw: Any = Output(stream, say, prompts)
        text = io.TextIOWrapper(raw, "utf-8", "backslashreplace", "\n", write_through=True)
        setattr(sys, stream, text)
        setattr(sys, f"__{stream}__", text)


class Spool:
    """Follows the file behind descriptor 1 or 2, where C code and subprocesses write.

    A file, since a pipe would block a writer that holds the GIL, and would die with the process.
    The position of `reader` is shared with the debugger, which reads the rest after a crash.
    """

    def __init__(self, stream: Stream, reader: int) -> None:
        self.stream: Stream = stream
        self._reader = reader
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def read(self) -> str:
        data = os.read(self._reader, 4096)
        return self._decode(data + os.read(self._reader, _MOST_AT_ONCE)) if data else ""


class Input(io.RawIOBase):
    """Standard input, whose next bytes come from `fetch` unless a prompt is reading keys."""

    name = "<stdin>"

    def __init__(self, fetch: Callable[[], bytes], prompts: KeyPrompts | None) -> None:
        self._fetch, self._prompts, self._left = fetch, prompts, b""

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._prompts.descriptor if self._prompts else 0

    def isatty(self) -> bool:
        return self._prompts is not None

    def readinto(self, buffer: Any) -> int:
        if not self._left:
            reads_keys = self._prompts and self._prompts.is_open
            self._left = os.read(self.fileno(), len(buffer)) if reads_keys else self._fetch()
        data, self._left = self._left[: len(buffer)], self._left[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)


def capture_input(fetch: Callable[[], bytes], prompts: KeyPrompts | None) -> None:
    text = io.TextIOWrapper(io.BufferedReader(Input(fetch, prompts)), "utf-8", "replace")
    vars(sys).update(stdin=text, __stdin__=text)


def capture_passwords(fetch: Callable[[], bytes] | None) -> None:
    """Keep what `getpass` returns out of the recording. `fetch` stands in for its terminal."""
    from_terminal = getpass.getpass

    def ask(prompt: str = "Password: ", stream: TextIO | None = None, **options: Any) -> str:
        if fetch is None:
            password = from_terminal(prompt, stream, **options)
        else:
            print(prompt, end="", file=stream, flush=True)
            line = fetch()
            print(file=stream)
            if not line:
                raise EOFError
            password = line.decode().removesuffix("\n")
        scrubbing.learn(password, lasting=True)
        return password

    getpass.getpass = ask
