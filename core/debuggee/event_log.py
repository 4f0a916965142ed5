"""The program's side of the recording: one lock, one recorder, and output in its right place."""

from __future__ import annotations

import contextlib
import sqlite3
import threading
from collections import deque
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from typing import Literal, NamedTuple

from graphdbg.core.analysis.evaluation import Evaluator
from graphdbg.core.events import Cause, Event, Moment, Phase, Printed, Streamed
from graphdbg.core.protocol import EarlyOutput, Launch, Notice, Opened, ProcessLost, Stop
from graphdbg.core.recording import file
from graphdbg.core.recording.reader import Recording
from graphdbg.core.recording.writer import Recorder, WritePosition
from graphdbg.core.tap import Restart

FLUSH_SECONDS = 0.05
_LONGEST_OUTPUT = 16_384


class OutputSource(NamedTuple):
    """Who printed or streamed some text."""

    place: WritePosition | None
    task: str | None
    node: str | None
    stream: Literal["stdout", "stderr", "token"]
    message: str = ""


class EventLog:
    """The file is made at the first event, so a program that fails to load replaces nothing."""

    def __init__(
        self, launch: Launch, notify: Callable[[Notice], None], evaluator: Evaluator
    ) -> None:
        self.lock = threading.RLock()
        self.evaluator = evaluator
        self.notify = notify
        self.poll_output: Callable[[], None] = lambda: None
        """Collects what was written straight to the file descriptors."""
        self.idle_place: WritePosition | None = None
        """Where output goes that no task is known for."""
        self._launch = launch
        self._recorder: Recorder | None = None
        self._text: deque[tuple[OutputSource, str]] = deque()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_flushing, name="graphdbg-flush", daemon=True).start()

    @property
    def recorder(self) -> Recorder:
        if self._recorder is None:
            self._write_text()
            if not self._launch.continues:
                file.create(self._launch.recording)
            self._recorder = Recorder(Recording(self._launch.recording, live=True))
            self.notify(Opened())
        return self._recorder

    @property
    def recording(self) -> Recording:
        return self.recorder.recording

    def record(
        self,
        place: WritePosition,
        event: Event,
        phase: Phase | None = None,
        causes: tuple[Cause, ...] = (),
    ) -> Moment:
        try:
            if self._text:
                self._write_text()
            return self.recorder.add(place, event, phase, causes)
        except (sqlite3.Error, file.RecordingError) as error:
            raise self.give_up(error) from None

    def say(self, source: OutputSource, text: str) -> None:
        """Never waits: this is called for every `print` and every token."""
        if not self._closed.is_set():
            self._text.append((source, text))
        elif source.stream != "token":
            self.notify(EarlyOutput(source.stream, text))

    def flush(self) -> None:
        with self.lock:
            try:
                self.poll_output()
                self._write_text()
                if self._recorder:
                    self._recorder.flush()
            except sqlite3.Error as error:
                raise self.give_up(error) from None

    def announce(self, stop: Stop) -> None:
        self.flush()
        self.notify(stop)

    def give_up(self, error: Exception) -> Restart:
        """A run that cannot be recorded must not go on spending."""
        self._closed.set()
        self.notify(
            ProcessLost(f"The recording {self._launch.recording} cannot be written: {error}")
        )
        return Restart(None)

    def close(self) -> None:
        with self.lock:
            with contextlib.suppress(Restart):
                self.flush()
            self._closed.set()
            if self._recorder:
                self._recorder.recording.close()

    def _write_text(self) -> None:
        pieces = [self._text.popleft() for _ in range(len(self._text))]
        for source, group in groupby(pieces, key=itemgetter(0)):
            place = source.place or self.idle_place
            for event in _text_events(source, [piece[1] for piece in group]):
                if place and self._recorder:
                    self._recorder.add(place, event)
                elif isinstance(event, Printed):
                    self.notify(EarlyOutput(event.stream, event.text))

    def _keep_flushing(self) -> None:
        with contextlib.suppress(Restart):
            while not self._closed.wait(FLUSH_SECONDS):
                with self.lock:
                    if not self._closed.is_set():
                        self.flush()


def _text_events(source: OutputSource, pieces: list[str]) -> list[Printed] | list[Streamed]:
    text = "".join(pieces)
    if source.stream == "token":
        return [Streamed(source.task, source.node, source.message, text, tuple(map(len, pieces)))]
    parts = (text[at : at + _LONGEST_OUTPUT] for at in range(0, len(text), _LONGEST_OUTPUT))
    return [Printed(source.task, source.node, source.stream, part) for part in parts]
