"""What the start of a run records of its checkpointer, so that rules can tell two threads apart."""

from __future__ import annotations

import itertools
import weakref
from typing import Any

from graphdbg.core.engines.interface import Graph
from graphdbg.core.tap import Call

_numbers: dict[int, int] = {}
_next_number = itertools.count(1)


def thread_facts(graph: Graph, call: Call) -> dict[str, Any]:
    """Fields of its `RunStarted`."""
    if call.thread is None:
        named = ((call.config or {}).get("configurable") or {}).get("thread_id")
        return {"saver": 0, "unsaved_thread": None if named is None else str(named)}
    saver = graph.compiled.checkpointer
    # A server hands its checkpointer over in the config.
    return {"saver": None if saver is None or saver is True else _number(saver)}


def _number(saver: object) -> int:
    """Its `id` will not do: a checkpointer made for each request often gets the last one's."""
    if id(saver) not in _numbers:
        _numbers[id(saver)] = next(_next_number)
        weakref.finalize(saver, _numbers.pop, id(saver), None).atexit = False
    return _numbers[id(saver)]
