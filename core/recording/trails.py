"""The path taken up to any moment, from the nearest stored tally and the few moments since."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from graphdbg.core.diagram import Hop, Trail
from graphdbg.core.events import Cause, Committed, Moment, RunStarted, TaskFinished
from graphdbg.core.recording.causes import spawn_causes
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.topology import END, NodePath


class Tally(NamedTuple):
    """A `Trail` as it is stored."""

    nodes: tuple[tuple[NodePath, int, float], ...]
    hops: tuple[tuple[Hop, int], ...]
    latest: tuple[str, ...]

    @staticmethod
    def of(trail: Trail) -> Tally:
        nodes = tuple((path, n, trail.seconds.get(path, 0.0)) for path, n in trail.visits.items())
        return Tally(nodes, tuple(trail.hops.items()), tuple(trail.latest))

    def trail(self) -> Trail:
        visits = Counter({path: count for path, count, _ in self.nodes})
        seconds = {path: spent for path, _, spent in self.nodes}
        return Trail(visits, seconds, Counter(dict(self.hops)), dict.fromkeys(self.latest))


def hops(path: NodePath, node: str, causes: Iterable[Cause]) -> Iterator[Hop]:
    for cause in causes:
        if cause.kind != "goto":
            yield (*path, cause.source), (*path, node), cause.kind


def extend(trail: Trail, moment: Moment, causes: Iterable[Cause]) -> None:
    """Add a moment. `causes` are those of its task, if it has one."""
    event, path = moment.event, moment.path
    if type(event) is TaskFinished:
        node = (*path, event.node)
        trail.visits[node] += 1
        trail.seconds[node] = trail.seconds.get(node, 0.0) + (event.seconds or 0.0)
        for hop in hops(path, event.node, causes):
            trail.hops[hop] += 1
        if not path and not event.spawned:
            trail.latest[event.node] = None
    elif type(event) is Committed:
        for hop in hops(path, END, event.checkpoint.exits):
            trail.hops[hop] += 1
    elif type(event) is RunStarted and not path:
        trail.latest.clear()


def causes_of(
    recording: Recording, moment: Moment, plans: dict[int, dict[str, tuple[Cause, ...]]]
) -> tuple[Cause, ...]:
    event = moment.event
    if type(event) is not TaskFinished or moment.checkpoint is None:
        return ()
    if event.spawned:
        return spawn_causes(recording.topology(moment))
    if moment.checkpoint not in plans:
        tasks = recording.checkpoint(moment.checkpoint).tasks
        plans[moment.checkpoint] = {task.key: task.causes for task in tasks}
    return plans[moment.checkpoint].get(event.task, ())


def trail_at(recording: Recording, run: int, cursor: Cursor) -> Trail:
    trail, since = Trail(), run - 1
    for branch, last in reversed(recording.lineage(cursor.branch)):
        sql = (
            "SELECT moment, data FROM trails WHERE run = ? AND branch = ? AND moment <= ?"
            " ORDER BY moment DESC LIMIT 1"
        )
        if found := recording.rows(tuple[int, bytes], sql, run, branch, min(last, cursor.moment)):
            trail, since = recording.decode(Tally, found[0][1]).trail(), found[0][0]
            break
    plans: dict[int, dict[str, tuple[Cause, ...]]] = {}
    for moment in recording.walk(
        TaskFinished, Committed, RunStarted, at=cursor, after=since, run=run
    ):
        extend(trail, moment, causes_of(recording, moment, plans))
    return trail
