"""One call in full: its request beside its reply, and why it was not replayed."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from graphdbg.core.analysis.calls import CallLedger, CallRow
from graphdbg.core.analysis.messages import MessageParts, fields_of
from graphdbg.core.analysis.model_requests import offered_tools, read_reply, request_ends
from graphdbg.core.analysis.request_keys import differences
from graphdbg.core.analysis.result import Result
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.values.diff import Change
from graphdbg.core.values.text import brief, to_json
from graphdbg.core.values.tree import Value, kind_of, text_of
from graphdbg.core.wording import duration_text, node_text

_LONGEST_TEXT = 4000
_SHOWN_MESSAGES = 39
_SHOWN_CHANGES = 20
_TALK = ("messages", "input", "system", "instructions")


@dataclass(frozen=True)
class CallDetail(Result):
    """A call as one branch has it. It is read when first looked at, so it may be under way."""

    ledger: CallLedger
    number: int
    branch: int
    is_short: bool = False
    """Its text leaves the request out."""

    @functools.cached_property
    def row(self) -> CallRow:
        return self.ledger.row(self.number, self.branch)

    @property
    def request(self) -> Any:
        return self.row.call.request

    @property
    def reply(self) -> Any:
        return self.row.call.reply

    @functools.cached_property
    def other(self) -> CallRow | None:
        """The call that the user changed to get this one, or else the one that it nearly was."""
        nearest = self.row.end.event.nearest if self.row.end else None
        return self.ledger.row_ended_at(nearest) if nearest else None

    @functools.cached_property
    def difference(self) -> Sequence[Change]:
        """From the other call's request to this one's."""
        if (other := self.other) is None:
            return ()
        found = differences(other.call.request, self.request, is_model=self.row.kind == "model")
        return list(islice(found, _SHOWN_CHANGES))

    @property
    def is_changed(self) -> bool:
        """Whether the user gave it another request or reply than `other` has."""
        return self.other is not None and (
            self.row.source == "edited" or self.request is not self.row.start.event.request
        )

    @property
    def why_fixed(self) -> str:
        """Why its request and reply cannot be edited. Empty if they can."""
        if self.row.kind == "http":
            return "an HTTP request is only listed"
        if self.row.start.event.api == "refused":
            return "the tool refused its arguments, and never ran"
        return "" if self.row.start.phase else "it was made before the first step"

    @property
    def jump(self) -> Cursor:
        moment = self.row.end or self.row.start
        is_here = self.ledger.recording.leads_to(self.branch, moment.id, moment.branch)
        return Cursor(moment.id, self.branch if is_here else moment.branch)

    def describe(self) -> str:
        row, other = self.row, self.other
        place = "/".join((*row.path, node_text(row.node)))
        lines = [f"Call {row.number}: {row.kind} {row.title}, by {place} in step {row.step}"]
        lines.append("  ".join([*row.facts(), *self._more_facts()]))
        if not self.is_short:
            lines += _section("Request", _request_lines(self.request, row.kind == "model"))
        if other and self.difference:
            title = f"Difference from call {other.number}" + " as it was" * self.is_changed
            lines += _section(title, (change.text(200) for change in self.difference))
        if other and self.is_changed:
            lines += _section("Reply before", _reply_lines(other))
        return "\n".join(lines + _section("Reply", _reply_lines(row)))

    def to_json(self) -> dict[str, Any]:
        event, other = self.row.end.event if self.row.end else None, self.other
        return self.row.to_json() | {
            "request": to_json(self.request),
            "reply": to_json(self.reply),
            "finish_reason": (event and event.finish) or None,
            "usage": event.usage._asdict() if event and event.usage else None,
            "first_token": event and event.first_token,
            "retries": list(event.retries) if event else [],
            "branch": self.jump.branch,
            "nearest": other and other.number,
            "difference": [change.text(200) for change in self.difference],
            "reply_before": to_json(other.call.reply) if other and self.is_changed else None,
        }

    def _more_facts(self) -> Iterator[str]:
        if self.row.end is None:
            return
        event = self.row.end.event
        if event.usage and event.usage.cache_read:
            yield f"{event.usage.cache_read:,} cached"
        if event.first_token is not None and event.source == "live":
            yield f"first token after {duration_text(event.first_token)}"
        if event.finish:
            yield f"finish: {event.finish}"
        yield from (f"retried after {problem}" for problem in event.retries)


def _section(title: str, lines: Iterator[str]) -> list[str]:
    body = textwrap.indent("\n".join(lines), "  ")
    return [title, body] if body else []


def _request_lines(request: Any, is_model: bool) -> Iterator[str]:
    for name, value in fields_of(request).items():
        if is_model and name == "tools":
            yield f"tools: {', '.join(offered_tools(request))}"
        elif not (is_model and name in _TALK):
            yield f"{name}: {_shown(value)}"
    if is_model:
        first, left_out, last = request_ends(request, _LONGEST_TEXT + 1, _SHOWN_MESSAGES)
        yield from map(_message_text, first)
        yield from [f"… {left_out:,} more messages"] if left_out else ()
        yield from map(_message_text, last)


def _reply_lines(row: CallRow) -> Iterator[str]:
    if row.error:
        yield row.error
    elif row.end and row.kind == "model":
        yield _message_text(read_reply(row.call.reply, _LONGEST_TEXT + 1))
    elif row.end and row.end.event.finish != "interrupted":
        yield _shown(row.call.reply)


def _message_text(message: MessageParts) -> str:
    lines = [_cut(message.text), *(f"[{each}]" for each in message.attachments)]
    lines += [f"→ {use.name}({use.arguments()})" for use in message.tool_uses]
    return f"{message.role}: " + "\n".join(filter(None, lines)).replace("\n", "\n    ")


def _shown(value: Value) -> str:
    is_text = kind_of(value) == "str"
    return _cut(text_of(value, _LONGEST_TEXT + 1)) if is_text else brief(value, _LONGEST_TEXT)


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
