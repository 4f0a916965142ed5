"""Apply the rules to a run that was recorded without them, at no cost to the program."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from graphdbg.core.analysis.findings import Inspector, RecentCheckpoints, RuleContext
from graphdbg.core.events import (
    CallEnded,
    Checkpoint,
    Committed,
    Finding,
    Moment,
    RunEnded,
    RunStarted,
    Value,
)
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Recording, end_of


@dataclass
class _OpenFrame:
    """What the rules need to know of a graph call, as its events go by."""

    input: Value
    checkpoint: Checkpoint | None = None
    progress: Progress = field(default_factory=Progress)
    recent: RecentCheckpoints = field(default_factory=RecentCheckpoints)


def review_run(
    recording: Recording, run: int, inspector: Inspector
) -> Iterator[tuple[Finding, Moment]]:
    """Each finding, every time that it arises, with the moment at which it does.

    One inspector should see a file's runs in order, since some rules compare calls across runs.
    """
    frames: dict[int, _OpenFrame] = {}
    indexes: dict[tuple[int, tuple[str, ...]], TopologyIndex] = {}
    at = end_of(recording.moment(run).branch)
    for moment in recording.walk(at=at, after=run - 1, run=run):
        event = moment.event
        if isinstance(event, RunStarted):
            frames.setdefault(moment.frame, _OpenFrame(event.input)).input = event.input
        frame = frames.get(event.parent or 0 if isinstance(event, RunStarted) else moment.frame)
        if frame is None or not moment.round:
            continue
        frame.progress.add(moment)
        if not isinstance(event, Committed | RunEnded | CallEnded):
            continue
        before, progress = frame.checkpoint, frame.progress
        after = event.checkpoint if isinstance(event, Committed) else None
        if after:
            frame.checkpoint = after
            frame.progress = progress if after.round == moment.round else Progress()
        if (key := (moment.graph, moment.path)) not in indexes:
            indexes[key] = TopologyIndex(recording.topology(moment))
        context = RuleContext(
            recording,
            moment,
            indexes[key],
            before,
            after,
            progress,
            frame.recent,
            inspector.call_memory,
            frame.input,
        )
        yield from ((finding, moment) for finding in inspector.review(context))
