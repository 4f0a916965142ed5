"""What a run came to, as plain data that is equal for two runs which went the same way."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from graphdbg.core.analysis.conversation import chat_of
from graphdbg.core.analysis.messages import read_message
from graphdbg.core.analysis.taken_whole import fetching_tasks, sub_agents_beside_pause
from graphdbg.core.events import Committed, Interrupted, Moment, Value
from graphdbg.core.recording.calls import RecordedCall
from graphdbg.core.recording.position import Position, locate
from graphdbg.core.recording.runs import RunSpan
from graphdbg.core.tap import RETURN, UNSET
from graphdbg.core.topology import ROOT
from graphdbg.core.values.chat import is_message, is_message_like
from graphdbg.core.values.text import to_json
from graphdbg.core.values.tree import RECORDS, SEQUENCES, SETS, Box, text_of

_RANDOM_ID = re.compile(
    r"[0-9a-f]{8}(-?)[0-9a-f]{4}\1[47][0-9a-f]{3}\1[89ab][0-9a-f]{3}\1[0-9a-f]{12}"
)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?")
_WHOLE = 10**9
_SLACK_SECONDS = 2
_ZONE_SECONDS = 900
"""Every time zone is a multiple of this from UTC."""
_WIDEST_ZONE = 26 * 3600


def without_random_ids(text: str, given: str) -> str:
    """With `<id>` for each random UUID, unless it is one that the code was `given`."""
    return _RANDOM_ID.sub(lambda match: match[0] if match[0] in given else "<id>", text)


@dataclass(frozen=True)
class RunOutcome:
    """A run's path, tool calls and result. For a replay, `recorded` is the run that it repeats."""

    span: RunSpan
    recorded: RunOutcome | None = None

    @cached_property
    def at(self) -> Position:
        return locate(self.span.recording, self.span.end)

    @property
    def status(self) -> str:
        """`finished`, `interrupted` or `failed`."""
        return self.at.status

    @property
    def error(self) -> str | None:
        return self._text(str(self.at.failure)) if self.at.failure else None

    @cached_property
    def path(self) -> list[str]:
        """The root graph's steps. Nodes that ran side by side are joined by ` + `."""
        commits = (each.event for each in self.span.moments(Committed) if not each.path)
        return [" + ".join(commit.ran) for commit in commits if commit.ran]

    @cached_property
    def inner_nodes(self) -> dict[str, int]:
        """How many steps each node of a subgraph ran in."""
        commits = (c for c in self.span.moments(Committed) if c.path and not self._is_raced(c))
        return Counter("/".join((*each.path, node)) for each in commits for node in each.event.ran)

    @cached_property
    def tool_calls(self) -> list[tuple[str, Any]]:
        """The name and the arguments of each, in an order that does not depend on threads.

        When a tool pauses its task, the task starts again, and only that try's calls are listed.
        Nor is one that lost a race, since it may not even start each time.
        """
        raced = self.span.paused_by_tools
        return [
            (call.start.event.name, self.plain(call.start.event.request))
            for call in self.calls
            if call.start.event.kind in ("tool", "retriever")
            and not (call.start.event.api == "embeddings" or call.is_cut_off)
            and call.start.id > raced.get((call.start.round, call.start.event.task), 0)
        ]

    @cached_property
    def questions(self) -> list[Any]:
        """The value of each `interrupt()` that paused it."""
        asking = [each for each in self.span.moments(Interrupted) if not self.span.is_in_vain(each)]
        asking.sort(key=lambda each: self._place(each.frame, each))
        return [self.plain(value) for each in asking for _, value in each.event.questions]

    @cached_property
    def result(self) -> Any:
        """The last state, or what an `@entrypoint` returned."""
        root = self.at.frames[0]
        returned = root.values.get(RETURN if root.topology.functional else ROOT, UNSET)
        return self.plain(root.values if returned is UNSET else returned)

    @property
    def answer(self) -> str | None:
        """The text of a chat's last message."""
        chat = chat_of(self.at.frames[0])
        if not (chat and chat.messages.size):
            return None
        return self._text(read_message(chat.messages.get(-1), _WHOLE).text)

    @cached_property
    def calls(self) -> list[RecordedCall]:
        """Those that a replay makes too: none inside a replayed call, or in what is taken whole."""
        fetching, whole = fetching_tasks(self.span), sub_agents_beside_pause(self.span)
        places: dict[int | None, tuple[Any, ...]] = {None: ()}
        kept = []
        for call in self.span.calls:
            start, end = call.start, call.end
            if start.event.parent in places and (start.round, start.event.task) not in fetching:
                # Calls that a task makes side by side keep the order that they were recorded in.
                like = end and self.recorded and (end.event.origin or end.event.nearest)
                order = self.span.recording.moment(like).event.start if like else start.id  # type: ignore[union-attr]
                place = (
                    *places[start.event.parent],
                    (self._place(start.frame, start), order),
                )
                kept.append((place, call))
                if (end is None or end.event.ran_graph) and call.number not in whole:
                    places[start.event.number] = place
        return [call for _, call in sorted(kept, key=lambda each: each[0])]

    def plain(self, value: Value) -> Any:
        """JSON data, less the ids and the times that differ from one run to the next."""
        if type(value) is not Box or value.kind not in ("dict", *SEQUENCES, *SETS, *RECORDS):
            data = to_json(value)
            if type(data) in (int, float) and self._is_during(data, exactly=True):
                return "<time>"
            return self._text(data) if type(data) is str else data
        if is_message(value) or (value.kind == "dict" and is_message_like(value)):
            return self._message(value)
        if value.kind in SEQUENCES or value.kind in SETS:
            items = [self.plain(item) for item in value.flat()]
            return sorted(items, key=repr) if value.kind in SETS else items
        return {
            self._text(text_of(name) or str(to_json(name))): self.plain(member)
            for name, member in value.members()
            if value.kind == "dict" or not str(name).startswith("_")
        }

    def _is_raced(self, moment: Moment[Any]) -> bool:
        """Whether it is in a graph that was called by a task which one of its tools paused."""
        recording, raced = self.span.recording, self.span.paused_by_tools
        frames = recording.ancestry(moment.frame)[:-1] if raced else ()
        return any((recording.moment(id).round, recording.frame(id).task) in raced for id in frames)

    def _message(self, value: Box) -> dict[str, Any]:
        if value.kind == "dict":
            names = (name for name, _ in value.members() if name not in ("id", "tool_call_id"))
            plain = {str(name): self.plain(value.get(name)) for name in names}
        else:
            message = read_message(value, _WHOLE)
            plain = {"role": message.role, "content": self._text(message.text)}
            plain |= {"attachments": [*message.attachments]} if message.attachments else {}
        if uses := read_message(value, 1).tool_uses:
            plain["tool_calls"] = [[use.name, self.plain(use.args)] for use in uses]
        return plain

    def _text(self, text: str) -> str:
        def masked(stamp: re.Match[str]) -> str:
            try:
                when = datetime.fromisoformat(stamp[0])
                is_own = self._is_during(when.timestamp(), exactly=when.tzinfo is not None)
            except (ValueError, OverflowError, OSError):
                return stamp[0]
            return "<time>" if is_own else stamp[0]

        return _TIMESTAMP.sub(masked, without_random_ids(text, self._given))

    def _is_during(self, when: float, *, exactly: bool) -> bool:
        """Whether a time lies in the run or in the recorded one. If not `exactly`, in any zone."""
        for began, ended in self._periods:
            since, length = when - began + _SLACK_SECONDS, ended - began + 2 * _SLACK_SECONDS
            if not exactly and abs(since) < _WIDEST_ZONE + length:
                since %= _ZONE_SECONDS
            if 0 <= since <= length:
                return True
        return False

    @cached_property
    def _periods(self) -> list[tuple[float, float]]:
        recording, end = self.span.recording, self.span.end
        fork = recording.branch(end.branch).fork if self.recorded else 0
        first = next(recording.walk(at=end, after=max(fork, self.span.run - 1)), self.at.moment)
        return [
            (first.time, self.at.moment.time),
            *(self.recorded._periods if self.recorded else ()),
        ]

    @cached_property
    def _given(self) -> str:
        return str(to_json(self.span.recording.frame(self.span.run).input))

    def _place(self, frame: int, moment: Any) -> tuple[Any, ...]:
        """The step and the task of a moment, after those of the tasks around it."""
        return (*self._around(frame), (moment.step, len(moment.event.task), moment.event.task))

    def _around(self, frame: int) -> Iterator[tuple[int, int, str]]:
        recording = self.span.recording
        for inner in reversed(recording.ancestry(frame)[:-1]):
            task = recording.frame(inner).task or ""
            yield recording.moment(recording.moment(inner).round).step + 1, len(task), task
