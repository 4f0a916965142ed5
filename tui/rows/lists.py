"""The rows of the Findings and Breakpoints panes."""

from __future__ import annotations

from pathlib import Path

from graphdbg.core.recording.reader import descend
from graphdbg.renderers.graph.glyphs import FINDING
from graphdbg.renderers.values import line, prose, wrap
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.screen_state import ScreenState

_ROLES = {"error": "bad", "warning": "warn", "hint": "type"}


def finding_rows(view: ScreenState, width: int) -> Rows:
    if not view.findings:
        return Rows.saying("No mistakes found on this branch so far.", width)
    rows = Rows()
    for noted in view.findings:
        finding = noted.finding
        glyph, role = FINDING[finding.severity], _ROLES[finding.severity]
        facts = [finding.severity, f"step {noted.step}"]
        facts += [f"{Path(finding.file).name}:{finding.line}"] if finding.file else []
        facts += [f"{noted.times:,} times"] if noted.times > 1 else []
        title = (f"{glyph} {finding.rule}", f"{role}.strong")
        rows.add(line(title, (f"  {' · '.join(facts)}", "muted")), noted)
        rows.add_all(wrap(prose(finding.message), width, "  "), noted)
    return rows


def breakpoint_rows(view: ScreenState, width: int) -> Rows:
    rows = Rows()
    for point in view.breakpoints:
        stops = view.stops.get(point.number)
        note = "  off" if not point.enabled else f"  stopped {stops:,}×" if stops else ""
        mark = ("● ", "bad") if point.enabled else ("○ ", "faint")
        command = (str(point), "" if point.enabled else "muted")
        rows.add(line(mark, (f"{point.number}  ", "muted"), command, (note, "muted")), point)
    for path in [(), *view.topology.paths()] if view.topology else ():
        assert view.topology
        graph = descend(view.topology, path)
        for kind, nodes in ("before", graph.interrupt_before), ("after", graph.interrupt_after):
            for node in nodes:
                place = f"interrupt_{kind} {'/'.join((*path, node))}"
                rows.add(line(("◆    ", "edit"), place, ("  compiled in", "muted")))
    return rows or Rows.saying(
        "None yet. `b` stops before the selected node, `a` after it, and `w` when a value"
        " changes.\nFor a condition, type `:break NODE if EXPR`.",
        width,
    )
