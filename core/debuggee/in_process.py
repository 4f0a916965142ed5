"""Debug a graph object of this very process, with no child."""

from __future__ import annotations

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from graphdbg.core.debuggee.host import Host, watch_jobs
from graphdbg.core.debuggee.runner import UNWATCHED
from graphdbg.core.debuggee.server import Server
from graphdbg.core.engines import Engines, describe_engine
from graphdbg.core.errors import LoadError
from graphdbg.core.protocol import (
    Launch,
    Loaded,
    Notify,
    Pause,
    Request,
    Signal,
    proxy,
)
from graphdbg.core.tap import CLOCK, Call

_lock = threading.Lock()
_users = 0
_engines = Engines(watch_jobs)


class InProcessLink:
    """Only the calls that it makes are watched. Output goes where it always did."""

    def __init__(self, graph: object, launch: Launch, notify: Notify) -> None:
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
        host.registry.loaded = [(adopted, host.with_settings(Call()))]
        self._server = Server(host)
        self.debuggee = proxy(self._request)
        notify(self, Loaded(adopted.topology, *describe_engine(adopted.engine)))

    def _request(self, request: Request) -> Any:
        return self._asker.submit(self._server.handle, request).result()

    def signal(self, signal: Signal) -> None:
        if isinstance(signal, Pause):
            self._host.pause()

    def close(self, *, at_once: bool = False) -> None:
        global _users
        with self._host.log.lock:
            for gate in self._host.gates:
                gate.abandon()
        CLOCK.start()
        self._host.runner.stop()
        self._asker.shutdown(wait=False)
        self._host.log.close()
        with _lock:
            _users -= 1
            if not _users:
                _engines.uninstall()
