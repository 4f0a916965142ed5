"""The `config` of a call: a dict with the keys that LangChain's `RunnableConfig` has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from graphdbg.core.runtime.types import Config

TASK = "__graphdbg_task"
"""The key in a node's `configurable` by which a graph that is given it finds its parent."""

COORDINATES = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")

_SETTINGS = frozenset({"recursion_limit", "max_concurrency", "run_name", "run_id"})
_SECRET_WORDS = ("key", "token", "secret", "password", "auth")


def merge_configs(*configs: Mapping[str, Any] | None) -> Config:
    """A new config in which later ones win. An unknown key goes into `configurable`."""
    configurable: dict[str, Any] = {}
    merged: Config = {"configurable": configurable}
    for config in configs:
        for key, value in config.items() if config else ():
            if value is None:
                continue
            if key == "configurable":
                configurable.update(value)
            elif key in _SETTINGS:
                merged[key] = value
            elif key == "metadata":
                merged[key] = {**merged.get(key, {}), **value}
            elif key == "tags":
                merged[key] = list(dict.fromkeys([*merged.get(key, ()), *value]))
            elif key == "callbacks":
                merged[key] = join_callbacks(merged.get(key), value)
            else:
                configurable[key] = value
    return merged


def join_callbacks(first: Any, second: Any) -> Any:
    """Merge two `callbacks`: each is None, a list of LangChain handlers, or a callback manager."""
    if not first or not second:
        return first or second
    if isinstance(first, list):
        if isinstance(second, list):
            return [*first, *(handler for handler in second if handler not in first)]
        first, second = second, first
    if not isinstance(second, list):
        return first.merge(second)
    manager = first.copy()
    for handler in second:
        manager.add_handler(handler, inherit=True)
    return manager


def thread_of(config: Config) -> str:
    thread = config["configurable"].get("thread_id")
    if thread is None:
        raise ValueError(
            "A graph with a checkpointer needs to know the thread. Pass a config such as "
            '`{"configurable": {"thread_id": "1"}}`.'
        )
    return str(thread)


def labels_of(config: Config) -> dict[str, Any]:
    """The scalars that label each checkpoint. Settings that may be credentials are left out."""
    settings = {
        key: value
        for key, value in config["configurable"].items()
        if key not in COORDINATES and not any(word in key.lower() for word in _SECRET_WORDS)
    }
    return {
        key: value
        for key, value in {**settings, **config.get("metadata", {})}.items()
        if isinstance(value, str | int | float)
        and key not in COORDINATES
        and not key.startswith(("__", "langgraph_"))
    }
