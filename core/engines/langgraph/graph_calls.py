"""A graph call from its start to its end, through any number of restarts."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.types import Command

from graphdbg.core.clock import REAL_TIME
from graphdbg.core.engines.isolation import note_fork
from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.engines.langgraph.running import RUNNING
from graphdbg.core.engines.langgraph.stream_buffer import StreamBuffer
from graphdbg.core.engines.langgraph.timeouts import CLOCK
from graphdbg.core.faults import OnFault, guarded
from graphdbg.core.tap import Call, Restart, Seed, Tap, Watcher

if TYPE_CHECKING:
    from graphdbg.core.engines.langgraph.engine import LangGraphEngine
    from graphdbg.core.engines.langgraph.graph import CompiledGraph

_OPTIONS = ("interrupt_before", "interrupt_after", "durability")
_INVOKES = (private_api.Pregel.invoke.__code__, private_api.Pregel.ainvoke.__code__)
_NO_MORE = object()
_STARTING: ContextVar[TappedCall | None] = ContextVar("graphdbg_starting", default=None)


class Attachment(NamedTuple):
    """What the calls of one `attach` share."""

    engine: LangGraphEngine
    watcher: Watcher
    on_fault: OnFault


class TappedCall:
    """A graph call that has a tap. It outlives the loop that LangGraph makes for each start."""

    def __init__(
        self, attachment: Attachment, graph: CompiledGraph, tap: Tap, is_invoked: bool
    ) -> None:
        self.attachment = attachment
        self.graph = graph
        self.tap, self.controller, self.on_fault = tap, tap.controller, tap.on_fault
        self.clock = tap.controller.clock if tap.controller else REAL_TIME
        self.caller = RUNNING.get()
        self.buffer = StreamBuffer(holds_interrupts=is_invoked)
        """Only a call that has a controller sends its chunks through it."""
        self.starts = 0
        self.position: int | None = None
        """Which of its caller's subgraph calls it is. That is part of its namespace."""
        self.ran: dict[int, tuple[str, ...]] = {}
        """The nodes of each step that it has committed, for a restart that goes back there."""
        self.first_loaded: str | None = None
        """The checkpoint that its first start found, for a later one that has no seed."""
        self.seed: Seed | None = None
        self.has_ended = False

    def begin(self) -> None:
        self.starts += 1
        self.has_ended = False
        self.buffer.restart()
        self.seed = self.controller.seed() if self.controller else None
        _STARTING.set(self)

    def starts_again(self, error: BaseException) -> bool:
        """Deal with what a start raised. A `Restart` meant for another call is raised on."""
        if _STARTING.get() is self:  # It failed before LangGraph made a loop.
            _STARTING.set(None)
        try:
            if isinstance(error, Restart):
                raise error
            self.end(error, False)
        except Restart as restart:
            if self.controller and restart.controller is self.controller:
                return True
            if self.caller:
                self.caller.loop.abort(restart)
            raise
        return False

    @guarded
    def end(self, error: BaseException | None, interrupted: bool) -> None:
        """Report the end, once, and let the caller have what was held back."""
        if self.has_ended:
            return
        self.has_ended = True
        if self.caller:
            self.caller.loop.check()
        if isinstance(error, GeneratorExit | asyncio.CancelledError):
            # Nobody is left to run a new start for.
            with contextlib.suppress(Restart):
                self.tap.ended("abandoned")
        elif error is None or isinstance(error, ParentCommand):
            self.tap.ended("interrupted" if interrupted else "finished")
        elif isinstance(error, GraphBubbleUp):
            self.tap.ended("interrupted")
        else:
            self.tap.ended("failed", error)
        self.buffer.release()


def claim() -> TappedCall | None:
    """The call for which LangGraph is about to make a loop, if it has a tap."""
    if call := _STARTING.get():
        _STARTING.set(None)
    return call


@guarded
def _open(
    attachment: Attachment,
    compiled: Any,
    input: Any,
    config: Any,
    options: dict[str, Any],
    is_async: bool,
) -> TappedCall | None:
    settings = private_api.ensure_config(compiled.config, config)[private_api.CONF]
    saver = compiled.checkpointer
    has_saver = saver is not False and bool(settings.get(private_api.CHECKPOINTER, saver))
    thread = settings.get("thread_id") if has_saver else None
    call = Call(
        input=input,
        config=config,
        context=options.get("context"),
        thread=None if thread is None else str(thread),
        nested=private_api.TASK_ID in settings,
        remembers=saver is True and has_saver,
        resume=input.resume if isinstance(input, Command) else None,
        is_async=is_async,
        options={name: options[name] for name in _OPTIONS if options.get(name)},
        settings=settings,
    )
    tap = attachment.watcher(compiled, call)
    note_fork(tap, call)
    # Only the watcher may be the first to adopt it, since a recorder's watcher never raises.
    if tap is None or (graph := attachment.engine.adopt(compiled)) is None:
        return None
    return TappedCall(attachment, graph, tap, _is_read_by_invoke())


def _is_read_by_invoke() -> bool:
    """Whether the stream that is being opened is the one that `invoke` makes its result from."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__") in (__name__, guarded.__module__):
        frame = frame.f_back
    return frame is not None and frame.f_code in _INVOKES


def _amend(call: TappedCall | None, config: Any, options: dict[str, Any]) -> Any:
    if call and call.controller and (amended := call.controller.amended):
        options["context"] = amended.context
        return amended.config
    return config


def tapped_stream(plain: Callable[..., Any], attachment: Attachment) -> Callable[..., Any]:
    @functools.wraps(plain)
    def stream(self: Any, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        call = _open(attachment, self, input, config, options, False)
        if call is None:
            yield from plain(self, input, config, **options)
            return
        while True:
            try:
                call.begin()
                config = _amend(call, config, options)
                with contextlib.closing(plain(self, input, config, **options)) as chunks:
                    while True:
                        # The reader's own code, between two chunks, stays on its own time.
                        token = CLOCK.set(call.clock)
                        try:
                            chunk = next(chunks, _NO_MORE)
                        finally:
                            CLOCK.reset(token)
                        if chunk is _NO_MORE:
                            return
                        yield chunk
            except BaseException as error:
                if not call.starts_again(error):
                    raise

    return stream


def tapped_astream(plain: Callable[..., Any], attachment: Attachment) -> Callable[..., Any]:
    @functools.wraps(plain)
    async def astream(
        self: Any, input: Any, config: Any = None, **options: Any
    ) -> AsyncIterator[Any]:
        call = _open(attachment, self, input, config, options, True)
        while True:
            try:
                if call:
                    call.begin()
                config = _amend(call, config, options)
                async with contextlib.aclosing(plain(self, input, config, **options)) as chunks:
                    coming = _first_of_owned(chunks)
                    while True:
                        token = CLOCK.set(call.clock if call else CLOCK.get())
                        try:
                            chunk = await coming
                        finally:
                            # A coroutine that is dropped is closed in whatever context collects it.
                            with contextlib.suppress(ValueError):
                                CLOCK.reset(token)
                        if chunk is _NO_MORE:
                            return
                        yield chunk
                        coming = anext(chunks, _NO_MORE)
            except BaseException as error:
                if not (call and call.starts_again(error)):
                    raise

    return astream


def _first_of_owned(chunks: Any) -> Any:
    """Start an async generator unknown to the event loop, since its owner will close it.

    At shutdown the loop would close both at once, and log that one is already running.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return anext(chunks, _NO_MORE)
    finally:
        sys.set_asyncgen_hooks(*hooks)
