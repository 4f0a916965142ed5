"""The chat and the open questions at a position, and how to spell a reply to either."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain, takewhile
from typing import NamedTuple

from graphdbg.core.analysis.blame import Blame, blame
from graphdbg.core.analysis.sub_agents import sub_agent
from graphdbg.core.errors import Refused
from graphdbg.core.events import Question, RunEnded
from graphdbg.core.recording.position import CallState, Position
from graphdbg.core.recording.reader import Cursor, Recording, end_of
from graphdbg.core.tap import UNSET
from graphdbg.core.values.chat import conversation_field, is_message
from graphdbg.core.values.paths import Path, lookup
from graphdbg.core.values.tree import SEQUENCES, Box, has_members, kind_of, same


class Chat(NamedTuple):
    """A graph call's conversation."""

    frame: CallState
    field: str
    messages: Box


def chat_at(at: Position) -> Chat | None:
    """That of the innermost graph that has one."""
    return next(filter(None, map(chat_of, reversed(at.frames))), None)


def main_chat(recording: Recording, at: Position) -> Chat | None:
    """As `chat_at`, but a sub-agent's conversation counts as part of its caller's."""
    outer = takewhile(lambda each: not sub_agent(recording, each.frame), at.frames)
    return chat_at(replace(at, frames=tuple(outer))) or chat_at(at)


def chat_of(frame: CallState) -> Chat | None:
    field = conversation_field(frame.topology, frame.values)
    if field is not None and kind_of(messages := frame.values.get(field)) in SEQUENCES:
        return Chat(frame, field, messages)
    return None


def next_turn_source(at: Position, text: str) -> str:
    """An expression for the input that adds the user's line to the root graph's chat."""
    root = at.frames[0]
    name = conversation_field(root.topology, root.values)
    if name is None:
        raise Refused("The state has no messages. Use `turn EXPR`.")
    field, earlier = root.topology.field(name), root.values.get(name)
    message = repr({"role": "user", "content": text})
    # Only a reducer for messages converts a dict, and only some reducer keeps what was there.
    if not (field and field.messages) and is_message(lookup(earlier, (0,))):
        message = f"HumanMessage({text!r})"
    kept = f"*state[{name!r}], " if has_members(earlier) and not (field and field.reducer) else ""
    return f"{{{name!r}: [{kept}{message}]}}"


def message_origin(recording: Recording, at: Position, chat: Chat, index: int) -> Blame:
    """Who put a message into a conversation as it now reads, and when."""
    return blame(recording, replace(at, frames=(chat.frame,)), (chat.field, index))


def text_to_edit(recording: Recording, at: Position, chat: Chat, index: int) -> tuple[int, Path]:
    """The checkpoint in which a message first read as it does, and the path of its text there."""
    number = message_origin(recording, at, chat, index).moment.checkpoint or 0
    message, then = chat.messages.get(index), recording.checkpoint(number).values.get(chat.field)
    places = [n for n, each in enumerate(then.flat()) if same(each, message)]
    index = index if index in places or not places else places[-1]
    key = next((key for key in ("content", 1) if lookup(message, [key]) is not UNSET), None)
    return number, (chat.field, index) if key is None else (chat.field, index, key)


def question_meant(recording: Recording, at: Position) -> tuple[Cursor, Question]:
    """The open question; or the one that this step goes on to ask, or whose answer failed."""
    if at.questions:
        return at.cursor, at.questions[0]
    moment, branch = at.cursor
    round = getattr(at.frames[0].checkpoint, "round", 0)
    earlier = recording.walk(RunEnded, at=at.cursor, backwards=True, round=round)
    later = recording.walk(RunEnded, at=end_of(branch), after=moment, round=round)
    for end in chain(() if at.ended else later, earlier):
        if end.event.questions:
            return Cursor(end.id, branch), end.event.questions[0]
    raise Refused("No interrupt() is waiting for an answer here.")
