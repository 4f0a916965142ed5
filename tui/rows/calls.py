"""The rows of the Calls pane: each call under its node, and a sub-agent's under its tool."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from rich.cells import cell_len
from rich.text import Text

from graphdbg.core import wording
from graphdbg.core.analysis.calls import CallRow, money_text, total
from graphdbg.renderers.values import line
from graphdbg.tui.rows.base import Row, Rows

SIGNS = {"model": "◆", "tool": "⚙", "retriever": "▤", "http": "⇄"}
_ROLES = {"model": "edit", "tool": "type", "retriever": "name", "http": "muted"}
_TOKENS = {"": 0, "sum": 6, "both": 12}
_COST, _TIME, _BAR = 9, 8, 7
_LONGEST_NAME, _SHORTEST_NODE = 28, 7
_MEASURED = 100
"""The columns are made to suit this many of the latest calls."""
_PLAIN_NODES = ("model", "agent", "tools")
"""In an agent, a call's sign says as much as these names do."""


def count_text(count: int) -> str:
    """In five characters at most."""
    if count < 10_000:
        return f"{count:,}"
    if count < 999_500:
        return f"{count / 1e3:.0f}k"
    return f"{count / 1e6:.{1 if count < 99_950_000 else 0}f}M"


def call_title(call: CallRow) -> Text:
    sign, role = ("✗", "bad") if call.error else (SIGNS[call.kind], _ROLES[call.kind])
    return line((f"{sign} {call.title}", role))


def has_result(call: CallRow) -> bool:
    return call.kind in ("tool", "retriever") and call.end is not None


class _Columns(NamedTuple):
    """What a row has room for, besides a call's number, name and cost."""

    node: int
    tokens: Literal["", "sum", "both"] = ""
    has_time: bool = False
    has_bar: bool = False


class CallTree:
    """The order of the calls is worked out at once, and each row when it comes into sight."""

    def __init__(self, calls: Sequence[CallRow], is_running: bool = False) -> None:
        self.calls, self._is_running = calls, is_running
        self._children: dict[int | None, list[CallRow]] = defaultdict(list)
        for call in calls:
            self._children[call.parent].append(call)
        self._order = self._descendants(None)
        self._slowest = max([call.seconds or 0 for call in calls], default=0)

    def index_of(self, number: int) -> int | None:
        places = range(len(self._order))[::-1]
        return next((n for n in places if self._order[n].number == number), None)

    def rows(self, width: int) -> Rows:
        rows, columns = Rows(), self._columns(width)
        rows.add_lazily(len(self._order), lambda index: self._row(index, width, columns))
        return rows

    def _columns(self, width: int) -> _Columns:
        """Names come first: figures are left out, the least telling first, until the names fit."""
        latest = self._order[-_MEASURED:]
        nodes = {self._node_name(call) for call in latest}
        node = 0 if nodes <= {"", *_PLAIN_NODES} else min(max(map(cell_len, nodes)), width // 3)
        # A long name may take the place of the figures that its call does not have.
        names = [
            (len(self._lines(call)) + min(cell_len(call.title), _LONGEST_NAME) + 2, call)
            for call in latest
        ]
        priced = [size for size, c in names if c.kind == "model" or c.number in self._children]
        room = width - len(str(self.calls[-1].number)) - 1 - (node and node + 1)
        for columns in (
            _Columns(node, "both", True, True),
            _Columns(node, "both", True),
            _Columns(node, "sum", True),
            _Columns(node, "", True),
        ):
            last = _TIME + _BAR * columns.has_bar
            figures = _TOKENS[columns.tokens] + _COST + last
            if max(max(priced, default=0) + figures, max(n for n, _ in names) + last) <= room:
                return columns
        over = max(priced, default=0) + _COST - room
        return _Columns(max(node - max(over, 0), min(node, _SHORTEST_NODE)))

    def _descendants(self, number: int | None) -> list[CallRow]:
        found, children = [], self._children
        for child in children.get(number, ()):
            found.append(child)
            if child.number in children:
                found += self._descendants(child.number)
        return found

    def _parent(self, call: CallRow) -> CallRow | None:
        if call.parent is None:
            return None
        return self.calls[bisect_left(self.calls, call.parent, key=lambda each: each.number)]

    def _lines(self, call: CallRow, signs: tuple[str, str] = ("├ ", "└ ")) -> str:
        """Those of the tree, to a call's left."""
        if (parent := self._parent(call)) is None:
            return ""
        return self._lines(parent, ("│ ", "  ")) + signs[call is self._children[call.parent][-1]]

    def _row(self, index: int, width: int, columns: _Columns) -> Row:
        call, above = self._order[index], self._order[index - 1]
        label = line((f"{call.number:>{len(str(self.calls[-1].number))}} ", "faint"))
        if columns.node:
            is_same = index and (above.start.round, above.node) == (call.start.round, call.node)
            node = line((self._node_name(call), "faint" if is_same else ""))
            node.truncate(columns.node, overflow="ellipsis", pad=True)
            label = line(label, node, " ")
        label = line(label, (self._lines(call), "rule"), call_title(call))
        figures = self._figures(call, columns)
        figures = figures[max(len(figures) - len(figures.plain.lstrip()) - 1, 0) :]
        label.truncate(width - figures.cell_len, overflow="ellipsis", pad=True)
        return Row(line(label, figures), call)

    def _node_name(self, call: CallRow) -> str:
        """As seen from its parent."""
        parent = self._parent(call)
        if parent and parent.path == call.path:
            return ""
        inside = call.path[len(parent.path) + 1 :] if parent else call.path
        is_plain = (inside or parent) and call.node in _PLAIN_NODES
        return "/".join(inside if is_plain else (*inside, call.node))

    def _figures(self, call: CallRow, columns: _Columns) -> Text:
        """A tool that runs models has the sum of theirs."""
        given, made, cost, role = call.tokens_in, call.tokens_out, "", ""
        if call.end is None:
            cost, role = "running" if self._is_running else "paused", "warn"
        elif call.source != "live":
            cost, role = call.source, "good" if call.source == "replayed" else "edit"
        elif call.kind == "model" and not call.error:
            cost = "$?" if call.cost is None else money_text(call.cost)
        elif (inner := total(self._descendants(call.number))).tokens_in:
            given, made, role = inner.tokens_in, inner.tokens_out, "faint"
            cost = "$?" if inner.unpriced else money_text(inner.cost)
        counts = ""
        if columns.tokens and given is not None and made is not None:
            both = f"{count_text(given)}→{count_text(made)}"
            counts = both if columns.tokens == "both" else count_text(given + made)
        seconds = call.seconds if call.source == "live" else None
        time = "" if seconds is None else wording.duration_text(seconds)
        bar = "" if seconds is None else _bar(seconds / (self._slowest or 1))
        return line(
            (counts.rjust(_TOKENS[columns.tokens]), "muted"),
            (cost.rjust(_COST), role),
            (time.rjust(_TIME) * columns.has_time, "muted"),
            (f" {bar}".ljust(_BAR) * columns.has_bar, "name"),
        )


def _bar(share: float) -> str:
    whole, half = divmod(round(2 * (_BAR - 1) * share), 2)
    return "━" * whole + "╸" * half
