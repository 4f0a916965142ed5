"""Write a recording. One process writes at a time, and its callers take turns."""

from __future__ import annotations

import json
import os
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from graphdbg.core.diagram import Trail
from graphdbg.core.events import (
    NAMES,
    CallStarted,
    Cause,
    Checkpoint,
    Committed,
    Edited,
    Event,
    Finding,
    Moment,
    Phase,
    Planned,
    Printed,
    RunStarted,
    StoreUsed,
    Streamed,
    TaskFinished,
    TaskStarted,
)
from graphdbg.core.recording.filters import (
    matching,
    tag,
)
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.recording.trails import Tally, extend, trail_at
from graphdbg.core.topology import NodePath, Topology
from graphdbg.core.values.scrubbing import Scrubber, learn_literals
from graphdbg.core.values.storage import to_bytes
from graphdbg.core.values.tree import Box, only_grew

_TALLY_EVERY = 32
"""Finished tasks between two stored trails, or more if the trail itself is large."""
_LONGEST_LAP = 24
_INSERT_MOMENT = f"INSERT INTO moments VALUES ({', '.join('?' * 13)})"


@dataclass(slots=True)
class WritePosition:
    """Where a frame's next moment goes. The recorder moves it on."""

    branch: int
    graph: int
    run: int = 0
    frame: int = 0
    path: NodePath = ()
    round: int = 0
    number: int | None = None
    step: int = 0
    values: Any = None

    @staticmethod
    def after(moment: Moment, checkpoint: Checkpoint | None, branch: int) -> WritePosition:
        """The place of the frame in which `moment` happened; `checkpoint` is its latest."""
        place = WritePosition(
            branch, moment.graph, moment.run, moment.frame, moment.path, moment.frame
        )
        if checkpoint:
            place.round, place.number = checkpoint.round, moment.checkpoint
            place.step, place.values = checkpoint.step + 1, checkpoint.values
        return place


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


