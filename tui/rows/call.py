"""The rows of one call in full: its request, read as a conversation, and its reply."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from graphdbg.core.analysis.call_detail import CallDetail
from graphdbg.core.analysis.calls import CallRow
from graphdbg.core.analysis.contrasts import Contrast, readable
from graphdbg.core.analysis.messages import (
    MessageParts,
    fields_of,
    is_text,
    items_of,
    passages_in,
    read_message,
    read_messages,
    stopped_early,
)
from graphdbg.core.analysis.model_requests import (
    conversation_of,
    offered_tools,
    read_reply,
    required_schema,
    system_prompt_of,
)
from graphdbg.core.values.chat import is_message
from graphdbg.core.values.paths import format_path
from graphdbg.core.values.tree import SEQUENCES, kind_of, text_of
from graphdbg.renderers.values import line, literal, paragraphs, wrap
from graphdbg.tui.rows.base import Block, Key, Rows
from graphdbg.tui.rows.branch_comparison import both_sides
from graphdbg.tui.rows.message import bar_of, message_rows, text_rows, tool_use_rows
from graphdbg.tui.rows.one_line import value_text
from graphdbg.tui.rows.parts import TALK
from graphdbg.tui.rows.value_text import in_full

_LONGEST_TEXT = 40_000


class RequestFeed:
    """The settings or arguments, and then each message. Only those in sight are read."""

    def __init__(self, call: CallRow) -> None:
        self._request, self._is_model = call.call.request, call.kind == "model"
        self._sent = conversation_of(self._request) if self._is_model else None
        self.count = self._sent.size if self._sent and kind_of(self._sent) in SEQUENCES else 0

    def onwards(self, start: Key, width: int) -> Iterator[Block]:
        return (self._block(n, width) for n in range(max(start[0], -1), self.count))

    def backwards(self, end: Key | None, width: int) -> Iterator[Block]:
        return (self._block(n, width) for n in range(-1, end[0] if end else self.count)[::-1])

    def _block(self, index: int, width: int) -> Block:
        if index < 0:
            return (index, 0), list(self._opening(width))
        assert self._sent
        parts = read_messages(self._sent.get(index), _LONGEST_TEXT + 1)
        return (index, 0), [row for each in parts for row in _message(each, width)]

    def _opening(self, width: int) -> Iterator[Text]:
        request = self._request
        for name, value in fields_of(request).items():
            if not self._is_model:
                yield line((str(name), "name"))
                yield from (line("  ", row) for row in _value_rows(value, width - 2))
            elif name == "tools":
                tools = ", ".join(offered_tools(request))
                yield from wrap(line(("tools  ", "muted"), (tools, "type")), width)
            elif name == "response_format" and (schema := required_schema(request)):
                yield line(("must answer as  ", "muted"), (schema, "type"))
            elif name not in TALK:
                yield from wrap(line((f"{name}  ", "muted"), value_text(value, 3 * width)), width)
        if self._is_model and (system := system_prompt_of(request)):
            blocks = [read_message(block).text for block in items_of(system) or [system]]
            yield from _message(MessageParts("system", "\n".join(blocks)), width)
        if is_text(self._sent):
            yield from _message(MessageParts("user", text_of(self._sent)), width)


def reply_rows(detail: CallDetail, width: int) -> Rows:
    """With how it differs from the call that the user changed, or that it was not answered by."""
    rows, call, other = Rows(), detail.row, detail.other
    rows.add_all(_reply(call, width))
    if other and detail.is_changed:
        rows.add_all([line(), line(("Its reply before the change", "muted.strong"))])
        rows.add_all(_reply(other, width))
    if call.end and call.end.event.reason:
        rows.add_all([line(), *paragraphs(f"Made live: {call.end.event.reason}", width, "warn")])
    if other and detail.difference:
        title = f"How its request differs from call {other.number}'s"
        title = "What was changed" if detail.is_changed else title
        rows.add_all([line(), line((title, "muted.strong"))])
        for path, old, new in detail.difference:
            rows.add(line((format_path(path), "name")))
            sides = both_sides(Contrast("", readable(old), readable(new)), width - 2)
            for sign, side in zip((("- ", "bad"), ("+ ", "good")), sides, strict=True):
                rows.add_all(line(sign, row) for row in side)
    return rows


def _reply(call: CallRow, width: int) -> list[Text]:
    if call.end is None:
        return [line(("It has not answered yet.", "muted"))]
    event = call.end.event
    retries = [r for why in event.retries for r in paragraphs(f"↻ retried: {why}", width, "warn")]
    if call.error:
        return retries + paragraphs(call.error[:_LONGEST_TEXT], width, "bad")
    if call.kind != "model":
        return retries + _value_rows(event.reply, width)
    message = read_reply(event.reply, _LONGEST_TEXT + 1)
    warning = message.warning or stopped_early(event.finish)
    return retries + _message(message._replace(warning=warning, tokens=None), width)[1:]


def _message(message: MessageParts, width: int) -> list[Text]:
    rows = message_rows(message._replace(text=_cut(message.text), tokens=None), width, whole=True)
    uses = [row for use in message.tool_uses for row in tool_use_rows(use, width - 2, 4000)]
    return [line(), *rows, *(line(bar_of(message.role), row) for row in uses)]


def _value_rows(value: Any, width: int) -> list[Text]:
    if is_text(value):
        return text_rows(_cut(text_of(value, _LONGEST_TEXT + 1)), width, whole=True)
    if is_message(value):
        return _message(read_message(value, _LONGEST_TEXT + 1), width)[1:]
    if passages := passages_in(value, _LONGEST_TEXT + 1):
        return [
            row
            for source, text in passages
            for row in [
                line((f"▤ {source or 'document'}", "name")),
                *paragraphs(_cut(text), width, indent="  "),
            ]
        ]
    if kind_of(value) == "tuple" and value.size == 2 and passages_in(value.get(1), 1):
        return [*_value_rows(value.get(0), width), line(), *_value_rows(value.get(1), width)]
    return [row for each in _cut(in_full(value)).split("\n") for row in wrap(literal(each), width)]


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}\n… y copies all of it"
