"""Search a branch for a node, or for text in a written value, a request or a reply."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from graphdbg.core.analysis.result import Result
from graphdbg.core.events import CallStarted, Committed, Moment, TaskFinished
from graphdbg.core.recording.calls import call_moments
from graphdbg.core.recording.filters import may_have_written
from graphdbg.core.recording.reader import LATEST, Cursor, Recording, end_of
from graphdbg.core.tap import UNSET
from graphdbg.core.values.diff import changes, key_of
from graphdbg.core.values.paths import Path, format_path
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import Box, Value, has_members, text_of


@dataclass(frozen=True)
class Found(Result):
    """The checkpoint at which a search stopped, and what it met there."""

    checkpoint: int
    match: str
    call: int | None = None
    """The number of the call in which it was, if it was not in the state."""
    cursor: Cursor | None = None

    def describe(self) -> str:
        place = f"Call {self.call}" if self.call else f"Checkpoint {self.checkpoint}"
        return f"{place}: {self.match}"

    def to_json(self) -> dict[str, Any]:
        return {"checkpoint": self.checkpoint, "match": self.match, "call": self.call}

    @property
    def jump(self) -> Cursor | None:
        return self.cursor


def find(recording: Recording, cursor: Cursor, text: str) -> Found | None:
    """The next checkpoint after the cursor that matches, going round to the start."""
    graph = recording.graph(recording.moment(cursor.moment).graph)
    is_node = any(text == path[-1] for path in graph.paths())
    seen: dict[Box, bool] = {}
    for after, until in (cursor.moment, LATEST), (0, cursor.moment):
        moments: Iterator[Moment]
        if is_node:
            moments = recording.walk(
                Committed, at=Cursor(until, cursor.branch), after=after, node=text
            )
        else:
            moments = _suspects(recording, cursor.branch, text, after, until, seen)
        found, limit = None, None
        for moment in moments:
            appearances = _appearances(recording, moment, text, seen)
            story = f"{text} ran" if is_node else next(appearances, None)
            if story and moment.checkpoint is not None:
                found, limit = Found(moment.checkpoint, story), moment
                break
        if not is_node:
            # A reply that goes into the state is found there, where more can be done with it.
            at = Cursor(max(limit.round, 1) if limit else until, cursor.branch)
            found = _find_in_calls(recording, at, after, text.casefold(), seen) or found
        if found:
            return found
    return None


def _find_in_calls(
    recording: Recording, at: Cursor, after: int, folded: str, seen: dict[Box, bool]
) -> Found | None:
    """A chat sends its history each time, so a request counts only where it gains the text."""
    last: dict[tuple[object, ...], list[str]] = {}
    for moment in call_moments(recording, at):
        if type(event := moment.event) is CallStarted:
            places = list(_places(event.request, folded, ("request",), seen))
            asker = moment.path, event.node, event.name
            earlier, last[asker] = last.get(asker, []) if event.kind == "model" else [], places
            places = [place for place in places if place not in earlier]
        else:
            places = list(_places(event.reply, folded, ("reply",), seen))
            places += [str(event.failure)] if folded in str(event.failure or "").casefold() else []
        if places and moment.id > after and moment.checkpoint is not None:
            number = recording.moment(getattr(event, "start", moment.id)).event.number  # type: ignore[union-attr]
            return Found(moment.checkpoint, places[0], number, Cursor(moment.id, at.branch))
    return None


def _places(value: Value, folded: str, path: Path, seen: dict[Box, bool]) -> Iterator[str]:
    """Each part that holds the text, with what is around it."""
    if not contains(value, folded, seen):
        return
    if type(value) is Box and has_members(value):
        for key, member in value.members():
            yield from _places(member, folded, (*path, key_of(key)), seen)
    else:
        text = text_of(value)
        start = max(text.casefold().find(folded) - 30, 0)
        yield f"{format_path(path)} = {brief(f'…{text[start : start + 100]}' if start else value)}"


def _suspects(
    recording: Recording, branch: int, text: str, after: int, until: int, seen: dict[Box, bool]
) -> Iterator[Moment]:
    """The moments that made a checkpoint in which the text may have appeared."""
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


def _appearances(
    recording: Recording, moment: Moment, text: str, seen: dict[Box, bool]
) -> Iterator[str]:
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
        if contains(value, text.casefold(), seen):
            yield f"{format_path(path)} = {brief(value)}"


def contains(value: Value, folded: str, seen: dict[Box, bool] | None = None) -> bool:
    """Whether text, already case-folded, occurs in the value. `seen` spares shared parts."""
    if type(value) is not Box or not (has_members(value) or value.kind == "chunk"):
        return folded in (text_of(value) or brief(value, 1000)).casefold()
    seen = {} if seen is None else seen
    if value not in seen:
        seen[value] = any(contains(part, folded, seen) for part in value.parts)
    return seen[value]
