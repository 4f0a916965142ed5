"""Commands on the runs of a recording."""

from __future__ import annotations

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.commands.table import command, number
from graphdbg.core.debug.session import Session


@command("Look", "runs", "List the runs: each call of a graph, with its test or thread")
def runs(session: Session, _: str) -> Result:
    return session.runs()


@command("Move", "run N", "Go to the first plan of a run", takes="number")
def run(session: Session, text: str) -> None:
    session.go_to_run(number(text, "run"))
