"""The checkpoint tree as lanes, one for each branch.

The *spine* is the way through the cursor, from the first checkpoint to its branch's end. It is
laid out first, outwards from the cursor until the width is used up, each checkpoint in the lane of
the branch that recorded it. Every other stretch then hangs from the checkpoint where it forks.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from rich.text import Text

from graphdbg.core.events import (
    RunEnded,
)
from graphdbg.core.recording import checkpoints
from graphdbg.core.recording.checkpoints import TimelineEntry
from graphdbg.core.recording.reader import LATEST, Cursor
from graphdbg.renderers.graph.glyphs import FINDING
from graphdbg.renderers.values import line
from graphdbg.tui.rows.base import Row, Rows
from graphdbg.tui.rows.headline import branch_name
from graphdbg.tui.screen_state import ScreenState

_LINK = " ─ "
_LONGEST_LABEL = 22
_ENDINGS = {
    "finished": ("■ end", "good"),
    "failed": ("✗ failed", "bad.strong"),
    "interrupted": ("? interrupt", "edit.strong"),
}


class Cell(NamedTuple):
    stone: TimelineEntry
    text: Text
    x: int = 0

    @property
    def end(self) -> int:
        return self.x + self.text.cell_len


class Timeline:
    def __init__(self, view: ScreenState, width: int) -> None:
        assert view.recording and view.at
        self._view, self._recording, self._at = view, view.recording, view.at
        self._margin = min(max(len(branch_name(each)) for each in view.branches), 12) + 4
        self._room = width - self._margin
        self._noted = {self._recording.moment(noted.moment).checkpoint for noted in view.findings}
        self._earlier = False
        """There are checkpoints to the left of those in sight."""
        self._spine = self._lay_spine()
        self._lanes: dict[int, list[Cell]] = {}
        self._forks: dict[int, int] = {}

    def rows(self) -> Rows:
        rows = Rows()
        rows.add_lazily(len(self._view.branches), self._row)
        rows.focus = self._at.cursor.branch
        return rows

    def checkpoint_at(self, branch: int, x: int) -> int | None:
        """The one under a column of a lane. Clicking a fold goes to its middle."""
        for cell in self._lane(branch):
            if cell.x - 1 <= x - self._margin <= cell.end:
                first, last = cell.stone.number, cell.stone.last or cell.stone.number
                return checkpoints.middle(self._recording, branch, first, last)
        return None

    def _lay_spine(self) -> list[Cell]:
        recording, cursor = self._recording, self._at.cursor
        number = self._at.number
        number = checkpoints.last_before(recording, *cursor[::-1]) if number is None else number
        if number < 0:
            return []
        here = self._cell(checkpoints.timeline_entry(recording, number))
        room = self._room - here.text.cell_len - 4
        sides = [checkpoints.along(recording, cursor.branch, here.stone, b) for b in (True, False)]
        before, after = (self._fill(side, room) for side in sides)
        spare = room - min(_length(after), room * 2 // 5)
        while before and _length(before) > spare:
            before.pop()
            self._earlier = True
        return _in_line([*reversed(before), here, *after], 2 * self._earlier)

    def _fill(self, stones: Iterable[TimelineEntry], room: int) -> list[Cell]:
        """As many as fit, and one more."""
        cells: list[Cell] = []
        for stone in stones:
            cells.append(self._cell(stone))
            if _length(cells) > room:
                break
        return cells

    def _cell(self, stone: TimelineEntry) -> Cell:
        last = stone.last or stone.number
        noted = any(n is not None and stone.number <= n <= last for n in self._noted)
        flag = (f" {FINDING['warning']}" if noted else "", "warn")
        if stone.last:
            return Cell(stone, line((f"↻ {stone.number}…{last}", "muted"), flag))
        cursor = self._at.cursor
        on_the_way = self._recording.leads_to(cursor.branch, stone.moment, stone.branch)
        behind = on_the_way and stone.moment <= cursor.moment
        glyph, role = ("●", "name") if behind else ("○", "muted")
        if stone.source == "edit":
            glyph, role = "✎", "edit"
        name = line("›" * stone.depth + " " * bool(stone.depth), stone.name or stone.source)
        name.truncate(_LONGEST_LABEL, overflow="ellipsis")
        if stone.number == self._at.number:
            text = line((f" {glyph.replace('●', '◉')} {stone.number} {name.plain} ", "name.badge"))
        else:
            text = line((f"{glyph} {stone.number} ", role), (name.plain, "" if behind else "muted"))
        return Cell(stone, line(text, flag, self._ending(stone.branch, stone.moment, stone.number)))

    def _ending(self, branch: int, after: int, number: int | None) -> Text:
        """How the run ended, if it did so before another checkpoint."""
        end = self._recording.first(RunEnded, after=Cursor(after, branch))
        if end and number in (None, end.checkpoint):
            ending = _ENDINGS.get(end.event.status)
            if ending and not (end.path and end.event.status == "finished"):
                return line((_LINK, "faint"), ending)
        return line()

    def _fork(self, branch: int) -> int:
        """The number of the checkpoint that a branch hangs from."""
        if branch not in self._forks:
            _, parent, moment, *_ = self._view.branches[branch]
            found = checkpoints.last_before(self._recording, parent or 0, moment)
            self._forks[branch] = found
        return self._forks[branch]

    def _stem(self, branch: int) -> Cell | None:
        """The cell that a branch hangs from, if it is in sight."""
        if not branch or (number := self._fork(branch)) < 0:
            return None
        lane = self._lane(checkpoints.timeline_entry(self._recording, number).branch)
        holds = (c for c in lane if c.stone.number <= number <= (c.stone.last or c.stone.number))
        return next((cell for cell in holds if cell.x < self._room - 12), None)

    def _lane(self, branch: int) -> list[Cell]:
        if branch not in self._lanes:
            cells = self._lanes[branch] = [c for c in self._spine if c.stone.branch == branch]
            if cells:
                x, low = (
                    cells[-1].end + len(_LINK),
                    (cells[-1].stone.last or cells[-1].stone.number) + 1,
                )
            else:
                x, low = self._start(branch), 0
            stones = checkpoints.on_branch(self._recording, branch, low, LATEST)
            cells += _in_line(self._fill(stones, self._room - x), x) if x < self._room else []
        return self._lanes[branch]

    def _start(self, branch: int) -> int:
        stem = self._stem(branch)
        return stem.x + 3 if stem else self._origin(branch).cell_len

    def _origin(self, branch: int) -> Text:
        return line((f"from {self._fork(branch)}{_LINK}" if branch else "", "faint"))

    def _row(self, branch: int) -> Row:
        cells, stem = self._lane(branch), self._stem(branch)
        current = branch == self._at.cursor.branch
        name = line((branch_name(self._view.branches[branch]), "strong" if current else "muted"))
        name.truncate(self._margin - 4, overflow="ellipsis", pad=True)
        start = cells[0].x if cells else self._start(branch)
        if stem and stem.x < start:
            # Where the parent's lane is not the one above, the corner alone would mislead.
            origin = f"from {self._fork(branch)} " * (stem.stone.branch != branch - 1)
            origin = origin if len(origin) <= stem.x else ""
            lead = line(
                (origin.rjust(stem.x), "faint"), ("╰" + "─" * (start - stem.x - 2) + " ", "faint")
            )
        elif self._earlier and cells[:1] == self._spine[:1]:
            lead = line(("‹ ", "muted"))
        else:
            lead = self._origin(branch)
            lead.truncate(start, overflow="crop", pad=True)
        body = line((_LINK, "faint")).join(cell.text for cell in cells) or self._stub(branch)
        return Row(line(("▸ " if current else "  ", "name"), name, "  ", lead, body), branch)

    def _stub(self, branch: int) -> Text:
        """A branch that has no checkpoint of its own in sight."""
        if next(checkpoints.on_branch(self._recording, branch, 0, LATEST), None):
            return line()
        ending = self._ending(branch, self._view.branches[branch].fork, None)
        return ending[len(_LINK) :] if ending else line(("nothing new yet", "faint"))


def _length(cells: Iterable[Cell]) -> int:
    return sum(cell.text.cell_len + len(_LINK) for cell in cells)


def _in_line(cells: Iterable[Cell], x: int) -> list[Cell]:
    placed = []
    for cell in cells:
        placed.append(cell._replace(x=x))
        x = placed[-1].end + len(_LINK)
    return placed
