"""Commands that change what happens next. In the past, each starts a branch."""

from __future__ import annotations

import dataclasses
import functools
import shlex
from itertools import chain
from typing import Any

from graphdbg.core import wording
from graphdbg.core.analysis.evaluation import compile_expression
from graphdbg.core.debug.breakpoints import find_node
from graphdbg.core.debug.commands.moving import forward
from graphdbg.core.debug.commands.table import Answer, command, require_still
from graphdbg.core.debug.describe import whereabouts
from graphdbg.core.debug.process import ChildLink
from graphdbg.core.debug.session import Session, working_copy
from graphdbg.core.errors import Refused
from graphdbg.core.events import (
    RunEnded,
)
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.reader import Cursor, end_of
from graphdbg.core.tap import UNSET
from graphdbg.core.values.paths import format_path, from_field, lookup, parse_path, split_path
from graphdbg.core.values.text import brief
from graphdbg.core.wording import plan_text


def _assign(action: Any, session: Session, text: str) -> Answer:
    require_still(session)
    before = session.position
    path, rest = split_path(text)
    if not rest.startswith("=") or rest.startswith("==") or not rest[1:].strip():
        raise Refused(f"Write `{action} {format_path(path)} = EXPR`.")
    path = from_field(path, before.fields)
    if action == "update" and len(path) > 1:
        raise Refused("A reducer takes a whole field's update. To change a part, use `set`.")
    compile_expression(rest[1:])
    session.move(session.link.debuggee.edit(before.cursor, action, path, rest[1:]))
    after, name = session.position, format_path(path)
    if action == "write":
        written = dict(after.progress.finished[after.task or ""].writes)[str(path[0])]
        return _report(
            session,
            before,
            f"{after.task} now writes {path[0]} = {brief(written)}. Its route stays.",
        )
    if (
        after.number == before.number
        and after.frames[0].checkpoint_moment == before.frames[0].checkpoint_moment
    ):
        instead = ", in place of whatever it writes there" if action == "set" else ""
        return _report(session, before, f"{name} will change when this step commits{instead}.")
    if after.edits and (edit := after.edits[-1]).action == "resend":
        return _report(session, before, f"{edit.target} = {brief(edit.value)}")
    value = lookup((after.frame_with(str(path[0])) or after.here).values, path)
    return _report(
        session, before, f"{name} changed." if value is UNSET else f"{name} = {brief(value)}"
    )


def _report(session: Session, before: Position, what: str) -> Answer:
    after, lines = session.position, [what]
    if after.number != before.number:
        old, new = plan_text(before.here.unfinished), plan_text(after.here.unfinished)
        routes = after.edits[-1].routes if after.edits else ()
        routers = wording.listing(dict.fromkeys(route.router for route in routes)) if routes else ""
        if old != new:
            lines.append(
                f"The plan is now {new}, not {old}"
                + (f": {routers} chose again." if routes else ".")
            )
        elif routes:
            lines.append(f"{routers} chose again, and the plan is still {new}.")
    branched = after.cursor.branch != before.cursor.branch
    if branched or after.number != before.number:
        made = f"Checkpoint {after.number}" if after.number != before.number else "Recorded"
        lines.append(made + (f", on new branch {after.cursor.branch}." if branched else "."))
    return Answer("\n".join(lines))


for _name, _usage, _help in [
    ("set", "PATH", "Make a value exactly that, bypassing the reducer"),
    ("update", "FIELD", "Write through the reducer"),
    ("write", "FIELD", "At a task's end, change what it wrote"),
]:
    _handler = functools.partial(_assign, _name)
    _handler.__module__ = __name__
    command(f"{_name} {_usage} = EXPR", _help, takes="path")(_handler)


@command("remove PATH", "Take out an item, a key or a field", "unset", "del", takes="path")
def remove(session: Session, text: str) -> Answer:
    require_still(session)
    before = session.position
    path = from_field(parse_path(text), before.fields)
    session.move(session.link.debuggee.edit(before.cursor, "delete", path, ""))
    later = "" if session.position.number != before.number else " when this step commits"
    return _report(session, before, f"{format_path(path)} is removed{later}.")


@command("goto NODE...", "Replace the plan; END empties it", "g", takes="node")
def goto(session: Session, text: str) -> Answer:
    require_still(session)
    before = session.position
    try:
        words = [text] if before.here.topology.node(text) else shlex.split(text.replace(",", " "))
    except ValueError as error:
        raise Refused(f"Those are not node names: {error}.") from None
    prefix = "".join(f"{name}/" for name in before.path)
    if not words:
        find_node("", before.graph)
    session.move(session.link.debuggee.goto(before.cursor, [w.removeprefix(prefix) for w in words]))
    later = session.position.number == before.number
    return _report(
        session,
        before,
        "The plan will be replaced when this step commits." if later else "The plan is replaced.",
    )


