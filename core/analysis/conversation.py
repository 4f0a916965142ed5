"""The chat and the open questions at a position, and how to spell a reply to either."""

from __future__ import annotations

from itertools import chain
from typing import Any, Literal, NamedTuple

from graphdbg.core.errors import Refused
from graphdbg.core.events import Question, RunEnded
from graphdbg.core.recording.position import CallState, Position
from graphdbg.core.recording.reader import Cursor, Recording, end_of
from graphdbg.core.values.chat import conversation_field, is_message
from graphdbg.core.values.paths import lookup
from graphdbg.core.values.tree import SEQUENCES, Box, has_members, kind_of

Decision = Literal["approve", "reject"]


class Chat(NamedTuple):
    """A graph call's conversation."""

    frame: CallState
    field: str
    messages: Box


def chat_at(at: Position) -> Chat | None:
    """That of the innermost graph that has one."""
    for frame in reversed(at.frames):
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


def tool_calls_to_decide(question: Question) -> int:
    """How many it asks about, if it comes from LangChain's `HumanInTheLoopMiddleware`."""
    requests = lookup(question.value, ("action_requests",))
    return int(requests.length) if has_members(requests) else 0


def decisions(question: Question, decision: Decision, reason: str = "") -> dict[str, Any]:
    """The answer that decides all of a question's tool calls alike."""
    if not (count := tool_calls_to_decide(question)):
        raise Refused("This question is not about tool calls. Answer it with `resume EXPR`.")
    return {"decisions": [{"type": decision} | ({"message": reason} if reason else {})] * count}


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
