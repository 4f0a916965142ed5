"""Search a branch for a node, or for text in a value that was written."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from graphdbg.core.debug.diff import changes
from graphdbg.core.debug.paths import format_path
from graphdbg.core.events import Moment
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
        where = "kind = 'commit' AND instr(tags, ?)" if is_node else "kind IN ('commit', 'edit')"
        parameters = [tag("@", text)] if is_node else []
        for moment in history.walk(cursor.branch, where, *parameters, after=after, until=until):
            story = f"{text} ran" if is_node else next(_appearances(history, moment, text), None)
            if story and moment.checkpoint is not None:
                return Found(moment.checkpoint, story)
    return None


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


def contains(value: Value, folded: str) -> bool:
    """Whether text, already case-folded, occurs in the value or in any part of it."""
    if type(value) is Box and has_members(value):
        return any(contains(part, folded) for part in value.flat())
    return folded in (text_of(value) or brief(value, 1000)).casefold()
