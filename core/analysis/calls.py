"""The calls on a branch with their prices, and what they add up to."""

from __future__ import annotations

import threading
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any, NamedTuple

from graphdbg.core.analysis.prices import price_of
from graphdbg.core.analysis.result import Result
from graphdbg.core.errors import Refused
from graphdbg.core.events import CallEnded, CallKind, CallSource, CallStarted, Moment
from graphdbg.core.recording.calls import RecordedCall, calls_to, ended_at
from graphdbg.core.recording.reader import Cursor, Recording, end_of
from graphdbg.core.topology import NodePath
from graphdbg.core.values.tree import text_of
from graphdbg.core.wording import duration_text, node_text

_KEPT_BRANCHES = 8


def money_text(dollars: float | None) -> str:
    if dollars is None:
        return "price unknown"
    if 0 < dollars < 0.0001:
        return "<$0.0001"
    return f"${dollars:.4f}" if 0 < dollars < 1 else f"${dollars:,.2f}"


class CallRow(NamedTuple):
    """A call in a list. What is not known, or not known yet, is None."""

    number: int
    kind: CallKind
    name: str
    node: str
    step: int
    path: NodePath
    parent: int | None
    source: CallSource
    tokens_in: int | None
    tokens_out: int | None
    cost: float | None
    """What was paid, in US dollars. A model call that was not made costs 0."""
    saved: float | None
    """What a replayed one cost when it was made."""
    seconds: float | None
    error: str | None
    start: Moment[CallStarted]
    end: Moment[CallEnded] | None

    @property
    def call(self) -> RecordedCall:
        return RecordedCall(self.start, self.end)

    @property
    def title(self) -> str:
        if self.kind != "http":
            return self.name
        request = self.start.event.request
        return f"{request.get('method')} {self.name}{text_of(request.get('path'), 80)}"

    def facts(self) -> list[str]:
        """All that one line says of it after its title."""
        if self.end is None:
            return ["not ended"]
        event, facts = self.end.event, []
        if self.source != "live":
            facts.append(self.source + (f", {money_text(self.saved)} saved" if self.saved else ""))
        else:
            facts.append(duration_text(event.seconds))
        if self.tokens_in is not None:
            facts.append(f"{self.tokens_in:,} → {self.tokens_out:,} tokens")
        if self.kind == "model" and self.source == "live" and not self.error:
            facts.append(money_text(self.cost))
        facts += [f"{len(event.retries)} retried"] if event.retries else []
        facts += [f"repeats call {self.start.event.repeats}"] if self.start.event.repeats else []
        facts += [self.error.partition("\n")[0][:120]] if self.error else []
        return facts + ([f"live: {event.reason}"] if event.reason else [])

    def to_json(self) -> dict[str, Any]:
        fields = dict(zip(self._fields[:-2], self, strict=False))
        return fields | {
            "path": list(self.path),
            "reason": (self.end and self.end.event.reason) or None,
        }


def row_of(call: RecordedCall) -> CallRow:
    start, end = call
    began = start.event
    if began.kind == "model" and call.request is not began.request:
        began = began._replace(name=text_of(call.request.get("model")) or began.name)
    head = began.number, began.kind, began.name, began.node, start.step, start.path, began.parent
    if end is None:
        return CallRow(*head, "live", None, None, None, None, None, None, start, None)
    event, usage = end.event, end.event.usage
    price = usage and (
        price_of(event.model or began.name, began.provider, usage, start.time)
        or price_of(began.name, began.provider, usage, start.time)
    )
    was_paid = event.source == "live" or began.kind != "model"
    return CallRow(
        *head,
        event.source,
        usage.input if usage else None,
        usage.output if usage else None,
        price if was_paid else 0.0,
        None if was_paid else price,
        event.seconds,
        str(event.failure) if event.failure else None,
        start,
        end,
    )


