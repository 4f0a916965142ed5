"""Commands that only look."""

from __future__ import annotations

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.commands.table import command, up_to_two
from graphdbg.core.debug.session import Session
from graphdbg.core.values.paths import parse_path


@command("Look", "print EXPR", "Evaluate Python at the cursor, on copies", "p", takes="expression")
def print_(session: Session, text: str) -> Result:
    return session.evaluate(text or "state")


@command("Look", "where", "Say where the cursor is; at a failure, with locals", "bt", "locals")
def where(session: Session, _: str) -> Result:
    return session.where()


@command("Look", "blame PATH", "The step, task and reducer that put a value there", takes="path")
def blame(session: Session, text: str) -> Result:
    return session.blame(parse_path(text))


@command("Look", "why NODE", "Why a node ran, or why it did not", takes="node")
def why(session: Session, text: str) -> Result:
    return session.why(session.find_node(text))


@command(
    "Look",
    "diff [A [B]]",
    "Compare two checkpoints; by default, with the cursor's",
    "d",
    takes="number",
)
def diff(session: Session, text: str) -> Result:
    return session.diff(*up_to_two(text, "diff", "checkpoint", "checkpoints"))


@command(
    "Look",
    "find TEXT",
    "To the next checkpoint where a node ran or a value appeared",
    "search",
    takes="text",
)
def find(session: Session, text: str) -> Result:
    return session.find(text)


@command("Look", "findings", "List the mistakes found on this branch")
def findings(session: Session, _: str) -> Result:
    return session.findings()
