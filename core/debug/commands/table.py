"""The one table of commands, behind the `:` line, `-c`, the Python API, completion and help."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused

Handler = Callable[[Session, str], Result | None]
"""Reads what follows the command's name, and calls the session. A plain move returns None."""

Group = Literal["Move", "Stop", "Look", "Change", "Files", "Other"]
Takes = Literal["nothing", "node", "path", "expression", "number", "file", "text"]
Timing = Literal["steps", "runs", "at once", "any"]
"""How a command relates to a running program, for a front end that queues commands.

`steps` and `runs` may set it running, for a short way or with no end in sight. One that is
`at once` is meant for the running program. The rest can wait for it or go ahead.
"""


@dataclass(frozen=True)
class Command:
    """A row of the table."""

    name: str
    usage: str
    help: str
    group: Group
    takes: Takes
    timing: Timing
    aliases: tuple[str, ...]
    handler: Handler


COMMANDS: dict[str, Command] = {}


def command(
    group: Group,
    usage: str,
    help: str,
    *aliases: str,
    takes: Takes = "nothing",
    timing: Timing = "any",
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        name = usage.partition(" ")[0]
        COMMANDS[name] = Command(name, usage, help, group, takes, timing, aliases, handler)
        return handler

    return register


def number(text: str, what: str) -> int:
    if not (text.isascii() and text.isdecimal()) or len(text) > 18:
        raise Refused(f"Give the number of a {what}" + (f", not `{text[:40]}`." if text else "."))
    return int(text)


def up_to_two(text: str, name: str, what: str, plural: str) -> list[int]:
    """The `[A [B]]` of the command `name`."""
    numbers = [number(word, what) for word in text.split()]
    if len(numbers) > 2:
        raise Refused(f"Write `{name} A B`, with the numbers of two {plural}.")
    return numbers


def parse_file(text: str, example: str) -> Path:
    """A file's name as typed: perhaps in quotes, perhaps under `~/`."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        text = text[1:-1]
    if not text or "\0" in text:
        raise Refused(f"Name a file, as in `{example}`.")
    return Path(text).expanduser() if text.startswith("~/") else Path(text)
