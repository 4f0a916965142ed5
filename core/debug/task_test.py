"""Write a recorded task as a pytest file that runs the node on its input and checks its writes."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

from graphdbg.core.debug import exports
from graphdbg.core.debug.results import FileWritten
from graphdbg.core.debug.run_test import program_source, settings_source, target_of, write_test
from graphdbg.core.debug.store_reads import store_reads
from graphdbg.core.errors import Refused
from graphdbg.core.events import (
    Failed,
    Moment,
    Task,
    TaskFinished,
    TaskStarted,
)
from graphdbg.core.protocol import Launch
from graphdbg.core.recording.file import SUFFIX
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Recording, end_of
from graphdbg.core.recording.runs import RunSpan, copy_run, run_spans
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


_REPLAYED = """but not its calls.

Each model and tool call is answered from the recording beside this file, or fails the test.
"""

_TEMPLATE = '''\
"""{mark} task. The node really runs, {effects}"""

{imports}

from graphdbg.core.debug.testing import Program


def test_{name}():
    program = Program({program})
{data}
    written = program.run_node({node!r}, {arguments})
    {check}
'''


def export_task(
    recording: Recording, at: Position, launch: Launch, path: Path, selected: str | None
) -> FileWritten:
    """If the task made calls, a recording of them is written beside the test."""
    program = _program_source(recording, target_of(recording, at.moment.run, launch.target), path)
    task, progress = _chosen_task(recording, at, selected)
    parts = _data(recording, at, task, progress)
    try:
        data = "\n".join(f"    {n} = {source(v, _class_source, 4)}" for n, v in parts.items())
    except Unspellable as value:
        raise Refused(f"The task's data holds {value}, which has no source to write.") from None
    node, beside = [*at.path, task.node], path.with_suffix(SUFFIX)
    span, calls = _calls_of(recording, at, progress.started.get(task.key))
    origin = recording.frame(at.moment.run).origin
    has_recording = bool(calls or (origin and origin.entry))  # An entry says how to get the graph.
    if has_recording:
        program.append(f"recording=Path(__file__).parent / {beside.name!r}")
    imports = [
        "from pathlib import Path",
        *(line for mark, line in _IMPORTS.items() if mark in data),
    ]
    arguments = ["state", *(f"{n}={n}" for n in ("arg", "answers", "store") if n in parts)]
    arguments += settings_source(config=launch.config, context=launch.context)
    failed = "assert written is not None  # It raised when it was recorded."
    text = _TEMPLATE.format(
        mark=exports.TEST_MARK,
        effects=_REPLAYED if calls else "side effects included.",
        imports="\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line))),
        name=re.sub(r"[^0-9A-Za-z]+", "_", "_".join(node)).strip("_") or "node",
        program="".join(f"\n        {each}," for each in program) + "\n    "
        if has_recording
        else ", ".join(program),
        data=data,
        node=node,
        arguments=", ".join(arguments),
        check="assert written == expected" if "expected" in parts else failed,
    )
    copy = functools.partial(copy_run, span, beside, lambda call: call.start.id in calls)
    write_test(path, text, copy if has_recording else None)
    name = "/".join((*at.path, task.key))
    return FileWritten("test", path, name, beside if has_recording else None)


def _calls_of(
    recording: Recording, at: Position, started: Moment | None
) -> tuple[RunSpan, set[int]]:
    """The run as far as the task's end, and the starts of the calls that led to its outcome."""
    span = run_spans(recording, at.cursor.branch)[at.moment.run]
    if started is None or not isinstance(started.event, TaskStarted):
        return span, set()
    key = started.event.task
    kinds: tuple[Any, ...] = TaskFinished, Failed
    ends = recording.walk(*kinds, at=span.end, after=started.id, round=started.round)
    last = next((end.id for end in ends if end.event.task == key), span.end.moment)
    span = RunSpan(recording, span.run, span.end._replace(moment=last))
    # A task starts again after a pause, while a graph that it called goes on.
    starts = [
        start
        for start, _ in span.calls
        if start.id > (started.id if start.frame == started.frame else started.round)
        and span.task_in(started.frame, start) == key
    ]
    is_replayable = any(start.event.kind != "http" for start in starts)
    return span, {start.id for start in starts if is_replayable}


def _program_source(recording: Recording, target: str, test: Path) -> list[str]:
    about = recording.about()
    place, name = program_source(target, test, "Path(__file__).parent")
    arguments = [place, repr(name)] if name else [place]
    return arguments + (["as_script=True"] if "settings" in about else [])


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
