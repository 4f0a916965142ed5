"""Write a recorded task as a pytest file that runs the node on its input and checks its writes."""

from __future__ import annotations

import os
import re
from pathlib import Path

from graphdbg.core.debug.exports import TEST_MARK
from graphdbg.core.debug.store_reads import store_reads
from graphdbg.core.errors import Refused
from graphdbg.core.events import (
    Task,
)
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Recording, end_of
from graphdbg.core.targets import split_target
from graphdbg.core.values.capture import capture
from graphdbg.core.values.literals import Unspellable, source
from graphdbg.core.values.tree import Shape, Value

_IMPORTS = {
    "datetime.": "import datetime",
    "zoneinfo.": "import zoneinfo",
    "Decimal(": "from decimal import Decimal",
    "Fraction(": "from fractions import Fraction",
    "UUID(": "from uuid import UUID",
}


_TEMPLATE = '''\
"""{mark}. The node really runs, side effects included."""

{imports}

from graphdbg.core.debug.testing import Program


def test_{name}():
    program = Program({program})
{data}
    written = program.run_node({node!r}, {arguments})
    {check}
'''


def test_source(
    recording: Recording, at: Position, target: str, path: Path, selected: str | None
) -> tuple[str, str]:
    """The file's text, and the task that it tests."""
    program = _program_source(recording, target, path)
    task, progress = _chosen_task(recording, at, selected)
    parts = _data(recording, at, task, progress)
    try:
        data = "\n".join(f"    {n} = {source(v, _class_source, 4)}" for n, v in parts.items())
    except Unspellable as value:
        raise Refused(f"The task's data holds {value}, which has no source to write.") from None
    node = [*at.path, task.node]
    imports = [
        "from pathlib import Path",
        *(line for mark, line in _IMPORTS.items() if mark in data),
    ]
    failed = "assert written is not None  # It raised when it was recorded."
    text = _TEMPLATE.format(
        mark=TEST_MARK,
        imports="\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line))),
        name=re.sub(r"[^0-9A-Za-z]+", "_", "_".join(node)).strip("_") or "node",
        program=program,
        data=data,
        node=node,
        arguments=", ".join(
            ["state", *(f"{n}={n}" for n in ("arg", "answers", "store") if n in parts)]
        ),
        check="assert written == expected" if "expected" in parts else failed,
    )
    return text, "/".join((*at.path, task.key))


def _program_source(recording: Recording, target: str, test: Path) -> str:
    about = recording.about()
    place, name = split_target(target or about.get("program", ""))
    if not place:
        raise Refused("A test needs a program to load. Debug the graph's file, not the object.")
    relative = os.path.relpath(Path(place).absolute(), test.absolute().parent)
    arguments = [f"Path(__file__).parent / {relative!r}" if Path(place).exists() else repr(place)]
    arguments += [repr(name)] if name else []
    return ", ".join(arguments + (["as_script=True"] if "settings" in about else []))


def _data(recording: Recording, at: Position, task: Task, progress: Progress) -> dict[str, Value]:
    started = progress.started.get(task.key)
    state = recording.checkpoint(started.checkpoint or 0).values if started else at.here.values
    parts = {"state": state} | ({"arg": task.arg} if task.sent else {})
    if task.key in progress.interrupted and (root := at.frames[0].checkpoint):
        answers = recording.progress(root.round, end_of(at.cursor.branch)).answers
        parts["answers"] = capture(progress.given(task.key, answers | progress.answers)).value
    if started and (reads := store_reads(recording, started, at.cursor.branch)):
        parts["store"] = capture(reads).value
    if done := progress.finished.get(task.key):
        parts["expected"] = capture(dict(done.writes)).value
    return parts


def _chosen_task(recording: Recording, at: Position, selected: str | None) -> tuple[Task, Progress]:
    """The task at the cursor, or else the step's first, with how it went on this branch."""
    progress = at.progress
    if at.here.checkpoint and at.plan is at.here.checkpoint.tasks:
        progress = recording.progress(at.here.checkpoint.round, end_of(at.cursor.branch))
    ended = [
        task for task in at.plan if task.key in progress.finished or task.key in progress.failed
    ]
    wanted = [task for task in ended if task.key == at.task or task.node == selected]
    if not ended or (at.task and not wanted):
        raise Refused("A test is made from a task that has run. Step to its end, then export.")
    return (wanted or ended)[0], progress


def _class_source(shape: Shape) -> str:
    return f"program.type({shape.name!r})"
