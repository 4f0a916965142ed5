"""What the compiled graphs of both engines have in common: how they are made and copied."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

_BUILDERS = {"native": "graphdbg.core.runtime.building.builder", "langgraph": "langgraph.graph"}


def watch_compiles(engine: str, report: Callable[[Any], None]) -> None:
    """Give `report` each graph that an engine's builder compiles from now on."""
    builder = importlib.import_module(_BUILDERS[engine]).StateGraph
    plain = builder.compile

    @functools.wraps(plain)
    def compile(*arguments: Any, **options: Any) -> Any:
        compiled = plain(*arguments, **options)
        report(compiled)
        return compiled

    builder.compile = compile


def origin_of(compiled: Any) -> int:
    """A key that a graph shares with its copies, such as those of `with_config`, and no other."""
    return id(original_part(compiled))


def original_part(compiled: Any) -> object:
    """The object that `origin_of` goes by, which lives as long as the graph or any copy."""
    if hasattr(compiled, "program"):
        return compiled.program
    return next(iter(compiled.nodes.values()), compiled)
