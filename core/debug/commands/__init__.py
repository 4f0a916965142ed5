"""The command language."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from graphdbg.core import wording
from graphdbg.core.debug.commands import editing, files, inspecting, moving, stopping
from graphdbg.core.debug.commands.table import COMMANDS, Answer, Command, command
from graphdbg.core.debug.describe import whereabouts
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.recording.file import RecordingError
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.values.storage import DamagedError

__all__ = ["COMMANDS", "Command", "Reply", "complete", "execute", "parse", "reply"]

GROUPS = {
    module.__name__.rpartition(".")[2]: title
    for module, title in [
        (moving, "Move"),
        (stopping, "Stop"),
        (inspecting, "Look"),
        (editing, "Change"),
        (files, "Files"),
    ]
} | {"commands": "Other"}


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


def execute(session: Session, line: str) -> tuple[bool, Answer]:
    """Carry out a command. If it sets the program running, this does not wait for the stop."""
    try:
        found, rest = parse(line)
        return True, found.handler(session, rest) or Answer()
    except (Refused, RecordingError) as refusal:
        return False, Answer(str(refusal))
    except (DamagedError, RecursionError) as damage:
        return False, Answer(f"The recording is damaged: {damage}.")


def reply(session: Session, line: str, ok: bool, answer: Answer) -> Reply:
    if session.cursor is None:
        return Reply(line, ok, value=answer.value, text=answer.text)
    at = session.position
    place = at.status, at.phase, at.step, list(at.path), at.number, at.next
    return Reply(line, ok, *place, answer.value, answer.text or whereabouts(session), answer.jump)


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


@command("help [COMMAND]", "List the commands", "h", "?", takes="text")
def help(session: Session, name: str) -> Answer:
    chosen = [parse(name)[0]] if name else list(COMMANDS.values())
    width, lines = max(len(each.usage) for each in chosen), []
    for group, title in GROUPS.items():
        rows = [f"  {each.usage:{width}}  {each.help}" for each in chosen if each.group == group]
        lines += [title, *rows] if rows and not name else rows
    return Answer("\n".join(lines))


@command("quit", "Leave the debugger", "q", "exit")
def quit(session: Session, _: str) -> None:
    """Whoever runs the commands ends on this one."""
