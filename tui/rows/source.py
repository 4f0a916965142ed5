"""The rows of the Source pane: a node's code and its routers, as they were recorded."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from graphdbg.core.recording.reader import descend
from graphdbg.core.topology import Code, NodePath, Topology
from graphdbg.core.wording import node_text
from graphdbg.renderers.values import line, wrap
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.screen_state import ScreenState


class FileLocation(NamedTuple):
    """A line of the program, for the user's editor."""

    file: str
    line: int


def codes_of(graph: Topology, path: NodePath) -> list[tuple[str, Code]]:
    holder = descend(graph, path[:-1])
    node = holder.node(path[-1])
    codes = [("node", node.code)] if node and node.code else []
    return codes + [("router", r.code) for r in holder.routers if r.source == path[-1] and r.code]


def source_rows(state: ScreenState, path: NodePath | None, width: int) -> Rows:
    if state.topology is None or path is None:
        return Rows.saying("Select a node in the graph to see its code.", width)
    codes = [(kind, code) for kind, code in codes_of(state.topology, path) if code.text]
    if not codes:
        inner = descend(state.topology, path).nodes
        why = "is a subgraph. Select a node inside it" if inner else "has no source on disk"
        return Rows.saying(f"`{node_text(path[-1])}` {why}.", width)
    failure = state.at.failure if state.at else None
    failing = {FileLocation(each.file, each.number) for each in failure.lines} if failure else set()
    rows = Rows()
    for kind, code in codes:
        if len(rows):
            rows.add(line())
        _add_code(rows, kind, code, failing, code.file in state.changed_files, width)
    return rows


def _add_code(
    rows: Rows, kind: str, code: Code, failing: set[FileLocation], changed: bool, width: int
) -> None:
    from graphdbg.renderers.code import code_lines

    lines = code_lines(code.text)
    place = f"  {kind} · {Path(code.file).name}:{code.line}"
    note = "  as it was loaded" if changed else ""
    title = line((code.name, "strong"), (place, "muted"), (note, "warn"))
    rows.add(title, FileLocation(code.file, code.line))
    digits = len(str(code.line + len(lines)))
    margin = min(len(text) - len(text.plain.lstrip()) for text in lines if text.plain.strip())
    for number, text in enumerate(lines, code.line):
        spot = FileLocation(code.file, number)
        mark, role = ("✗", "bad.strong") if spot in failing else (" ", "faint")
        first, *rest = wrap(text[margin:], width - digits - 5)
        rows.focus = len(rows) if spot in failing else rows.focus
        rows.add(line((f"{number:{digits}} {mark} ", role), first), spot)
        rows.add_all((line(" " * digits, (" ↳   ", "faint"), each) for each in rest), spot)
