"""The rows of the Console: the program's output and the debugger's replies, in order."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple, cast

from rich.text import Text

from graphdbg.core.analysis.compare import Comparison
from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.commands import Refusal
from graphdbg.core.debug.results import Evaluated
from graphdbg.core.events import (
    Moment,
    Printed,
)
from graphdbg.core.recording.reader import LATEST
from graphdbg.renderers.text import visible
from graphdbg.renderers.values import line, literal, paragraphs, prose, wrap
from graphdbg.tui.rows.base import FIRST, Block, Key
from graphdbg.tui.rows.changes import comparison_lines
from graphdbg.tui.screen_state import ScreenState

_MOST_PIECES = 200
"""Writes that are joined into one line. A progress bar may never end its own."""


class Exchange(NamedTuple):
    """Something that the user typed, and the reply."""

    key: Key
    prompt: str
    reply: str = ""
    result: Result | None = None


def next_key(state: ScreenState, earlier: Sequence[Exchange], after: int) -> Key:
    """For an exchange that follows a moment, or else all the output in view."""
    place = after or state.newest or FIRST[0] + len(state.early_output)
    return max([place, *(each.key[0] for each in earlier[-1:])]), len(earlier) + 1


class ConsoleFeed:
    """The Console's feed. It has every reply, and the output as far as the cursor has come."""

    def __init__(self, state: ScreenState, exchanges: Sequence[Exchange]) -> None:
        self._state, self._exchanges = state, exchanges

    def onwards(self, start: Key, width: int) -> Iterator[Block]:
        return self._blocks(start, (LATEST, 0), width, backwards=False)

    def backwards(self, end: Key | None, width: int) -> Iterator[Block]:
        return self._blocks(FIRST, end or (LATEST, 0), width, backwards=True)

    def _blocks(self, start: Key, end: Key, width: int, backwards: bool) -> Iterator[Block]:
        order = -1 if backwards else 1
        early = self._state.early_output
        before = (
            (key, _output_rows(Printed(None, None, *early[n]), width))
            for n in range(len(early))[::order]
            if start <= (key := (FIRST[0] + n + 1, 0)) < end
        )
        replies = (
            (each.key, _exchange_rows(each, width))
            for each in self._exchanges[::order]
            if start <= each.key < end
        )
        printed = (
            ((run[0].id, 0), _output_rows(_joined(run), width))
            for run in _whole_lines(self._printed(start, end, backwards), backwards)
        )
        return heapq.merge(before, replies, printed, key=itemgetter(0), reverse=backwards)

    def _printed(self, start: Key, end: Key, backwards: bool) -> Iterable[Moment]:
        recording, at = self._state.recording, self._state.at
        if recording is None or at is None:
            return ()
        after, until = max(start[0] - (not start[1]), 0), end[0] - (not end[1])
        until = min(until, self._state.output_until)
        end_cursor = at.cursor._replace(moment=until)
        return recording.walk(Printed, at=end_cursor, after=after, backwards=backwards)


def _whole_lines(moments: Iterable[Moment], backwards: bool) -> Iterator[list[Moment]]:
    """Group the writes of one source until they end a line. Each group is oldest first."""
    order, run = -1 if backwards else 1, list[Moment]()
    for moment in moments:
        if run:
            first, second = (cast(Printed, each.event) for each in [run[-1], moment][::order])
            if "\n" in first.text or first[:3] != second[:3] or len(run) == _MOST_PIECES:
                yield run[::order]
                run = []
        run.append(moment)
    if run:
        yield run[::order]


def _joined(run: Sequence[Moment]) -> Printed:
    events = [cast(Printed, moment.event) for moment in run]
    return events[0]._replace(text="".join(event.text for event in events))


def _output_rows(printed: Printed, width: int) -> list[Text]:
    source = line((printed.task or "", "muted"), (" │ " if printed.task else "│ ", "rule"))
    role = "warn" if printed.stream == "stderr" else ""
    return paragraphs(printed.text.removesuffix("\n"), width, role, source)


def _exchange_rows(exchange: Exchange, width: int) -> list[Text]:
    rows = wrap(line(("› ", "name.strong"), (exchange.prompt, "strong")), width)
    if isinstance(exchange.result, Comparison):
        texts = comparison_lines(exchange.result)
    else:
        role = "bad" if isinstance(exchange.result, Refusal) else ""
        lines = visible(exchange.reply, multiline=True).splitlines()
        is_value = isinstance(exchange.result, Evaluated)
        texts = [literal(each) if is_value else prose(each, role) for each in lines]
    return rows + [row for text in texts for row in wrap(text, width, "  ")]
