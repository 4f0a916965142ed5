"""Write a recording. One process writes at a time, and its callers take turns."""

from __future__ import annotations

import functools
import itertools
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from graphdbg.core.diagram import Trail
from graphdbg.core.events import (
    CallStarted,
    Cause,
    Checkpoint,
    Committed,
    Edited,
    Event,
    Finding,
    Moment,
    Phase,
    Printed,
    RunStarted,
    StoreUsed,
    Streamed,
)
from graphdbg.core.recording.filters import matching
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.recording.rows import RowWriter
from graphdbg.core.recording.trails import trail_at
from graphdbg.core.topology import NodePath, Topology
from graphdbg.core.values.scrubbing import Scrubber, learn_literals
from graphdbg.core.values.storage import to_bytes

_TEXT = Printed, Streamed
_ROWS_AT_ONCE = 16
"""In one statement, since each sets up the test of `rare_moments` anew."""


@dataclass(slots=True, eq=False)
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

    def stamp(
        self, event: Event, phase: Phase | None, id: int, numbers: Iterator[int], at: float
    ) -> Moment:
        """Make an event the moment `id`, and move on past it. `numbers` are for checkpoints."""
        round, step = self.round, self.step
        if (type(event) is Committed or type(event) is Edited) and (made := event.checkpoint):
            made = Checkpoint._make((*made[:-2], self.number, made.round or id))
            if type(event) is Committed:
                event, step = Committed(made, *event[1:]), made.step
            else:
                event = event._replace(checkpoint=made)
                step = made.step if phase == "commit" else step
            self.number, self.round = next(numbers), made.round
            self.step, self.values = made.step + 1, made.values
        elif type(event) is RunStarted:
            self.frame = self.frame or id
            self.run, round = self.run or id, round or id
        elif type(event) in _TEXT or (type(event) is StoreUsed and not phase):
            round = 0
        return tuple.__new__(Moment, (
            id, self.branch, self.run, self.frame, round, self.number, step, self.graph,
            phase, at, self.path, event,
        ))  # fmt: skip


class Recorder(RowWriter):
    """Appends to a recording, with a mask in place of each secret.

    Moments become visible to other processes, and safe from a crash, at each `flush`.
    """

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._db = recording.connection
        salt = recording.about().get("salt")
        super().__init__(recording.boxes, Scrubber(salt or os.urandom(8).hex()))
        if not salt:
            self._db.execute("INSERT INTO about VALUES ('salt', ?)", (self.scrubber.salt,))
        self._next, number = self._db.execute(
            "SELECT (SELECT coalesce(max(id), 0) + 1 FROM moments),"
            " (SELECT coalesce(max(number), -1) + 1 FROM checkpoints)"
        ).fetchone()
        self._numbers = itertools.count(number)
        self.first_moment = self._next
        """The first that this process writes."""
        self._calls: int | None = None
        self._graphs: dict[Topology, int] = {}
        self._findings: dict[tuple[int, str, str], int] = {}
        self._hints: set[tuple[int, str, str]] = set()
        self._failure: sqlite3.Error | None = None
        recording.before_reading = self._store_rows

    def flush(self) -> None:
        with self.recording.boxes.reading:
            self._store_rows()
            if self._failure:
                raise self._failure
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
        at: float | None = None,
    ) -> Moment:
        """Record an event. One that holds a checkpoint numbers it, and moves `place` past it.

        `at` is when it happened, if not now.
        """
        before = place.values
        moment = place.stamp(event, phase, self._next, self._numbers, at or time.time())
        if not self._db.in_transaction:  # Or each of its values would be committed by itself.
            self._db.execute("BEGIN IMMEDIATE")
        self.write_moment(moment, causes, before)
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

    def trail_before(self, moment: Moment) -> Trail:
        return trail_at(self.recording, moment.run, Cursor(moment.id, moment.branch))

    def _store_rows(self) -> None:
        """Together, which is quicker. A reader's thread may do it while more are being added."""
        for table, rows in list(self.rows.items()):
            due = rows[:]
            del rows[: len(due)]
            if due and not self._failure:
                try:
                    for at in range(0, len(due), _ROWS_AT_ONCE):
                        some = due[at : at + _ROWS_AT_ONCE]
                        insert = _insert_sql(table, len(some[0]), len(some))
                        self._db.execute(insert, [*itertools.chain.from_iterable(some)])
                except sqlite3.Error as error:
                    self._failure = error  # For `flush` to raise: a reader could do nothing.

    def _write(self, sql: str, *parameters: object) -> int:
        if not self._db.in_transaction:
            self._db.execute("BEGIN IMMEDIATE")
        return self._db.execute(sql, parameters).lastrowid or 0


@functools.cache
def _insert_sql(table: str, columns: int, rows: int) -> str:
    verb = "INSERT OR REPLACE" if table == "store_items" else "INSERT"
    row = f"({', '.join('?' * columns)})"
    return f"{verb} INTO {table} VALUES {', '.join([row] * rows)}"
