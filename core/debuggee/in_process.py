"""The link behind `debug(graph)`, which debugs a graph of this process with no child."""

from __future__ import annotations

import contextvars
import functools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, NoReturn

from graphdbg.core.debuggee.event_log import EventLog
from graphdbg.core.debuggee.host import Host, current_host
from graphdbg.core.debuggee.runner import UNWATCHED, CallSite
from graphdbg.core.debuggee.server import Server
from graphdbg.core.engines import Engines, describe_engine
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import LoadError
from graphdbg.core.protocol import (
    Launch,
    Loaded,
    Notify,
    Pause,
    ProcessLost,
    Request,
    Signal,
    proxy,
)
from graphdbg.core.stores.access import CLIENT_FINDERS, StoreClient
from graphdbg.core.tap import Call, Restart, Tap


def _watch(graph: Graph, call: Call) -> Tap | None:
    host = None if UNWATCHED.get() else current_host()
    return host.tap(graph, call) if host else None


def _store_client() -> StoreClient | None:
    host = current_host() or _ASKED.get()
    return host.stores.client() if host else None


def _prepare_to_ask(host: Host) -> None:
    UNWATCHED.set(True)
    _ASKED.set(host)


_ASKED: ContextVar[Host | None] = ContextVar("graphdbg_asked", default=None)
"""The host whose requests this thread answers."""
CLIENT_FINDERS.append(_store_client)
_lock = threading.Lock()
_users = 0
_engines = Engines(_watch, is_debugging=lambda: UNWATCHED.get() or current_host() is not None)


class InProcessLink:
    """A session's link to a graph in its own process.

    Only the calls that it makes, and what their nodes do, are debugged. The rest of the process
    is left alone, and output goes where it always did.
    """

    def __init__(self, graph: object, launch: Launch, notify: Notify) -> None:
        global _users
        with _lock:
            names = {engine.name for engine in _engines.attached}
            if "native" not in names:
                _engines.attach_native()
            if "langgraph" not in names and "langgraph.pregel.main" in sys.modules:
                _engines.attach_langgraph()
            _users += 1
        self._notify = functools.partial(notify, self)
        log = EventLog(
            launch.recording, self._notify, self._stop_unrecorded, continues=launch.continues
        )
        log.flush_regularly()
        self._host = host = Host(launch, self._notify, log)
        self._asker = ThreadPoolExecutor(1, "graphdbg-requests", _prepare_to_ask, (host,))
        adopted = _engines.adopt(graph)
        if adopted is None:
            self.close()
            raise LoadError(f"A {type(graph).__name__} is not a graph or a graph builder.")
        host.registry.loaded = [(adopted, host.with_settings(Call()))]
        host.runner.home = CallSite(contextvars.copy_context())
        self._server = Server(host, _engines)
        self.debuggee = proxy(self._request)
        notify(self, Loaded(adopted.topology, *describe_engine(adopted.engine)))

    def _stop_unrecorded(self, error: Exception) -> NoReturn:
        self._notify(ProcessLost(str(error)))
        raise Restart(None) from None

    def _request(self, request: Request) -> Any:
        return self._asker.submit(self._server.handle, request).result()

    def signal(self, signal: Signal) -> None:
        if isinstance(signal, Pause):
            self._host.pause()

    def close(self, *, at_once: bool = False) -> None:
        global _users
        with self._host.log.lock:
            for gate in self._host.gates:
                gate.close()
        self._host.runner.stop()
        self._asker.shutdown(wait=False)
        self._host.log.close()
        with _lock:
            _users -= 1
            if not _users:
                _engines.uninstall()
