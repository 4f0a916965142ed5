"""Commands that move the cursor, or stop the program."""

from __future__ import annotations

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.commands.table import command, number
from graphdbg.core.debug.session import Session


@command(
    "Move", "step", "To the next stop: plan, each task's start and end, commit", "s", timing="steps"
)
def step(session: Session, _: str) -> Result | None:
    return session.forward("step")


@command("Move", "next", "To the next super-step's plan, over subgraphs", "n", timing="steps")
def next_(session: Session, _: str) -> Result | None:
    return session.forward("next")


@command(
    "Move",
    "continue",
    "To a breakpoint, an interrupt, a failure or the end",
    "c",
    "cont",
    timing="runs",
)
def continue_(session: Session, _: str) -> Result | None:
    return session.forward("continue")


@command("Move", "out", "Out of this subgraph", "r", "return", "finish", timing="steps")
def out(session: Session, _: str) -> Result | None:
    return session.forward("out")


@command("Move", "reverse-step", "Back to the previous stop", "S", "rs")
def reverse_step(session: Session, _: str) -> None:
    session.backward("step")


@command("Move", "reverse-next", "Back to the previous plan", "N", "rn")
def reverse_next(session: Session, _: str) -> None:
    session.backward("next")


@command("Move", "reverse-continue", "Back to a breakpoint, or to the start", "C", "rc")
def reverse_continue(session: Session, _: str) -> None:
    session.backward("continue")


@command(
    "Move", "until NODE", "On to the plan that holds a node", "t", takes="node", timing="steps"
)
def until(session: Session, text: str) -> Result | None:
    return session.until(session.find_node(text))


@command("Move", "pause", "Stop the running program at its next gate", timing="at once")
def pause(session: Session, _: str) -> None:
    session.pause()


@command(
    "Move",
    "kill",
    "End the program's process; the history stays, and can be continued",
    timing="at once",
)
def kill(session: Session, _: str) -> Result:
    return session.kill()


@command("Move", "rewind N", "To the plan that follows checkpoint N, on any branch", takes="number")
def rewind(session: Session, text: str) -> None:
    session.rewind(number(text, "checkpoint"))


@command(
    "Move", "branch [N]", "List the branches, or go to the end of one", "branches", takes="number"
)
def branch(session: Session, text: str) -> Result | None:
    if not text:
        return session.branches()
    session.switch_branch(number(text, "branch"))
    return None
