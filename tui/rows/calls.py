"""The rows of the Calls pane: each call under its node, and a sub-agent's under its tool."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

from rich.text import Text

from graphdbg.core import wording
from graphdbg.core.analysis.calls import CallRow, CallTotals, money_text, total
from graphdbg.renderers.values import line
from graphdbg.tui.rows.base import Row, Rows

SIGNS = {"model": "◆", "tool": "⚙", "retriever": "▤", "http": "⇄"}
_ROLES = {"model": "edit", "tool": "type", "retriever": "name", "http": "muted"}
_ROOM_FOR_BAR, _ROOM_FOR_BOTH_COUNTS, _ROOM_FOR_TOKENS = 54, 62, 44
_BAR = 6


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
        rows = Rows()
        rows.add_lazily(len(self._order), lambda index: self._row(index, width))
        return rows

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

    def _row(self, index: int, width: int) -> Row:
        call = self._order[index]
        number = f"{call.number:>{len(str(self.calls[-1].number))}} "
        figures = self._figures(call, width)
        # A long name may take the place of figures that its call does not have.
        figures = figures[max(len(figures) - len(figures.plain.lstrip()) - 1, 0) :]
        lines = line((self._lines(call), "rule"))
        if width < _ROOM_FOR_TOKENS:
            # One name has room, and one model's calls are best told apart by their nodes.
            is_named = call.kind == "model" and call.node != "model"
            label = line(lines, call_title(call, call.node * is_named))
        else:
            node = line(lines, self._node_name(index))
            node.truncate(max(width // 5, 9), overflow="ellipsis", pad=True)
            label = line(node, " ", call_title(call))
        label.truncate(width - figures.cell_len - len(number), overflow="ellipsis", pad=True)
        return Row(line((number, "faint"), label, figures), call)

    def _node_name(self, index: int) -> tuple[str, str]:
        """As seen from its parent, and faint where it is that of the row above."""
        call, above = self._order[index], self._order[index - 1]
        parent = self._parent(call)
        if parent and parent.path == call.path:
            return "", ""
        inside = call.path[len(parent.path) + 1 :] if parent else call.path
        is_same = index and (above.start.round, above.node) == (call.start.round, call.node)
        # In a sub-agent, the call's sign says as much as these names do.
        own = () if inside and call.node in ("model", "agent", "tools") else (call.node,)
        return "/".join((*inside, *own)), "faint" if is_same else ""

    def _figures(self, call: CallRow, width: int) -> Text:
        """A tool that runs models has the sum of theirs."""
        tokens, cost, role = (call.tokens_in, call.tokens_out), "", ""
        if call.kind == "model" and call.end and call.source == "live" and not call.error:
            cost = "$?" if call.cost is None else money_text(call.cost)
        elif (inner := total(self._descendants(call.number))).tokens_in:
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
            return line((("running" if self._is_running else " paused").ljust(room), "warn"))
        if call.source != "live":
            return line(
                (f"{call.source:>7}".ljust(room), "good" if call.source == "replayed" else "edit")
            )
        bar = _bar((call.seconds or 0) / (self._slowest or 1)).ljust(_BAR)[: room - 8]
        return line((f"{wording.duration_text(call.seconds or 0):>7} ", "muted"), (bar, "name"))


def _bar(share: float) -> str:
    whole, half = divmod(round(2 * _BAR * share), 2)
    return "━" * whole + "╸" * half
