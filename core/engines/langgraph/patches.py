"""What is replaced in LangGraph while the engine is attached."""

from __future__ import annotations

import concurrent.futures
import copy
import functools
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from graphdbg.core.engines.langgraph import graph_calls, loop, private_api, tasks, timeouts
from graphdbg.core.engines.langgraph.shadow_saver import ShadowSavers
from graphdbg.core.tap import Watcher

if TYPE_CHECKING:
    from graphdbg.core.engines.langgraph.engine import LangGraphEngine

_STATE_READERS = ("get_state", "aget_state", "get_state_history", "aget_state_history")
_STATE_WRITERS = ("bulk_update_state", "abulk_update_state")


def install(
    engine: LangGraphEngine, watcher: Watcher, is_debugging: Callable[[], bool], undo: ExitStack
) -> None:
    def wrap(owner: Any, name: str, wrapper: Callable[..., Any], *arguments: Any) -> None:
        original = getattr(owner, name)
        setattr(owner, name, wrapper(original, *arguments))
        undo.callback(setattr, owner, name, original)

    attachment = graph_calls.Attachment(engine, watcher, ShadowSavers())
    wrap(private_api.Pregel, "stream", graph_calls.tapped_stream, attachment)
    wrap(private_api.Pregel, "astream", graph_calls.tapped_astream, attachment)
    wrap(private_api.main, "SyncPregelLoop", _tapped_if_asked, loop.TappedSyncLoop)
    wrap(private_api.main, "AsyncPregelLoop", _tapped_if_asked, loop.TappedAsyncLoop)
    wrap(private_api.runner, "run_with_retry", tasks.tapped_run, loop.TappedLoop)
    wrap(private_api.runner, "arun_with_retry", tasks.tapped_arun, loop.TappedLoop)
    for name in (*_STATE_READERS, *_STATE_WRITERS):
        wrap(
            private_api.Pregel,
            name,
            _on_shadow,
            attachment.shadows,
            is_debugging,
            name in _STATE_WRITERS,
        )

    for module in (private_api.runner, private_api.retry):
        wrap(module, "time", lambda _: _Altered(time, monotonic=timeouts.monotonic))
    futures = _Altered(concurrent.futures, wait=timeouts.wait)
    wrap(private_api.runner, "concurrent", lambda package: _Altered(package, futures=futures))


def _tapped_if_asked(plain: type, tapped: type) -> Callable[..., Any]:
    def make_loop(*args: Any, **kwargs: Any) -> Any:
        call = graph_calls.claim()
        return tapped(call, *args, **kwargs) if call else plain(*args, **kwargs)

    return make_loop


def _on_shadow(
    method: Callable[..., Any], shadows: ShadowSavers, is_debugging: Callable[[], bool], lends: bool
) -> Callable[..., Any]:
    @functools.wraps(method)
    def redirected(graph: Any, config: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_debugging():
            return method(graph, config, *args, **kwargs)
        graph = copy.copy(graph)
        graph.checkpointer = shadows.of(graph.checkpointer, lends)
        if config and (saver := config.get(private_api.CONF, {}).get(private_api.CHECKPOINTER)):
            shadow = shadows.of(saver, lends)
            config = private_api.patch_configurable(config, {private_api.CHECKPOINTER: shadow})
        return method(graph, config, *args, **kwargs)

    return redirected


class _Altered:
    """A module with a few names changed, for one importer."""

    def __init__(self, module: Any, **changes: Any) -> None:
        vars(self).update(changes, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_module"], name)
