"""Find the moment that put a value where it is."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from graphdbg.core import wording
from graphdbg.core.analysis.result import Result
from graphdbg.core.errors import no_such
from graphdbg.core.events import (
    Committed,
    Edited,
    Merged,
    Moment,
    TaskFinished,
)
from graphdbg.core.recording.position import Position, call_state
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.tap import UNSET
from graphdbg.core.values.chat import is_message
from graphdbg.core.values.paths import Path, format_path, lookup, require
from graphdbg.core.values.text import brief, to_json
from graphdbg.core.values.tree import SEQUENCES, Box, Value, kind_of, same

_STORED = "was in the thread already, from a call or an update that is not in this recording"


@dataclass(frozen=True)
class Blame(Result):
    """The moment that put a value where it is, and who did it."""

    path: Path
    value: Value
    moment: Moment
    """The one that made the first checkpoint with the value."""
    source: ValueSource

    def describe(self) -> str:
        value = f"{format_path(self.path)} = {brief(self.value, 60)}"
        return f"{value} {self.source.story} (checkpoint {self.moment.checkpoint})."

    def to_json(self) -> dict[str, Any]:
        source = self.source
        facts = {
            "step": self.moment.step,
            "checkpoint": self.moment.checkpoint,
            "node": source.node,
        }
        return facts | ({"task": source.task, "reducer": source.reducer} if source.task else {})

    @property
    def jump(self) -> Cursor:
        return self.source.cursor


class ValueSource(NamedTuple):
    """How a value got into a checkpoint. Only a task's write has a node, a task and a reducer."""

    story: str
    cursor: Cursor
    node: str | None = None
    task: str | None = None
    reducer: str | None = None


def blame(recording: Recording, at: Position, path: Path) -> Blame:
    frame = at.frame_with(str(path[0]))
    if frame is None:
        raise no_such("field", path[0], at.fields)
    value = require(frame.values, path)
    moment, then = _origin(recording, frame.frame, at.cursor, path)
    source = _source(recording, moment, then, at.cursor.branch)
    original = lookup(recording.checkpoint(moment.checkpoint or 0).values, then)
    if original is not UNSET and not same(original, value) and _alike(original, value):
        story = f"{source.story}, as {brief(original, 60)}, which the checkpointer changed"
        source = source._replace(story=story)
    return Blame(path, value, moment, source)


def _origin(recording: Recording, frame: int, cursor: Cursor, path: Path) -> tuple[Moment, Path]:
    """The checkpoint in which the value first stood, and its path there: items can move."""
    field = str(path[0])
    rows = recording.changes_of(field, frame, cursor)
    for grew, group in groupby(rows, key=lambda row: row[1] and len(path) > 1):
        ids: Any = (row[0] for row in group)
        if grew:
            # While a list only grows, an item stays where it is from the moment it has a place.
            ids = list(ids)[::-1]
            path = _counted_from_start(_values(recording, ids[-1])[1], path)
            ids = [
                ids[
                    bisect_left(
                        ids,
                        True,
                        key=lambda id: lookup(_values(recording, id)[1], path) is not UNSET,
                    )
                ]
            ]
        for id in ids:
            before, after = _values(recording, id)
            source = recording.checkpoint(recording.moment(id).checkpoint or 0).source
            if (earlier := _trace(before, after, path, was_saved=source == "resume")) is None:
                return recording.moment(id), path
            path = earlier
    first = recording.first(Committed, after=Cursor(frame, cursor.branch), frame=frame)
    assert first
    if (previous := _carried_from(recording, first, cursor.branch, path)) is not None:
        return _origin(recording, previous[0], Cursor(first.id, cursor.branch), previous[1])
    return first, path


def _carried_from(
    recording: Recording, first: Moment, branch: int, path: Path
) -> tuple[int, Path] | None:
    """The parent graph or the thread's previous turn, if the input only handed the value on."""
    start = recording.frame(first.frame)
    source = start.parent or start.follows
    if source is None:
        return None
    before = call_state(recording, source, Cursor(first.id, branch)).values
    after = recording.checkpoint(first.checkpoint or 0).values
    # What the input gives is new, however like the old value it is.
    is_given = type(start.input) is Box and lookup(start.input, path[:1]) is not UNSET
    earlier_path = _trace(before, after, path, was_saved=not (start.parent or is_given))
    return None if earlier_path is None else (source, earlier_path)


def _values(recording: Recording, moment: int) -> tuple[Any, Any]:
    checkpoint = recording.checkpoint(recording.moment(moment).checkpoint or 0)
    return recording.checkpoint(checkpoint.parent or 0).values, checkpoint.values


def _counted_from_start(values: Box, path: Path) -> Path:
    if type(path[1]) is int and path[1] < 0:
        return (path[0], path[1] + lookup(values, path[:1]).size, *path[2:])
    return path


def _trace(before: Any, after: Any, path: Path, *, was_saved: bool) -> Path | None:
    """Where the value at `path` was before, if it was there at all."""
    earlier = []
    for key in path:
        item = lookup(after, (key,))
        if type(after) is Box and after.kind in SEQUENCES and type(key) is int:
            key = _earlier_index(before, after, key % after.size, item)
        before, after = lookup(before, (key,)), item
        earlier.append(key)
    if before is UNSET or after is UNSET:
        return None
    return tuple(earlier) if same(before, after) or (was_saved and _alike(before, after)) else None


