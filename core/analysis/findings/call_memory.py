"""What the rules remember of the model and tool calls that a run has made."""

from __future__ import annotations

import functools
import re
from collections import defaultdict, deque
from functools import cached_property
from itertools import islice
from typing import Any

from graphdbg.core.analysis import model_requests
from graphdbg.core.analysis.messages import MessageParts, fields_of, read_messages
from graphdbg.core.events import CallEnded, CallStarted, Moment, Value
from graphdbg.core.recording.failures import failure_mark
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.topology import NodePath
from graphdbg.core.values.tree import SEQUENCES, kind_of

_CALLS, _RUNS, _NODES = 256, 64, 256
"""The most that are remembered of each."""
_FEW = 8
_NOT_THE_REQUESTS_FAULT = (
    *("Timeout", "Connect", "RateLimit", "Authentication", "Permission", "Overloaded"),
    *("InternalServer", "Unavailable", "Cancelled", "NotFound"),
)
"""Parts of the names of errors that say nothing of what was sent."""
_RESULT_IDS = ("tool_call_id", "tool_use_id", "call_id")
_CALL_LISTS = ("tool_calls", "invalid_tool_calls")


@functools.lru_cache(maxsize=8192, typed=True)
def outline(message: Value) -> list[MessageParts]:
    """A message with only the start of its text. Requests repeat most of theirs."""
    return read_messages(message, 200)


@functools.lru_cache(maxsize=64, typed=True)
def is_only_text(message: Value) -> bool:
    """Whether it plainly holds no tool call or result, which is told without reading it."""
    fields = fields_of(message)
    return (
        kind_of(fields.get("content")) == "str"
        and fields.keys().isdisjoint(_RESULT_IDS)
        and not any(getattr(fields.get(name), "size", 0) for name in _CALL_LISTS)
    )


class SeenCall:
    """A call that has ended. Its reply is read only when a rule asks."""

    earlier: SeenCall | None = None
    """The model call that its node made before it in the same graph call."""
    like: SeenCall | None = None
    """The model call that its node made before it, in any run."""
    is_sound = False
    """A rule has found that every tool call and result in its request is paired."""
    times = 1
    """How many requests in a row have ended with the same tool calls and results."""

    def __init__(self, begun: Moment[CallStarted], ended: Moment[CallEnded]) -> None:
        self.moment, self.begun = ended, begun
        self.start, self.end = begun.event, ended.event
        self.node, self.name = self.start.node, self.start.name
        self.request = self.end.request or self.start.request
        self.is_model = self.start.kind == "model"
        sent = model_requests.conversation_of(self.request) if self.is_model else None
        self.sent: Any = sent if kind_of(sent) in SEQUENCES else None
        """A model's list of messages, or None if it was given bare text."""
        self.offered = model_requests.offered_tools(self.request) if self.is_model else []

    @property
    def explains(self) -> tuple[str, ...]:
        """Parts of the text by which a run that fails of this call is known."""
        if (failure := self.end.failure) is None:
            return ()
        # A raw client's call has the response, and the client then raises in words of its own.
        quoted = re.search(r'"message": *"([^"\\\']{8,80})', failure.message)
        return (quoted[1] if quoted and self.start.api else failure_mark(failure),)

    @property
    def refusal(self) -> str:
        """The error that it ended with, if what it sent could be the reason."""
        if (failure := self.end.failure) is None:
            return ""
        if failure.type == "HTTPError":
            return str(failure) if failure.message.startswith(("400", "413", "422")) else ""
        return "" if any(part in failure.type for part in _NOT_THE_REQUESTS_FAULT) else str(failure)

    @cached_property
    def reply(self) -> MessageParts:
        return model_requests.read_reply(self.end.reply)

    @property
    def is_short_text(self) -> bool:
        """Whether it was sent only a few messages of plain text, as most prompts are."""
        sent = self.sent
        return sent is None or (sent.size <= _FEW and all(map(is_only_text, sent.flat())))

    @cached_property
    def tail(self) -> list[MessageParts]:
        """The tool results that a request ends with, but for a reminder, after what asked."""
        found: list[MessageParts] = []
        for place in reversed(range(self.sent.size if self.sent else 0)):
            message = self.sent.get(place)
            parts = [] if is_only_text(message) else outline(message)
            if not parts and place == self.sent.size - 1:
                continue
            if not any(each.answers or (found and each.tool_uses) for each in parts):
                break
            if found and found[0].tool_uses and any(each.answers for each in parts):
                break
            found[:0] = parts
        return found


class RunCalls:
    """The latest calls of one run, on one branch."""

    def __init__(self) -> None:
        self.tools: deque[SeenCall] = deque(maxlen=_CALLS)
        self.last_replies: dict[tuple[int, str], SeenCall] = {}
        """Each node's latest model call, by frame and node."""
        self.offered: defaultdict[tuple[NodePath, str], set[str]] = defaultdict(set)
        """The tools that each node's models were offered, or asked for all the same."""

    def add(self, call: SeenCall) -> None:
        if call.start.kind == "tool":
            self.tools.append(call)
        elif call.is_model:
            key = call.moment.frame, call.node
            call.earlier = _replace(self.last_replies, key, call)
            names = self.offered[call.moment.path, call.node]
            names.update(call.offered)
            if not (call.offered or is_only_text(call.end.reply)):
                names.update(use.name for use in call.reply.tool_uses)


class CallMemory:
    """The calls of the latest runs. What it lacks, as after a fork, it reads from the recording."""

    latest: SeenCall

    def __init__(self) -> None:
        self._runs: dict[tuple[int, int], RunCalls] = {}
        self._by_node: dict[tuple[NodePath, str], SeenCall] = {}

    @property
    def has_calls(self) -> bool:
        """Whether any model has been called, so that a graph with none is spared the search."""
        return bool(self._by_node)

    def add(self, recording: Recording, ended: Moment[Any], progress: Progress) -> None:
        # The round has the start as it was captured, which is quicker than reading it back.
        moments = reversed(progress.inner_calls.get(ended.event.task, ()))
        begun: Any = next((each for each in moments if each.id == ended.event.start), None)
        call = self.latest = SeenCall(begun, ended) if begun else seen(recording, ended)
        self.of_run(recording, ended).add(call)
        if call.is_model:
            call.like = _replace(self._by_node, (ended.path, call.node), call)

    def of_run(self, recording: Recording, at: Moment) -> RunCalls:
        key = at.branch, at.run
        if (calls := self._runs.get(key)) is None:
            calls = self._runs[key] = RunCalls()
            before = Cursor(at.id - 1, at.branch)
            ends = recording.walk(CallEnded, at=before, after=at.run, backwards=True, run=at.run)
            for ended in reversed(list(islice(ends, _CALLS))):
                calls.add(seen(recording, ended))
            if len(self._runs) > _RUNS:
                del self._runs[next(iter(self._runs))]
        return calls


def seen(recording: Recording, ended: Moment[CallEnded]) -> SeenCall:
    begun: Moment[Any] = recording.moment(ended.event.start)
    return SeenCall(begun, ended)


def _replace(latest: dict[Any, SeenCall], key: object, call: SeenCall) -> SeenCall | None:
    """Make a call the latest under its key, and return the one that was."""
    if old := latest.pop(key, None):
        # Or each call would keep all the calls before it alive.
        old.earlier = old.like = None
    latest[key] = call
    if len(latest) > _NODES:
        del latest[next(iter(latest))]
    return old
