"""The ready-made states of a chat and of an agent."""

import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, NotRequired, TypeVar

from graphdbg.core.runtime.messages import add_messages

if not TYPE_CHECKING and sys.version_info < (3, 12) and find_spec("pydantic"):
    # Pydantic takes no other kind there, and it checks the state that a tool is given.
    from typing_extensions import TypedDict
else:
    from typing import TypedDict

ContextT = TypeVar("ContextT")
ResponseT = TypeVar("ResponseT")
StateT_co = TypeVar("StateT_co", covariant=True)
JumpTo = Literal["tools", "model", "end"]


class MessagesState(TypedDict):
    """A state with one field, the conversation."""

    messages: Annotated[list[Any], add_messages]


class AgentState(MessagesState, Generic[ResponseT]):
    """An agent's state. Subclass it to add fields."""


class InputAgentState(MessagesState):
    """The type of an agent's input."""


class OutputAgentState(MessagesState, Generic[ResponseT]):
    """The type of an agent's output."""

    structured_response: NotRequired[ResponseT]
