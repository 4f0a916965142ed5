"""Read a recording: a tree of moments, in which a branch continues its parent from a fork.

Nothing is loaded ahead. Every question is an indexed query near a cursor, so a long history
opens and answers as fast as a short one.
"""

from __future__ import annotations

import functools
import json
import sqlite3
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from graphdbg.core.events import (
    Checkpoint,
    Committed,
    E,
    Edited,
    Finding,
    Moment,
    Phase,
    RunStarted,
)
from graphdbg.core.recording import file
from graphdbg.core.recording.filters import ANY_STOP, IS_RARE, Filter, Where, matching, tag
from graphdbg.core.recording.kinds import NAMES
from graphdbg.core.recording.progress import Progress
from graphdbg.core.topology import NodePath, Topology
from graphdbg.core.values.storage import BoxTable, DamagedError

LATEST = 2**62
"""A moment after all others."""

_COLUMNS = "id, branch, run, frame, round, checkpoint, step, graph, phase, time, kind, data"
_Row = tuple[int, int, int, int, int, int | None, int, int, Phase | None, float, str, bytes]
_EVENTS = {name: cls for cls, name in NAMES.items()}
_PAGE = 4096
_CACHED_MOMENTS = 60_000


class Cursor(NamedTuple):
    """A moment, and the branch along which to go on from it."""

    moment: int
    branch: int


class Branch(NamedTuple):
    id: int
    parent: int | None
    fork: int
    """The last moment that it shares with its parent."""
    label: str
    graph: int | None
    """Set if it began with reloaded code."""
    source: int | None = None
    """The branch that the user was on. The fork itself may lie in what that one inherited."""


class RecordedFinding(NamedTuple):
    """A finding, where it first arose and how often."""

    finding: Finding
    moment: int
    step: int
    times: int


