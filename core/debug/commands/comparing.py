"""Commands that weigh one branch against another."""

from __future__ import annotations

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.commands.table import command, up_to_two
from graphdbg.core.debug.session import Session


@command(
    "Look",
    "compare [A [B]]",
    "Two branches by outcome; by default, this one and its parent",
    takes="number",
)
def compare(session: Session, text: str) -> Result:
    return session.compare(*up_to_two(text, "compare", "branch", "branches"))
