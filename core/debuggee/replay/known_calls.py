"""The calls of one run on all its branches, with the keys by which they are compared."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from graphdbg.core.analysis.own_times import Span, is_own
from graphdbg.core.analysis.request_keys import RequestKey, RequestKeys
from graphdbg.core.events import CallEnded, CallStarted, Moment, StoreUsed, TaskStarted, Value
from graphdbg.core.recording.reader import LATEST, Cursor, Recording
from graphdbg.core.recording.writer import WritePosition

_WIDEST_GAP_SECONDS = 0.01
"""Enough for the program to see that one call has ended before the next does."""


class History(NamedTuple):
    """Digests of the tool calls that came before a tool call."""

    all: int = 0
    plain: int = 0
    """Less the sub-agents of its task."""
    overlaps: bool = False
    """One of those was still at work."""

    def follows_as(self, then: History) -> bool:
        """A sub-agent that is replayed may be over before a call that was beside it starts."""
        return self.all == then.all or (then.overlaps and self.plain == then.all)


class Asked:
    """A call's start. All that is costly to know about it is worked out once, when needed."""

    history = History()

    def __init__(self, start: Moment[CallStarted], known: KnownCalls) -> None:
        self.start, self.event = start, start.event
        self._recording, self._known = known.recording, known

    @functools.cached_property
    def key(self) -> RequestKey:
        return self._known.keys.of(self.event.request, is_model=self.event.kind == "model")

    @functools.cached_property
    def slot(self) -> tuple[str, str, int]:
        """Calls in different slots are different."""
        return self.event.kind, self.event.name, self.key.digest

    @property
    def depends(self) -> dict[str, RequestKey]:
        return self._known.keys_of_depends(self.event.depends)

    @functools.cached_property
    def address(self) -> tuple[str | None, ...]:
        """Its task's key, and those of the tasks around it."""
        frames = map(self._recording.frame, self._recording.ancestry(self.start.frame))
        return self.event.task, *(frame.task for frame in frames)

    @functools.cached_property
    def span(self) -> Span:
        recording, start = self._recording, self.start
        at, node = Cursor(start.id, start.branch), self.event.node
        task = recording.last(TaskStarted, at=at, after=start.round, round=start.round, node=node)
        began = recording.moment(start.run).time
        return Span(began, (task or start).time, start.time, self.event.zone)

    def other_times(self, key: RequestKey) -> tuple[str, ...]:
        """The times in it that are data, and not its own."""
        return tuple(time for time in key.times if not is_own(time, self.span))

    def asks_as(self, other: Asked, *, on_any_date: bool = False) -> bool:
        return self.slot == other.slot and self._agree(other, self.key, other.key, on_any_date)

    def changed_from(self, other: Asked, *, on_any_date: bool = False) -> list[str]:
        """The names of whatever else decides its reply, and is not as it was."""
        if (ours := self.depends) == (theirs := other.depends):
            return []
        return [
            name
            for name in ours | theirs
            if name not in ours
            or name not in theirs
            or not self._agree(other, ours[name], theirs[name], on_any_date)
        ]

    def _agree(self, other: Asked, ours: RequestKey, theirs: RequestKey, any_date: bool) -> bool:
        if ours.digest != theirs.digest or ours.times == theirs.times:
            return ours.digest == theirs.digest
        pairs: Iterable[tuple[str, str]] = zip(ours.times, theirs.times, strict=False)
        return (any_date or self.span.date == other.span.date) and all(
            now == then or (is_own(now, self.span) and is_own(then, other.span))
            for now, then in pairs
        )


class Answer(NamedTuple):
    """A call that has ended, on some branch."""

    asked: Asked
    end: Moment[CallEnded]

    @property
    def origin(self) -> int:
        """The moment at which its reply was first had."""
        return self.end.event.origin or self.end.id

    @property
    def is_edited(self) -> bool:
        return self.end.event.source == "edited" or self.end.event.request is not None