class CallTotals(NamedTuple):
    """What some calls add up to. Tokens and time are those of live calls; HTTP is not counted."""

    live: int = 0
    replayed: int = 0
    edited: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    seconds: float = 0.0
    priced_cost: float = 0.0
    priced_saving: float = 0.0
    unpriced: int = 0
    """The live model calls whose price is not known."""
    unpriced_replays: int = 0

    @staticmethod
    def of(row: CallRow) -> CallTotals:
        if row.kind == "http" or row.end is None:
            return CallTotals()
        is_billed = row.kind == "model" and not row.error
        if row.source == "edited":
            return CallTotals(edited=1)
        if row.source == "replayed":
            unknown = is_billed and row.saved is None
            return CallTotals(replayed=1, priced_saving=row.saved or 0, unpriced_replays=unknown)
        # The time of a tool that runs a graph is that of the calls inside it.
        seconds = 0 if row.end.event.ran_graph else row.seconds or 0
        tokens = row.tokens_in or 0, row.tokens_out or 0
        unknown = is_billed and row.cost is None
        return CallTotals(1, 0, 0, *tokens, seconds, row.cost or 0, 0, int(unknown))

    def plus(self, other: CallTotals) -> CallTotals:
        return CallTotals(*map(add, self, other))

    @property
    def cost(self) -> float | None:
        """Of the calls with a known price. None if there are only others."""
        return None if self.unpriced and not self.priced_cost else self.priced_cost

    @property
    def saved(self) -> float | None:
        return None if self.unpriced_replays and not self.priced_saving else self.priced_saving

    @property
    def cost_text(self) -> str:
        rest = f" + {self.unpriced} unpriced" if self.cost and self.unpriced else ""
        return money_text(self.cost) + rest

    def text(self) -> str:
        facts = [f"{self.tokens_in + self.tokens_out:,} tokens"] if self.tokens_in else []
        facts += [self.cost_text] if self.cost != 0 else []
        parts = [f"{self.live:,} live" + (f" ({', '.join(facts)})" if facts else "")]
        saving = f" ({money_text(self.saved)} saved)" if self.saved else ""
        parts += [f"{self.replayed:,} replayed{saving}"] if self.replayed else []
        return ", ".join(parts + ([f"{self.edited:,} edited"] if self.edited else []))

    def to_json(self) -> dict[str, Any]:
        names = "live replayed edited tokens_in tokens_out cost saved unpriced seconds"
        return {name: getattr(self, name) for name in names.split()}


def total(rows: Iterable[CallRow]) -> CallTotals:
    return CallTotals(*map(sum, zip(*map(CallTotals.of, rows), strict=True)))


class _BranchCalls:
    """What has been read of one branch's calls."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.seen = 0
        self.starts: list[int] = []
        self.rows: list[CallRow] = []
        self.ends: list[int] = []
        self.totals = [CallTotals()]
        """Before any end, and then after each."""

    def until(self, fork: int) -> _BranchCalls:
        """What a branch that leaves this one there begins with."""
        copy, ended = _BranchCalls(self._recording), bisect_right(self.ends, fork)
        copy.seen, copy.rows = fork, self.rows_at(fork)
        copy.starts = self.starts[: len(copy.rows)]
        copy.ends, copy.totals = self.ends[:ended], self.totals[: ended + 1]
        return copy

    def rows_at(self, now: int) -> list[CallRow]:
        return [
            row if not row.end or row.end.id <= now else row_of(RecordedCall(row.start))
            for row in self.rows[: bisect_right(self.starts, now)]
        ]

    def add(self, moment: Moment[Any]) -> None:
        self.seen = moment.id
        if type(moment.event) is CallStarted:
            self.starts.append(moment.id)
            self.rows.append(row_of(RecordedCall(moment)))
        elif (at := bisect_right(self.starts, moment.event.start) - 1) >= 0:
            row = row_of(RecordedCall(self.rows[at].start, moment))
            if row.kind == "tool" and row.source == "replayed":
                row = row._replace(saved=_cost_inside(self._recording, moment.event.origin))
            self.rows[at] = row
            self.ends.append(moment.id)
            self.totals.append(self.totals[-1].plus(CallTotals.of(row)))


def _cost_inside(recording: Recording, end: int) -> float | None:
    """Of the model calls that a tool made, which its replay does not."""
    start, ended = ended_at(recording, end)
    if ended is None or end == start.id + 1:
        return None
    numbers, cost = {start.event.number}, 0.0
    for call in calls_to(recording, Cursor(end, ended.branch), after=start.id):
        if call.start.event.parent in numbers:
            numbers.add(call.number)
            cost += (row := row_of(call)).cost or row.saved or 0
    return cost or None


class CallLedger:
    """A recording's calls. Each is read and priced once, so that any cursor is answered at once."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._branches: dict[int, _BranchCalls] = {}
        self._lock = threading.Lock()

    def rows(self, cursor: Cursor, after: int = 0) -> list[CallRow]:
        """Those started by the cursor, less those that had ended by the moment `after`."""
        rows = self._read(cursor).rows_at(cursor.moment)
        return [row for row in rows if not row.end or row.end.id > after] if after else rows

    def totals(self, cursor: Cursor) -> CallTotals:
        known = self._read(cursor)
        return known.totals[bisect_right(known.ends, cursor.moment)]

    def row(self, number: int, branch: int) -> CallRow:
        """As that branch has it, even past the cursor; or else as the one that made it has it."""
        last = 0
        for each in branch, *(other.id for other in self.recording.branches()):
            rows = self._read(end_of(each)).rows
            at = bisect_right(rows, number, key=lambda row: row.number) - 1
            if at >= 0 and rows[at].number == number:
                return rows[at]
            last = max(last, rows[-1].number if rows else 0)
        known = f"The last is {last}." if last else "None has been made."
        raise Refused(f"There is no call {number}. {known}")

    def row_ended_at(self, moment: int) -> CallRow:
        return row_of(ended_at(self.recording, moment))

    def _read(self, cursor: Cursor) -> _BranchCalls:
        with self._lock:
            known = self._branches.pop(cursor.branch, None) or self._inherited(cursor.branch)
            self._branches[cursor.branch] = known
            if len(self._branches) > _KEPT_BRANCHES:
                del self._branches[next(iter(self._branches))]
            for moment in self.recording.walk(CallStarted, CallEnded, at=cursor, after=known.seen):
                known.add(moment)
            return known

    def _inherited(self, branch: int) -> _BranchCalls:
        """As much as has been read of the nearest branch that leads to this one."""
        for id, last in reversed(self.recording.lineage(branch)):
            if known := self._branches.get(id):
                return known.until(min(last, known.seen))
        return _BranchCalls(self.recording)


