"""The command language: it reads a line, and calls the session."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from graphdbg.core import wording
from graphdbg.core.analysis.result import Result

# Importing these fills the table.
from graphdbg.core.debug.commands import (  # noqa: F401
    calls,
    comparing,
    editing,
    files,
    inspecting,
    moving,
    runs,
    stopping,
    stores,
)
from graphdbg.core.debug.commands.table import COMMANDS, Command, Group, command
from graphdbg.core.debug.describe import whereabouts
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.recording.file import RecordingError
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.values.storage import DamagedError

__all__ = [
    "COMMANDS",
    "Command",
    "Refusal",
    "Reply",
    "attempt",
    "complete",
    "execute",
    "parse",
    "reply",
]


@dataclass(frozen=True)
class Refusal(Result):
    """Why something was not done."""

    message: str
    path: tuple[object, ...] = ()
    """The part of an input or a state that is at fault, if one is."""

    def describe(self) -> str:
        return self.message

    def to_json(self) -> None:
        return None


@dataclass(frozen=True)
class Reply:
    """The outcome of a command, and where it left the cursor."""

    command: str
    ok: bool
    status: str = "paused"
    phase: str | None = None
    step: int | None = None
    path: list[str] = field(default_factory=list)
    checkpoint: int | None = None
    next: list[str] = field(default_factory=list)
    value: Any = None
    text: str = ""
    jump: Cursor | None = None


def parse(line: str) -> tuple[Command, str]:
    word, rest = [*line.strip().removeprefix(":").split(None, 1), "", ""][:2]
    found = COMMANDS.get(word) or next((c for c in COMMANDS.values() if word in c.aliases), None)
    if found is None:
        near = wording.nearest(word, COMMANDS)
        advice = f"Did you mean `{near}`?" if near else "`help` lists them."
        raise Refused(f"There is no command `{word[:40]}`. {advice}")
    if rest and found.takes == "nothing":
        raise Refused(f"`{found.name}` takes nothing after it.")
    return found, rest


def attempt(work: Callable[[], Result | None]) -> Result | None:
    """What the work returns, or a `Refusal` for whatever the user can do something about."""
    try:
        return work()
    except Refused as refusal:
        return Refusal(str(refusal), refusal.path)
    except RecordingError as error:
        return Refusal(str(error))
    except (DamagedError, RecursionError) as damage:
        return Refusal(f"The recording is damaged: {damage}.")


def execute(session: Session, line: str) -> Result | None:
    """Carry out a command. If it sets the program running, this does not wait for the stop."""

    def work() -> Result | None:
        found, rest = parse(line)
        return found.handler(session, rest)

    return attempt(work)


def reply(session: Session, line: str, result: Result | None) -> Reply:
    """A result as text and JSON data, with where the cursor is now."""
    ok = not isinstance(result, Refusal)
    value, text, jump = (
        (result.to_json(), result.describe(), result.jump) if result else (None, "", None)
    )
    if session.cursor is None:
        return Reply(line, ok, value=value, text=text)
    at = session.position
    place = at.status, at.phase, at.step, list(at.path), at.number, at.next
    if not text or (result and result.is_aside):
        lines = whereabouts(at, session.stop), *session.spending().lines(), text
        text = "\n".join(filter(None, lines))
    return Reply(line, ok, *place, value, text, jump)


def complete(session: Session, line: str) -> list[str]:
    """Whole lines that continue `line` with a command, a node or a field."""
    word, space, _ = line.partition(" ")
    if not space:
        return [name for name in COMMANDS if name.startswith(word) and name != word]
    try:
        takes, topology = parse(word)[0].takes, session.topology
        fields = session.position.fields if session.cursor else [f.name for f in topology.fields]
    except Refused:
        return []
    nodes = ["/".join(path) for path in topology.paths()]
    names = {"node": fields if " if " in line else nodes, "path": fields, "expression": fields}
    start = max(line.rfind(mark) for mark in " ([{=,+-*<>") + 1
    options = names.get(takes, list(COMMANDS) if word == "help" else [])
    return [
        line[:start] + name
        for name in options
        if name.startswith(line[start:]) and name != line[start:]
    ]


@dataclass(frozen=True)
class CommandList(Result):
    """Commands, with what each does."""

    commands: Sequence[Command]

    def describe(self) -> str:
        width, lines = max(len(each.usage) for each in self.commands), []
        for group in get_args(Group):
            chosen = [each for each in self.commands if each.group == group]
            lines += [group] if chosen and len(self.commands) > 1 else []
            lines += [f"  {each.usage:{width}}  {each.help}" for each in chosen]
        return "\n".join(lines)

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {
                "name": each.name,
                "usage": each.usage,
                "help": each.help,
                "aliases": list(each.aliases),
            }
            for each in self.commands
        ]


@command("Other", "help [COMMAND]", "List the commands", "h", "?", takes="text")
def help(session: Session, name: str) -> Result:
    return CommandList([parse(name)[0]] if name else list(COMMANDS.values()))


@command("Other", "quit", "Leave the debugger", "q", "exit")
def quit(session: Session, _: str) -> None:
    """Whoever runs the commands ends on this one."""
