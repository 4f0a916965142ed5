"""Commands on the calls that nodes make to models and tools."""

from __future__ import annotations

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.commands.table import command, number
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.values.paths import split_path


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


@command("Change", "replay", "Start a branch here; its calls are answered from the recording")
def replay(session: Session, _: str) -> Result:
    return session.replay()


@command("Change", "live [NAME|all|none]", "Show or set what is never replayed", takes="text")
def live(session: Session, text: str) -> Result:
    return session.live(*text.replace(",", " ").split())


@command("Change", "reply N = EXPR", "What if a call had answered this?", takes="expression")
def reply(session: Session, text: str) -> Result:
    which, _, source = text.partition("=")
    if not source.strip() or source.startswith("="):
        raise Refused("Write `reply N = EXPR`, as in `reply 3 = 'No refund is due.'`.")
    return session.edit_reply(number(which.strip(), "call"), source)


@command(
    "Change",
    "request N PATH = EXPR",
    "What if it had been asked this? Makes that one call live",
    takes="expression",
    timing="runs",
)
def request(session: Session, text: str) -> Result:
    which, _, rest = text.partition(" ")
    path, rest = split_path(rest.strip()) if rest.strip(" =") and "=" in rest else ((), "")
    if not rest.startswith("=") or rest.startswith("==") or not rest[1:].strip():
        raise Refused("Write `request N PATH = EXPR`, as in `request 3 temperature = 0`.")
    return session.edit_request(number(which, "call"), path, rest[1:])