@dataclass(frozen=True)
class CallList(Result):
    """The calls on a branch up to the cursor, in the order that they started."""

    rows: Sequence[CallRow]
    totals: CallTotals

    def describe(self) -> str:
        lineages: dict[int | None, tuple[int, ...]] = {}
        for row in self.rows:
            lineages[row.number] = (*lineages.get(row.parent, ()), row.number)
        table = []
        for row in sorted(self.rows, key=lambda row: lineages[row.number]):
            depth = len(lineages[row.number]) - 1
            place = "/".join((*row.path, node_text(row.node)))
            title = f"{'  ' * depth}{row.kind} {row.title}"
            table.append(
                [str(row.number), f"step {row.step}", place, title, "  ".join(row.facts())]
            )
        return "\n".join([*_aligned(table), self.totals.text()]) if table else "No calls so far."

    def to_json(self) -> list[dict[str, Any]]:
        return [row.to_json() for row in self.rows]


@dataclass(frozen=True)
class CostReport(Result):
    """Tokens, money and time on a branch up to the cursor."""

    totals: CallTotals
    by_node: Mapping[NodePath, CallTotals]
    by_model: Mapping[str, CallTotals]

    @staticmethod
    def of(rows: Sequence[CallRow]) -> CostReport:
        nodes, models = defaultdict(list), defaultdict(list)
        for row in rows:
            if row.kind != "http":
                nodes[*row.path, row.node].append(row)
            if row.kind == "model":
                models[row.name].append(row)
        return CostReport(
            total(rows),
            {path: total(group) for path, group in nodes.items()},
            {name: total(group) for name, group in models.items()},
        )

    def describe(self) -> str:
        if not self.by_node:
            return "No calls so far."
        nodes = {"/".join(map(node_text, path)): each for path, each in self.by_node.items()}
        heads = ["live", "replayed", "tokens in", "tokens out", "time", "spent", "saved"]
        table: list[list[str]] = []
        for title, group in ("node", nodes), ("model", self.by_model):
            table += [[title, *heads]] if group else []
            table += [[f"  {name}", *_cells(each)] for name, each in group.items()]
        return "\n".join(_aligned([*table, ["total", *_cells(self.totals)]]))

    def to_json(self) -> dict[str, Any]:
        return self.totals.to_json() | {
            "nodes": {"/".join(path): each.to_json() for path, each in self.by_node.items()},
            "models": {name: each.to_json() for name, each in self.by_model.items()},
        }


def _cells(totals: CallTotals) -> list[str]:
    counts = totals.live, totals.replayed, totals.tokens_in, totals.tokens_out
    spent = "-" if totals.cost == 0 else totals.cost_text
    saved = "-" if totals.saved == 0 else money_text(totals.saved)
    return [*(f"{count:,}" for count in counts), duration_text(totals.seconds), spent, saved]


def _aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
