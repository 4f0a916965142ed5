"""Write a recorded run as a pytest file, beside a recording that holds only that run."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from graphdbg.core import wording
from graphdbg.core.analysis.conversation import chat_of
from graphdbg.core.analysis.run_outcome import RunOutcome
from graphdbg.core.analysis.taken_whole import fetching_tasks
from graphdbg.core.debug import exports
from graphdbg.core.debug.results import FileWritten
from graphdbg.core.errors import Refused
from graphdbg.core.events import Edited, RunEnded, StoreUsed, TaskStarted
from graphdbg.core.protocol import Launch
from graphdbg.core.recording.file import SUFFIX
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.reader import Recording
from graphdbg.core.recording.runs import RunSpan, copy_run, run_spans
from graphdbg.core.targets import split_target
from graphdbg.core.values.capture import capture
from graphdbg.core.values.literals import Unspellable, source
from graphdbg.core.values.scrubbing import Scrubber, learn_from

_LONGEST_LITERAL = 3000
"""A longer value is compared with the recording's, and not spelled out."""

_CUT_SHORT = "The run is not recorded to its end."

_TEMPLATE = '''\
"""{mark} run. It needs no network or key.

Each model and tool call is answered from the recording beside this file. A call that is not as
recorded fails the test and shows its difference. After a change that you meant, export it again.
"""

from pathlib import Path

from graphdbg.core.debug.testing import replay

HERE = Path(__file__).parent


def test_{name}():
    run = replay(
{arguments}
    )

{checks}
'''


def why_not_replayable(span: RunSpan) -> str:
    """Empty if today's code can be expected to go as the run did."""
    recording = span.recording
    ended = recording.moment(span.end.moment)
    if (origin := recording.frame(span.run).origin) and origin.is_encrypted:
        return "The program encrypts the run's thread, so its values were not recorded."
    edits = [f"{each.event.action} {each.event.target}" for each in span.moments(Edited)]
    edits += ["store" for each in span.moments(StoreUsed) if each.event.source == "edit"]
    if edits:
        return (
            f"The run was changed by `{edits[0]}`, which the program would not do by itself."
            " Make the change in the source, go back to the run's start, `reload` and `continue`."
        )
    ends = (m.id for m in span.moments(RunEnded) if not m.path and m.event.status == "finished")
    if (first := next(ends, None)) and any(m.id > first for m in span.moments(TaskStarted)):
        return "The script took the run up again after it had finished. Use `graphdbg record`."
    is_whole = isinstance(ended.event, RunEnded) and ended.event.status != "abandoned"
    return "" if is_whole and not ended.path else _CUT_SHORT


def export_run(recording: Recording, at: Position, launch: Launch, path: Path) -> FileWritten:
    if path.suffix != ".py":
        raise Refused("A run is exported as a test. Name one, as in `export run test_agent.py`.")
    span = run_spans(recording, at.cursor.branch)[at.moment.run]
    if problem := why_not_replayable(span):
        raise Refused(f"{problem} `continue` first." if problem == _CUT_SHORT else problem)
    outcome, beside = RunOutcome(span), path.with_suffix(SUFFIX)
    target = target_of(recording, span.run, launch.target)
    place, name = program_source(target, path, "HERE")
    arguments = [
        f"HERE / {beside.name!r}",
        place,
        *([repr(name)] if name else []),
        *settings_source(
            config=launch.config, context=launch.context, arguments=[*launch.arguments]
        ),
    ]
    text = _TEMPLATE.format(
        mark=exports.TEST_MARK,
        name=re.sub(r"[^0-9A-Za-z]+", "_", path.stem.removeprefix("test_")).strip("_") or "run",
        arguments="\n".join(f"        {argument}," for argument in arguments),
        checks="\n".join(f"    assert {check}" for check in _checks(outcome)),
    )
    write_test(path, text, lambda: copy_run(span, beside))
    return FileWritten("test", path, None, beside, " ".join(_warnings(outcome)))


def write_test(path: Path, text: str, write_recording: Callable[[], None] | None) -> None:
    """Neither file is written unless both may be. The recording is shared as the test is."""
    exports.check_replaceable(path)
    if write_recording:
        write_recording()
    exports.write_export(path, text.encode(errors="backslashreplace"))
    if write_recording:
        shutil.copymode(path, path.with_suffix(SUFFIX))


def target_of(recording: Recording, run: int, named: str) -> str:
    """The target that the user `named`, or else the run's own, which may say which graph it was."""
    origin = recording.frame(run).origin
    own = (origin and origin.program) or recording.about().get("program", "")
    return own if not named or own.startswith(f"{named}:") else named


def program_source(target: str, test: Path, folder: str) -> tuple[str, str | None]:
    """An expression for the program, given one for the test's folder; and the graph's name."""
    place, name = split_target(target)
    if not place:
        raise Refused("A test needs a program to load. Debug the graph's file, not the object.")
    if not Path(place).exists():
        return repr(place), name
    return f"{folder} / {os.path.relpath(Path(place).absolute(), test.absolute().parent)!r}", name


def settings_source(**given: Any) -> Iterator[str]:
    """Keyword arguments for those that the user gave, with a mask for any secret among them."""
    learn_from(given, depth=4)
    scrubber = Scrubber("")
    try:
        for name, value in given.items():
            if value:
                yield f"{name}={scrubber.text(source(capture(value).value, indent=8))}"
    except Unspellable as flaw:
        raise Refused(f"The run's settings hold {flaw}, which has no source to write.") from None
    finally:
        scrubber.close()


def _checks(run: RunOutcome) -> Iterator[str]:
    yield _check("error", run.error) if run.error else _check("status", run.status)
    yield _check("path", run.path)
    yield _check("tool_calls", run.tool_calls)
    if run.questions:
        yield _check("questions", run.questions)
    if run.answer:
        yield _check("answer", run.answer)
    chat = chat_of(run.at.frames[0])
    if type(run.result) is not dict or not run.result:
        yield _check("result", run.result)
        return
    for field, value in run.result.items():
        yield _check(f"result[{field!r}]", value, spells=not (chat and chat.field == field))


def _check(part: str, value: Any, *, spells: bool = True) -> str:
    text = source(capture(value).value, indent=4) if spells else ""
    is_short = 0 < len(text) <= _LONGEST_LITERAL
    return f"run.{part} == {text if is_short else f'run.recorded.{part}'}"


def _warnings(run: RunOutcome) -> Iterator[str]:
    """What the test leaves unchecked, and what will keep it from passing as it is written."""
    if fetching := fetching_tasks(run.span).values():
        nodes = wording.listing(sorted({start.event.node for start in fetching}))
        yield (
            f"The test uses the recorded writes of {nodes}, since plain HTTP requests are not"
            " replayed, and fails if that code changes. To have it run, record the functions that"
            " make them with --tool."
        )
    starts = [call.start.event for call in run.calls]
    if hosts := sorted({start.name for start in starts if start.kind == "http"}):
        yield (
            f"Its plain HTTP requests to {wording.listing(hosts)} cannot be replayed. Record the"
            f" functions that make them with --tool, or give the test `live={hosts!r}`."
        )
    for start, end in run.calls:
        event = end.event if end else None
        if event and event.unfit and not event.ran_graph and start.event.kind != "model":
            name = start.event.name
            yield f"`{name}` cannot be replayed: {event.unfit}. Give the test `live=[{name!r}]`."
            return
