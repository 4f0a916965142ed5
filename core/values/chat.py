"""Which values are chat messages, and which field of a state is its conversation."""

from __future__ import annotations

from graphdbg.core.topology import Topology
from graphdbg.core.values.tree import SEQUENCES, Box, Value


def is_message(value: Value) -> bool:
    """Whether it is a chat message, LangChain's or the runtime's."""
    return type(value) is Box and {"type", "content", "id"}.issubset(value.shape.fields)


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
