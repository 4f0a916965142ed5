"""The thread and event loop on which graphdbg makes its own graph calls."""

from __future__ import annotations

import contextvars
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from graphdbg.core.engines.interface import Graph
from graphdbg.core.tap import Call

if TYPE_CHECKING:
    import asyncio

UNWATCHED = contextvars.ContextVar("graphdbg_unwatched", default=False)
"""Set while the user's expressions and re-asked routers run: their graph calls are plain."""

_T = TypeVar("_T")


class Runner:
    """Makes graphdbg's own graph calls.

    They go to the thread that loaded the program, once it serves, and share one event loop.
    Connections made at import, or by an async factory, work only there.
    """

    def __init__(self) -> None:
        self.serving = False
        self.keeps_loop = False
        """The graph came from an async factory, so it is called on that factory's loop."""
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._loop: asyncio.Runner | None = None
        self._side = ThreadPoolExecutor(1, "graphdbg-aside", UNWATCHED.set, (True,))

    def serve(self) -> None:
        self.serving = True
        while job := self._jobs.get():
            job()

    def stop(self) -> None:
        self._jobs.put(None)
        self._side.shutdown(wait=False)

    def submit(
        self,
        context: contextvars.Context,
        graph: Graph,
        call: Call,
        done: Callable[[BaseException | None], None],
    ) -> None:
        served = self.serving

        def job() -> None:
            try:
                if not (call.is_async or graph.is_async or self.keeps_loop):
                    context.run(graph.invoke, call)
                elif served:
                    self.wait_for(graph.ainvoke(call), context)
                else:
                    import asyncio

                    context.run(asyncio.run, graph.ainvoke(call))
            except BaseException as error:
                done(error)
            else:
                done(None)

        if served:
            self._jobs.put(job)
        else:
            threading.Thread(target=job, name="graphdbg-fork", daemon=True).start()

    def wait_for(
        self, work: Coroutine[Any, Any, _T], context: contextvars.Context | None = None
    ) -> _T:
        import asyncio

        self._loop = self._loop or asyncio.Runner()
        return self._loop.run(work, context=context)

    def aside(self, work: Callable[..., _T], *arguments: Any) -> _T:
        """Do something for the user in a thread that is in no task and runs no event loop."""
        return self._side.submit(work, *arguments).result()