class KnownCalls:
    """One run's calls. It reads only what has been recorded since it last looked."""

    def __init__(self, recording: Recording, run: int) -> None:
        self.recording, self.run = recording, run
        self.keys = RequestKeys()
        self._depends: dict[Value, dict[str, RequestKey]] = {None: {}}
        self.moments: dict[int, Moment[Any]] = {}
        self.asked: dict[int, Asked] = {}
        """By the moment of the start."""
        self.answers: dict[int, Answer] = {}
        """By the moment of the end."""
        self.edits: list[Answer] = []
        self.inside: dict[int, list[Asked]] = {}
        """The calls that are part of another, by its number."""
        self.graph_runners: set[str] = set()
        """The tools that have run a graph."""
        self._overtakers: dict[int, Answer] = {}
        """By a call's end, the last of the calls beside it that ended while it was under way."""
        self._last: dict[tuple[Any, ...], Answer] = {}
        self._read = run

    def keys_of_depends(self, depends: Value) -> dict[str, RequestKey]:
        """Most calls of a model or a tool share theirs."""
        if (keys := self._depends.get(depends)) is None:
            keys = {name: self.keys.of(value) for name, value in depends.members()}
            self._depends[depends] = keys
        return keys

    def catch_up(self) -> None:
        newest = self.recording.newest()
        kinds: tuple[Any, ...] = CallStarted, CallEnded
        for moment in self.recording.rare_since(*kinds, after=self._read, until=newest):
            if moment.run == self.run:
                self.add(moment)
        self._read = newest

    def add(self, moment: Moment[Any]) -> None:
        if self.moments.setdefault(moment.id, moment) is not moment:
            return
        if type(event := moment.event) is CallStarted:
            asked = self.asked[moment.id] = Asked(moment, self)
            if event.parent:
                self.inside.setdefault(event.parent, []).append(asked)
        elif began := self.asked.get(event.start):
            answer = self.answers[moment.id] = Answer(began, moment)
            if answer.is_edited:
                self.edits.append(answer)
            if event.ran_graph:
                self.graph_runners.add(began.event.name)
            if began.event.kind != "http" and began.event.api != "refused":
                self._note_order(answer)

    def _note_order(self, answer: Answer) -> None:
        start, end = answer.asked.start, answer.end
        beside = end.branch, end.round, end.event.task, start.event.parent
        last, self._last[beside] = self._last.get(beside), answer
        if last and last.end.id > start.id:
            # What starts once a stream has begun may be its reader's doing.
            began = end.event.first_token
            if began is None or last.asked.start.time < start.time + began:
                self._overtakers[end.id] = last

    def place_of(self, answer: Answer) -> tuple[int, tuple[int, float] | None]:
        """For a call that stands for this one: its `stands_for`, and what it `follows`."""
        answer = self._unedited(answer)
        if (last := self._overtakers.get(answer.end.id)) is None:
            return answer.origin, None
        gap = min(answer.end.time - last.end.time, _WIDEST_GAP_SECONDS)
        return answer.origin, (self._unedited(last).origin, gap)

    def _unedited(self, answer: Answer) -> Answer:
        while answer.is_edited and (replaced := self.answers.get(answer.end.event.nearest or 0)):
            answer = replaced
        return answer

    def about(self, place: WritePosition, event: CallStarted) -> Asked:
        """A call that is about to start, and has not been recorded."""
        where = place.branch, place.run, place.frame, place.round, place.number, place.step
        start = Moment(LATEST, *where, place.graph, None, time.time(), place.path, event)
        return Asked(start, self)

    def along(self, branch: int) -> list[Moment[Any]]:
        """The starts and ends that a branch has, in order."""
        reach = dict(self.recording.lineage(branch))
        return [m for id, m in sorted(self.moments.items()) if id <= reach.get(m.branch, 0)]

    def store_uses(self, answer: Answer) -> list[Moment[StoreUsed]]:
        """What a tool, or any call inside it, did with a store."""
        asked, end = answer
        if asked.event.kind != "tool" or end.id == asked.start.id + 1:
            return []
        numbers = {each.event.number for each in (asked, *self.parts_of(asked))}
        uses = self.recording.walk(StoreUsed, at=Cursor(end.id, end.branch), after=asked.start.id)
        return [use for use in uses if use.event.call in numbers]

    def parts_of(self, call: Asked) -> list[Asked]:
        """The calls inside it, at any depth."""
        parts = list(self.inside.get(call.event.number, ()))
        for part in parts:
            parts += self.inside.get(part.event.number, ())
        return parts
