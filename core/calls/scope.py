"""What a hook says about a call, and what the task that follows it may say back."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from graphdbg.core.calls.fingerprint import Digests
from graphdbg.core.events import CallKind, EffectKind, Usage


class CallRequest(NamedTuple):
    """A call that is about to be made. Its values may be live or inert."""

    kind: CallKind
    name: str
    request: Any
    """What the user is shown, and may edit."""
    depends: Mapping[str, Any] = MappingProxyType({})
    """What else decides the reply, by the words in which a change is reported. Mostly digests."""
    api: str = ""
    provider: str = ""
    id: str = ""
    """The id by which a model asked for this tool call."""
    limit: int = 0
    """The most tokens that a model can be sent, if it says."""
    digests: Digests | None = None
    """What made those in `depends`."""


class CallOutcome(NamedTuple):
    """How a call went."""

    reply: Any = None
    error: BaseException | None = None
    usage: Usage | None = None
    model: str = ""
    finish: str = ""
    sizes: tuple[int, ...] = ()
    """The length of each piece of text, if it was streamed."""


class CallAnswer(NamedTuple):
    """A reply to give, or an error to raise, in place of making a call."""

    reply: Any = None
    error: BaseException | None = None
    sizes: tuple[int, ...] = ()
    id: str = ""
    """The tool call id that the reply was made for."""


LEFT_EARLY = "left early"
"""The finish reason of a stream that the program stopped reading."""


class OpenCall(Protocol):
    """A call that has started. Exactly one of the hook's threads ends it."""

    kind: CallKind
    number: int
    answer: CallAnswer | None
    amended: Any
    """A request to make in place of the program's, or None."""

    def is_held(self) -> bool:
        """Whether its answer must wait, since calls that race are to end as they did."""

    def first_token(self) -> None: ...

    def retried(self, problem: str) -> None:
        """An HTTP request that the call made has failed."""

    def had_effect(self, kind: EffectKind, value: Any) -> None:
        """It did something to its task that a replay must do again."""

    def repeat_effects(self) -> None:
        """Do to the task what the call did whose reply is the `answer`."""

    def end(self, outcome: CallOutcome) -> None:
        """May block at a stop, or raise `Restart`."""


class CallScope(Protocol):
    """Follows the calls of one task."""

    @property
    def is_open(self) -> bool:
        """False once the task has ended. Threads that it started may live on."""

    def on_fault(self, error: Exception) -> None:
        """Gets what a hook raises as it looks at a call."""

    def check(self) -> None:
        """Raise `Restart` if the task is to unwind."""

    def next_thread(self) -> int:
        """A number for work that the task hands to a thread, the same each time that it runs."""

    def is_early(self, call: CallRequest) -> bool:
        """Whether to wait a little for calls beside it, which came first when it was recorded."""

    def start(self, call: CallRequest, parent: Any, thread: int) -> OpenCall:
        """May block at a stop, or raise `Restart`."""


class Caller(NamedTuple):
    """Who is making calls in this context."""

    scope: CallScope
    call: OpenCall | None = None
    """The call that is under way, of which any other is a part."""
    owner: object = None
    """The model or tool that makes it. Its methods call each other, and that is still one call."""

    def on_fault(self, error: Exception) -> None:
        self.scope.on_fault(error)


CALLER: ContextVar[Caller | None] = ContextVar("graphdbg_caller", default=None)


def current_caller() -> Caller | None:
    caller = CALLER.get()
    return caller if caller and caller.scope.is_open else None


def note_effect(kind: EffectKind, value: Any) -> None:
    """For engines: the running code called `interrupt()`, or wrote to the custom stream."""
    if (caller := current_caller()) and caller.call:
        caller.call.had_effect(kind, value)
