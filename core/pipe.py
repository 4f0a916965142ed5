"""The pipe between the debugger's process and the program's.

Pickle will do while both ends are ours: a parent, and the child that it started. The two may be
different versions of Python.
"""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import threading
from pathlib import Path
from typing import Any

_PICKLE_PROTOCOL = 5
_LENGTH_BYTES = 8
_MOST_AT_ONCE = 2**20


class Pipe:
    """One end of it. Any thread may send, and one receives."""

    def __init__(self, reading: int, writing: int) -> None:
        self._reading, self._writing = reading, writing
        self._sending = threading.Lock()
        self._is_closed = False

    def send(self, message: object) -> None:
        """A message for an end that has gone is dropped: `receive` tells of that."""
        packed = io.BytesIO()
        _Pickler(packed, _PICKLE_PROTOCOL).dump(message)
        left = memoryview(packed.tell().to_bytes(_LENGTH_BYTES) + packed.getvalue())
        with self._sending, contextlib.suppress(OSError):
            while left and not self._is_closed:
                left = left[os.write(self._writing, left) :]

    def receive(self) -> Any:
        """Raises `EOFError` once the other end has gone."""
        return pickle.loads(self._read(int.from_bytes(self._read(_LENGTH_BYTES))))

    def close(self) -> None:
        with self._sending:
            self._is_closed = True
            os.close(self._reading)
            os.close(self._writing)

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (more := os.read(self._reading, min(size - len(data), _MOST_AT_ONCE))):
                raise EOFError
            data += more
        return data


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        # Python 3.13 names a module for the class that the others lack.
        return (_path, (str(value),)) if isinstance(value, Path) else NotImplemented


def _path(text: str) -> Path:
    return Path(text)
