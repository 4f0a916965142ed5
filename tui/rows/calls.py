"""The rows of the Calls pane: each call under its node, and a sub-agent's under its tool."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from graphdbg.core import wording
from graphdbg.core.analysis.calls import CallRow, CallTotals, money_text, total
from graphdbg.renderers.values import line
from graphdbg.tui.rows.base import Row, Rows

SIGNS = {"model": "◆", "tool": "⚙", "retriever": "▤", "http": "⇄"}
_ROLES = {"model": "edit", "tool": "type", "retriever": "name", "http": "muted"}
_ROOM_FOR_BAR, _ROOM_FOR_BOTH_COUNTS, _ROOM_FOR_TOKENS = 54, 62, 44
_BAR = 6


class _Branching(NamedTuple):
    call: CallRow
    lines: str
    """Those of the tree, to its left."""
    parent: CallRow | None
    starts_task: bool


def count_text(count: int) -> str:
    """In five characters at most."""
    if count < 10_000:
        return f"{count:,}"
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M"


def call_title(call: CallRow, name: str = "") -> Text:
    sign, role = ("✗", "bad") if call.error else (SIGNS[call.kind], _ROLES[call.kind])
    return line((f"{sign} {name or call.title}", role))


def totals_text(totals: CallTotals) -> str:
    """What has been spent and saved, for the header."""
    tokens = totals.tokens_in + totals.tokens_out
    facts = [f"{count_text(tokens)} tokens"] if tokens else []
    facts += [totals.cost_text] if totals.cost != 0 else []
    facts += [f"{money_text(totals.saved)} saved"] if totals.saved else []
    return " · ".join(facts)


class CallTree:
    """The order of the calls is worked out at once, and each row when it comes into sight."""

    def __init__(self, calls: Sequence[CallRow]) -> None:
        self.calls = calls
        self._children: dict[int | None, list[CallRow]] = defaultdict(list)
        for call in calls:
            self._children[call.parent].append(call)
        self._order = list(self._under(None, ""))
        self._slowest = max((call.seconds or 0 for call in calls), default=0)

    def index_of(self, number: int) -> int | None:
        places = range(len(self._order))[::-1]
        return next((n for n in places if self._order[n].call.number == number), None)

    def rows(self, width: int) -> Rows:
        rows = Rows()
        rows.add_lazily(len(self._order), lambda index: self._row(self._order[index], width))
        return rows

    def _under(self, parent: CallRow | None, lines: str) -> Iterator[_Branching]:
        siblings, task = self._children[parent.number if parent else None], None
        for call in siblings:
            before, task = task, (call.start.round, call.node)
            own, below = ("└ ", "  ") if call is siblings[-1] else ("├ ", "│ ")
            yield _Branching(call, lines + own if parent else "", parent, task != before)
            if call.number in self._children:
                yield from self._under(call, lines + below if parent else "")

    def _descendants(self, call: CallRow) -> Iterator[CallRow]:
        for child in self._children.get(call.number, ()):
            yield child
            yield from self._descendants(child)

    def _row(self, entry: _Branching, width: int) -> Row:
        call, figures = entry.call, self._figures(entry.call, width)
        number = f"{call.number:>{len(str(self.calls[-1].number))}} "
        # A long name may take the place of figures that its call does not have.
        figures = figures[max(len(figures) - len(figures.plain.lstrip()) - 1, 0) :]
        room = width - figures.cell_len - len(number)
        inside = call.path[len(entry.parent.path) + 1 :] if entry.parent else call.path
        is_direct = entry.parent is not None and entry.parent.path == call.path
        name = "" if is_direct else "/".join((*inside, call.node))
        node = line((entry.lines, "rule"), (name, "" if entry.starts_task else "faint"))
        node.truncate(max(width // 6, 9), overflow="ellipsis", pad=True)
        label = line(node, " ", call_title(call))
        if width < _ROOM_FOR_TOKENS:
            # One name has room, and one model's calls are best told apart by their nodes.
            is_named = call.kind == "model" and call.node != "model"
            label = line((entry.lines, "rule"), call_title(call, call.node * is_named))
        label.truncate(room, overflow="ellipsis", pad=True)
        return Row(line((number, "faint"), label, figures), call)

    def _figures(self, call: CallRow, width: int) -> Text:
        """A tool that runs models has the sum of theirs."""
        tokens, cost, role = (call.tokens_in, call.tokens_out), "", ""
        if call.kind == "model" and call.end and call.source == "live" and not call.error:
            cost = "$?" if call.cost is None else money_text(call.cost)
        elif (inner := total(self._descendants(call))).tokens_in:
            tokens, role = (inner.tokens_in, inner.tokens_out), "faint"
            cost = "$?" if inner.unpriced else money_text(inner.cost)
        counts = ""
        if tokens[0] is not None and tokens[1] is not None:
            both = f"{count_text(tokens[0])}→{count_text(tokens[1])}"
            counts = both if width >= _ROOM_FOR_BOTH_COUNTS else count_text(tokens[0] + tokens[1])
        room = 11 if width >= _ROOM_FOR_BOTH_COUNTS else 6
        shown = f"{counts:>{room}}" if width >= _ROOM_FOR_TOKENS else ""
        return line((shown, role or "muted"), (f"{cost:>9}", role), " ", self._time(call, width))

    def _time(self, call: CallRow, width: int) -> Text:
        room = 8 + (_BAR if width >= _ROOM_FOR_BAR else 0)
        if call.end is None:
            return line((" running".ljust(room), "warn"))
        if call.source != "live":
            return line(
                (f"{call.source:>7}".ljust(room), "good" if call.source == "replayed" else "edit")
            )
        bar = _bar((call.seconds or 0) / (self._slowest or 1)).ljust(_BAR)[: room - 8]
        return line((f"{wording.duration_text(call.seconds or 0):>7} ", "muted"), (bar, "name"))


def _bar(share: float) -> str:
    whole, half = divmod(round(2 * _BAR * share), 2)
    return "━" * whole + "╸" * half
