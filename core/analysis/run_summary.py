"""The line that a list shows for a run, built up from its events as they go by."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from graphdbg.core.analysis.messages import fields_of, read_message, role_of
from graphdbg.core.events import (
    CallEnded,
    CallStarted,
    Failure,
    Moment,
    RunEnded,
    RunOrigin,
    RunStarted,
)
from graphdbg.core.values.chat import is_message_like
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import SEQUENCES, Box, Value, kind_of, text_of

RunStatus = Literal["running", "finished", "interrupted", "failed", "abandoned", "unfinished"]
"""A run is `unfinished` if its recording stops short, as when its process was killed."""

VERDICT = "verdict "
"""With a test's id after it, the key under which a recording's `about` has that test's outcome."""
TEST_FAILURE = "failure "
"""The same for the first line of why it failed."""
SHARED_WITH = "shared "
"""With a run's first moment after it, the key for a later test that failed on that run."""

_SHOWN = 120
_SCRUBBED = 4000
"""Text is masked before it is cut to be shown, or the start of a secret could be left."""
_ANSWER = 500
_LATEST_MESSAGES = 8


class RunSummary(NamedTuple):
    """Journals store these by position, so add a field only at the end and with a default."""

    run: int
    """The moment that began it."""
    graph: str
    test: str
    thread: str | None
    message: str
    started: float
    status: RunStatus = "running"
    seconds: float = 0.0
    """Without any time that it waited to be resumed, or stood in the debugger."""
    error: str = ""
    usage: tuple[tuple[str, str, str, int, int, int, int], ...] = ()
    """For each live model call: its name, model and provider, then counts as in `Usage`."""


class RunTally:
    """Keeps the summaries of runs up to date with their moments."""

    KINDS = RunStarted, RunEnded, CallStarted, CallEnded

    def __init__(
        self,
        graph_name: Callable[[int], str],
        scrub: Callable[[str], str] = str,
        waited: Callable[[Moment, Moment], float] = lambda start, end: 0,
    ) -> None:
        self.summaries: dict[int, RunSummary] = {}
        self._graph_name, self._scrub, self._waited = graph_name, scrub, waited
        self._since: dict[int, Moment] = {}
        """Each run's latest start or end, without its values. The debugger goes on from an end."""
        self._models: dict[int, tuple[str, str]] = {}

    def add(self, moment: Moment) -> None:
        event, run = moment.event, moment.run
        known = self.summaries.get(run)
        if type(event) is RunStarted and not moment.path:
            self._since[run] = moment._replace(event=RunStarted())
            self.summaries[run] = (known or self._begin(moment, event))._replace(status="running")
        elif known is None:
            return
        elif type(event) is RunEnded and not moment.path:
            since, self._since[run] = self._since[run], moment._replace(event=RunStarted())
            seconds = known.seconds + max(moment.time - since.time - self._waited(since, moment), 0)
            error = self._line(str(event.failure or ""))
            self.summaries[run] = known._replace(
                status=event.status, seconds=round(seconds, 4), error=error
            )
        elif type(event) is CallStarted and event.kind == "model":
            self._models[moment.id] = self._scrub(event.name), event.provider
        elif type(event) is CallEnded:
            model = self._models.pop(event.start, None)
            if model and event.usage and event.source == "live":
                used = model[0], self._scrub(event.model), model[1], *event.usage[:4]
                self.summaries[run] = known._replace(usage=(*known.usage, used))

    def cut_short(self, run: int) -> None:
        if (known := self.summaries.get(run)) and known.status == "running":
            self.summaries[run] = known._replace(status="unfinished")

    def _begin(self, moment: Moment, event: RunStarted) -> RunSummary:
        return RunSummary(
            moment.run,
            self._scrub(self._graph_name(moment.graph)),
            self._scrub(event.origin.test) if event.origin else "",
            event.thread and self._scrub(event.thread),
            self._line(_first_message(event.input)),
            round(moment.time, 4),
        )

    def _line(self, text: str) -> str:
        return _one_line(self._scrub(text[:_SCRUBBED]), _SHOWN)


def _one_line(text: str, limit: int) -> str:
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def verdict_entries(
    test: str, outcome: str, failure: Failure | None, run: int, origin: RunOrigin | None
) -> dict[str, str]:
    """For a recording's `about`. The run is the test's own, or a shared fixture's."""
    why = {TEST_FAILURE + test: str(failure).partition("\n")[0]} if failure else {}
    shared = {f"{SHARED_WITH}{run}": test} if origin and origin.test != test else {}
    return {VERDICT + test: outcome} | why | shared


def _first_message(given: Value) -> str:
    """What the user said in a run's input; or else the input itself."""
    fields = fields_of(given)
    if kind_of(said := fields.get("messages")) == "str":
        return text_of(said, _SCRUBBED)
    for message in _latest_messages(given):
        if role_of(message) == "user":
            return read_message(message, _SCRUBBED).text
    if type(given) is Box and given.shape.title == "Command" and fields.get("resume") is not None:
        return f"resume {brief(fields['resume'], _SCRUBBED)}"
    return "" if given is None else brief(given, _SCRUBBED)


def answer_text(values: Value) -> str:
    """The reply that a run's last state ends with; or else that state itself."""
    last = next(_latest_messages(values), None)
    is_reply = last is not None and role_of(last) == "assistant"
    reply = read_message(last, _SCRUBBED).text if is_reply else ""
    return _one_line(reply or brief(values, _ANSWER), _ANSWER)


def _latest_messages(holder: Value) -> Iterator[Value]:
    """Of each field in turn, the newest first."""
    for value in (*fields_of(holder).values(), holder):
        latest = [value]
        if type(value) is Box and value.kind in SEQUENCES and not is_message_like(value):
            latest = [
                value.get(value.size - 1 - n) for n in range(min(value.size, _LATEST_MESSAGES))
            ]
        yield from filter(is_message_like, latest)
