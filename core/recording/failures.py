"""Describe an exception as inert data, with the program's own frames only."""

from __future__ import annotations

import traceback
from types import FrameType
from typing import Any

from graphdbg.core.events import Failure, Line
from graphdbg.core.source import READS_LATER, read_lines
from graphdbg.core.values.capture import capture
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import has_members

MAX_MESSAGE = 4000
MAX_LINES = 40
_MACHINERY = (
    "graphdbg.core.",
    "graphdbg.cli.",
    "langgraph.",
    "langchain_core.runnables.",
    "ast.",
    "asyncio.",
    "concurrent.",
    "contextlib.",
    "functools.",
    "importlib.",
    "runpy.",
    "pkgutil.",
    "_pytest.",
    "pluggy.",
    "threading.",
)


def own_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    """The innermost frames of the traceback that belong to neither debugger nor engine."""
    frames = [
        (frame, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if not f"{frame.f_globals.get('__name__')}.".startswith(_MACHINERY)
    ]
    return frames[-MAX_LINES:]


def describe_failure(error: BaseException) -> Failure:
    lines = [
        _line(frame.f_code.co_filename, number or 0, frame.f_code.co_name)
        for frame, number in own_frames(error)
    ]
    message = _message(error)
    if isinstance(error, SyntaxError) and error.filename:
        lines.append(_line(error.filename, error.lineno or 0, "<module>"))
        message = error.msg
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return Failure(
        type(error).__name__,
        message,
        tuple(lines),
        _names(error),
        f"{type(cause).__name__}: {_message(cause)}" if cause else None,
    )


def format_failure(failure: Failure) -> str:
    """As Python prints a traceback."""
    rows = [
        f'  File "{line.file}", line {line.number}, in {line.function}\n    {line.text}'.rstrip()
        for line in failure.lines
    ]
    rows.append(str(failure))
    return "\n".join([*rows, f"Caused by {failure.cause}"] if failure.cause else rows)


def failure_mark(failure: Failure) -> str:
    """A part of its text by which it is known again, also when it is raised on or wrapped."""
    return failure.message[:80] or failure.type


def _line(file: str, number: int, function: str) -> Line:
    text = read_lines(file, number, number)
    return Line(file, number, function, text if READS_LATER.get() else text.strip()[:300])


def with_source(failure: Failure) -> Failure:
    """Read the lines of a failure that was described where no file could be read."""
    return failure._replace(lines=tuple(_line(*line[:3]) for line in failure.lines))


def _message(error: BaseException) -> str:
    try:
        text = _validation_message(error) if _is_validation(error) else str(error)
        # By the ellipsis, a secret that is cut short is still recognised.
        return text if len(text) <= MAX_MESSAGE else f"{text[: MAX_MESSAGE - 1]}…"
    except Exception:
        return "<its __str__ raised>"


def _names(error: BaseException) -> tuple[str, ...]:
    if isinstance(error, KeyError) and error.args and type(error.args[0]) is str:
        return (error.args[0],)
    if isinstance(error, AttributeError) and error.name:
        return (error.name,)
    if _is_validation(error):
        return tuple(dict.fromkeys(str(e["loc"][0]) for e in _problems(error) if e["loc"]))
    return ()


def _is_validation(error: BaseException) -> bool:
    return type(error).__module__.startswith("pydantic_core") and hasattr(error, "errors")


def _problems(error: Any) -> list[Any]:
    return list(error.errors()[:20])


def _validation_message(error: Any) -> str:
    """pydantic's own text quotes whole inputs, which can hold secrets."""
    lines = []
    for problem in _problems(error):
        place, given = ".".join(map(str, problem["loc"])), capture(problem["input"]).value
        shown = f" (got {brief(given, 60)})" if place and not has_members(given) else ""
        lines.append(f"{place or 'the whole'}: {problem['msg']}{shown}")
    return f"{error.title} is invalid. {'; '.join(lines)}"
