"""A list of messages as a conversation, each tool call with its result."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

from rich.text import Text

from graphdbg.core.events import (
    Streamed,
)
from graphdbg.core.tap import UNSET
from graphdbg.core.values.paths import lookup
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import kind_of, text_of
from graphdbg.renderers.values import line, literal, paragraphs, wrap
from graphdbg.tui.rows.base import Block, Key
from graphdbg.tui.screen_state import ScreenState

_LONGEST = 4000
_LONGEST_RESULT = 400
_MOST_CALLS = 64
_MOST_TOKENS = 400
_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_COLOURS = {"user": "name", "assistant": "edit", "tool": "type"}


class Conversation:
    """The feed of messages. A block's key is its message's index; streaming text comes last."""

    def __init__(self, state: ScreenState) -> None:
        self._state = state
        self._messages = state.messages
        self.count = self._messages.size if self._messages else 0

    def onwards(self, start: Key, width: int) -> Iterator[Block]:
        return (((n, 0), self._rows(n, width)) for n in range(max(start[0], 0), self.count + 1))

    def backwards(self, end: Key | None, width: int) -> Iterator[Block]:
        last = min(end[0] - 1, self.count) if end else self.count
        return (((n, 0), self._rows(n, width)) for n in range(last, -1, -1))

    def _rows(self, index: int, width: int) -> list[Text]:
        if index == self.count:
            return self._streaming(width)
        message = self._message(index)
        role = _role(message)
        if role == "tool" and self._answers_a_call(index):
            return []
        colour = _COLOURS.get(role, "muted")
        bar = line(("▎ ", colour))
        facts = [text_of(lookup(message, ["name"])), _usage(message)]
        note = "  " + " · ".join([f"#{index}", *filter(None, facts)])
        rows = [line(bar, (role, f"{colour}.strong"), (note, "faint"))]
        if content := _content(message, _LONGEST):
            rows += paragraphs(content, width, indent=bar)
        for call in _calls(message):
            rows += self._call_rows(call, index, width, bar)
        return rows

    def _message(self, index: int) -> Any:
        assert self._messages
        return self._messages.get(index)

    def _call_rows(self, call: Any, index: int, width: int, bar: Text) -> list[Text]:
        given = lookup(call, ["args"])
        pairs = islice(given.members(), 20) if kind_of(given) == "dict" else ()
        arguments = ", ".join(f"{text_of(key)}={brief(value, 200)}" for key, value in pairs)
        name = text_of(lookup(call, ["name"]))
        rows = wrap(
            line(("⚙ ", "type"), (name, "type.strong"), literal(f"({arguments})")), width, bar
        )
        wanted = text_of(lookup(call, ["id"]))
        results = self._tool_messages(range(index + 1, self.count))
        result = next((each for each in results if _call_id(each) == wanted), None)
        if result is None:
            return [*rows, line(bar, ("  ↳ no result yet", "faint"))]
        failed = text_of(lookup(result, ["status"])) == "error"
        words = f"{'✗' if failed else '↳'} {_content(result, _LONGEST_RESULT)}"
        return rows + paragraphs(words, width, "bad" if failed else "muted", line(bar, "  "))

    def _tool_messages(self, indexes: range) -> Iterator[Any]:
        messages = map(self._message, indexes[:_MOST_CALLS])
        return takewhile(lambda message: _role(message) == "tool", messages)

    def _answers_a_call(self, index: int) -> bool:
        caller = index - len(list(self._tool_messages(range(index, -1, -1))))
        calls = _calls(self._message(caller)) if caller >= 0 else []
        return _call_id(self._message(index)) in [text_of(lookup(call, ["id"])) for call in calls]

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
            texts[key] = (texts.get(key, "") + moment.event.text)[-_LONGEST:]
        bar, rows = line(("▎ ", "warn")), []
        for (task, _), text in texts.items():
            note = f"  streaming from {task}" if task else "  streaming"
            rows.append(line(bar, ("assistant", "warn.strong"), (note, "faint")))
            rows += paragraphs(f"{text}▍", width, indent=bar)
        return rows


def _member(message: Any, *keys: str | int) -> Any:
    """Messages are also written as dicts and as (role, content) pairs."""
    found = (lookup(message, [key]) for key in keys)
    return next((each for each in found if each is not UNSET), UNSET)


def _role(message: Any) -> str:
    role = text_of(_member(message, "role", "type", 0)) or "message"
    return _ROLES.get(role, role)


def _content(message: Any, limit: int) -> str:
    content = _member(message, "content", 1)
    content = message if content is UNSET else content
    parts = islice(content.flat(), 50) if kind_of(content) == "list" else [content]
    text = "\n".join(filter(None, (_part_text(part, limit + 1) for part in parts)))
    return text if len(text) <= limit else f"{text[:limit]}… (the State pane has all of it)"


def _part_text(part: Any, limit: int) -> str:
    if part is None or kind_of(part) == "str":
        return text_of(part, limit)
    if text_of(lookup(part, ["type"])) in ("tool_use", "tool_call", "function_call"):
        return ""
    return text_of(lookup(part, ["text"]), limit) or brief(part, 120)


def _calls(message: Any) -> list[Any]:
    calls = lookup(message, ["tool_calls"])
    return list(islice(calls.flat(), _MOST_CALLS)) if kind_of(calls) == "list" else []


def _call_id(message: Any) -> str:
    return text_of(lookup(message, ["tool_call_id"]))


def _usage(message: Any) -> str:
    used = [lookup(message, ["usage_metadata", f"{side}_tokens"]) for side in ("input", "output")]
    return "{:,} in, {:,} out".format(*used) if all(type(n) is int for n in used) else ""
