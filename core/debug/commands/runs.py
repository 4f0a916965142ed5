"""Commands on the runs of a recording."""

from __future__ import annotations

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.commands.table import command, number
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import LoadError, Refused
from graphdbg.core.targets import is_config, parse_json


@command("Look", "runs", "List the runs: each call of a graph, with its test or thread")
def runs(session: Session, _: str) -> Result:
    return session.runs()


@command("Move", "run N", "Go to the first plan of a run", takes="number")
def run(session: Session, text: str) -> None:
    session.go_to_run(number(text, "run"))


@command("Change", "allow", "Let forks of a recording run the program that made it")
def allow(session: Session, _: str) -> Result:
    return session.allow()


@command(
    "Change",
    "supply config|context JSON",
    "Give forks of a recording the settings that it did not keep",
    takes="text",
)
def supply(session: Session, text: str) -> Result:
    kind, _, source = text.partition(" ")
    if kind not in ("config", "context") or not source.strip():
        raise Refused('Say which, and give it as JSON, as in `supply context {"user": "a"}`.')
    try:
        given = parse_json(source, f"The {kind}")
    except LoadError as error:
        raise Refused(str(error)) from None
    if kind == "context":
        return session.supply(context=given)
    if not is_config(given):
        raise Refused('A config is a JSON object, such as {"configurable": {"user": "a"}}.')
    return session.supply(config=given)
