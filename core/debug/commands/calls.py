"""Commands on the calls that nodes make to models and tools."""

from __future__ import annotations

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.commands.table import command, number
from graphdbg.core.debug.session import Session


@command("Look", "calls", "List the model and tool calls on this branch, up to the cursor")
def calls(session: Session, _: str) -> Result:
    return session.calls()


@command("Look", "call [N]", "One call in full; by default, the latest", takes="number")
def call(session: Session, text: str) -> Result:
    return session.call(number(text, "call") if text else None)


@command("Look", "cost", "Tokens, money and time by node and by model; spent and saved apart")
def cost(session: Session, _: str) -> Result:
    return session.cost()


@command("Move", "into", "To the next call's start or end", "i", timing="steps")
def into(session: Session, _: str) -> Result | None:
    return session.forward("into")


@command("Move", "reverse-into", "Back to the previous call's start or end", "I", "ri")
def reverse_into(session: Session, _: str) -> None:
    session.backward("into")
