"""One run as one branch has it, and a copy of it that holds nothing else."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from graphdbg.core.events import (
    Answered,
    CallEnded,
    CallStarted,
    Cause,
    Checkpoint,
    Committed,
    E,
    Edited,
    Event,
    Exited,
    Failed,
    Interrupted,
    Moment,
    Printed,
    RunEnded,
    RunStarted,
    StoreUsed,
    Streamed,
    TaskStarted,
)
from graphdbg.core.recording import file
from graphdbg.core.recording.calls import RecordedCall, calls_to
from graphdbg.core.recording.reader import Cursor, Recording, end_of
from graphdbg.core.recording.trails import causes_of
from graphdbg.core.recording.writer import Recorder, WritePosition

_NOT_COPIED = Printed, Streamed, Exited
_ABOUT_THE_PROGRAM = ("engine", "title", "settings", "tools", "keys")


@dataclass(frozen=True)
class RunSpan:
    """The moments of a run, from its start as far as `end`. Other runs may lie between them."""

    recording: Recording
    run: int
    end: Cursor

    def moments(self, *kinds: type[E]) -> Iterator[Moment[E]]:
        found = self.recording.walk(*kinds, at=self.end, after=self.run - 1)
        return (moment for moment in found if moment.run == self.run)

    @cached_property
    def first_commit(self) -> Moment[Committed] | None:
        """The checkpoint that holds its input. None if it failed before that."""
        return next((each for each in self.moments(Committed) if not each.path), None)

    @cached_property
    def calls(self) -> list[RecordedCall]:
        """Less those of the tries that came to nothing."""
        calls = calls_to(self.recording, self.end, self.run)
        return [call for call in calls if not self.is_in_vain(call.start)]

    def is_in_vain(self, moment: Moment[Any]) -> bool:
        """Whether it is in a try that failed or got no answer, and that was then made again."""
        tries = self._vain_tries.get((moment.round, moment.event.task), ())
        return any(moment.id in each for each in tries)

    @cached_property
    def _vain_tries(self) -> dict[tuple[int, str], list[range]]:
        kinds: tuple[Any, ...] = Failed, Interrupted
        answered = {each.event.question for each in self.moments(Answered)}
        ends = {
            each.id
            for each in self.moments(*kinds)
            if type(each.event) is Failed or (each.event.questions and each.id not in answered)
        }
        began: dict[tuple[int, str], int] = {}
        ended, vain = began.copy(), dict[tuple[int, str], list[range]]()
        for moment in self.moments(TaskStarted, *kinds) if ends else ():
            task = moment.round, moment.event.task
            if type(moment.event) is TaskStarted:
                began.setdefault(task, moment.id)  # A fork inside a try starts the task again.
                if task in ended:
                    vain.setdefault(task, []).append(range(ended.pop(task), moment.id))
            elif (start := began.pop(task, 0)) and moment.id in ends:
                ended[task] = start
        return vain

    @cached_property
    def paused_by_tools(self) -> dict[tuple[int, str], int]:
        """By round and task, for each that a tool paused: the moment that ends those tries."""
        ends = (end for _, end in self.calls if end and end.event.finish == "interrupted")
        tasks = {(end.round, end.event.task) for end in ends}
        kinds: tuple[Any, ...] = TaskStarted, Interrupted
        return {
            task: moment.id if type(moment.event) is TaskStarted else self.end.moment
            for moment in (self.moments(*kinds) if tasks else ())
            if (task := (moment.round, moment.event.task)) in tasks
        }

    def task_in(self, frame: int, moment: Moment[Any]) -> str | None:
        """The task of a frame on whose behalf something happened, there or in a subgraph."""
        if moment.frame == frame:
            return getattr(moment.event, "task", None)
        starts = map(self.recording.frame, self.recording.ancestry(moment.frame))
        return next((start.task for start in starts if start.parent == frame), None)


def run_spans(recording: Recording, branch: int) -> dict[int, RunSpan]:
    """The runs on a branch, by their first moments. Each goes as far as it last began or ended."""
    kinds: tuple[Any, ...] = RunStarted, RunEnded
    ends = {m.run: m.id for m in recording.walk(*kinds, at=end_of(branch)) if not m.path}
    if (tip := recording.tip(branch)) and not isinstance(tip.event, Exited | Answered):
        ends[tip.run] = max(tip.id, ends.get(tip.run, 0))
    return {run: RunSpan(recording, run, Cursor(end, branch)) for run, end in ends.items()}


def copy_run(
    span: RunSpan, path: Path, keeps: Callable[[RecordedCall], bool] | None = None
) -> None:
    """Write a recording of one run, with no other run, branch or output in it.

    With `keeps`, it has only the calls that this is true of.
    """
    file.check_replaceable(path)
    if path.exists() and path.stat().st_size:
        with contextlib.closing(Recording(path)) as old:
            if "copy" not in old.about():
                raise file.RecordingError(
                    f"{path} is not a test's recording, so it was left alone. Choose another name."
                )
    with file.replacing(path) as draft:
        file.create(draft)
        # Writing a value moves it to the new file, so the caller's own values must not be used.
        with (
            contextlib.closing(Recording(span.recording.path)) as source,
            contextlib.closing(Recording(draft, live=True)) as target,
        ):
            about = source.about()
            if "salt" in about:
                target.connection.execute("INSERT INTO about VALUES ('salt', ?)", (about["salt"],))
            recorder = Recorder(target)
            recorder.describe(**{key: about[key] for key in _ABOUT_THE_PROGRAM if key in about})
            recorder.describe(copy="one run")
            left_out = {call.start.id for call in span.calls if keeps and not keeps(call)}
            _RunCopier(source, recorder).copy(RunSpan(source, span.run, span.end), left_out)
            recorder.flush()
        file.pack(draft)


class _RunCopier:
    """Adds a run's moments to another recording, in which they have other ids."""

    def __init__(self, source: Recording, recorder: Recorder) -> None:
        self._source, self._recorder = source, recorder
        self._ids: dict[int, int] = {}
        self._places: dict[int, WritePosition] = {}
        self._plans: dict[int, dict[str, tuple[Cause, ...]]] = {}

    def copy(self, span: RunSpan, calls_left_out: set[int]) -> None:
        moment: Moment[Any]
        for moment in span.moments():
            event = moment.event
            call = event.start if type(event) is CallEnded else moment.id
            if isinstance(event, _NOT_COPIED) or call in calls_left_out:
                continue
            run = self._ids.get(span.run, 0)
            place = self._places.setdefault(moment.frame, WritePosition(0, 0, run, 0, moment.path))
            place.graph = self._recorder.graph(self._source.graph(moment.graph))
            place.round, place.step = self._ids.get(moment.round, 0), moment.step
            came_by = causes_of(self._source, moment, self._plans)
            # A prompt's own time is known by the time of its call.
            added = self._recorder.add(
                place, self._moved(moment), moment.phase, came_by, at=moment.time
            )
            self._ids[moment.id] = added.id

    def _moved(self, moment: Moment) -> Event:
        """The event, with the new id of each moment that it names."""
        event, ids = moment.event, self._ids
        match event:
            case RunStarted():
                return event._replace(parent=ids.get(event.parent or 0), follows=None)
            case (
                Committed(checkpoint=Checkpoint() as made) | Edited(checkpoint=Checkpoint() as made)
            ):
                return event._replace(checkpoint=made._replace(round=ids.get(made.round, 0)))
            case CallStarted():
                return event._replace(repeats=None)
            case CallEnded():
                source = "live" if event.source == "replayed" else event.source
                start = ids[event.start]
                return event._replace(
                    start=start, source=source, origin=None, nearest=None, reason=""
                )
            case Answered():
                return event._replace(question=ids[event.question])
            case RunEnded():
                asked = tuple(each._replace(moment=ids[each.moment]) for each in event.questions)
                return event._replace(questions=asked, focus=ids.get(event.focus or 0))
            case StoreUsed(source="undo"):
                return event._replace(options=ids[event.options])
        return event
