"""Commands that change what happens next. In the past, each starts a branch."""

from __future__ import annotations

import shlex

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.commands.table import command, parse_file
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import EditAction
from graphdbg.core.values.paths import format_path, parse_path, split_path


def _assign(session: Session, action: EditAction, text: str) -> Result:
    path, rest = split_path(text)
    if not rest.startswith("=") or rest.startswith("==") or not rest[1:].strip():
        raise Refused(f"Write `{action} {format_path(path)} = EXPR`.")
    return session.edit(action, path, rest[1:])


@command(
    "Change", "set PATH = EXPR", "Make a value exactly that, bypassing the reducer", takes="path"
)
def set_(session: Session, text: str) -> Result:
    return _assign(session, "set", text)


@command("Change", "update FIELD = EXPR", "Write through the reducer", takes="path")
def update(session: Session, text: str) -> Result:
    return _assign(session, "update", text)


@command("Change", "write FIELD = EXPR", "At a task's end, change what it wrote", takes="path")
def write(session: Session, text: str) -> Result:
    return _assign(session, "write", text)


@command(
    "Change", "remove PATH", "Take out an item, a key or a field", "unset", "del", takes="path"
)
def remove(session: Session, text: str) -> Result:
    return session.edit("delete", parse_path(text))


@command("Change", "goto NODE...", "Replace the plan; END empties it", "g", takes="node")
def goto(session: Session, text: str) -> Result:
    here = session.position.here
    try:
        names = [text] if here.topology.node(text) else shlex.split(text.replace(",", " "))
    except ValueError as error:
        raise Refused(f"Those are not node names: {error}.") from None
    prefix = "".join(f"{name}/" for name in here.path)
    return session.goto([name.removeprefix(prefix) for name in names])


@command(
    "Change", "resume EXPR", "Answer an interrupt() and continue", takes="expression", timing="runs"
)
def resume(session: Session, text: str) -> Result:
    return session.resume(text)


@command("Change", "approve", "Let the tool calls that an agent asks about go ahead", timing="runs")
def approve(session: Session, _: str) -> Result:
    return session.decide("approve")


@command(
    "Change", "reject [REASON]", "Refuse them, and tell the model why", takes="text", timing="runs"
)
def reject(session: Session, text: str) -> Result:
    return session.decide("reject", text)


@command("Change", "rerun", "Start a branch here; what follows executes afresh")
def rerun(session: Session, _: str) -> Result:
    return session.rerun()


@command(
    "Change", "retry", "Run the failed tasks again, keeping their finished siblings", timing="runs"
)
def retry(session: Session, _: str) -> Result:
    return session.retry()


@command("Change", "reload [PROGRAM]", "Load the edited source, then as replay", takes="file")
def reload(session: Session, text: str) -> Result:
    return session.reload(text and str(parse_file(text, "reload app.py")))


@command(
    "Change",
    "turn EXPR",
    "At a run's end, call the graph again on the same thread",
    takes="expression",
    timing="runs",
)
def turn(session: Session, text: str) -> Result:
    return session.turn(text)


@command(
    "Change",
    "new [EXPR]",
    "Start another run on a new thread; by default, with this thread's first input",
    takes="expression",
    timing="runs",
)
def new(session: Session, text: str) -> Result:
    return session.new_thread(source=text)


@command("Change", "say TEXT", "The next turn of a chat", takes="text", timing="runs")
def say(session: Session, text: str) -> Result:
    return session.say(text)


@command(
    "Change", "input [TEXT]", "Give the program the line it waits for", takes="text", timing="runs"
)
def input_(session: Session, text: str) -> None:
    session.send_line(text)


@command("Change", "pdb", "At a task's start, step into its function with pdb", timing="runs")
def pdb(session: Session, _: str) -> None:
    session.enter_pdb()
