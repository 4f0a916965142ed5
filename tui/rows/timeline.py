"""The rows of the Timeline pane: the tree of checkpoints, with one row for each branch.

The path through the cursor, from the first checkpoint to its branch's end, is laid out first:
outwards from the cursor until the width is used up, each checkpoint in the row of the branch that
recorded it. Every other stretch then hangs from the checkpoint where it forks.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from graphdbg.core.analysis.middleware import is_hook, is_idle_step
from graphdbg.core.analysis.sub_agents import caller_name
from graphdbg.core.events import (
    Committed,
    Moment,
    RunEnded,
)
from graphdbg.core.recording import checkpoints
from graphdbg.core.recording.checkpoints import TimelineEntry
from graphdbg.core.recording.reader import LATEST, Cursor
from graphdbg.renderers.graph.glyphs import FINDING
from graphdbg.renderers.graph.shapes import shorten
from graphdbg.renderers.text import visible
from graphdbg.renderers.values import line
from graphdbg.tui.rows.base import Row, Rows
from graphdbg.tui.screen_state import ScreenState

_LINK, _EARLIER = " ─ ", "‹ "
_LONGEST_LABEL = 22
_ENDINGS = {
    "finished": ("■ end", "good"),
    "failed": ("✗ failed", "bad.strong"),
    "interrupted": ("? interrupt", "edit.strong"),
}


class Cell(NamedTuple):
    """A checkpoint, or a folded run of them, and its place in a row."""

    entry: TimelineEntry
    text: Text
    x: int = 0

    @property
    def end(self) -> int:
        return self.x + self.text.cell_len


class Timeline:
    """The layout of the checkpoints around the cursor, for one width."""

    def __init__(self, state: ScreenState, width: int, is_numbered: bool = False) -> None:
        """Checkpoints' numbers are not the steps', so they are shown only to be typed."""
        assert state.recording and state.at
        self._is_numbered = is_numbered
        self._state, self._recording, self._at = state, state.recording, state.at
        self._margin = min(max(map(cell_len, state.branch_names.values())), max(width // 5, 12)) + 4
        self._ids = [each.id for each in state.branches]
        self._room = width - self._margin
        self._flagged = {self._recording.moment(each.moment).checkpoint for each in state.findings}
        self._folds = state.folds_agents and any(is_hook(p[-1]) for p in state.at.graph.paths())
        self._earlier = False
        """There are checkpoints to the left of those in sight."""
        self._current_path = self._lay_out_current_path()
        self._cells_by_branch: dict[int, list[Cell]] = {}
        self._forks: dict[int, int] = {}

    def rows(self) -> Rows:
        rows = Rows()
        rows.add_lazily(len(self._ids), lambda row: self._row(self._ids[row]))
        rows.focus = self._ids.index(self._at.cursor.branch)
        return rows

    def checkpoint_at(self, branch: int, x: int) -> int | None:
        """The one under a column of a row. Clicking a fold goes to its middle."""
        for cell in self._cells(branch):
            if cell.x - 1 <= x - self._margin <= cell.end:
                first, last = cell.entry.number, cell.entry.last or cell.entry.number
                return checkpoints.middle(self._recording, branch, first, last)
        return None

    def _lay_out_current_path(self) -> list[Cell]:
        recording, cursor = self._recording, self._at.cursor
        number = self._at.number
        number = checkpoints.last_before(recording, *cursor[::-1]) if number is None else number
        if number < 0:
            return []
        here = self._cell(checkpoints.timeline_entry(recording, number))
        room = self._room - here.text.cell_len - 4
        sides = [checkpoints.along(recording, cursor.branch, here.entry, b) for b in (True, False)]
        before, after = map(self._fill, sides, (room, room), (-1, 1))
        spare = room - min(_length(after), room * 2 // 5)
        while before and _length(before) > spare:
            before.pop()
            self._earlier = True
        return _in_line([*reversed(before), here, *after], len(_EARLIER) * self._earlier)

    def _fill(self, entries: Iterable[TimelineEntry], room: int, step: int = 1) -> list[Cell]:
        """As many as fit, and one more."""
        cells: list[Cell] = []
        for entry in self._without_middleware(entries, step) if self._folds else entries:
            cells.append(self._cell(entry))
            if _length(cells) > room:
                break
        return cells

    def _without_middleware(
        self, entries: Iterable[TimelineEntry], step: int = 1
    ) -> Iterator[TimelineEntry]:
        """Loops are unfolded, as the ends that are kept of one would be nothing but middleware."""
        recording = self._recording
        for entry in entries:
            for number in range(entry.number, (entry.last or entry.number) + 1)[::step]:
                each = checkpoints.timeline_entry(recording, number) if entry.last else entry
                is_idle = is_hook(each.name) and is_idle_step(recording.moment(each.moment).event)
                if each.branch == entry.branch and not is_idle:
                    yield each

    def _cell(self, entry: TimelineEntry) -> Cell:
        last = entry.last or entry.number
        flagged = any(n is not None and entry.number <= n <= last for n in self._flagged)
        flag = (f" {FINDING['warning']}" if flagged else "", "warn")
        if entry.last:
            span = f"{entry.number}…{last}" if self._is_numbered else "…"
            return Cell(entry, line((f"↻ {span}", "muted"), flag))
        cursor = self._at.cursor
        on_the_way = self._recording.leads_to(cursor.branch, entry.moment, entry.branch)
        behind = on_the_way and entry.moment <= cursor.moment
        glyph, role = ("●", "name") if behind else ("○", "muted")
        if entry.source == "edit":
            glyph, role = "✎", "edit"
        name = line(
            self._caller(entry), shorten(visible(entry.name) or entry.source, _LONGEST_LABEL)
        )
        number = f"{entry.number} " * self._is_numbered
        if entry.number == self._at.number:
            if self._folds and is_idle_step(self._recording.moment(entry.moment).event):
                if self._at.status == "finished" and not entry.depth:
                    return Cell(entry, line((f" ■ {number}end ", "good.badge"), flag))
                name = line(self._caller(entry), "middleware")
            text = line((f" {glyph.replace('●', '◉')} {number}{name.plain} ", "name.badge"))
        else:
            text = line((f"{glyph} {number}", role), (name.plain, "" if behind else "muted"))
        ending = self._ending(entry.branch, entry.moment, entry.number)
        if entry.number == self._at.number and self._state.test_failed:
            ending = line(ending, (_LINK, "rule"), ("✗ test failed", "bad.strong"))
        return Cell(entry, line(text, flag, ending))

    def _caller(self, entry: TimelineEntry) -> str:
        """For a subgraph's checkpoint, the node or tool whose call it belongs to."""
        if not entry.depth:
            return ""
        caller = caller_name(self._recording, self._recording.moment(entry.moment).frame)
        return f"{'›' * (entry.depth - 1)}{shorten(visible(caller), _LONGEST_LABEL)} › "

    def _ending(self, branch: int, after: int, number: int | None) -> Text:
        """How the run ended, if it did so before another checkpoint."""
        end = self._recording.first(RunEnded, after=Cursor(after, branch))
        if end and (number in (None, end.checkpoint) or self._is_last_shown(branch, after, end)):
            ending = _ENDINGS.get(end.event.status)
            if ending and not (end.path and end.event.status == "finished"):
                return line((_LINK, "rule"), ending)
        return line()

    def _is_last_shown(self, branch: int, after: int, end: Moment[RunEnded]) -> bool:
        """Whether only folded middleware comes between a moment and the end of its run."""
        later = self._recording.walk(Committed, at=Cursor(end.id, branch), after=after)
        return self._folds and all(
            is_idle_step(each.event) and each.checkpoint != self._at.number for each in later
        )

    def _fork(self, branch: int) -> int:
        """The number of the checkpoint that a branch hangs from."""
        if branch not in self._forks:
            _, parent, moment, *_ = self._recording.branch(branch)
            found = checkpoints.last_before(self._recording, parent or 0, moment)
            self._forks[branch] = found
        return self._forks[branch]

    def _fork_cell(self, branch: int) -> Cell | None:
        """The cell that a branch hangs from, if it is in sight."""
        if branch == self._ids[0] or (number := self._fork(branch)) < 0:
            return None
        cells = self._cells(checkpoints.timeline_entry(self._recording, number).branch)
        holds = (c for c in cells if c.entry.number <= number <= (c.entry.last or c.entry.number))
        return next((cell for cell in holds if cell.x < self._room - 12), None)

    def _cells(self, branch: int) -> list[Cell]:
        if branch not in self._cells_by_branch:
            cells = self._cells_by_branch[branch] = [
                c for c in self._current_path if c.entry.branch == branch
            ]
            if cells:
                x, low = (
                    cells[-1].end + len(_LINK),
                    (cells[-1].entry.last or cells[-1].entry.number) + 1,
                )
            elif (low := self._left_at(branch)) > 0:
                x = len(_EARLIER)
            else:
                x = self._start(branch)
            entries = checkpoints.on_branch(self._recording, branch, low, LATEST)
            cells += _in_line(self._fill(entries, self._room - x), x) if x < self._room else []
        return self._cells_by_branch[branch]

    def _left_at(self, branch: int) -> int:
        """Where the path through the cursor leaves a branch, or 0 if it does not."""
        ids = [id for id, _ in self._recording.lineage(self._at.cursor.branch)]
        return max(self._fork(ids[ids.index(branch) + 1]), 0) if branch in ids[:-1] else 0

    def _start(self, branch: int) -> int:
        fork = self._fork_cell(branch)
        return fork.x + 3 if fork else self._origin(branch).cell_len

    def _origin(self, branch: int) -> Text:
        is_root = branch == self._ids[0]
        return line(("" if is_root else f"{self._parent(branch)}{_LINK}", "faint"))

    def _parent(self, branch: int) -> str:
        name = self._state.branch_names.get(self._recording.branch(branch).parent or 0, "")
        return f"from {self._fork(branch) if self._is_numbered else shorten(visible(name), 14)}"

    def _row(self, branch: int) -> Row:
        cells, fork = self._cells(branch), self._fork_cell(branch)
        current = branch == self._at.cursor.branch
        name = line((self._state.branch_names[branch], "strong" if current else "muted"))
        name.truncate(self._margin - 4, overflow="ellipsis", pad=True)
        start = cells[0].x if cells else self._start(branch)
        is_on_path = any(cell.entry.branch == branch for cell in self._current_path)
        if (self._earlier and cells[:1] == self._current_path[:1]) or (
            not is_on_path and self._left_at(branch)
        ):
            lead = line((_EARLIER, "muted"))
        elif fork and fork.x < start:
            # Where the parent's row is not the one above, the corner alone would mislead.
            above = self._ids[self._ids.index(branch) - 1]
            origin = f"{self._parent(branch)} " * (fork.entry.branch != above)
            origin = origin if len(origin) <= fork.x else ""
            lead = line(
                (origin.rjust(fork.x), "faint"), ("╰" + "─" * (start - fork.x - 2) + " ", "rule")
            )
        else:
            lead = self._origin(branch)
            lead.truncate(start, overflow="crop", pad=True)
        body = line((_LINK, "rule")).join(cell.text for cell in cells) or self._without_checkpoints(
            branch
        )
        return Row(line(("▸ " if current else "  ", "name"), name, "  ", lead, body), branch)

    def _without_checkpoints(self, branch: int) -> Text:
        """A branch that has no checkpoint of its own in sight."""
        if next(checkpoints.on_branch(self._recording, branch, 0, LATEST), None):
            return line()
        ending = self._ending(branch, self._recording.branch(branch).fork, None)
        return ending[len(_LINK) :] if ending else line(("nothing new yet", "faint"))


def _length(cells: Iterable[Cell]) -> int:
    return sum(cell.text.cell_len + len(_LINK) for cell in cells)


def _in_line(cells: Iterable[Cell], x: int) -> list[Cell]:
    placed = []
    for cell in cells:
        placed.append(cell._replace(x=x))
        x = placed[-1].end + len(_LINK)
    return placed