def _alike(one: Value, other: Value) -> bool:
    """Equal but for types, as a tuple is to the list that a checkpointer gives back for it."""
    return bool(to_json(one) == to_json(other))


def _earlier_index(before: Any, after: Box, index: int, item: Any) -> int:
    def is_it(other: Any) -> bool:
        if is_message(item) and is_message(other) and item.get("id") is not None:
            return same(item.get("id"), other.get("id"))
        return other is not UNSET and same(item, other)

    if type(before) is not Box or before.kind not in SEQUENCES or is_it(lookup(before, (index,))):
        return index
    # It moved only if no new copy of it has appeared.
    places = [n for n, other in enumerate(before.flat()) if is_it(other)]
    now = [n for n, other in enumerate(after.flat()) if is_it(other)] if places else []
    rank = now.index(index) if now else 0
    return places[rank] if rank < len(places) else index


def _was_stored(recording: Recording, first: Moment[Any], path: Path) -> bool:
    """Whether a value in a run's first checkpoint is the checkpointer's, and not the input's."""
    start, checkpoint = recording.frame(first.frame), first.event.checkpoint
    if first.path or checkpoint.step <= 0 or kind_of(start.input) != "dict":
        return False
    if (given := lookup(start.input, path[:1])) is UNSET:
        return True
    now = lookup(checkpoint.values, path[:1])
    if kind_of(now) == "dict" == kind_of(given):
        return len(path) > 1 and lookup(given, path[1:2]) is UNSET
    if kind_of(now) != "list" or len(path) < 2 or type(path[1]) is not int:
        return False
    # A reducer puts the input's items last, unless one takes the place of a message with its id.
    items = list(given.flat()) if kind_of(given) == "list" else [given]
    ids = [each.get("id") for each in (*items, now.get(path[1])) if is_message(each)]
    replaces = is_message(now.get(path[1])) and ids[-1] is not None and ids[-1] in ids[:-1]
    return path[1] % now.size < now.size - len(items) and not replaces


def _source(recording: Recording, moment: Moment, path: Path, branch: int) -> ValueSource:
    cursor = Cursor(moment.id, branch)
    event, field = moment.event, str(path[0])
    if isinstance(event, Edited):
        return ValueSource(f"comes from the edit `{event.action} {event.target}`", cursor)
    assert isinstance(event, Committed)
    declared = recording.topology(moment).field(field)
    if event.checkpoint.source == "resume":
        is_first = event.checkpoint.parent is None
        return ValueSource(
            _STORED if is_first else "was put in the thread between two calls", cursor
        )
    if event.checkpoint.source == "input" and _was_stored(recording, moment, path):
        return ValueSource(_STORED, cursor)
    if event.checkpoint.source == "input":
        return ValueSource("came with the input", cursor)
    moments = recording.round(moment.round, cursor)
    ends = {m.event.task: m for m in moments if isinstance(m.event, TaskFinished)}
    merges = [m.event for m in moments if isinstance(m.event, Merged) and m.event.field == field]
    value = lookup(event.checkpoint.values, path)
    final = [
        merge
        for merge in merges
        if _holds(merge.new, path, value) and not (merge.was_set and _holds(merge.old, path, value))
    ]
    tasks = (final[-1].batch or (final[-1].task,)) if final else ()
    finished = [m.event for m in ends.values() if isinstance(m.event, TaskFinished)]
    in_place = [done.task for done in finished if any(name == field for name, _, _ in done.mutated)]
    writers = [done for done in finished if field in dict(done.writes)]
    # A stored thread has no merges, so look for the value in the writes themselves.
    exact = [done for done in writers if _has_part(dict(done.writes)[field], value)]
    tasks = tasks or tuple(in_place or [done.task for done in exact or writers])
    if not tasks:
        return ValueSource(f"was changed in place during step {moment.step}", cursor)
    reducer = (
        declared.reducer.name if declared and declared.reducer and (final or not in_place) else None
    )
    verb = "changed in place" if in_place and not final else "written"
    names = wording.listing("/".join((*moment.path, task)) for task in tasks[:5])
    story = f"was {verb} by {names} in step {moment.step}" + (
        f", through the reducer `{reducer}`" if reducer else ""
    )
    edits = [m.event for m in moments if isinstance(m.event, Edited) and m.event.action == "write"]
    if any(edit.target == field and edit.task in tasks for edit in edits):
        story += f", as changed by the edit `write {field}`"
    end = ends.get(tasks[-1], moment)
    node = getattr(end.event, "node", None)
    return ValueSource(story, Cursor(end.id, branch), node, tasks[-1], reducer)


def _holds(field_value: Any, path: Path, value: Any) -> bool:
    found = lookup(field_value, path[1:])
    return found is not UNSET and same(found, value)


def _has_part(update: Any, value: Any) -> bool:
    return type(update) is Box and any(same(part, value) for _, part in update.members())
