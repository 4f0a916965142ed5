"""The rows of the Findings and Breakpoints panes."""

from __future__ import annotations

from graphdbg.core.debug.results import BreakpointList
from graphdbg.renderers.graph.glyphs import FINDING
from graphdbg.renderers.values import line, prose, wrap
from graphdbg.tui.rows.base import Rows
from graphdbg.tui.rows.source import FileLocation
from graphdbg.tui.screen_state import ScreenState

_ROLES = {"error": "bad", "warning": "warn", "hint": "type"}


def finding_rows(state: ScreenState, width: int) -> Rows:
    if not state.findings:
        return Rows.saying("No mistakes found on this branch so far.", width)
    rows = Rows()
    for recorded in sorted(state.findings, key=lambda each: each not in state.own_findings):
        finding = recorded.finding
        glyph, role = FINDING[finding.severity], _ROLES[finding.severity]
        is_own = recorded in state.own_findings
        facts = [finding.severity, f"step {recorded.step}" if is_own else "in another run"]
        facts += [FileLocation(finding.file, finding.line or 0).text] if finding.file else []
        facts += [f"{recorded.times:,} times"] if recorded.times > 1 else []
        title = (f"{glyph} {finding.rule}", f"{role}.strong")
        rows.add(line(title, (f"  {' · '.join(facts)}", "muted")), recorded)
        rows.add_all(wrap(prose(finding.message), width, "  "), recorded)
    return rows


def breakpoint_rows(breakpoints: BreakpointList, width: int) -> Rows:
    rows = Rows()
    for point in breakpoints.points:
        stops = breakpoints.stops.get(point.number)
        note = "  off" if not point.enabled else f"  stopped {stops:,}×" if stops else ""
        mark = ("● ", "bad") if point.enabled else ("○ ", "faint")
        command = (str(point), "" if point.enabled else "muted")
        rows.add(line(mark, (f"{point.number}  ", "muted"), command, (note, "muted")), point)
    for interrupt in breakpoints.compiled:
        rows.add(line(("◆    ", "edit"), str(interrupt), ("  compiled in", "muted")))
    return rows or Rows.saying(
        "None yet. `b` stops before the selected node, `a` after it, and `w` when a value"
        " changes.\nFor a condition, type `:break NODE if EXPR`.",
        width,
    )
