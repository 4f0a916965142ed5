"""How the offline replay of a run differs from its recording, in words."""

from __future__ import annotations

import difflib
import textwrap
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from graphdbg.core import wording
from graphdbg.core.analysis.request_keys import differences
from graphdbg.core.analysis.run_outcome import RunOutcome
from graphdbg.core.events import MISSED
from graphdbg.core.recording.calls import RecordedCall, ended_at
from graphdbg.core.recording.failures import format_failure
from graphdbg.core.recording.runs import RunSpan
from graphdbg.core.values.capture import capture
from graphdbg.core.values.diff import Change, changes
from graphdbg.core.values.paths import format_path
from graphdbg.core.values.tree import text_of

_MOST_CHANGES, _MOST_LINES, _WIDEST = 10, 40, 400


class Difference(NamedTuple):
    """One way in which a replay is not as recorded."""

    about: str
    """`call`, `status`, `path`, `tool calls`, `model calls`, `questions` or `result`."""
    text: str


class Miss(NamedTuple):
    """A call that the recording could not answer."""

    text: str
    is_change: bool
    """False if the recorded code would have missed as well."""


def first_miss(span: RunSpan) -> Miss | None:
    for call in span.calls:
        if call.end and call.end.event.finish == MISSED:
            return _miss(span, call)
    return None


def _miss(span: RunSpan, call: RecordedCall) -> Miss:
    assert call.end
    asked, ended = call.start.event, call.end.event
    node = wording.code("/".join((*call.start.path, wording.node_text(asked.node))))
    if asked.kind == "http":
        return Miss(
            f"{node} makes an HTTP request to {asked.name}, and {ended.reason}. Set `{asked.name}`"
            " to be live, or record the function that makes it with --tool.",
            is_change=False,
        )
    then = ended_at(span.recording, ended.nearest) if ended.nearest else None
    old = then.start.event.request if then else asked.request
    found = list(
        islice(differences(old, asked.request, is_model=asked.kind == "model"), _MOST_CHANGES)
    )
    lead = f"{node} calls the {asked.kind} {wording.code(asked.name)}"
    if found:
        what = "a request that is" if asked.kind == "model" else "arguments that are"
        return Miss(_block(f"{lead} with {what} not as recorded:", *map(_change_text, found)), True)
    text = f"{lead}, and the recording cannot answer: {ended.reason}."
    if then and asked.kind != "model":
        text += " Set it to be live to run it, or trust its recorded result."
    old_end = then.end.event if then and then.end else None
    is_unfit = (old_end and old_end.unfit and not old_end.ran_graph) or "cannot be" in ended.reason
    return Miss(text, is_change=not is_unfit)


def compare_runs(then: RunOutcome, now: RunOutcome) -> Iterator[Difference]:
    """For a replay that had no miss."""
    if (then.status, then.error) != (now.status, now.error):
        was = (
            f"failed with {then.error}" if then.error else then.status.replace("inter", "was inter")
        )
        failure = [format_failure(now.at.failure)] if now.at.failure else []
        text = f"It {was} when recorded, and has {now.status.replace('inter', 'been inter')} now."
        yield Difference("status", _block(text, *failure))
    if then.path != now.path:
        yield Difference("path", _block("The path differs:", _lines_diff(then.path, now.path)))
    elif then.inner_nodes != now.inner_nodes:
        yield _counted("path", "A subgraph's path differs:", then.inner_nodes, now.inner_nodes)
    if then.tool_calls != now.tool_calls:
        old, new = ([_spelled(*call) for call in each.tool_calls] for each in (then, now))
        yield Difference("tool calls", _block("The tool calls differ:", _lines_diff(old, new)))
    if (models := (_model_calls(then), _model_calls(now)))[0] != models[1]:
        yield _counted("model calls", "The model calls differ:", *models)
    if then.questions != now.questions:
        yield _data("questions", "The questions differ:", then.questions, now.questions)
    if then.result != now.result:
        yield _data("result", "The result differs:", then.result, now.result)


def _model_calls(run: RunOutcome) -> dict[str, int]:
    starts = (call.start for call in run.calls if call.start.event.kind == "model")
    return Counter("/".join((*start.path, start.event.node)) for start in starts)


def _counted(about: str, lead: str, old: dict[str, int], new: dict[str, int]) -> Difference:
    counts = ((name, old.get(name, 0), new.get(name, 0)) for name in sorted({*old, *new}))
    lines = [f"{name}: {a} recorded, {b} now" for name, a, b in counts if a != b]
    return Difference(about, _block(lead, *lines[:_MOST_LINES]))


def _data(about: str, lead: str, old: Any, new: Any) -> Difference:
    found = changes(capture(old).value, capture(new).value)
    return Difference(about, _block(lead, *map(_change_text, islice(found, _MOST_CHANGES))))


def _spelled(name: str, arguments: Any) -> str:
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def _change_text(change: Change) -> str:
    """A text is compared line by line, unless its lines are too long to read whole."""
    old, new = (text_of(side).splitlines() for side in change[1:])
    changed = set(old) ^ set(new)
    if not (old and new and changed) or max(map(len, changed)) > _WIDEST:
        return change.text(200)
    return _block(f"{format_path(change.path) if change.path else 'value'}:", _lines_diff(old, new))


def _lines_diff(old: list[str], new: list[str]) -> str:
    lines = list(difflib.unified_diff(old, new, n=2, lineterm=""))[3:]
    shown = ["  …" if line[0] == "@" else f"{line[0]} {line[1 : _WIDEST + 1]}" for line in lines]
    more = [f"  … {len(shown) - _MOST_LINES:,} more lines"] if len(shown) > _MOST_LINES else []
    return "\n".join([*shown[:_MOST_LINES], *more])


def _block(lead: str, *parts: str) -> str:
    return "\n".join([lead, *(textwrap.indent(part, "  ") for part in parts)])
