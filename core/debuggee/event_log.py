"""The log through which the program's process writes events and output to the recording."""

from __future__ import annotations

import contextlib
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterable
from itertools import groupby, repeat, starmap
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn

from graphdbg.core.debuggee.held_text import HeldText
from graphdbg.core.events import Cause, Event, Moment, Phase, Printed, Streamed
from graphdbg.core.protocol import EarlyOutput, Notice, Opened, Stop
from graphdbg.core.recording import file
from graphdbg.core.recording.position import CallState, call_state
from graphdbg.core.recording.reader import Recording, end_of
from graphdbg.core.recording.writer import Recorder, WritePosition
from graphdbg.core.tap import Restart
from graphdbg.core.values.known_messages import KNOWN_MESSAGES

FLUSH_SECONDS = 0.05
_LONGEST_OUTPUT = 16_384

TextKind = Literal["stdout", "stderr", "token"]


class OutputSource(NamedTuple):
    """Who printed or streamed some text."""

    place: WritePosition | None
    task: str | None
    node: str | None
    stream: TextKind
    message: str = ""


class EventLog:
    """Writes events and output to the recording, in order.

    The file is made at the first event, so a program that fails to load replaces nothing.
    """

    def __init__(
        self,
        path: Path,
        notify: Callable[[Notice], None],
        on_failure: Callable[[Exception], None],
        *,
        continues: bool = False,
        raw_output: Callable[[], Iterable[tuple[OutputSource, str]]] = tuple,
    ) -> None:
        """`raw_output` gives what was written straight to the file descriptors since last asked."""
        self.lock = threading.RLock()
        self._path, self._continues = path, continues
        self._notify, self._on_failure, self._raw_output = notify, on_failure, raw_output
        self.idle_place: WritePosition | None = None
        """Where output goes that no task is known for."""
        self._recorder: Recorder | None = None
        self._text: deque[Any] = deque()
        """Source, text, source, text... Pairs would keep the garbage collector busy."""
        self._last_source: OutputSource | None = None
        self._held = HeldText()
        self._closed = threading.Event()

    def flush_regularly(self) -> None:
        threading.Thread(target=self._keep_flushing, name="graphdbg-flush", daemon=True).start()

    @property
    def recorder(self) -> Recorder:
        if self._recorder is None:
            self._write_text()
            if not self._continues:
                file.create(self._path)
            self._recorder = Recorder(Recording(self._path, live=True))
            self._notify(Opened())
        return self._recorder

    @property
    def recording(self) -> Recording:
        return self.recorder.recording

    def call_state(self, frame: int, branch: int) -> CallState:
        """A frame as it stands at the end of a branch."""
        return call_state(self.recording, frame, end_of(branch))

    def frame_of(self, moment: int) -> int:
        return self.recording.moment(moment).frame

    def record(
        self,
        place: WritePosition,
        event: Event,
        phase: Phase | None = None,
        causes: tuple[Cause, ...] = (),
    ) -> Moment:
        try:
            if self._text or self._held.streams:
                self._write_text(event)
            return (self._recorder or self.recorder).add(place, event, phase, causes)
        except (sqlite3.Error, file.RecordingError) as error:
            self.fail(error)

    def say(self, source: OutputSource, text: str) -> None:
        """Never waits: this is called for every `print` and every token."""
        if not self._closed.is_set():
            last = self._last_source
            self._last_source = source = last if last and last == source else source
            self._text.extend((source, text))
        elif source.stream != "token":
            self._notify(EarlyOutput(source.stream, text))

    def poll_output(self) -> None:
        for source, text in self._raw_output():
            self.say(source, text)

    def flush(self, *, everything: bool = False) -> None:
        """Without `everything`, text that may end in half a secret waits for the rest."""
        with self.lock:
            try:
                self.poll_output()
                if self._text or self._held.streams:
                    self._write_text(everything=everything)
                if self._recorder:
                    self._recorder.flush()
            except sqlite3.Error as error:
                self.fail(error)

    def announce(self, stop: Stop) -> None:
        self.flush(everything=True)
        self._notify(stop)

    def fail(self, error: Exception) -> NoReturn:
        """Give up on the file. What becomes of the program is for `on_failure` to say."""
        self._closed.set()
        failure = file.RecordingError(f"The recording {self._path} cannot be written: {error}")
        self._on_failure(failure)
        raise failure from None

    def close(self) -> None:
        with self.lock:
            with contextlib.suppress(Restart, file.RecordingError):
                self.flush(everything=True)
            self._closed.set()
            if self._recorder:
                self._recorder.recording.close()
                KNOWN_MESSAGES.clear()

    def _write_text(self, before: Event | None = None, *, everything: bool = False) -> None:
        pieces = list(starmap(self._text.popleft, repeat((), len(self._text))))
        texts = []
        for who, group in groupby(zip(pieces[::2], pieces[1::2], strict=True), itemgetter(0)):
            parts = list(map(itemgetter(1), group))
            # Only a token's bounds are recorded.
            texts.append((who, parts if who.stream == "token" else ["".join(parts)]))
        if self._recorder and self.idle_place:
            scrubber = self._recorder.scrubber
            texts = [(who, self._held.feed(scrubber, who, parts)) for who, parts in texts]
            texts += self._held.due(before, everything=everything)
        for source, parts in texts:
            place = source.place or self.idle_place
            for event in _text_events(source, parts) if parts else ():
                if place and self._recorder:
                    self._recorder.add(place, event)
                elif isinstance(event, Printed):
                    self._notify(EarlyOutput(event.stream, event.text))

    def _keep_flushing(self) -> None:
        with contextlib.suppress(Restart, file.RecordingError):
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
