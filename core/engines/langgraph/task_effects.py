"""What a LangGraph task does besides returning: failed attempts, questions and custom chunks."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import AsyncIterator, Iterator
from types import FrameType
from typing import Any

from langgraph.config import get_stream_writer
from langgraph.types import interrupt

from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.events import EffectKind
from graphdbg.core.faults import guarded
from graphdbg.core.tap import RUNNING_TASK, Tap


def watch_task(task: Any, tap: Tap, index: int) -> None:
    """Have a task that is about to run report these to its tap."""
    settings = task.config[private_api.CONF]
    _watch_questions(settings[private_api.SCRATCHPAD], tap)
    runtime = settings.get(private_api.RUNTIME)
    if runtime and type(runtime.stream_writer) is not _ReportingWriter:
        # The task's own copy, which is frozen.
        object.__setattr__(runtime, "stream_writer", _ReportingWriter(runtime.stream_writer))
    if task.retry_policy:
        object.__setattr__(task, "proc", _Attempts(task.proc, tap, index))


def repeat_effect(kind: EffectKind, value: Any) -> None:
    interrupt(value) if kind == "interrupt" else get_stream_writer()(value)


def _report(kind: EffectKind, value: Any) -> None:
    if running := RUNNING_TASK.get():
        running[0].effect(kind, value)


@guarded
def question_in(tap: Tap, frame: FrameType) -> list[Any]:
    """The one value that a frame is asking, if it is that of `interrupt()`."""
    return [frame.f_locals["value"]] if frame.f_code is interrupt.__code__ else []


def _watch_questions(scratchpad: Any, tap: Tap) -> None:
    count = scratchpad.interrupt_counter

    def interrupt_counter() -> Any:
        for question in question_in(tap, sys._getframe(1)) or ():
            _report("interrupt", question)
        return count()

    object.__setattr__(scratchpad, "interrupt_counter", interrupt_counter)


class _ReportingWriter:
    """The custom stream's writer. Subgraphs inherit it, so it looks up whose task is writing."""

    def __init__(self, write: Any) -> None:
        self._write = write

    def __call__(self, chunk: Any) -> None:
        _report("stream", chunk)
        self._write(chunk)


class _Attempts:
    """A task's runnable. If it is run again, then the policy has retried its last error."""

    def __init__(self, runnable: Any, tap: Tap, index: int) -> None:
        self._runnable, self._tap, self._index = runnable, tap, index
        self.on_fault = tap.on_fault
        self._error: BaseException | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runnable, name)

    def invoke(self, input: Any, config: Any) -> Any:
        with self._attempt(config):
            return self._runnable.invoke(input, config)

    async def ainvoke(self, input: Any, config: Any) -> Any:
        with self._attempt(config):
            return await self._runnable.ainvoke(input, config)

    async def astream(self, input: Any, config: Any) -> AsyncIterator[Any]:
        with self._attempt(config):
            async for chunk in self._runnable.astream(input, config):
                yield chunk

    @contextlib.contextmanager
    def _attempt(self, config: Any) -> Iterator[None]:
        if self._error:
            self._report_retry(self._error, config)
        # A timeout is raised outside the runnable, which is only cancelled.
        self._error = TimeoutError("The attempt ran out of time.")
        try:
            yield
        except Exception as error:
            self._error = error
            raise

    @guarded
    def _report_retry(self, error: BaseException, config: Any) -> None:
        self._tap.attempt_failed(self._index, error)
        scratchpad = config[private_api.CONF][private_api.SCRATCHPAD]
        if getattr(scratchpad.interrupt_counter, "__module__", None) != __name__:
            _watch_questions(scratchpad, self._tap)