class Recorder:
    """Appends to a recording, with a mask in place of each secret.

    Moments become visible to other processes, and safe from a crash, at each `flush`.
    """

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._db = recording.connection
        salt = recording.about().get("salt")
        self.scrubber = recording.boxes.scrubber = Scrubber(salt or os.urandom(8).hex())
        if not salt:
            self._db.execute("INSERT INTO about VALUES ('salt', ?)", (self.scrubber.salt,))
        self._encode = json.JSONEncoder(
            ensure_ascii=False,
            separators=(",", ":"),
            check_circular=False,
            default=lambda box: {"v": recording.boxes.pack(box)},
        ).encode
        self._next, self._number = self._db.execute(
            "SELECT (SELECT coalesce(max(id), 0) + 1 FROM moments),"
            " (SELECT coalesce(max(number), -1) + 1 FROM checkpoints)"
        ).fetchone()
        self.first_moment = self._next
        """The first that this process writes."""
        self._calls: int | None = None
        self._graphs: dict[Topology, int] = {}
        self._trails: dict[tuple[int, int], Trail] = {}
        self._untallied = Counter[tuple[int, int]]()
        self._laps: dict[int, _Laps] = {}
        self._findings: dict[tuple[int, str, str], int] = {}
        self._hints: set[tuple[int, str, str]] = set()

    def flush(self) -> None:
        if self._db.in_transaction:
            self._db.execute("COMMIT")

    def describe(self, **about: str) -> None:
        for key, value in about.items():
            text = self.scrubber.text(value).encode("utf-8", "replace").decode()
            self._write("INSERT OR REPLACE INTO about VALUES (?, ?)", key, text)

    def graph(self, topology: Topology) -> int:
        if topology not in self._graphs:
            learn_literals(topology)
            self._graphs[topology] = self._write(
                "INSERT INTO graphs (data) VALUES (?)", to_bytes(topology, self.scrubber)
            )
        return self._graphs[topology]

    def fork(self, cursor: Cursor, label: str, graph: int | None = None) -> int:
        """Start a branch after the cursor, and return its id."""
        parent = self.recording.moment(cursor.moment).branch
        insert = "INSERT INTO branches VALUES (NULL, ?, ?, ?, ?, ?)"
        return self._write(
            insert, parent, cursor.moment, self.scrubber.text(label), graph, cursor.branch
        )

    def next_call(self) -> int:
        """The number for a call that is about to be recorded."""
        if self._calls is None:
            sql = f"SELECT coalesce(max(id), 0) FROM moments WHERE {matching(CallStarted).sql}"
            (last,) = self._db.execute(sql).fetchone()
            self._calls = getattr(self.recording.moment(last).event, "number", 0) if last else 0
        self._calls += 1
        return self._calls

    def add(
        self,
        place: WritePosition,
        event: Event,
        phase: Phase | None = None,
        causes: Sequence[Cause] = (),
    ) -> Moment:
        """Record an event. One that holds a checkpoint numbers it, and moves `place` past it."""
        id, kind, round, step, tags = self._next, type(event), place.round, place.step, ""
        if not self._db.in_transaction:
            self._db.execute("BEGIN IMMEDIATE")
        if type(event) is Planned:
            tags = "".join([tag("@", node) for node in event.nodes])
        elif type(event) is TaskStarted or type(event) is TaskFinished:
            tags = tag("@", event.node)
        elif type(event) is RunStarted:
            place.frame = place.frame or id
            place.run, round = place.run or id, round or id
        elif kind is Printed or kind is Streamed:
            round = 0
        elif type(event) is StoreUsed:
            round = round if phase else 0
            self._index_items(place, event)
        elif (type(event) is Committed or type(event) is Edited) and event.checkpoint:
            checkpoint = event.checkpoint._replace(
                round=event.checkpoint.round or id, parent=place.number
            )
            event = event._replace(checkpoint=checkpoint)
            tags = _change_tags(event, place.values, checkpoint.values)
            if phase == "commit" or kind is Committed:
                step = checkpoint.step
            self._add_checkpoint(place, event, checkpoint)
        moment = Moment(
            id, place.branch, place.run, place.frame, round, place.number, step, place.graph,
            phase, time.time(), place.path, event,
        )  # fmt: skip
        if kind is TaskFinished or kind is Committed or kind is RunStarted:
            self._extend_trail(moment, causes)
        data = self.scrubber.json(self._encode(_trimmed(event))).encode("utf-8", "surrogatepass")
        self._db.execute(_INSERT_MOMENT, (*moment[:10], NAMES[kind], tags, data))
        self._next += 1
        return moment

    def note(self, finding: Finding, moment: Moment) -> bool:
        """Record a finding or count it again. Returns whether it is new on this branch."""
        key = moment.branch, finding.rule, finding.key
        if key in self._findings:
            if finding.severity != "hint" and key in self._hints:
                self._hints.remove(key)  # What was a guess has now happened.
                update = "UPDATE findings SET data = ? WHERE id = ?"
                self._write(update, to_bytes(finding, self.scrubber), self._findings[key])
            self._write("UPDATE findings SET count = count + 1 WHERE id = ?", self._findings[key])
            return False
        insert = "INSERT INTO findings (moment, branch, count, data) VALUES (?, ?, 1, ?)"
        data = to_bytes(finding, self.scrubber)
        self._findings[key] = self._write(insert, moment.id, moment.branch, data)
        if finding.severity == "hint":
            self._hints.add(key)
        return True

    def _add_checkpoint(
        self, place: WritePosition, event: Committed | Edited, checkpoint: Checkpoint
    ) -> None:
        if isinstance(event, Edited):
            label = event.target
        else:
            label = ", ".join(event.ran) + (
                f" ×{event.tasks}" if event.tasks > len(event.ran) else ""
            )
        notable = checkpoint.source == "edit" or (checkpoint.source != "step" and not place.path)
        laps = self._laps.get(place.branch) or self._laps.setdefault(place.branch, _Laps())
        lap = laps.lap(self._number, (place.path, label), notable)
        row = self._number, self._next, place.branch, place.frame, len(place.path)
        insert = "INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        self._db.execute(insert, (*row, checkpoint.source, to_bytes(label, self.scrubber), lap))
        place.number, place.round = self._number, checkpoint.round
        place.step, place.values = checkpoint.step + 1, checkpoint.values
        self._number += 1

    def _index_items(self, place: WritePosition, event: StoreUsed) -> None:
        when = self._next, place.branch, event.action in ("put", "delete")
        scrub = self.scrubber.text
        rows = [
            (
                event.store,
                json.dumps(list(map(scrub, namespace))),
                json.dumps(scrub(key)),
                *when,
                value is not None,
            )
            for namespace, key, value, *_ in event.items
        ]
        self._db.executemany("INSERT OR REPLACE INTO store_items VALUES (?,?,?,?,?,?,?)", rows)

    def _extend_trail(self, moment: Moment, causes: Sequence[Cause]) -> None:
        key = moment.run, moment.branch
        if (trail := self._trails.get(key)) is None:
            new = moment.run == moment.id
            trail = self._trails[key] = (
                Trail()
                if new
                else trail_at(self.recording, moment.run, Cursor(moment.id, moment.branch))
            )
        extend(trail, moment, causes)
        self._untallied[key] += 1
        if self._untallied[key] >= max(_TALLY_EVERY, len(trail.visits)):
            self._untallied[key] = 0
            row = moment.run, moment.id, moment.branch, to_bytes(Tally.of(trail), self.scrubber)
            self._db.execute("INSERT INTO trails VALUES (?, ?, ?, ?)", row)

    def _write(self, sql: str, *parameters: object) -> int:
        if not self._db.in_transaction:
            self._db.execute("BEGIN IMMEDIATE")
        return self._db.execute(sql, parameters).lastrowid or 0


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
