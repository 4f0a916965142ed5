"""The `Engine` for real LangGraph.

The other modules are imported on first use, so that a LangGraph that lacks a private name gives
an `EngineError` from the call that needs it.
"""

from __future__ import annotations

from contextlib import ExitStack
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Literal

from graphdbg.core.engines.isolation import Isolation
from graphdbg.core.tap import Watcher

if TYPE_CHECKING:
    from graphdbg.core.engines.langgraph.graph import CompiledGraph

# LangGraph is patched for the whole process, whichever engine object asked.
_attachment = ExitStack()


def _private_api() -> Any:
    """Imported before the others, which would fail with a bare ImportError."""
    return import_module("graphdbg.core.engines.langgraph.private_api")


class LangGraphEngine:
    """Patches LangGraph while it is attached, and wraps the graphs that it compiles."""

    name: Literal["langgraph"] = "langgraph"

    def __init__(self) -> None:
        # By id, each with the object itself so that the id stays its own.
        self._adopted: dict[int, tuple[object, CompiledGraph]] = {}

    @property
    def title(self) -> str:
        return f"LangGraph {version('langgraph')}"

    def attach(self, watcher: Watcher, isolation: Isolation = Isolation()) -> None:  # noqa: B008
        _private_api().check()
        from graphdbg.core.engines.langgraph import patches

        self.detach()
        patches.install(self, watcher, isolation, _attachment)

    def detach(self) -> None:
        """Put LangGraph back as it was, and forget what the overlays hold."""
        _attachment.close()

    def forget_graphs(self) -> None:
        self._adopted = {}

    def is_builder(self, candidate: object) -> bool:
        from langgraph.graph import StateGraph

        return issubclass(type(candidate), StateGraph)

    def adopt(self, candidate: Any) -> CompiledGraph | None:
        if known := self._adopted.get(id(candidate)):
            return known[1]
        _private_api()
        from graphdbg.core.engines.langgraph.channels import is_supported
        from graphdbg.core.engines.langgraph.graph import CompiledGraph

        if self.is_builder(candidate):
            graph = self.adopt(candidate.compile())
        elif is_supported(candidate):
            _private_api().check()  # Some names count only once their module is imported.
            graph = CompiledGraph(self, candidate)
        else:
            return None
        return graph and self._adopted.setdefault(id(candidate), (candidate, graph))[1]
