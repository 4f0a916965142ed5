"""How a box looks, row by row.

┏⚠━━━━━2/5┓
● ◐ fetch ◆        ●◐⚠fetch 2/5◆        ╔═══[◐ ▾ research 3s]═══╗
┗━━━━━1.2s┛
"""

from rich.cells import cell_len
from rich.style import Style

from graphdbg.core.diagram import duration
from graphdbg.renderers.graph import glyphs
from graphdbg.renderers.graph.canvas import CellRow
from graphdbg.renderers.graph.drawing import NodeBox
from graphdbg.renderers.graph.facts import Facts
from graphdbg.renderers.graph.palette import Palette
from graphdbg.renderers.graph.shapes import shorten

BOLD = Style(bold=True)
_SELECTED_NAME = Style(bold=True, underline=True)
SPINS_A_SECOND = 8
# Top, middle and bottom: the left end, the filling and the right end of each.
_LIGHT = ("┌─┐", "│ │", "└─┘")
_HEAVY = ("┏━┓", "┃ ┃", "┗━┛")
_DOUBLE = ("╔═╗", "║ ║", "╚═╝")


class Face:
    """The look of one box: its border, name and marks."""

    def __init__(
        self, box: NodeBox, facts: Facts, palette: Palette, *, selected: bool, timed: bool
    ) -> None:
        self._box, self._facts, self._palette = box, facts, palette
        self._active = facts.status not in (None, "done")
        self._ink = {
            None: palette.frame if box.form == "frame" else palette.line,
            "done": palette.done,
            "failed": palette.error,
            "interrupted": palette.warning,
        }.get(facts.status, palette.active)
        self._paper = Style() if box.walled or box.form == "terminal" else palette.chip
        if facts.heat is not None:
            self._paper = palette.heat[facts.heat]
        # The heat view needs the background, so there the selection covers only the name.
        if selected and facts.heat is None:
            self._paper = palette.selected
        self._name_style = palette.text + self._paper + (BOLD if self._active else None)
        if selected:
            self._name_style += palette.selected + _SELECTED_NAME
        shows_time = timed or facts.status == "running"
        self._time = duration(facts.seconds) if shows_time and facts.seconds is not None else ""
        if facts.amount is not None:
            self._time = facts.amount

    def paint(self, line: CellRow, y: int) -> None:
        box = self._box
        if box.form == "terminal":
            ink = self._ink if self._facts.status else self._palette.muted
            line.write(box.x, f"({box.name:^{box.width - 2}})", ink)
            return
        if box.height > 1:
            self._paint_outline(line, y)
        if y == box.face[1]:
            paint_face = self._paint_between_walls if box.walled else self._paint_one_row
            paint_face(line)
            self._paint_breakpoints(line)
        elif box.walled:
            note = self._facts.tally if y == box.y else self._time
            style = self._ink + BOLD if y == box.y else self._palette.muted
            line.write(max(box.right - len(note), box.x), note, style)
            if y == box.y:
                self._paint_finding(line, box.x + 1, Style())

    def _paint_outline(self, line: CellRow, y: int) -> None:
        box = self._box
        outline = _DOUBLE if box.form == "frame" else _HEAVY if self._active else _LIGHT
        left, filling, right = tuple(outline[(y > box.y) + (y == box.bottom)])
        line.wall(box.x, left, self._ink)
        line.wall(box.right, right, self._ink)
        if filling != " ":
            for x in range(box.x + 1, box.right):
                line.wall(x, filling, self._ink)

    def _paint_between_walls(self, line: CellRow) -> None:
        box = self._box
        line.fill(box.x + 1, box.width - 2, self._paper)
        sign = 2 if self._facts.status or self._facts.heat is not None else 0
        left = box.x + (box.width - sign - cell_len(box.name)) // 2
        self._paint_status(line, left)
        line.write(left + sign, box.name, self._name_style)

    def _paint_one_row(self, line: CellRow) -> None:
        box, facts = self._box, self._facts
        left, right = box.face[0], box.face[0] + box.face_width - 1
        line.fill(left, box.face_width, self._paper)
        ink = self._ink + self._paper + (BOLD if self._active else None)
        line.write(left, "[", ink)
        line.write(right, "]", ink)
        self._paint_status(line, left + 1)
        self._paint_finding(line, left + 2, self._paper)

        # One note has room. A long one borrows the cell before the name, then some of the name.
        note = facts.tally
        if self._time and (facts.heat is not None or not note):
            note = facts.amount or _brief(facts.seconds or 0)
        start = left + 3 - (len(note) > 2 and not facts.finding)
        room = right - start - len(note) - bool(note)
        line.write(start, shorten(box.name, max(room, 1)), self._name_style)
        line.write(max(right - len(note), start), note, ink)

    def _paint_status(self, line: CellRow, x: int) -> None:
        status, heat = self._facts.status, self._facts.heat
        if status == "running":
            turn = int((self._facts.seconds or 0) * SPINS_A_SECOND)
            line.write(x, glyphs.SPINNER[turn % len(glyphs.SPINNER)], self._ink + self._paper)
        elif heat is not None and not self._active:
            line.write(x, glyphs.HEAT[heat], self._palette.warning + self._paper)
        elif status:
            line.write(x, glyphs.STATUS[status], self._ink + self._paper)

    def _paint_finding(self, line: CellRow, x: int, paper: Style) -> None:
        if severity := self._facts.finding:
            palette = self._palette
            ink = {"error": palette.error, "warning": palette.warning, "hint": palette.muted}
            line.write(x, glyphs.FINDING[severity], ink[severity] + paper + BOLD)

    def _paint_breakpoints(self, line: CellRow) -> None:
        left = self._box.face[0]
        right = left + self._box.face_width - 1
        for x, stop in ((left, self._facts.before), (right, self._facts.after)):
            if stop:
                line.write(x, glyphs.STOP[stop], self._palette.error)


def _brief(seconds: float) -> str:
    """A time in three characters, or nearly."""
    if seconds < 0.0095:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 0.95:
        return f"{seconds:.{2 if seconds < 0.095 else 1}f}s"[1:]
    return f"{seconds:.0f}s" if seconds < 99.5 else duration(max(seconds, 120))
