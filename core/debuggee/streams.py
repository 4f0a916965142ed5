"""The program's standard streams, inside its own process."""

from __future__ import annotations

import codecs
import io
import os
import queue
import sys
from collections.abc import Callable
from typing import Any, Literal

Stream = Literal["stdout", "stderr"]
_DESCRIPTORS: dict[Stream, int] = {"stdout": 1, "stderr": 2}
_MOST_AT_ONCE = 2**22


class Output(io.RawIOBase):
    """Hands on what Python code writes at once, in the writer's own context."""

    def __init__(self, stream: Stream, say: Callable[[Stream, str], None]) -> None:
        self.name = f"<{stream}>"
        self._stream, self._say, self._process = stream, say, os.getpid()
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return _DESCRIPTORS[self._stream]

    def write(self, data: Any) -> int:
        data = bytes(data)
        if os.getpid() != self._process:
            return os.write(self.fileno(), data)
        self._say(self._stream, self._decode(data))
        return len(data)


def capture_output(say: Callable[[Stream, str], None]) -> None:
    for stream in _DESCRIPTORS:
        raw: Any = Output(stream, say)
        text = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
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
    """Standard input that says when it is being read. `lines` supplies it, or else descriptor 0."""

    name = "<stdin>"

    def __init__(self, reading: Callable[[], bool], lines: queue.SimpleQueue[bytes] | None) -> None:
        self._reading, self._lines, self._left = reading, lines, b""

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: Any) -> int:
        if not self._left and self._reading():
            self._left = self._lines.get() if self._lines else os.read(0, len(buffer))
        data, self._left = self._left[: len(buffer)], self._left[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)


def capture_input(reading: Callable[[], bool], lines: queue.SimpleQueue[bytes] | None) -> None:
    """`reading` is called before each read, and returns False to have it meet the end of file."""
    sys.stdin = io.TextIOWrapper(io.BufferedReader(Input(reading, lines)), "utf-8", "replace")
