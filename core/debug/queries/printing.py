"""`print`: an expression's value at a position, as text and as JSON data."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from graphdbg.core.debug.evaluation import Evaluator, argument_names
from graphdbg.core.debug.position import Position, as_nodes_see
from graphdbg.core.recording.capture import capture
from graphdbg.core.recording.display import brief, to_json
from graphdbg.core.recording.values import Box

LONGEST_TEXT = 10_000


class Shown(NamedTuple):
    text: str
    value: Any


def evaluate_at(evaluator: Evaluator, position: Position, expression: str) -> Any:
    """Fields of enclosing graphs are in scope too, as are a task's `arg` and `writes`."""
    task = next((task for task in position.plan if task.key == position.task), None)
    scopes = [as_nodes_see(frame.values, frame.topology) for frame in reversed(position.frames)]
    extra = argument_names(task.arg) if task and task.sent else {}
    if done := position.progress.finished.get(position.task or ""):
        extra["writes"] = dict(done.writes)
    # The state's own fields come first.
    return evaluator.evaluate(expression, [*scopes, capture(extra).value])  # type: ignore[list-item]


def show(value: Any, live: bool = False) -> Shown:
    boxed = capture(value).value
    text = brief(boxed, LONGEST_TEXT)
    if live and type(boxed) is Box and boxed.kind == "opaque":
        # The user asked for this very object, so its own repr may run.
        with contextlib.suppress(Exception):
            text = repr(value)[:LONGEST_TEXT]
    return Shown(text, to_json(boxed))
