"""The ready-made states of a chat and of an agent."""

import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar

from graphdbg.core.runtime.messages import add_messages

if not TYPE_CHECKING and sys.version_info < (3, 12) and find_spec("pydantic"):
    # Pydantic takes no other kind there, and it checks the state that a tool is given.
    from typing_extensions import TypedDict
else:
    from typing import TypedDict

_Response = TypeVar("_Response")


class MessagesState(TypedDict):
    """A state with one field, the conversation."""

    messages: Annotated[list[Any], add_messages]


class AgentState(MessagesState, Generic[_Response]):
    """An agent's state. Subclass it to add fields."""
