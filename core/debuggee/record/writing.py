"""The thread that writes a process's journals, and the queue that feeds it."""

from __future__ import annotations

import _thread
import contextlib
import os
import queue
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from graphdbg.core.debuggee.record.files import Destination, FileWriter, OpenFile
from graphdbg.core.recording import journal
from graphdbg.core.recording.file import RecordingError
from graphdbg.core.values.scrubbing import Scrubber

_SECONDS_BETWEEN_WRITES = 0.25
"""While a run goes on. Its end is written at once."""
_REST_SECONDS = 0.05
"""After each write, so that a busy program's runs share the cost of the next."""
_PATIENCE_SECONDS = 10.0
_BATCH = 5000
_FULL_UNPACKED = 16 * 2**20
"""A file is opened whole, so in a folder a new one starts at this size."""
_FILES_IN_A_FOLDER = 8
"""At least, so that making room for one never takes most of them."""

Job = tuple[OpenFile | None, Callable[..., object], tuple[Any, ...]]
"""A method of a file's `FileWriter` with its arguments; or with no file, any function."""


class WritingThread:
    """Does the jobs that the program's threads queue. A failure loses a file, and nothing else."""

    def __init__(self, destination: Destination, folder: str) -> None:
        self.jobs: deque[Job] = deque()
        self.scrubber = Scrubber(os.urandom(8).hex())
        self.runs_begun = self._runs_ended = self.runs_written = 0
        self.lost_runs = 0
        """Those that were recorded, but whose file could not take them."""
        self._latest: OpenFile | None = None
        self._is_running = False
        self._destination, self._folder = destination, folder
        self._full_size = int(destination.megabytes * 2**20 / _FILES_IN_A_FOLDER)
        # Unlike an Event, it can be set from a signal handler or a finalizer.
        self._wakes: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._unwritten: dict[OpenFile, None] = {}
        self._has_warned, self._warning = False, ""
        self.open_runs: set[object] = set()

    def start(self) -> None:
        if not self._is_running:
            self._is_running = True
            # Unknown to `threading`, since a program may count or join all its threads.
            try:
                _thread.start_new_thread(self._work, ())
            except RuntimeError:  # The interpreter is shutting down, or is out of threads.
                self._is_running = False

    def wake(self) -> None:
        self.start()
        self._wakes.put(True)

    def drain(self) -> None:
        """Wait until all that is queued has been written, or the disk seems to hang."""
        if self._is_running:
            done: queue.SimpleQueue[bool] = queue.SimpleQueue()
            self.jobs.append((None, done.put, (True,)))
            self.wake()
            with contextlib.suppress(queue.Empty):
                done.get(timeout=_PATIENCE_SECONDS)

    def stop(self) -> None:
        self.drain()
        self._wakes.put(False)
        self.scrubber.close()

    def warn(self, problem: str) -> None:
        """The first time only, and from any thread."""
        if not self._has_warned:
            self._has_warned = True
            self._warning = f"graphdbg: {problem} The program goes on; this is said only once.\n"
            self.jobs.append((None, self._say_warning, ()))
            self.wake()

    def _work(self) -> None:
        goes_on, rested_at = True, 0.0
        while goes_on:
            wait = rested_at - time.monotonic() if self._unwritten else _SECONDS_BETWEEN_WRITES
            with contextlib.suppress(queue.Empty):
                goes_on = self._wakes.get(timeout=max(wait, 0))
                while goes_on:
                    goes_on = self._wakes.get_nowait()
            # Rows are made at once. Moments that wait are much work for the garbage collector.
            for _ in range(0, len(self.jobs), _BATCH):
                self._do_batch()
                if len(self.jobs) >= _BATCH:
                    self._flush_all()
            if time.monotonic() < rested_at and goes_on:
                continue
            if self._unwritten:
                self._flush_all()
                rested_at = time.monotonic() + _REST_SECONDS
            # The user may clear the folder, or another process make room in it.
            # `os.path.exists` would be seen by a test that mocks it.
            if self._latest and not (
                self._destination.is_file or os.access(self._latest.path, os.F_OK)
            ):
                self._latest.is_full = True

    def _do_batch(self) -> None:
        for _ in range(min(len(self.jobs), _BATCH)):
            file, action, arguments = self.jobs.popleft()
            if action is FileWriter.end_run:
                self._runs_ended += 1
                self.lost_runs += bool(file and file.is_lost)
            if file is None:
                self._flush_all()
                self._say_warning()
                with contextlib.suppress(Exception):
                    action(*arguments)
            elif not file.is_lost:
                self._unwritten[file] = None
                try:
                    action(file.writer or self._begin(file), *arguments)
                except Exception as error:
                    self._lose(file, error)

    def _flush_all(self) -> None:
        while self._unwritten:
            self._flush(self._unwritten.popitem()[0])
        self.runs_written = self._runs_ended

    def _say_warning(self) -> None:
        warning, self._warning = self._warning, ""
        with contextlib.suppress(OSError):
            if warning:
                os.write(2, warning.encode(errors="replace"))

    def _begin(self, file: OpenFile) -> FileWriter:
        file.writer = FileWriter(file.path, self.scrubber, self._folder)
        self._destination.make_room(self._full_size)
        return file.writer

    def _flush(self, file: OpenFile) -> None:
        if file.is_lost or file.writer is None:
            return
        try:
            file.writer.flush()
        except Exception as error:
            self._lose(file, error)
            return
        written, self._latest = file.writer.journal, file
        if (
            written.unpacked_size > journal.LARGEST / 2
            or written.size > self._full_size * _FILES_IN_A_FOLDER
        ):
            self._lose(file, OSError(0, "it has reached the most that a recording may hold"))
        elif not self._destination.is_file:
            file.is_full |= written.unpacked_size > _FULL_UNPACKED or written.size > self._full_size

    def _lose(self, file: OpenFile, error: Exception) -> None:
        file.is_lost = file.is_full = True
        self.lost_runs += file.writer.unwritten_runs if file.writer else 0
        if isinstance(error, RecordingError):
            self.warn(str(error))
        else:
            cause = error.strerror if isinstance(error, OSError) else repr(error)
            self.warn(f"Runs are not being recorded, since {file.path} cannot be written: {cause}.")
