"""Which tool calls came before each one on a branch: in earlier steps, or earlier in its task.

A tool may read what another wrote, so its result holds only after the same calls. Tasks of one
step do not come before each other, and later steps see them in the order of their keys. So the
history does not depend on which thread was faster.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

from graphdbg.core.debuggee.replay.known_calls import Asked, History, KnownCalls
from graphdbg.core.events import CallStarted, Moment

_PRIME, _BASE = 2**61 - 1, 1_000_003


class _Digest(NamedTuple):
    """Of a sequence of tool calls. Two are joined without going through their calls again."""

    value: int = 0
    scale: int = 1

    @staticmethod
    def of(*facts: object) -> _Digest:
        return _Digest(hash(facts) % _PRIME, _BASE)

    def then(self, later: _Digest) -> _Digest:
        value = self.value * later.scale + later.value
        return _Digest(value % _PRIME, self.scale * later.scale % _PRIME)


class _Before(NamedTuple):
    """What came before an entry."""

    all: _Digest = _Digest()
    plain: _Digest = _Digest()
    """Less the sub-agents of its own task, and of the tasks around that."""
    overlaps: bool = False
    """One of those was still at work, and so is not in `all` either."""

    def then(self, digest: _Digest) -> _Before:
        return _Before(self.all.then(digest), self.plain.then(digest), self.overlaps)


@dataclass(eq=False)
class _Entry:
    """A tool call or a graph call, in the list of what its task or its tool has done."""

    start: int
    outer: _Entry | None
    siblings: list[_Entry]
    frame: int
    is_tool: bool = False
    runs_graph: bool = False
    own: _Digest = field(default_factory=_Digest)
    """A tool's own; for a graph call, that of its tools in the steps before `round`."""
    end: int | None = None
    round: int = 0
    inner: dict[str, list[_Entry]] = field(default_factory=dict)
    """By task. A tool has one list."""
    known_before: _Before | None = None

    def whole(self) -> _Digest:
        """What a tool that is replayed whole calls inside is left out, as it is not made again."""
        if self.is_tool and not self.runs_graph:
            return self.own
        inner = (entry.whole() for _, entries in sorted(self.inner.items()) for entry in entries)
        return reduce(_Digest.then, inner, self.own)

    def before(self) -> _Before:
        if (outer := self.outer) is None:
            return _Before()
        at = len(self.siblings) - 1 if self.siblings[-1] is self else self.siblings.index(self)
        last = self.siblings[at - 1] if at else None
        if last and last.known_before and not (last.runs_graph or last.known_before.overlaps):
            return last.known_before.then(last.own)
        found = outer.before() if outer.runs_graph else outer.before().then(outer.own)
        for entry in self.siblings[:at]:
            if not entry.runs_graph:
                found = found.then(entry.whole())
            elif (entry.end or self.start) < self.start:
                found = found._replace(all=found.all.then(entry.whole()))
            else:
                found = found._replace(overlaps=True)
        return found


class ToolHistory:
    """Follows a branch's calls in order, and sets the `history` of each tool call."""

    def __init__(self, known: KnownCalls) -> None:
        self._known = known
        self._frames: dict[int, _Entry] = {}
        self._tools: dict[int, _Entry] = {}

    def add(self, moment: Moment[Any]) -> None:
        is_start = type(moment.event) is CallStarted
        asked = self._known.asked.get(moment.id if is_start else moment.event.start)
        if asked and asked.event.kind == "tool" and asked.event.api != "refused":
            self._started(asked) if is_start else self._ended(asked, moment)

    def _started(self, asked: Asked) -> None:
        start, event = asked.start, asked.event
        outer, siblings = self._place(start.frame, start.round, event.task, event.parent)
        if event.position == 0:  # Its task has begun again. Only its graph calls go on.
            held = [e for entry in siblings for e in (entry, *entry.inner.get("", ()))]
            siblings[:] = [entry for entry in held if not entry.is_tool]
            for entry in siblings:
                entry.outer, entry.siblings = outer, siblings
        runs_graph = event.name in self._known.graph_runners
        entry = _Entry(start.id, outer, siblings, start.frame, True, runs_graph)
        depends = [(name, key.digest) for name, key in sorted(asked.depends.items())]
        entry.own = _Digest.of(asked.slot, asked.other_times(asked.key), *depends)
        siblings.append(entry)
        self._tools[event.number] = entry
        before = entry.known_before = entry.before()
        asked.history = History(before.all.value, before.plain.value, before.overlaps)

    def _ended(self, asked: Asked, end: Moment[Any]) -> None:
        if (entry := self._tools.get(asked.event.number)) is None:
            return
        entry.end, key_of = end.id, self._known.keys.of
        if end.event.ran_graph:
            # Its code holds its sub-agent's prompts. What came of them is what matters.
            entry.runs_graph = True
            entry.own = _Digest.of(asked.slot, key_of(end.event.reply).digest)
        elif end.event.request is not None:
            entry.own = _Digest.of(entry.own, key_of(end.event.request))

    def _place(
        self, frame: int, round: int, task: str, parent: int | None
    ) -> tuple[_Entry, list[_Entry]]:
        """What holds the next thing that a task does, and the list that it goes in."""
        if (tool := self._tools.get(parent or 0)) and tool.frame == frame:
            return tool, tool.inner.setdefault("", [])
        entry = self._frames.get(frame) or self._enter(frame, parent)
        if round > entry.round:
            entry.own, entry.inner, entry.round = entry.whole(), {}, round
        return entry, entry.inner.setdefault(task, [])

    def _enter(self, frame: int, parent: int | None) -> _Entry:
        recording = self._known.recording
        began, entry = recording.frame(frame), _Entry(frame, None, [], frame)
        if began.parent is not None:
            round = recording.moment(frame).round
            entry.outer, entry.siblings = self._place(began.parent, round, began.task or "", parent)
            entry.siblings.append(entry)
        return self._frames.setdefault(frame, entry)
