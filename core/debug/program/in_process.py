"""Debug a graph object of this very process, with no child."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from graphdbg.core.debug.errors import LoadError, Refused
from graphdbg.core.debug.link import Link
from graphdbg.core.debug.messages import Launch, Loaded, Notice
from graphdbg.core.debug.program.host import Host, watch_jobs
from graphdbg.core.debug.program.requests import Requests
from graphdbg.core.debug.program.runner import UNWATCHED
from graphdbg.core.engines import Engines, describe_engine
from graphdbg.core.engines.interface import EngineError
from graphdbg.core.tap import CLOCK, Call

_lock = threading.Lock()
_users = 0
_engines = Engines(watch_jobs)


class InProcessLink:
    """Only the calls that it makes are watched. Output goes where it always did."""

    def __init__(
        self, graph: object, launch: Launch, notify: Callable[[Link, Notice], None]
    ) -> None:
        global _users
        with _lock:
            names = {engine.name for engine in _engines.attached}
            if "native" not in names:
                _engines.attach_native()
            if "langgraph" not in names and "langgraph.pregel.main" in sys.modules:
                _engines.attach_langgraph()
            _users += 1
        self._asker = ThreadPoolExecutor(1, "graphdbg-requests", UNWATCHED.set, (True,))
        self._host = host = Host(launch, lambda notice: notify(self, notice))
        adopted = _engines.adopt(graph)
        if adopted is None:
            self.close()
            raise LoadError(f"A {type(graph).__name__} is not a graph or a graph builder.")
        host.atlas.loaded = [(adopted, host.with_settings(Call()))]
        self._requests = Requests(host)
        notify(self, Loaded(adopted.topology, *describe_engine(adopted.engine)))

    def request(self, name: str, *arguments: Any) -> Any:
        try:
            return self._asker.submit(self._requests.handle, name, *arguments).result()
        except EngineError as error:
            raise Refused(str(error)) from None

    def tell(self, *message: Any) -> None:
        if message == ("pause",):
            self._host.pause()

    def close(self, *, at_once: bool = False) -> None:
        global _users
        with self._host.journal.lock:
            for lane in self._host.lanes:
                lane.abandon()
        CLOCK.start()
        self._host.runner.stop()
        self._asker.shutdown(wait=False)
        self._host.journal.close()
        with _lock:
            _users -= 1
            if not _users:
                _engines.uninstall()
