"""What is replaced in LangGraph while the engine is attached."""

from __future__ import annotations

import concurrent.futures
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from langgraph.checkpoint.memory import PersistentDict
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from graphdbg.core.engines import sqlite_connections
from graphdbg.core.engines.class_hooks import replace
from graphdbg.core.engines.isolation import Isolation
from graphdbg.core.engines.langgraph import graph_calls, loop, private_api, tasks, timeouts
from graphdbg.core.engines.langgraph.savers import long_chats
from graphdbg.core.engines.langgraph.savers.caches import protect_caches
from graphdbg.core.engines.langgraph.savers.interception import Interception
from graphdbg.core.engines.langgraph.savers.persistent_dicts import on_a_copy
from graphdbg.core.engines.langgraph.stores.hooks import StoreHooks
from graphdbg.core.tap import Watcher

if TYPE_CHECKING:
    from graphdbg.core.engines.langgraph.engine import LangGraphEngine


def install(
    engine: LangGraphEngine, watcher: Watcher, isolation: Isolation, undo: ExitStack
) -> None:
    def wrap(owner: Any, name: str, wrapper: Callable[..., Any], *arguments: Any) -> None:
        replace(owner, name, wrapper(getattr(owner, name), *arguments), undo)

    attachment = graph_calls.Attachment(engine, watcher, isolation.on_fault)
    wrap(private_api.Pregel, "stream", graph_calls.tapped_stream, attachment)
    wrap(private_api.Pregel, "astream", graph_calls.tapped_astream, attachment)
    wrap(private_api.main, "SyncPregelLoop", _tapped_if_asked, loop.TappedSyncLoop)
    wrap(private_api.main, "AsyncPregelLoop", _tapped_if_asked, loop.TappedAsyncLoop)
    wrap(private_api.runner, "run_with_retry", tasks.tapped_run, loop.TappedLoop)
    wrap(private_api.runner, "arun_with_retry", tasks.tapped_arun, loop.TappedLoop)

    StoreHooks(isolation, undo).install()
    if isolation.only_listens:
        return
    Interception(isolation, undo).install()
    copies: dict[str, str] = {}
    for name in ("sync", "load"):
        wrap(PersistentDict, name, on_a_copy, copies, isolation.protects_databases)
    protect_caches(isolation.is_debugging, undo)
    wrap(JsonPlusSerializer, "dumps_typed", long_chats.remembering, isolation.is_debugging)
    if isolation.owns_process:
        sqlite_connections.watch(isolation.is_debugging, undo)

    for module in (private_api.runner, private_api.retry):
        wrap(module, "time", lambda _: _Altered(time, monotonic=timeouts.monotonic))
    futures = _Altered(concurrent.futures, wait=timeouts.wait)
    wrap(private_api.runner, "concurrent", lambda package: _Altered(package, futures=futures))


def _tapped_if_asked(plain: type, tapped: type) -> Callable[..., Any]:
    def make_loop(*args: Any, **kwargs: Any) -> Any:
        call = graph_calls.claim()
        return tapped(call, *args, **kwargs) if call else plain(*args, **kwargs)

    return make_loop


class _Altered:
    """A module with a few names changed, for one importer."""

    def __init__(self, module: Any, **changes: Any) -> None:
        vars(self).update(changes, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_module"], name)
