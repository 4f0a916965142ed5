"""The thread, event loop and context in which graphdbg makes its own graph calls."""

from __future__ import annotations

import contextvars
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from graphdbg.core.clock import running_loop
from graphdbg.core.debuggee import event_loops
from graphdbg.core.engines.interface import Graph
from graphdbg.core.tap import RUNNING_TASK, Call

UNWATCHED = contextvars.ContextVar("graphdbg_unwatched", default=False)
"""Set while the user's expressions and re-asked routers run: their graph calls are plain."""

_T = TypeVar("_T")
Ended = Callable[[BaseException | None], None]


class CallSite(NamedTuple):
    """Where a script called its graph, or was halted."""

    context: contextvars.Context
    thread: int | None = None
    loop: Any = None

    @classmethod
    def here(cls) -> CallSite:
        loop = running_loop()
        event_loops.keep_reopenable(loop)
        context = contextvars.copy_context()
        if RUNNING_TASK.get():  # It was left by a node that has ended, and is no part of the site.
            context = contextvars.Context()
        return cls(context, threading.get_ident(), loop)


@dataclass
class _WaitingThread:
    """A thread of the script that has nothing to do, and so can work for graphdbg."""

    loops: list[Any] = field(default_factory=list)
    """The running loop, or None, at each of its waits. They nest."""
    jobs: deque[Callable[[], None]] = field(default_factory=deque)
    tasks: set[Any] = field(default_factory=set)


