"""The rows of the Source pane: a node's code and its routers, as they were recorded."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from graphdbg.core import wording
from graphdbg.core.prompts import split_prompts
from graphdbg.core.recording.reader import descend
from graphdbg.core.source import is_library
from graphdbg.core.targets import file_on_disk
from graphdbg.core.topology import Code, Node, NodePath, Topology
from graphdbg.core.wording import node_text
from graphdbg.renderers.values import line, paragraphs, wrap
from graphdbg.tui.rows.base import NamedValue, Rows
from graphdbg.tui.screen_state import ScreenState


class FileLocation(NamedTuple):
    """A line of the program, for the user's editor."""

    file: str
    line: int

    @property
    def text(self) -> str:
        is_cell = file_on_disk(self.file) != self.file
        return f"{Path(self.file).name}{', line ' if is_cell else ':'}{self.line}"


def library_of(file: str) -> str:
    """The installed package that a file belongs to. Empty for the user's own code."""
    if not is_library(file):
        return "graphdbg" * Path(file).is_relative_to(Path(wording.__file__).parent)
    installed = re.search(r"[\\/](?:site|dist)-packages[\\/]([^\\/.]+)", file)
    return installed[1] if installed else "Python"


def codes_of(graph: Topology, path: NodePath, tool: str | None = None) -> list[tuple[str, Code]]:
    """A node's function or tools, and its routers. A library's are left out if there is more."""
    holder = descend(graph, path[:-1])
    node = holder.node(path[-1]) or Node(path[-1])
    tools = [("tool", code) for code in node.tools if tool in (None, code.name)]
    codes = [("node", node.code)] if node.code else []
    codes += [("router", r.code) for r in holder.routers if r.source == node.name and r.code]
    own = [(kind, code) for kind, code in codes if not library_of(code.file)]
    return tools + own if tools or own or node.prompt else codes


def source_rows(
    state: ScreenState, path: NodePath | None, width: int, tool: str | None = None
) -> Rows:
    if state.topology is None or path is None:
        return Rows.saying("Select a node in the graph to see its code.", width)
    codes = [(kind, code) for kind, code in codes_of(state.topology, path, tool) if code.text]
    node, rows = descend(state.topology, path[:-1]).node(path[-1]), Rows()
    prompts = split_prompts(node.prompt) if node else {}
    if "" in prompts:
        _add_prompt(rows, path[-1], "system prompt", prompts.pop(""), width)
    if not (codes or prompts or len(rows)):
        inner = descend(state.topology, path).nodes
        why = "is a subgraph. Select a node inside it" if inner else "has no source on disk"
        return Rows.saying(f"`{node_text(path[-1])}` {why}.", width)
    failure = state.at.failure if state.at else None
    failing = {FileLocation(each.file, each.number) for each in failure.lines} if failure else set()
    for kind, code in codes:
        _add_code(rows, kind, code, failing, code.file in state.changed_files, width)
    for name, text in prompts.items():
        _add_prompt(rows, name, "prompt", text, width)
    return rows


def _add_prompt(rows: Rows, name: str, kind: str, text: str, width: int) -> None:
    if len(rows):
        rows.add(line())
    rows.add(line((name, "strong"), (f"  {kind}", "muted")))
    rows.add_all(paragraphs(text, width, "string"), NamedValue("prompt", text))


def _add_code(
    rows: Rows, kind: str, code: Code, failing: set[FileLocation], changed: bool, width: int
) -> None:
    from graphdbg.renderers.code import code_lines

    lines = code_lines(code.text)
    place = f"  {kind} · {FileLocation(code.file, code.line).text}"
    note = "  as it was loaded" if changed else ""
    title = line((code.name, "strong"), (place, "muted"), (note, "warn"))
    if len(rows):
        rows.add(line())
    rows.add(title, FileLocation(code.file, code.line))
    digits = len(str(code.line + len(lines)))
    margin = min(len(text) - len(text.plain.lstrip()) for text in lines if text.plain.strip())
    for number, text in enumerate(lines, code.line):
        spot = FileLocation(code.file, number)
        mark, role = ("✗", "bad.strong") if spot in failing else (" ", "faint")
        # What runs over is indented further than its line, as the code's shape must stay clear.
        depth = min(len(text) - len(text.plain.lstrip()) - margin, width // 3)
        indent = " " * max(depth, 0)
        first, *rest = wrap(text[margin + len(indent) :], width - digits - 5, indent)
        rows.focus = len(rows) if spot in failing else rows.focus
        rows.add(line((f"{number:{digits}} {mark} ", role), first), spot)
        rows.add_all((line(" " * digits, (" ↳   ", "rule"), each) for each in rest), spot)
