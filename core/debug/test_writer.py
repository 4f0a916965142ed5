"""Write a recorded task as a pytest file that runs the node on its input and checks its writes."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphdbg.core.debug.errors import Refused
from graphdbg.core.debug.exports import TEST_MARK
from graphdbg.core.debug.position import Position
from graphdbg.core.debug.project import split_target
from graphdbg.core.events import Task
from graphdbg.core.recording.capture import capture
from graphdbg.core.recording.history import LATEST, Cursor
from graphdbg.core.recording.literals import Unspellable, source
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.values import Shape

if TYPE_CHECKING:
    from graphdbg.core.debug.session import Session

_IMPORTS = {
    "datetime.": "import datetime",
    "zoneinfo.": "import zoneinfo",
    "Decimal(": "from decimal import Decimal",
    "Fraction(": "from fractions import Fraction",
    "UUID(": "from uuid import UUID",
}


def test_source(session: Session, path: Path, selected: str | None = None) -> tuple[str, str]:
    """The file's text, and the task that it tests."""
    at, history = session.position, session.recording
    program = session.launch.target if session.has_program else history.about().get("program", "")
    if not program:
        raise Refused("A test needs a program to load. Debug the graph's file, not the object.")
    task, progress = _chosen_task(session, at, selected)
    done = progress.finished.get(task.key)
    state = (
        history.checkpoint(progress.started[task.key].checkpoint or 0).values
        if task.key in progress.started
        else at.here.values
    )
    asked = progress.interrupted.get(task.key)
    answers = (
        history.progress(
            at.frames[0].checkpoint.round if at.frames[0].checkpoint else 0,
            Cursor(LATEST, at.cursor.branch),
        ).answers
        | progress.answers
    )
    given = (
        [*asked[1].answers, *([answers[asked[0]]] if asked[0] in answers else [])] if asked else []
    )
    parts: dict[str, Any] = {"state": state, **({"arg": task.arg} if task.sent else {})}
    parts |= {"answers": capture(given).value} if given else {}
    parts |= {"expected": capture(dict(done.writes)).value} if done else {}
    try:
        spelled = {name: source(value, _class_source, 4) for name, value in parts.items()}
    except Unspellable as value:
        raise Refused(
            f"The task's data holds {value}, which cannot be written as source."
        ) from None
    node = (*at.path, task.node)
    place, name = split_target(program)
    relative = os.path.relpath(Path(place).absolute(), path.absolute().parent)
    target = f"Path(__file__).parent / {relative!r}" if Path(place).exists() else repr(place)
    arguments = "".join(f", {key}={key}" for key in spelled if key in ("arg", "answers"))
    call = f"program.run_node({list(node)!r}, state{arguments})"
    body = "".join(f"    {name} = {text}\n" for name, text in spelled.items())
    check = (
        f"    assert {call} == expected\n"
        if done
        else f"    # It failed when recorded.\n    assert {call} is not None\n"
    )
    imports = [line for mark, line in _IMPORTS.items() if mark in body]
    text = (
        f'"""{TEST_MARK}. The node really runs, side effects included."""\n\n'
        + "".join(
            f"{line}\n"
            for line in sorted(
                [*imports, "from pathlib import Path"], key=lambda line: (line[0] == "f", line)
            )
        )
        + "\nfrom graphdbg.core.debug.testing import Program\n\n\n"
        + f"def test_{re.sub(r'[^0-9A-Za-z]+', '_', '_'.join(node)).strip('_') or 'node'}():\n"
        + f"    program = Program({target}{f', {name!r}' if name else ''})\n{body}{check}"
    )
    return text, "/".join((*at.path, task.key))


def _chosen_task(session: Session, at: Position, selected: str | None) -> tuple[Task, Progress]:
    """The task at the cursor, or else the step's first, with how it went on this branch."""
    progress = at.progress
    if at.here.checkpoint and at.plan is at.here.checkpoint.tasks:
        progress = session.recording.progress(
            at.here.checkpoint.round, Cursor(LATEST, at.cursor.branch)
        )
    ended = [
        task for task in at.plan if task.key in progress.finished or task.key in progress.failed
    ]
    wanted = [task for task in ended if task.key == at.task or task.node == selected]
    if not ended or (at.task and not wanted):
        raise Refused("A test is made from a task that has run. Step to its end, then export.")
    return (wanted or ended)[0], progress


def _class_source(shape: Shape) -> str:
    return f"program.type({shape.name!r})"
