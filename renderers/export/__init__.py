"""A graph, and the path that a run took through it, as a file."""

from graphdbg.core.diagram import Trail
from graphdbg.core.mermaid import mermaid
from graphdbg.core.topology import Topology
from graphdbg.renderers.export.dot import dot_source, run_graphviz
from graphdbg.renderers.export.plain import plain_text
from graphdbg.renderers.graph import subprocess_call
from graphdbg.renderers.graph.subprocess_call import RenderError

__all__ = ["FORMATS", "RenderError", "render"]

FORMATS = ("svg", "png", "dot", "mmd", "txt")


def render(topology: Topology, format: str, trail: Trail | None = None) -> bytes:
    """Layouts run in a child process, so a thread can wait for this while the screen goes on."""
    match format:
        case "svg" | "png":
            return subprocess_call.call(run_graphviz, dot_source(topology, trail), format)
        case "dot":
            return dot_source(topology, trail).encode()
        case "mmd":
            return mermaid(topology, trail).encode()
        case "txt":
            return subprocess_call.call(plain_text, topology, trail).encode()
    raise ValueError(f"Cannot export as {format!r}; the formats are {', '.join(FORMATS)}.")
