"""Commands that weigh one branch against another."""

from __future__ import annotations

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.commands.table import command, number
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused


@command(
    "Look",
    "compare [A [B]]",
    "Two branches by outcome; by default, this one and its parent",
    takes="number",
)
def compare(session: Session, text: str) -> Result:
    numbers = [number(word, "branch") for word in text.split()]
    if len(numbers) > 2:
        raise Refused("Write `compare A B`, with the numbers of two branches.")
    return session.compare(*numbers)
