"""`Chainable`, by which graphs and tool nodes are Runnables without importing LangChain."""

from __future__ import annotations

import sys
from typing import Any

from graphdbg.core.runtime.errors import lacking, lacks
from graphdbg.core.runtime.messages import has_langchain

_HOME = "langchain_core.runnables.base"


class _FromRunnable:
    """The method of this name in LangChain's `Runnable`, which needs only `invoke` and its like."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, cls: type) -> Any:
        if instance is None:
            return self
        if not has_langchain():
            raise AttributeError(lacks(f"`{cls.__name__}.{self._name}` without LangChain"))
        from langchain_core.runnables import Runnable

        return getattr(Runnable, self._name).__get__(instance)


@lacking(
    """InputType OutputType as_tool astream_events astream_log bind config_schema
    get_config_jsonschema get_graph get_input_jsonschema get_input_schema get_output_jsonschema
    get_output_schema get_prompts input_schema output_schema stream_events with_alisteners
    with_listeners with_types"""
)
class Chainable:
    """The base class of what has `invoke` and `ainvoke`, and may be part of a chain."""

    name: str
    config_specs = ()

    __or__, __ror__, pipe, pick, assign, map = (_FromRunnable() for _ in range(6))
    with_config, with_fallbacks, with_retry = (_FromRunnable() for _ in range(3))
    stream, astream, transform, atransform = (_FromRunnable() for _ in range(4))
    batch, abatch, batch_as_completed, abatch_as_completed = (_FromRunnable() for _ in range(4))

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        return (name or self.name) + (suffix or "")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # In `prompt | graph`, LangChain's `isinstance` reads this before any other of our code
        # runs. There is no earlier moment at which it is sure to have been imported.
        if runnable := getattr(sys.modules.get(_HOME), "Runnable", None):
            runnable.register(Chainable)
        return type(self)
