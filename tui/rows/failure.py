"""The rows of a failure: its message, its cause, and the user's own frames with their locals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby

from graphdbg.core.events import Failure, Finding, Line
from graphdbg.renderers.values import line, literal, paragraphs, prose, wrap
from graphdbg.tui.rows.base import NamedValue
from graphdbg.tui.rows.labelled import LabelledRows
from graphdbg.tui.rows.source import FileLocation, library_of

_MESSAGE_ROWS = 3

Locals = Sequence[Mapping[str, str]]


def add_failure(
    rows: LabelledRows, label: str, failure: Failure, cause: Finding | None, locals_: Locals
) -> None:
    """The message first and then innermost first, so that a short pane shows what matters."""
    start, whole = len(rows), NamedValue("error", str(failure))
    message = paragraphs(str(failure), rows.room, "bad")
    rows.section(label, "bad.strong")
    rows.put_all(message[:_MESSAGE_ROWS], whole)
    if cause:
        rows.section("CAUSE", "warn.strong")
        rows.put_all(wrap(prose(cause.message, "warn"), rows.room))
    frames = list(enumerate(failure.lines))[::-1]
    has_own = any(not library_of(frame.file) for _, frame in frames)
    for in_library, group in groupby(frames, lambda f: has_own and bool(library_of(f[1].file))):
        if in_library:
            _library_frames(rows, [frame for _, frame in group])
        else:
            for depth, frame in group:
                _own_frame(rows, frame, locals_[depth] if depth < len(locals_) else {})
    if len(message) > _MESSAGE_ROWS:
        rows.section("IN FULL", "bad.strong")
        rows.put_all(message, whole)
    if failure.cause:
        rows.put_all(paragraphs(f"Caused by {failure.cause}", rows.room, "muted"))
    rows.focus, rows.top = start, max(start - 1, rows.top or 0)


def _library_frames(rows: LabelledRows, frames: Sequence[Line]) -> None:
    names = ", ".join({library_of(frame.file): None for frame in frames})
    traceback = "\n".join(f"{f.file}:{f.number} in {f.function}\n    {f.text}" for f in frames)
    count = f"{len(frames)} frame{'s' * (len(frames) > 1)}"
    rows.put((f"… {count} in {names}", "muted"), subject=NamedValue(count, traceback))


def _own_frame(rows: LabelledRows, frame: Line, values: Mapping[str, str]) -> None:
    spot = FileLocation(frame.file, frame.number)
    title = line((spot.text, "name"), prose(f" in {frame.function}", "muted"))
    rows.put_all([title, *wrap(literal(frame.text), rows.room, "  ")], spot)
    for name, value in values.items():
        rows.put((f"    {name} = ", "muted"), literal(value), subject=NamedValue(name, value))
