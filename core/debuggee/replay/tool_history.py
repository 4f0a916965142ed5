"""Which tool calls came before each one on a branch: in earlier steps, or earlier in its task.

A tool may read what another wrote, so its result holds only after the same calls. Tasks of one
step do not come before each other, and later steps see them in the order of their keys. So the
history does not depend on which thread was faster.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from graphdbg.core.debuggee.replay.known_calls import Asked, KnownCalls
from graphdbg.core.events import CallStarted, Moment


@dataclass(eq=False)
class _Entry:
    """A tool call or a graph call, in the list of what its task or its tool has done."""

    start: int
    outer: _Entry | None
    siblings: list[_Entry]
    frame: int
    tool: Asked | None = None
    runs_graph: bool = False
    digest: int = 0
    end: int | None = None
    round: int = 0
    past: list[int] = field(default_factory=list)
    """For a graph call, the digests of its tools in the steps before `round`."""
    inner: dict[str, list[_Entry]] = field(default_factory=dict)
    """By task. A tool has one list."""

    def digests(self) -> list[int]:
        """What a tool that is replayed whole calls inside is left out, as it is not made again."""
        if self.tool and not self.runs_graph:
            return [self.digest]
        inner = _flat(entry for _, entries in sorted(self.inner.items()) for entry in entries)
        return [*self.past, *inner, *([self.digest] if self.tool else [])]

    def overlaps(self) -> bool:
        earlier = self.siblings[: self.siblings.index(self)] if self.outer else ()
        beside = (e for e in earlier if e.runs_graph and (e.end or self.start) >= self.start)
        return any(beside) or (self.outer is not None and self.outer.overlaps())

    def before(self, *, with_graphs: bool = True) -> list[int]:
        if (outer := self.outer) is None:
            return []
        own = [outer.digest] if outer.tool and not outer.runs_graph else outer.past
        earlier = [
            entry
            for entry in self.siblings[: self.siblings.index(self)]
            # A sub-agent that is still at work runs beside this one.
            if not entry.runs_graph or (with_graphs and (entry.end or self.start) < self.start)
        ]
        return [*outer.before(with_graphs=with_graphs), *own, *_flat(earlier)]


def _flat(entries: Iterable[_Entry]) -> list[int]:
    return [digest for entry in entries for digest in entry.digests()]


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
            siblings[:] = [entry for entry in held if not entry.tool]
            for entry in siblings:
                entry.outer, entry.siblings = outer, siblings
        runs_graph = event.name in self._known.graph_runners
        entry = _Entry(start.id, outer, siblings, start.frame, asked, runs_graph)
        depends = [(name, key.digest) for name, key in sorted(asked.depends.items())]
        entry.digest = hash((asked.slot, asked.other_times(asked.key), *depends))
        siblings.append(entry)
        self._tools[event.number] = entry
        asked.history = hash(tuple(entry.before()))
        asked.overlaps = entry.overlaps()
        asked.history_beside = hash(tuple(entry.before(with_graphs=False)))

    def _ended(self, asked: Asked, end: Moment[Any]) -> None:
        if (entry := self._tools.get(asked.event.number)) is None:
            return
        entry.end, key_of = end.id, self._known.keys.of
        if end.event.ran_graph:
            # Its code holds its sub-agent's prompts. What came of them is what matters.
            entry.runs_graph = True
            entry.digest = hash((asked.slot, key_of(end.event.reply).digest))
        elif end.event.request is not None:
            entry.digest = hash((entry.digest, key_of(end.event.request)))

    def _place(
        self, frame: int, round: int, task: str, parent: int | None
    ) -> tuple[_Entry, list[_Entry]]:
        """What holds the next thing that a task does, and the list that it goes in."""
        if (tool := self._tools.get(parent or 0)) and tool.frame == frame:
            return tool, tool.inner.setdefault("", [])
        entry = self._frames.get(frame) or self._enter(frame, parent)
        if round > entry.round:
            entry.past, entry.inner, entry.round = entry.digests(), {}, round
        return entry, entry.inner.setdefault(task, [])

    def _enter(self, frame: int, parent: int | None) -> _Entry:
        recording = self._known.recording
        began, entry = recording.frame(frame), _Entry(frame, None, [], frame)
        if began.parent is not None:
            round = recording.moment(frame).round
            entry.outer, entry.siblings = self._place(began.parent, round, began.task or "", parent)
            entry.siblings.append(entry)
        return self._frames.setdefault(frame, entry)
