"""Search a branch for a node, or for text in a value that was written."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from graphdbg.core.debug.paths import format_path
from graphdbg.core.debug.queries.diff import changes
from graphdbg.core.events import Moment, TaskFinished
from graphdbg.core.recording.display import brief
from graphdbg.core.recording.history import LATEST, Cursor, History, tag
from graphdbg.core.recording.values import Box, Value, has_members, text_of
from graphdbg.core.tap import UNSET


class Found(NamedTuple):
    checkpoint: int
    text: str


def find(history: History, cursor: Cursor, text: str) -> Found | None:
    """The next checkpoint after the cursor that matches, going round to the start."""
    graph = history.graph(history.moment(cursor.moment).graph)
    is_node = any(text == path[-1] for path in graph.paths())
    for after, until in (cursor.moment, LATEST), (0, cursor.moment):
        if is_node:
            ran = "kind = 'commit' AND instr(tags, ?)"
            moments = history.walk(cursor.branch, ran, tag("@", text), after=after, until=until)
        else:
            moments = _suspects(history, cursor.branch, text, after, until)
        for moment in moments:
            story = f"{text} ran" if is_node else next(_appearances(history, moment, text), None)
            if story and moment.checkpoint is not None:
                return Found(moment.checkpoint, story)
    return None


def _suspects(history: History, branch: int, text: str, after: int, until: int) -> Iterator[Moment]:
    """The moments that made a checkpoint in which the text may have appeared.

    Most steps are passed over in SQL: what their tasks wrote is in the row itself, without it.
    """
    is_spelled_alike = (
        re.fullmatch(r"[\w .,:;!?/@#'-]+", text, re.ASCII) and text.lower() not in "none"
    )
    inline = "instr(lower(CAST(data AS TEXT)), ?)" if is_spelled_alike else "length(?)"
    stored_apart = "CAST(data AS TEXT) GLOB '*[[][0-9]*'"
    wrote = f"kind = 'task_end' AND ({inline} OR {stored_apart})"
    where = f"{wrote} OR kind = 'edit' OR kind = 'commit' AND NOT instr(tags, '|@')"
    seen: dict[Box, bool] = {}
    for moment in history.walk(branch, where, text.lower(), after=after, until=until):
        event = moment.event
        if not isinstance(event, TaskFinished):
            yield moment
        elif any(
            contains(part[-1], text.casefold(), seen) for part in (*event.writes, *event.mutated)
        ):
            commit = "kind = 'commit' AND round = ?"
            yield from islice(history.walk(branch, commit, moment.round, after=moment.id), 1)


def _appearances(history: History, moment: Moment, text: str) -> Iterator[str]:
    checkpoint = getattr(moment.event, "checkpoint", None)
    if checkpoint is None:
        return
    if checkpoint.parent is None:
        written = [((name,), value) for name, value in checkpoint.values.members()]
    else:
        before = history.checkpoint(checkpoint.parent).values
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