class Recording:
    """A recording, opened for reading.

    It is safe to share between threads, and raises `DamagedError` where the file makes no sense.
    """

    def __init__(self, path: Path, *, live: bool = False) -> None:
        self.path = path
        self.live = live
        self.connection = file.connect(path, live=live)
        self.boxes = BoxTable(self.connection)
        self.before_reading: Callable[[], None] | None = None
        """For a writer on the same connection, which holds rows back."""
        self._decoder = json.JSONDecoder(object_hook=lambda boxed: self.boxes.unpack(boxed["v"]))
        self._moments: dict[int, Moment] = {}
        self._frames: dict[int, RunStarted] = {}
        self._graphs: dict[int, Topology] = {}
        self._lineages: dict[int, list[tuple[int, int]]] = {}
        self._rounds: dict[tuple[int, int], tuple[int, list[Moment]]] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        if self.boxes.scrubber:
            self.boxes.scrubber.close()
        if self.live:
            file.seal(self.connection)
        self.connection.close()

    def rows(self, shape: Any, sql: str, *parameters: object) -> list[Any]:
        """Run a query, and check that each row has the type `shape`."""
        try:
            with self.boxes.reading:
                if self.before_reading:
                    self.before_reading()
                found = self.connection.execute(sql, parameters).fetchall()
            return validator(list[shape])(found)  # type: ignore[no-any-return]
        except (sqlite3.DatabaseError, ValueError, OverflowError) as error:
            raise DamagedError(str(error).partition("\n")[0]) from error

    def decode(self, shape: Any, data: bytes) -> Any:
        try:
            parsed = self._decoder.decode(data.decode("utf-8", "surrogatepass"))
            return validator(shape)(parsed)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise DamagedError("an entry is malformed") from error

    def about(self) -> dict[str, str]:
        return dict(self.rows(tuple[str, str], "SELECT key, value FROM about"))

    def branches(self) -> list[Branch]:
        return self.rows(Branch, "SELECT * FROM branches ORDER BY id")

    def branch(self, id: int) -> Branch:
        return self._one(Branch, "SELECT * FROM branches WHERE id = ?", id)  # type: ignore[no-any-return]

    def lineage(self, branch: int) -> list[tuple[int, int]]:
        """Each branch that leads to this one, oldest first, with its last moment on the way."""
        if branch not in self._lineages:
            line, step = [(branch, LATEST)], self.branch(branch)
            while step.parent is not None:
                if step.parent >= step.id:
                    raise DamagedError("its branches form a circle")
                line.append((step.parent, min(step.fork, line[-1][1])))
                step = self.branch(step.parent)
            self._lineages[branch] = line[::-1]
        return self._lineages[branch]

    def leads_to(self, branch: int, moment: int, on: int) -> bool:
        """Whether a moment that was recorded `on` some branch is part of `branch`."""
        return any(id == on and moment <= last for id, last in self.lineage(branch))

    def graph(self, id: int) -> Topology:
        if id not in self._graphs:
            (data,) = self._one(tuple[bytes], "SELECT data FROM graphs WHERE id = ?", id)
            self._graphs[id] = self.decode(Topology, data)
        return self._graphs[id]

    def graphs(self) -> list[Topology]:
        """Every topology that was recorded, oldest first."""
        return [
            self.graph(id) for (id,) in self.rows(tuple[int], "SELECT id FROM graphs ORDER BY id")
        ]

    def topology(self, moment: Moment) -> Topology:
        """The graph that the moment's own frame runs."""
        return descend(self.graph(moment.graph), moment.path)

    def moment(self, id: int) -> Moment:
        return self._moments.get(id) or self._moment(
            self._one(_Row, f"SELECT {_COLUMNS} FROM moments WHERE id = ?", id)
        )

    def frame(self, id: int) -> RunStarted:
        """How a frame first began."""
        if id not in self._frames:
            (data,) = self._one(tuple[bytes], "SELECT data FROM moments WHERE id = ?", id)
            start = self.decode(RunStarted, data)
            if start.parent is not None and start.parent >= id:
                raise DamagedError("a subgraph call holds itself")
            self._frames[id] = start
        return self._frames[id]

    def ancestry(self, frame: int) -> list[int]:
        """A frame and those that enclose it, innermost first."""
        frames = [frame]
        while (parent := self.frame(frames[-1]).parent) is not None:
            frames.append(parent)
        return frames

    def checkpoint_count(self) -> int:
        sql = "SELECT coalesce(max(number) + 1, 0) FROM checkpoints"
        return int(self._one(tuple[int], sql)[0])

    def checkpoint_moment(self, number: int) -> Moment:
        (id,) = self._one(tuple[int], "SELECT moment FROM checkpoints WHERE number = ?", number)
        return self.moment(id)

    def checkpoint(self, number: int) -> Checkpoint:
        event = self.checkpoint_moment(number).event
        checkpoint = event.checkpoint if isinstance(event, Committed | Edited) else None
        if checkpoint is None or getattr(checkpoint.values, "kind", None) != "dict":
            raise DamagedError(f"checkpoint {number} is malformed")
        if checkpoint.parent is not None and checkpoint.parent >= number:
            raise DamagedError(f"checkpoint {number} precedes its parent")
        return checkpoint

    def walk(
        self,
        *kinds: type[E],
        at: Cursor,
        after: int = 0,
        backwards: bool = False,
        **where: Unpack[Where],
    ) -> Iterator[Moment[E]]:
        """The moments on the way to `at`, itself included, that come after the moment `after`."""
        return self.select(matching(*kinds, **where), at, after, backwards)

    def first(self, *kinds: type[E], after: Cursor, **where: Unpack[Where]) -> Moment[E] | None:
        """The nearest that follows a cursor on its branch."""
        return next(self.walk(*kinds, at=end_of(after.branch), after=after.moment, **where), None)

    def last(
        self, *kinds: type[E], at: Cursor, after: int = 0, **where: Unpack[Where]
    ) -> Moment[E] | None:
        """The nearest at or before a cursor."""
        return next(self.walk(*kinds, at=at, after=after, backwards=True, **where), None)

    def select(
        self, wanted: Filter, at: Cursor, after: int = 0, backwards: bool = False
    ) -> Iterator[Moment[Any]]:
        """As `walk`, for a filter that is already made."""
        rows = self._scan(_Row, _COLUMNS, wanted, at, after, backwards)
        return (self._moments.get(row[0]) or self._moment(row) for row in rows)

    def changes_of(self, field: str, frame: int, at: Cursor) -> Iterator[tuple[int, bool]]:
        """Each moment that changed a frame's field, newest first, and whether it only grew."""
        grew = f"instr(tags, CAST(X'{tag('+', field).encode().hex()}' AS TEXT)) > 0"
        wanted = matching(field=field, frame=frame)
        return self._scan(tuple[int, bool], f"id, {grew}", wanted, at, frame, backwards=True)

    def newest(self) -> int:
        """The id of the last moment on any branch."""
        return int(self._one(tuple[int], "SELECT coalesce(max(id), 0) FROM moments")[0])

    def since(self, *kinds: type[E], after: int, until: int) -> Iterator[Moment[E]]:
        """Moments in the order they were recorded, whatever their branch."""
        span = f"id > ? AND id <= ? AND ({matching(*kinds).sql})"
        sql = f"SELECT {_COLUMNS} FROM moments NOT INDEXED WHERE {span}"
        for start in range(after, until, _PAGE):
            yield from map(self._moment, self.rows(_Row, sql, start, min(start + _PAGE, until)))

    def rare_since(self, *kinds: type[E], after: int, until: int) -> list[Moment[E]]:
        """As `since`, for kinds that have an index, so that no other moment is read."""
        span = (
            f"branch IN (SELECT id FROM branches) AND id > ? AND id <= ? AND {matching(*kinds).sql}"
        )
        sql = f"SELECT {_COLUMNS} FROM moments INDEXED BY rare_moments WHERE {span} ORDER BY id"
        return list(map(self._moment, self.rows(_Row, sql, after, until)))

    def tip(self, branch: int) -> Moment | None:
        """The branch's latest moment, output aside."""
        return next(self.select(Filter("round != 0"), end_of(branch), backwards=True), None)

    def goes_on_after(self, cursor: Cursor) -> bool:
        """Whether the branch has a later stop."""
        return self.first(after=cursor, phases=ANY_STOP) is not None

    def latest_in(self, frame: int, cursor: Cursor) -> Moment:
        """The moment that made the frame's latest checkpoint, or else began the frame."""
        for branch, last in reversed(self.lineage(cursor.branch)):
            sql = (
                "SELECT moment FROM checkpoints WHERE frame = ? AND branch = ? AND moment <= ?"
                " ORDER BY moment DESC LIMIT 1"
            )
            for (id,) in self.rows(tuple[int], sql, frame, branch, min(last, cursor.moment)):
                return self.moment(id)
        return self.moment(frame)

    def round(self, id: int, cursor: Cursor) -> list[Moment]:
        """A round's moments up to the cursor."""
        with self._lock:
            seen, moments = self._rounds.pop((id, cursor.branch), (0, []))
            if seen < cursor.moment:
                span = "round = ? AND id > ? AND id <= ?"
                sql = f"SELECT {_COLUMNS} FROM moments WHERE {span} ORDER BY id"
                rows = self.rows(_Row, sql, id, seen, cursor.moment)
                reach = dict(self.lineage(cursor.branch))
                moments += [self._moment(row) for row in rows if row[0] <= reach.get(row[1], 0)]
                seen = rows[-1][0] if rows else seen
            self._rounds[id, cursor.branch] = seen, moments
            if len(self._rounds) > 32:
                del self._rounds[next(iter(self._rounds))]
            return [moment for moment in moments if moment.id <= cursor.moment]

    def progress(self, round: int, cursor: Cursor) -> Progress:
        return Progress(self.round(round, cursor))

    def findings(self, branch: int) -> list[RecordedFinding]:
        """Those on a branch, oldest first."""
        sql = (
            "SELECT findings.branch, moment, step, count, findings.data FROM findings"
            " JOIN moments ON moments.id = moment ORDER BY findings.id"
        )
        found: dict[tuple[str, str], RecordedFinding] = {}
        for on, moment, step, times, data in self.rows(tuple[int, int, int, int, bytes], sql):
            if self.leads_to(branch, moment, on):
                finding = self.decode(Finding, data)
                first = found.get(
                    (finding.rule, finding.key),
                    RecordedFinding(finding, finding.moment or moment, step, 0),
                )
                found[finding.rule, finding.key] = first._replace(times=first.times + times)
        return list(found.values())

    def all_findings(self) -> list[tuple[Finding, Moment]]:
        """Those of every branch, each with the moment at which it first arose there."""
        rows = self.rows(tuple[bytes, int], "SELECT data, moment FROM findings ORDER BY id")
        return [(self.decode(Finding, data), self.moment(moment)) for data, moment in rows]

    def _scan(
        self, shape: Any, columns: str, wanted: Filter, at: Cursor, after: int, backwards: bool
    ) -> Iterator[Any]:
        """Rows in pages that grow, since most callers stop at the first. Column one is the id."""
        # Asked for two rare kinds in order, SQLite would read the whole branch to spare a sort.
        table = "moments INDEXED BY rare_moments" if wanted.sql.startswith(IS_RARE) else "moments"
        sql = (
            f"SELECT {columns} FROM {table} WHERE branch = ? AND id > ? AND id <= ?"
            f" AND ({wanted.sql}) ORDER BY id {'DESC' if backwards else 'ASC'} LIMIT ?"
        )
        for id, last in self.lineage(at.branch)[:: -1 if backwards else 1]:
            low, high, page = after, min(at.moment, last), 1
            while low < high:
                rows = self.rows(shape, sql, id, low, high, *wanted.parameters, page)
                yield from rows
                if len(rows) < page or not low < rows[-1][0] <= high:
                    break
                low, high = (low, rows[-1][0] - 1) if backwards else (rows[-1][0], high)
                page = min(page * 8, _PAGE)

    def _one(self, shape: Any, sql: str, *parameters: object) -> Any:
        for row in self.rows(shape, sql, *parameters):
            return row
        raise DamagedError("it refers to an entry that it does not hold")

    def _moment(self, row: _Row) -> Moment[Any]:
        if row[10] not in _EVENTS:
            raise DamagedError(f"moment {row[0]} is of no known kind")
        event = self.decode(_EVENTS[row[10]], row[11])
        moment = Moment(*row[:10], self.frame(row[3]).path, event)
        if len(self._moments) > _CACHED_MOMENTS:
            self._moments.clear()
        self._moments[moment.id] = moment
        return moment


def end_of(branch: int) -> Cursor:
    """A cursor past everything on the branch, now and later."""
    return Cursor(LATEST, branch)


def descend(topology: Topology, path: NodePath) -> Topology:
    for name in path:
        node = topology.node(name)
        topology = node.subgraph if node and node.subgraph else Topology(name)
    return topology


def prepare_to_read() -> None:
    """Do now what the first reads would, for a reader that has time on its hands."""
    for shape in *NAMES, Topology, list[_Row], list[Branch]:
        validator(shape)


@functools.cache
def validator(shape: Any) -> Any:
    """A function that gives stored data the type `shape`, or raises `ValueError`."""
    # Imported late: a run that only writes never needs it.
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(
        shape, config=ConfigDict(arbitrary_types_allowed=True)
    ).validator.validate_python
