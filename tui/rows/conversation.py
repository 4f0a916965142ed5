"""The rows of the Messages pane: a conversation, with each tool call beside its result."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice, takewhile
from typing import Any, NamedTuple

from rich.text import Text

from graphdbg.core.analysis.calls import CallRow
from graphdbg.core.analysis.conversation import Chat, chat_of
from graphdbg.core.analysis.messages import MessageParts, ToolUse, read_message, role_of
from graphdbg.core.analysis.model_requests import conversation_of, read_reply
from graphdbg.core.events import Streamed
from graphdbg.core.recording.position import call_state
from graphdbg.core.values.paths import format_path, lookup
from graphdbg.core.values.tree import Value, same
from graphdbg.renderers.values import line, paragraphs
from graphdbg.tui.rows.base import Block, Key
from graphdbg.tui.rows.message import (
    LONGEST_TEXT,
    bar_of,
    message_rows,
    result_rows,
    tool_use_rows,
)
from graphdbg.tui.screen_state import ScreenState

_MOST_RESULTS = 64
_MOST_TOKENS = 400
_TEXT_TO_MATCH = 500
_NESTED = line(bar_of("assistant"), "  ")


class MessageRef(NamedTuple):
    """The subject of a message's rows. That of a tool call's rows is its result, if it has one."""

    chat: Chat
    position: int
    use: ToolUse | None = None
    sub_agent: int | None = None
    """The frame of the graph that the tool called."""
    is_open: bool = False

    @property
    def message(self) -> Any:
        return self.chat.messages.get(self.position)

    @property
    def title(self) -> str:
        return format_path((self.chat.field, self.position))

    @property
    def value(self) -> Any:
        return read_message(self.message).text or self.message

    def call_in(self, state: ScreenState) -> CallRow | None:
        """The call of a tool or model that the message came from."""
        if self.use:
            found = (c for c in reversed(state.calls) if c.start.event.id == self.use.id)
            return next(found, None) if self.use.id else None
        message = read_message(self.message, _TEXT_TO_MATCH)
        if message.role != "assistant":
            return None
        return _call_that_said(state.calls, message, self.chat.messages.get(self.position - 1))

    @property
    def awaits_result(self) -> bool:
        return self.use is not None and role_of(self.message) != "tool"


class _Part(NamedTuple):
    key: Key
    subject: MessageRef | None
    rows: Callable[[int], list[Text]]


class Conversation:
    """The feed of messages.

    A block's key is its message's index, and then 0 or the number of a tool call. The keys of a
    sub-agent's blocks go on from that of its call. Text that is still streaming comes last.
    """

    def __init__(self, state: ScreenState, opened: Mapping[int, bool] | None = None) -> None:
        """`opened` holds the sub-agents, by frame, that the user has opened or closed."""
        self._state, self._opened = state, opened or {}
        self.count = state.chat.messages.size if state.chat else 0

    def onwards(self, start: Key, width: int) -> Iterator[Block]:
        parts = self._all_parts(start, backwards=False)
        return ((part.key, part.rows(width)) for part in parts if part.key >= start)

    def backwards(self, end: Key | None, width: int) -> Iterator[Block]:
        parts = self._all_parts(end, backwards=True)
        return ((part.key, part.rows(width)) for part in parts if end is None or part.key < end)

    def subject(self, key: Key) -> MessageRef | None:
        near = takewhile(lambda part: part.key <= key, self._all_parts(key, backwards=False))
        return next((part.subject for part in near if part.key == key), None)

    def _all_parts(self, near: Key | None, backwards: bool) -> Iterator[_Part]:
        streaming = [_Part((self.count, 0), None, self._streaming)]
        yield from streaming if backwards else ()
        if self._state.chat:
            yield from self._parts(self._state.chat, (), near, backwards)
        yield from () if backwards else streaming

    def _parts(self, chat: Chat, prefix: Key, near: Key | None, backwards: bool) -> Iterator[_Part]:
        """In order, from the message that holds the key `near`."""
        depth, last = len(prefix), chat.messages.size - 1
        start = last if backwards else 0
        if near and len(near) > depth and near[:depth] == prefix:
            start = min(near[depth], last) if backwards else max(near[depth], 0)
        for index in range(start, -1, -1) if backwards else range(start, last + 1):
            for part in self._message_parts(chat, prefix, index)[:: -1 if backwards else 1]:
                inner = self._open_chat(part.subject)
                nested = self._parts(inner, part.key, near, backwards) if inner else ()
                yield from () if backwards else [part]
                yield from (each._replace(rows=partial(_nest, each.rows)) for each in nested)
                yield from [part] if backwards else ()

    def _message_parts(self, chat: Chat, prefix: Key, index: int) -> list[_Part]:
        message = _read(chat, index)
        if message.role == "tool" and _answers_a_call(chat, index, message.answers):
            return []
        starts_turn = message.role == "user" and index > 0 and not prefix
        own = partial(_own_rows, message, index, starts_turn)
        parts = [_Part((*prefix, index, 0), MessageRef(chat, index), own)]
        following = (
            _results(chat, range(index + 1, chat.messages.size)) if message.tool_uses else ()
        )
        results = {each.answers: (n, each) for n in following if (each := _read(chat, n))}
        for number, use in enumerate(message.tool_uses, 1):
            position, result = results.get(use.id, (index, None))
            frame = self._state.sub_agents.get((message.id, use.id))
            is_open = frame is not None and self._opened.get(frame, result is None)
            subject = MessageRef(chat, position, use, frame, is_open)
            rows = partial(_call_rows, subject, use, result)
            parts.append(_Part((*prefix, index, number), subject, rows))
        return parts

    def _open_chat(self, subject: MessageRef | None) -> Chat | None:
        recording, at = self._state.recording, self._state.at
        if not (subject and subject.is_open and subject.sub_agent and recording and at):
            return None
        return chat_of(call_state(recording, subject.sub_agent, at.cursor))

    def _streaming(self, width: int) -> list[Text]:
        """The tokens since the checkpoint in view, which no message holds yet."""
        recording, at = self._state.recording, self._state.at
        if recording is None or at is None:
            return []
        end = at.cursor._replace(moment=self._state.output_until)
        since = at.here.checkpoint_moment.id
        moments = recording.walk(Streamed, at=end, after=since, backwards=True)
        texts: dict[tuple[str | None, str], str] = {}
        for moment in reversed(list(islice(moments, _MOST_TOKENS))):
            key = moment.event.task, moment.event.message
            texts[key] = (texts.get(key, "") + moment.event.text)[-LONGEST_TEXT:]
        bar, rows = line(("▎ ", "warn")), []
        # Structured output, such as a grader's, is for the program and not for the chat.
        for task in {task: None for (task, _), text in texts.items() if _is_data(text)}:
            rows.append(line(bar, (f"{task or 'a model'} is writing JSON", "muted")))
        for (task, _), text in texts.items():
            if not _is_data(text):
                note = f"  streaming from {task}" if task else "  streaming"
                rows.append(line(bar, ("assistant", "warn.strong"), (note, "faint")))
                rows += paragraphs(f"{text}▍", width, indent=bar)
        return rows


def _call_that_said(
    calls: Sequence[CallRow], message: MessageParts, before: Value
) -> CallRow | None:
    """By the message's id. LangChain or the program may have given it another, so also by words.

    Of calls that said the same, it is the one that was sent the message `before`, or the latest.
    """
    alike, wanted = None, _words(message)
    for call in reversed(calls):
        if call.kind == "model" and call.end:
            id, words = _said(call.end.event.reply)
            if message.id and id == message.id:
                return call
            if any(wanted) and words == wanted:
                if same(lookup(conversation_of(call.call.request), [-1]), before):
                    return call
                alike = alike or call
    return alike


@lru_cache(maxsize=16_384)
def _said(reply: Value) -> tuple[str, tuple[str, ...]]:
    message = read_reply(reply, _TEXT_TO_MATCH)
    return message.id, _words(message)


def _words(message: MessageParts) -> tuple[str, ...]:
    return message.text, *(use.id for use in message.tool_uses)


def _is_data(text: str) -> bool:
    return text.lstrip().startswith(("{", "[{", "```json"))


def _read(chat: Chat, index: int) -> MessageParts:
    return read_message(chat.messages.get(index), LONGEST_TEXT + 1)


def _results(chat: Chat, indexes: range) -> list[int]:
    """As many of the indexes as hold tools' results, from the first."""
    return list(
        takewhile(lambda n: role_of(chat.messages.get(n)) == "tool", indexes[:_MOST_RESULTS])
    )


def _answers_a_call(chat: Chat, index: int, id: str) -> bool:
    caller = index - len(_results(chat, range(index, -1, -1)))
    return caller >= 0 and any(use.id == id for use in _read(chat, caller).tool_uses)


def _own_rows(message: MessageParts, index: int, starts_turn: bool, width: int) -> list[Text]:
    rule = line(("── ", "rule"), ("next turn", "faint"), (" " + "─" * (width - 13), "rule"))
    return [rule] * starts_turn + message_rows(message, width, [f"#{index}"])


def _call_rows(
    subject: MessageRef, use: ToolUse, result: MessageParts | None, width: int
) -> list[Text]:
    rows = tool_use_rows(use, width - 2)
    if result:
        rows += result_rows(result, width - 2)
    elif not use.error:
        rows.append(line(("  ↳ no result yet", "faint")))
    if subject.sub_agent is not None:
        rows.append(line((f"  {'▾' if subject.is_open else '▸'} its conversation", "muted")))
    return [line(bar_of("assistant"), row) for row in rows]


def _nest(rows: Callable[[int], list[Text]], width: int) -> list[Text]:
    return [line(_NESTED, row) for row in rows(width - _NESTED.cell_len)]
