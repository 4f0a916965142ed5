"""Commands that move the cursor: over what is recorded, and then on, live."""

from __future__ import annotations

import functools

from graphdbg.core.debug.breakpoints import find_node
from graphdbg.core.debug.commands.table import (
    Answer,
    checkpoint_number,
    command,
    in_any_graph,
    number,
)
from graphdbg.core.debug.describe import whereabouts
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.events import (
    Exited,
)
from graphdbg.core.protocol import Goal, Stop
from graphdbg.core.recording.checkpoints import after_checkpoint
from graphdbg.core.recording.reader import Cursor


def forward(session: Session, goal: Goal) -> Answer | None:
    if session.is_running and session.following:
        session.retarget(goal)
        return None
    if stop := session.seek(goal, backwards=False):
        session.arrive(stop)
        return None
    cursor = session.position.cursor
    if session.is_running:
        session.following = True
        session.retarget(goal)
        return None
    tip = session.recording.tip(cursor.branch)
    assert tip
    end = (
        Cursor(tip.id, cursor.branch)
        if tip.phase or session.in_the_past or not session.is_connected
        else cursor
    )
    session.move(end, session.stop if end == cursor else None)
    at = session.position
    if session.activity == "reading" and at.ended and at.ended.returned:
        return Answer("The program is waiting for a line of input.")
    if at.questions and len(at.questions) == len(at.ended.questions if at.ended else ()):
        return Answer(f"{whereabouts(session)}\nAnswer with `resume EXPR`.")
    if (
        at.status == "interrupted"
        and not (at.ended and at.ended.questions)
        and goal.kind != "continue"
    ):
        # It may be an approval, which a key held down must not give.
        return None
    over = isinstance(at.moment.event, Exited) and not at.next
    if at.status == "finished" or over or (not session.has_program and end != cursor):
        return None
    if not session.has_program:
        return Answer(f"{whereabouts(session)}\nThe recording ends here.")
    session.run("advance", end, goal, goal=goal, branch=end.branch)
    return None


def backward(session: Session, goal: Goal) -> Answer | None:
    cursor = session.position.cursor
    stop = session.seek(goal, backwards=True)
    if stop is None:
        first = session.recording.first(after=Cursor(0, cursor.branch), phases=["plan", "end"])
        stop = Stop(
            Cursor(min(first.id if first else cursor.moment, cursor.moment), cursor.branch),
            "start",
            "start of the recording",
        )
    session.arrive(stop)
    return None


def _move(kind: str, backwards: bool, session: Session, _: str) -> Answer | None:
    return (backward if backwards else forward)(session, session.goal(kind))


for _name, _help, _aliases in [
    ("step", "To the next stop: plan, each task's start and end, commit", ["s"]),
    ("next", "To the next super-step's plan, over subgraphs", ["n"]),
    ("continue", "To a breakpoint, an interrupt, a failure or the end", ["c", "cont"]),
    ("out", "Out of this subgraph", ["r", "return", "finish"]),
    ("reverse-step", "Back to the previous stop", ["S", "rs"]),
    ("reverse-next", "Back to the previous plan", ["N", "rn"]),
    ("reverse-continue", "Back to a breakpoint, or to the start", ["C", "rc"]),
]:
    _handler = functools.partial(_move, _name.removeprefix("reverse-"), _name.startswith("reverse"))
    _handler.__module__ = __name__
    command(_name, _help, *_aliases)(_handler)


@command("until NODE", "On to the plan that holds a node", "t", takes="node")
def until(session: Session, text: str) -> Answer | None:
    node = in_any_graph(session, lambda graph: find_node(text, graph, session.position.path))
    return forward(session, session.goal("until", node=node))


@command("pause", "Stop the running program at its next gate")
def pause(session: Session, _: str) -> None:
    session.pause()


@command("kill", "End the program's process; the history stays, and can be continued")
def kill(session: Session, _: str) -> None:
    session.kill()


@command("rewind N", "To the plan that follows checkpoint N, on any branch", takes="number")
def rewind(session: Session, text: str) -> None:
    wanted = checkpoint_number(session, text)
    session.move(after_checkpoint(session.recording, wanted, session.position.cursor.branch))


@command("branch [N]", "List the branches, or go to the end of one", "branches", takes="number")
def branch(session: Session, text: str) -> Answer | None:
    recording, current = session.recording, session.position.cursor.branch
    branches = recording.branches()
    if not text:
        rows = []
        for each in branches:
            origin = (
                f", from checkpoint {recording.moment(each.fork).checkpoint}" if each.fork else ""
            )
            rows.append(f"{'*' if each.id == current else ' '} {each.id}  {each.label}{origin}")
        return Answer("\n".join(rows))
    wanted = number(text, "branch")
    if wanted >= len(branches) or (tip := recording.tip(wanted)) is None:
        raise Refused(f"There is no branch {wanted}. The last is {len(branches) - 1}.")
    session.move(Cursor(tip.id, wanted))
    return None