class Runner:
    """Makes graphdbg's own graph calls at the site of the script's.

    A SQLite connection works only in its own thread, and an async client only on its own loop. So
    whenever the script waits for the debugger, its thread takes these calls.
    """

    def __init__(self) -> None:
        self.home = CallSite(contextvars.Context())
        """The site for a new run: where loading ended, or else the script's first call."""
        self.keeps_loop = False
        """The graph came from an async factory, so it is called on that factory's loop."""
        self.blocked: set[int] = set()
        """The threads that are in `wait_until`, and running none of the program's code."""
        self._changed = threading.Condition()
        self._waiting: dict[int | None, _WaitingThread] = {}
        self._loop: Any = None
        self._spare: Any = None
        self._stopped: Future[None] = Future()
        self._tasks: set[Any] = set()
        """Those on a loop that the script is running, which holds them only weakly."""
        self._side = ThreadPoolExecutor(1, "graphdbg-aside", UNWATCHED.set, (True,))

    # Waiting

    def wait_until(self, is_over: Callable[[], object]) -> None:
        """Block. Whoever changes what `is_over` reads must call `wake`."""
        with self._changed:
            self.blocked.add(threading.get_ident())
            try:
                self._changed.wait_for(is_over)
            finally:
                self.blocked.discard(threading.get_ident())

    def promise_to_work(self) -> None:
        """Keep this thread's calls for its next `work_until`, before the user hears of the wait."""
        with self._changed:
            self._waiting.setdefault(threading.get_ident(), _WaitingThread())

    def work_until(self, is_over: Callable[[], object], *, keeps_turning: bool = False) -> None:
        """As `wait_until`, but make the calls that belong to this thread meanwhile.

        The thread's event loop turns only while one of them is on it, unless `keeps_turning`.
        """
        ident, loop = threading.get_ident(), running_loop()
        can_turn = event_loops.is_standard(loop)
        with self._changed:
            me = self._waiting.setdefault(ident, _WaitingThread())
            me.loops.append(loop)

        def turns() -> object:
            has_call = me.tasks or any(task.get_loop() is loop for task in list(self._tasks))
            return can_turn and (has_call or keeps_turning) and not (me.jobs or is_over())

        try:
            while True:
                self.wait_until(lambda: me.jobs or turns() or is_over())
                if me.jobs:
                    me.jobs.popleft()()
                elif turns():
                    event_loops.turn_while(loop, turns)
                elif is_over():
                    return
        finally:
            with self._changed:
                me.loops.pop()
                if not me.loops:
                    del self._waiting[ident]
                    for job in me.jobs:
                        _start_thread(job)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()
            for thread in self._waiting.values():
                if thread.loops and thread.loops[-1]:
                    event_loops.nudge(thread.loops[-1])

    def stop(self) -> None:
        self._side.shutdown(wait=False)
        if not self._stopped.done():
            self._stopped.set_result(None)

    # Calling

    def submit(self, site: CallSite, graph: Graph, call: Call, ended: Ended) -> None:
        """Start a call in the site's context, and as near to its thread and loop as can be."""

        def invoke() -> None:
            try:
                site.context.run(graph.invoke, call)
            except BaseException as error:
                ended(error)
            else:
                ended(None)

        async def ainvoke() -> None:
            try:
                await graph.ainvoke(call)
            except BaseException as error:
                ended(error)
            else:
                ended(None)

        if not (call.is_async or graph.is_async or self.keeps_loop):
            if not self._give(site, invoke):
                _start_thread(invoke)
        elif not self._give(site, lambda: self._start_task(site, ainvoke)):
            is_running = site.loop and site.loop.is_running()
            self._send_task(site.loop if is_running else self._spare_loop(), site, ainvoke)

    def at_home(self, work: Callable[[], _T]) -> _T:
        """Do something in the thread that loaded the program, if that is waiting."""
        result: Future[_T] = Future()

        def job() -> None:
            try:
                result.set_result(self.home.context.copy().run(work))
            except BaseException as error:
                result.set_exception(error)

        if threading.get_ident() == self.home.thread or not self._give(self.home, job):
            job()
        return result.result()

    def wait_for(self, work: Awaitable[_T], context: contextvars.Context | None = None) -> _T:
        """Await something from plain code, on this thread's loop or else on graphdbg's."""

        async def awaited() -> _T:
            return await work

        loop = running_loop()
        task = (loop or self._own_loop()).create_task(awaited(), context=context)
        if loop:
            event_loops.turn_while(loop, lambda: not task.done())
        else:
            self._loop.run_until_complete(task)
        result: _T = task.result()
        return result

    def aside(self, work: Callable[..., _T], *arguments: Any) -> _T:
        """Do something for the user in a thread that is in no task and runs no event loop."""
        return self._side.submit(work, *arguments).result()

    def _give(self, site: CallSite, job: Callable[[], None]) -> bool:
        """Hand a job to the site's thread, if that is waiting."""
        with self._changed:
            if thread := self._waiting.get(site.thread):
                thread.jobs.append(job)
                self.wake()
        return thread is not None

    def _start_task(self, site: CallSite, work: Callable[[], Awaitable[None]]) -> None:
        me, loop = self._waiting.get(threading.get_ident()), running_loop()
        if me is None or (loop and not event_loops.is_standard(loop)):
            self._send_task(self._spare_loop(), site, work)
        elif loop:
            _add_task(loop, me.tasks, work, site)
        else:
            loop = site.loop if event_loops.reopen(site.loop) else self._own_loop()
            loop.run_until_complete(_add_task(loop, me.tasks, work, site))

    def _send_task(self, loop: Any, site: CallSite, work: Callable[[], Awaitable[None]]) -> None:
        loop.call_soon_threadsafe(_add_task, loop, self._tasks, work, site)

    def _spare_loop(self) -> Any:
        """One for all the calls that can use none of the script's, so clients keep their pools."""
        import asyncio

        async def serve() -> None:
            started.set_result(asyncio.get_running_loop())
            await asyncio.wrap_future(self._stopped)
            await asyncio.gather(*self._tasks)

        with self._changed:
            if self._spare is None:
                started: Future[Any] = Future()
                _start_thread(lambda: asyncio.run(serve()))
                self._spare = started.result()
        return self._spare

    def _own_loop(self) -> Any:
        import asyncio

        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
        return self._loop


def _add_task(loop: Any, tasks: set[Any], work: Callable[[], Any], site: CallSite) -> Any:
    task = loop.create_task(work(), context=site.context)
    tasks.add(task)
    task.add_done_callback(tasks.discard)
    return task


def _start_thread(job: Callable[[], None]) -> None:
    threading.Thread(target=job, name="graphdbg-fork", daemon=True).start()
