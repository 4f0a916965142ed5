"""The one table of commands, behind the `:` line, `-c`, the Python API, completion and help."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from graphdbg.core.errors import Refused
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.topology import Topology

if TYPE_CHECKING:
    from graphdbg.core.debug.session import Session

_T = TypeVar("_T")


class Answer(NamedTuple):
    """What a command has to say. With no text, the reply tells where the cursor is."""

    text: str = ""
    value: Any = None
    jump: Cursor | None = None
    """A moment that the answer is about, for the screen to offer."""


Handler = Callable[["Session", str], Answer | None]
Takes = Literal["nothing", "node", "path", "expression", "number", "file", "text"]


@dataclass(frozen=True)
class Command:
    name: str
    usage: str
    help: str
    group: str
    takes: Takes
    aliases: tuple[str, ...]
    handler: Handler


COMMANDS: dict[str, Command] = {}


def command(
    usage: str, help: str, *aliases: str, takes: Takes = "nothing"
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        name, group = usage.partition(" ")[0], handler.__module__.rpartition(".")[2]
        COMMANDS[name] = Command(name, usage, help, group, takes, aliases, handler)
        return handler

    return register


def number(text: str, what: str) -> int:
    if not (text.isascii() and text.isdecimal()) or len(text) > 18:
        raise Refused(f"Give the number of a {what}" + (f", not `{text[:40]}`." if text else "."))
    return int(text)


def checkpoint_number(session: Session, text: str) -> int:
    wanted, count = number(text, "checkpoint"), session.recording.checkpoint_count()
    if wanted >= count:
        raise Refused(f"There is no checkpoint {wanted}. The last is {count - 1}.")
    return wanted


def in_any_graph(session: Session, read: Callable[[Topology], _T]) -> _T:
    """Read a name against the graph in view, or failing that against the script's others."""
    try:
        return read(session.topology)
    except Refused:
        for topology in session.other_graphs():
            with contextlib.suppress(Refused):
                return read(topology)
        raise


def require_still(session: Session) -> None:
    if session.is_running:
        raise Refused("The program is running. Pause it first.")
