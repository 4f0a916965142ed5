"""The rows that stand for a moment: its own, and those of the tables that index it."""

from __future__ import annotations

import abc
import json
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from graphdbg.core.diagram import Trail
from graphdbg.core.events import (
    NAMES,
    Cause,
    Checkpoint,
    Committed,
    Edited,
    Event,
    Moment,
    Planned,
    RunStarted,
    StoreUsed,
    TaskFinished,
    TaskStarted,
)
from graphdbg.core.recording.filters import tag
from graphdbg.core.recording.trails import Tally, extend
from graphdbg.core.topology import NodePath
from graphdbg.core.values.scrubbing import Scrubber
from graphdbg.core.values.storage import BoxRows, to_bytes
from graphdbg.core.values.tree import Box, only_grew

_TALLY_EVERY = 32
"""Finished tasks between two stored trails, or more if the trail itself is large."""
_LONGEST_LAP = 24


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


class RowWriter(abc.ABC):
    """Turns moments into rows, with a mask in place of each secret. A subclass stores the rows."""

    def __init__(self, boxes: BoxRows, scrubber: Scrubber) -> None:
        self.scrubber = boxes.scrubber = scrubber
        self._encode = json.JSONEncoder(
            ensure_ascii=False,
            separators=(",", ":"),
            check_circular=False,
            default=lambda box: {"v": boxes.pack(box)},
        ).encode
        self._trails: dict[tuple[int, int], Trail] = {}
        self._untallied = Counter[tuple[int, int]]()
        self._laps: dict[int, _Laps] = {}

    @abc.abstractmethod
    def insert(self, table: str, *row: object) -> None: ...

    def trail_before(self, moment: Moment) -> Trail:
        """The path so far of a run that this writer joins after its start."""
        return Trail()

    def write_moment(self, moment: Moment, causes: Sequence[Cause], before: Box | None) -> None:
        """`causes` are those of a finished task, and `before` is the frame's state until now."""
        event, kind, tags = moment.event, type(moment.event), ""
        if type(event) is Planned:
            tags = "".join([tag("@", node) for node in event.nodes])
        elif type(event) is TaskStarted or type(event) is TaskFinished:
            tags = tag("@", event.node)
        elif type(event) is StoreUsed:
            self._index_items(moment, event)
        elif (type(event) is Committed or type(event) is Edited) and event.checkpoint:
            tags = _change_tags(event, before, event.checkpoint.values)
            self._index_checkpoint(moment, event, event.checkpoint)
        if kind is TaskFinished or kind is Committed or kind is RunStarted:
            self._extend_trail(moment, causes)
        data = self.scrubber.json(self._encode(_trimmed(event))).encode("utf-8", "surrogatepass")
        self.insert("moments", *moment[:10], NAMES[kind], tags, data)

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
        self.insert("checkpoints", *row, checkpoint.source, to_bytes(label, self.scrubber), lap)

    def _index_items(self, moment: Moment, event: StoreUsed) -> None:
        when = moment.id, moment.branch, event.action in ("put", "delete")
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
        self._untallied[key] += 1
        if self._untallied[key] >= max(_TALLY_EVERY, len(trail.visits)):
            self._untallied[key] = 0
            data = to_bytes(Tally.of(trail), self.scrubber)
            self.insert("trails", moment.run, moment.id, moment.branch, data)


_DEFAULTS = {cls: tuple(reversed(cls._field_defaults.values())) for cls in NAMES}  # type: ignore[attr-defined]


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
    olds, news = (
        dict(values.members()) if values and event.changed else {} for values in (before, after)
    )
    for name in event.changed:
        grew = only_grew(olds.get(name), news.get(name))
        tags.append(tag("=", name) + (tag("+", name) if grew else ""))
    return "".join(tags)