@command("resume EXPR", "Answer an interrupt() and continue", takes="expression")
def resume(session: Session, text: str) -> Answer | None:
    require_still(session)
    at = session.position
    if at.status == "interrupted" and not at.questions and at.ended and not at.ended.questions:
        return forward(session, session.goal("continue"))
    if not text:
        raise Refused("Give the answer, as in `resume 'yes'`.")
    cursor = at.cursor if at.questions else _question_meant(session, at)
    session.move(session.link.debuggee.answer(cursor, text))
    if session.position.questions:
        return None
    return forward(session, session.goal("continue"))


def _question_meant(session: Session, at: Position) -> Cursor:
    """The question that this step goes on to ask, or whose answer has not worked."""
    recording, (moment, branch) = session.recording, at.cursor
    round = getattr(at.frames[0].checkpoint, "round", 0)
    earlier = recording.walk(RunEnded, at=at.cursor, backwards=True, round=round)
    later = recording.walk(RunEnded, at=end_of(branch), after=moment, round=round)
    for end in chain(() if at.ended else later, earlier):
        if end.event.questions:
            return Cursor(end.id, branch)
    raise Refused("No interrupt() is waiting for an answer here.")


@command("rerun", "Start a branch here; what follows executes afresh")
def rerun(session: Session, _: str) -> Answer:
    require_still(session)
    session.move(session.link.debuggee.rerun(session.position.cursor, "rerun"))
    return Answer(f"New branch {session.position.cursor.branch}. {whereabouts(session)}")


@command("retry", "Run the failed tasks again, keeping their finished siblings")
def retry(session: Session, _: str) -> Answer | None:
    if session.position.status != "failed":
        raise Refused("Nothing has failed here. To run this step again, use `rerun`.")
    rerun(session, "")
    return forward(session, session.goal("continue"))


@command("reload [PROGRAM]", "Load the edited source, then as rerun", takes="file")
def reload(session: Session, program: str) -> Answer | None:
    if session.cursor is None:
        session.load()
        return Answer("Loading the program again.")
    launch, connect = session.launch, session.connect
    if connect not in (None, ChildLink):
        raise Refused("A graph object cannot be reloaded. Debug its file instead.")
    if program:
        working_copy(session)
        session.launch, session.connect = (
            dataclasses.replace(session.launch, target=program),
            ChildLink,
        )
    cursor = session.position.cursor
    is_idle = session.is_connected and not session.is_running
    stored = session.link.debuggee.store_items(cursor) if is_idle else None
    try:
        dropped = session.replace_program(lambda link: link.debuggee.check(cursor))
    except Refused as refusal:
        session.launch, session.connect = (
            dataclasses.replace(session.launch, target=launch.target),
            connect,
        )
        raise Refused(f"{refusal}\nNothing was changed.") from None
    session.move(session.link.debuggee.rerun(cursor, "reload"))
    if stored:
        session.link.debuggee.refill_store(session.position.cursor, stored)
    lost = f" The new state has no {wording.listing(dropped, 'or')}." if dropped else ""
    return Answer(
        f"Reloaded, on new branch {session.position.cursor.branch}.{lost} {whereabouts(session)}"
    )


@command("turn EXPR", "At a run's end, call the graph again on the same thread", takes="expression")
def turn(session: Session, text: str) -> None:
    require_still(session)
    at, goal = session.position, session.goal("continue")
    if at.phase != "end":
        raise Refused("A new turn starts where a run has ended. Continue to its end first.")
    compile_expression(text)
    session.run("turn", at.cursor, text, goal, goal=goal, branch=at.cursor.branch)


@command("say TEXT", "The next turn of a chat", takes="text")
def say(session: Session, text: str) -> None:
    fields = [f.name for f in session.topology.fields if f.messages or f.name == "messages"]
    if not fields or not text:
        raise Refused(
            "Type the message." if fields else "The state has no messages. Use `turn EXPR`."
        )
    turn(session, repr({fields[0]: [{"role": "user", "content": text}]}))


@command("pdb", "At a task's start, step into its function with pdb")
def pdb(session: Session, _: str) -> None:
    require_still(session)
    cursor, goal = session.position.cursor, session.goal("step")
    session.run("enter_pdb", cursor, goal, goal=goal, branch=cursor.branch)
