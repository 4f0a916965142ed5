"""Search a branch for a node, or for text in a value that was written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from graphdbg.core.analysis.result import Result
from graphdbg.core.events import (
    Committed,
    Moment,
    TaskFinished,
)
from graphdbg.core.recording.filters import (
    may_have_written,
)
from graphdbg.core.recording.reader import LATEST, Cursor, Recording, end_of
from graphdbg.core.tap import UNSET
from graphdbg.core.values.diff import changes
from graphdbg.core.values.paths import format_path
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import Box, Value, has_members, text_of


@dataclass(frozen=True)
class Found(Result):
    """The checkpoint at which a search stopped, and what it met there."""

    checkpoint: int
    match: str

    def describe(self) -> str:
        return f"Checkpoint {self.checkpoint}: {self.match}"


def find(recording: Recording, cursor: Cursor, text: str) -> Found | None:
    """The next checkpoint after the cursor that matches, going round to the start."""
    graph = recording.graph(recording.moment(cursor.moment).graph)
    is_node = any(text == path[-1] for path in graph.paths())
    for after, until in (cursor.moment, LATEST), (0, cursor.moment):
        moments: Iterator[Moment]
        if is_node:
            moments = recording.walk(
                Committed, at=Cursor(until, cursor.branch), after=after, node=text
            )
        else:
            moments = _suspects(recording, cursor.branch, text, after, until)
        for moment in moments:
            story = f"{text} ran" if is_node else next(_appearances(recording, moment, text), None)
            if story and moment.checkpoint is not None:
                return Found(moment.checkpoint, story)
    return None


def _suspects(
    recording: Recording, branch: int, text: str, after: int, until: int
) -> Iterator[Moment]:
    """The moments that made a checkpoint in which the text may have appeared."""
    seen: dict[Box, bool] = {}
    for moment in recording.select(may_have_written(text), Cursor(until, branch), after):
        event = moment.event
        if not isinstance(event, TaskFinished):
            yield moment
        elif any(
            contains(part[-1], text.casefold(), seen) for part in (*event.writes, *event.mutated)
        ):
            commits = recording.walk(
                Committed, at=end_of(branch), after=moment.id, round=moment.round
            )
            yield from islice(commits, 1)


def _appearances(recording: Recording, moment: Moment, text: str) -> Iterator[str]:
    checkpoint = getattr(moment.event, "checkpoint", None)
    if checkpoint is None:
        return
    if checkpoint.parent is None:
        written = [((name,), value) for name, value in checkpoint.values.members()]
    else:
        before = recording.checkpoint(checkpoint.parent).values
        written = [
            (c.path, c.new) for c in changes(before, checkpoint.values) if c.new is not UNSET
        ]
    for path, value in written:
        if contains(value, text.casefold()):
            yield f"{format_path(path)} = {brief(value)}"


def contains(value: Value, folded: str, seen: dict[Box, bool] | None = None) -> bool:
    """Whether text, already case-folded, occurs in the value. `seen` spares shared parts."""
    if type(value) is not Box or not (has_members(value) or value.kind == "chunk"):
        return folded in (text_of(value) or brief(value, 1000)).casefold()
    seen = {} if seen is None else seen
    if value not in seen:
        seen[value] = any(contains(part, folded, seen) for part in value.parts)
    return seen[value]
