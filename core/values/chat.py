"""Which values are chat messages, and which field of a state is its conversation."""

from __future__ import annotations

from graphdbg.core.topology import Topology
from graphdbg.core.values.tree import SEQUENCES, Box, Value, text_of

MESSAGE_MEMBERS = frozenset({"type", "content", "id"})
_ROLES = ("user", "human", "assistant", "ai", "system")


def is_message(value: Value) -> bool:
    """Whether it is a chat message, LangChain's or the runtime's."""
    return type(value) is Box and MESSAGE_MEMBERS.issubset(value.shape.fields)


def is_live_message(live: object) -> bool:
    """`is_message`, for an object that has not been captured."""
    return all(hasattr(live, name) for name in MESSAGE_MEMBERS)


def is_message_like(value: Value) -> bool:
    """Whether it is a message, or is written as one: a (role, content) pair, or has a `role`."""
    if type(value) is not Box:
        return False
    if value.kind == "tuple":
        return text_of(value.get(0)) in _ROLES
    return is_message(value) or value.get("role", ...) is not ...


def conversation_field(topology: Topology, values: Box) -> str | None:
    """The field that holds a state's chat: by its reducer or name, or else by what is in it."""
    declared = [field.name for field in topology.fields if field.messages]
    declared += ["messages"] if topology.field("messages") else []
    for name, value in values.members():
        if type(value) is not Box or value.kind not in SEQUENCES:
            continue
        if name in declared or is_message(value.get(0)):
            return str(name)
    return next(iter(declared), None)
