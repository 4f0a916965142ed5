"""The checkpoints along a branch, read outwards from one of them, with long loops folded."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple

from graphdbg.core.events import Exited, RunEnded
from graphdbg.core.recording.filters import MADE_CHECKPOINT
from graphdbg.core.recording.reader import LATEST, Cursor, Recording
from graphdbg.core.values.storage import DamagedError

_UNFOLDED = 9
"""A repeating stretch with more checkpoints than this on one side of the cursor is folded."""
_KEPT = 2


class TimelineEntry(NamedTuple):
    """A checkpoint as the timeline needs it, or a fold that stands for those up to `last`."""

    number: int
    moment: int
    branch: int
    depth: int
    source: str
    label: bytes
    lap: int
    last: int | None = None

    @property
    def name(self) -> str:
        try:
            return str(json.loads(self.label))
        except ValueError as error:
            raise DamagedError(f"checkpoint {self.number} is malformed") from error


_SELECT = "SELECT number, moment, branch, depth, source, label, lap, NULL FROM checkpoints"


def timeline_entry(recording: Recording, number: int) -> TimelineEntry:
    for found in recording.rows(TimelineEntry, f"{_SELECT} WHERE number = ?", number):
        return found  # type: ignore[no-any-return]
    raise DamagedError(f"checkpoint {number} is missing")


def last_before(recording: Recording, branch: int, moment: int) -> int:
    """The number of the branch's last checkpoint up to a moment, or -1."""
    made = next(recording.select(MADE_CHECKPOINT, Cursor(moment, branch), backwards=True), None)
    return -1 if made is None or made.checkpoint is None else made.checkpoint


def middle(recording: Recording, branch: int, first: int, last: int) -> int:
    """The branch's checkpoint halfway between two of its own."""
    sql = f"{_SELECT} NOT INDEXED WHERE number >= ? AND branch = ? ORDER BY number LIMIT 1"
    return int(recording.rows(TimelineEntry, sql, (first + last) // 2, branch)[0].number)


def along(
    recording: Recording, branch: int, start: TimelineEntry, backwards: bool
) -> Iterator[TimelineEntry]:
    """Those before or after `start` on the way to a branch's end, nearest first."""
    for id, reach in recording.lineage(branch)[:: -1 if backwards else 1]:
        if id == start.branch or (id < start.branch) == backwards:
            last = LATEST if reach == LATEST else last_before(recording, id, reach)
            low, high = (0, min(last, start.number - 1)) if backwards else (start.number + 1, last)
            yield from on_branch(recording, id, low, high, backwards)


def on_branch(
    recording: Recording, branch: int, low: int, high: int, backwards: bool = False
) -> Iterator[TimelineEntry]:
    """Those recorded on the branch itself with numbers from `low` to `high`."""

    def read(lap: int, descending: bool, limit: int) -> list[TimelineEntry]:
        sql = (
            f"{_SELECT} WHERE branch = ? AND lap = ? AND number BETWEEN ? AND ?"
            f" ORDER BY number {'DESC' if descending else 'ASC'} LIMIT ?"
        )
        return recording.rows(TimelineEntry, sql, branch, lap, low, high, limit)

    for lap in _laps(recording, branch, low, high, backwards):
        near = read(lap, backwards, _UNFOLDED + 1)
        if len(near) > _UNFOLDED:
            far = read(lap, not backwards, _KEPT + 1)[::-1]
            first, last = sorted([near[_KEPT], far[0]])
            near = [*near[:_KEPT], first._replace(last=last.number), *far[1:]]
        yield from near


def _laps(recording: Recording, branch: int, low: int, high: int, backwards: bool) -> Iterator[int]:
    """A lap is named by its first checkpoint, so the one that holds `low` may begin before it."""

    def nearest(condition: str, number: int) -> int | None:
        pick = "min" if ">" in condition else "max"
        sql = f"SELECT {pick}(lap) FROM checkpoints WHERE branch = ? AND lap {condition} ?"
        return recording.rows(tuple[int | None], sql, branch, number)[0][0]  # type: ignore[no-any-return]

    lap = nearest("<=", high if backwards else low)
    if lap is None and not backwards:
        lap = nearest(">", low)
    while lap is not None and lap <= high:
        yield lap
        if backwards and lap <= low:
            return
        lap = nearest("<" if backwards else ">", lap)


def neighbour(recording: Recording, cursor: Cursor, backwards: bool) -> int | None:
    """The nearest checkpoint that `rewind` would take back, or on, from the cursor."""
    if backwards and isinstance(recording.moment(cursor.moment).event, Exited):
        # A script's exit looks just like the end of its last run.
        end = recording.last(RunEnded, at=cursor)
        cursor = cursor._replace(moment=end.id) if end else cursor
    here = next(recording.select(MADE_CHECKPOINT, cursor, backwards=True), None)
    after, until = (0, cursor.moment) if backwards else (here.id - 1 if here else 0, LATEST)
    for made in recording.select(MADE_CHECKPOINT, Cursor(until, cursor.branch), after, backwards):
        number = made.checkpoint or 0
        there = after_checkpoint(recording, number, cursor.branch).moment
        if there < cursor.moment if backwards else there > cursor.moment:
            return number
    return None


def after_checkpoint(recording: Recording, number: int, branch: int) -> Cursor:
    """The plan or end that follows a checkpoint: on `branch` if it is there, else on its own."""
    made = recording.checkpoint_moment(number)
    follows = "round = ? AND id >= ? AND checkpoint = ?"
    follows += " AND (phase IN ('plan', 'end') OR kind = 'run_end')"
    round_id = recording.checkpoint(number).round
    for each in dict.fromkeys([branch, made.branch]):
        if recording.leads_to(each, made.id, made.branch):
            sql = f"SELECT id, branch FROM moments WHERE {follows} ORDER BY id"
            for id, on in recording.rows(tuple[int, int], sql, round_id, made.id, number):
                if recording.leads_to(each, id, on):
                    return Cursor(id, each)
    return Cursor(
        made.id, branch if recording.leads_to(branch, made.id, made.branch) else made.branch
    )
