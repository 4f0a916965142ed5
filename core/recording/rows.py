"""The rows that stand for a moment: its own, and those of the tables that index it."""

from __future__ import annotations

import json
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from graphdbg.core.diagram import Trail
from graphdbg.core.events import (
    Cause,
    Checkpoint,
    Committed,
    Edited,
    Event,
    Moment,
    Planned,
    Routed,
    RunStarted,
    StoreUsed,
    TaskFinished,
    TaskStarted,
)
from graphdbg.core.recording.filters import tag
from graphdbg.core.recording.kinds import NAMES
from graphdbg.core.recording.trails import Tally, extend
from graphdbg.core.topology import NodePath
from graphdbg.core.values.scrubbing import Scrubber
from graphdbg.core.values.storage import BoxRows, json_encoder, to_bytes
from graphdbg.core.values.tree import Box, only_grew

_TALLY_EVERY = 32
"""Finished tasks between two stored trails, or more if the trail itself is large."""
_LONGEST_LAP = 24
_MOST_REPEATED = 4096


@dataclass
class _Laps:
    """Notices when a branch repeats itself, so that the timeline can fold it without reading it."""

    recent: deque[tuple[NodePath, str]] = field(default_factory=lambda: deque(maxlen=_LONGEST_LAP))
    first: int = 0

    def lap(self, number: int, sign: tuple[NodePath, str], notable: bool) -> int:
        """The checkpoint that began this stretch of steps which were all seen just before."""
        if notable:
            self.recent.clear()
        if sign not in self.recent:
            self.first = number
        self.recent.append(sign)
        return self.first


class RowWriter:
    """Turns moments into rows, with a mask in place of each secret. A subclass stores `rows`."""

    def __init__(self, boxes: BoxRows, scrubber: Scrubber) -> None:
        self.scrubber = boxes.scrubber = scrubber
        self.rows: defaultdict[str, list[tuple[object, ...]]] = defaultdict(list)
        """Those that have yet to be stored, by table."""
        self._encode, self._cell = json_encoder(lambda box: {"v": boxes.pack(box)}), boxes.cell
        self._repeated: dict[object, tuple[str, bytes]] = {}
        """The tags and the data of events that hold only names, and so come again and again."""
        self._trails: dict[tuple[int, int], Trail] = {}
        self._untallied: dict[tuple[int, int], int] = {}
        self._laps: dict[int, _Laps] = {}

    def insert(self, table: str, *row: object) -> None:
        self.rows[table].append(row)

    def trail_before(self, moment: Moment) -> Trail:
        """The path so far of a run that this writer joins after its start."""
        return Trail()

    def write_moment(self, moment: Moment, causes: Sequence[Cause], before: Box | None) -> None:
        """`causes` are those of a finished task, and `before` is the frame's state until now."""
        event = moment.event
        if _holds_only_names(event):
            tags, data = self._repeated.get(event) or self._spell_repeated(event)
        else:
            tags = self._index(moment, event, causes, before)
            data = self._cell("".join(self._encode(_trimmed(event), 0)))
        self.rows["moments"].append((*moment[:10], NAMES[type(event)], tags, data))

    def _spell_repeated(self, event: Event) -> tuple[str, bytes]:
        if len(self._repeated) > _MOST_REPEATED:
            self._repeated.clear()
        nodes = (event.node,) if type(event) is TaskStarted else getattr(event, "nodes", ())
        data = to_bytes(_trimmed(event), self.scrubber)
        spelled = self._repeated[event] = "".join([tag("@", node) for node in nodes]), data
        return spelled

    def _index(
        self, moment: Moment, event: Event, causes: Sequence[Cause], before: Box | None
    ) -> str:
        """Add what other tables have of a moment, and return its tags."""
        if type(event) is TaskFinished or type(event) is Committed or type(event) is RunStarted:
            self._extend_trail(moment, causes)
        if type(event) is TaskFinished or type(event) is TaskStarted:
            return tag("@", event.node)
        if (type(event) is Committed or type(event) is Edited) and event.checkpoint:
            self._index_checkpoint(moment, event, event.checkpoint)
            return _change_tags(event, before, event.checkpoint.values)
        if type(event) is StoreUsed:
            self._index_items(moment, event)
        return ""

    def _index_checkpoint(
        self, moment: Moment, event: Committed | Edited, checkpoint: Checkpoint
    ) -> None:
        if isinstance(event, Edited):
            label = event.target
        else:
            label = ", ".join(event.ran) + (
                f" ×{event.tasks}" if event.tasks > len(event.ran) else ""
            )
        notable = checkpoint.source == "edit" or (checkpoint.source != "step" and not moment.path)
        laps = self._laps.get(moment.branch) or self._laps.setdefault(moment.branch, _Laps())
        lap = laps.lap(moment.checkpoint or 0, (moment.path, label), notable)
        row = moment.checkpoint, moment.id, moment.branch, moment.frame, len(moment.path)
        data = to_bytes(label, self.scrubber)
        self.rows["checkpoints"].append((*row, checkpoint.source, data, lap))

    def _index_items(self, moment: Moment, event: StoreUsed) -> None:
        when = moment.id, moment.branch, event.writes
        scrub = self.scrubber.text
        for namespace, key, value, *_ in event.items:
            address = json.dumps(list(map(scrub, namespace))), json.dumps(scrub(key))
            self.insert("store_items", event.store, *address, *when, value is not None)

    def _extend_trail(self, moment: Moment, causes: Sequence[Cause]) -> None:
        key = moment.run, moment.branch
        if (trail := self._trails.get(key)) is None:
            is_new = moment.run == moment.id
            trail = self._trails[key] = Trail() if is_new else self.trail_before(moment)
        extend(trail, moment, causes)
        count = self._untallied[key] = self._untallied.get(key, 0) + 1
        if count >= _TALLY_EVERY and count >= len(trail.visits):
            self._untallied[key] = 0
            data = to_bytes(Tally.of(trail), self.scrubber)
            self.insert("trails", moment.run, moment.id, moment.branch, data)


_DEFAULTS = {cls: tuple(reversed(cls._field_defaults.values())) for cls in NAMES}  # type: ignore[attr-defined]


def _holds_only_names(event: Event) -> bool:
    if type(event) is Routed:
        is_name = type(event.result) is str and not event.assigned
        return is_name and event.choices is not None and not any(c.sent for c in event.choices)
    return type(event) is Planned or (type(event) is TaskStarted and not event.spawned)


def _trimmed(event: Event) -> tuple[Any, ...]:
    """Less the defaults at its end, which reading puts back."""
    size = len(event)
    for default in _DEFAULTS[type(event)]:
        if event[size - 1] != default:
            break
        size -= 1
    return event[:size]


def _change_tags(event: Committed | Edited, before: Box | None, after: Box) -> str:
    tags = [tag("@", node) for node in event.ran] if isinstance(event, Committed) else []
    olds = dict(before.members()) if before and event.changed else {}
    news = dict(after.members()) if olds else {}
    for name in event.changed:
        grew = only_grew(olds.get(name), news.get(name))
        tags.append(tag("=", name) + (tag("+", name) if grew else ""))
    return "".join(tags)
