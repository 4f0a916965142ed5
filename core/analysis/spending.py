"""What a branch has spent and saved by a cursor, and which of its tools ran."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from graphdbg.core import wording
from graphdbg.core.analysis.calls import CallLedger, CallTotals, total
from graphdbg.core.recording.reader import Cursor


class Spending(NamedTuple):
    """The calls that ended on a branch itself, since it was forked."""

    totals: CallTotals
    is_fork: bool = False
    replayed: tuple[str, ...] = ()
    """A tool's name for each of its calls that was answered from the recording."""
    repeated: tuple[str, ...] = ()
    """Likewise for each that ran again with the same arguments."""
    missing: tuple[str, ...] = ()
    """The tools that did not run again before one that did."""

    def lines(self) -> list[str]:
        if not any(self.totals):
            return []
        lines = [f"Calls {'on this branch' if self.is_fork else 'so far'}: {self.totals.text()}."]
        if self.replayed:
            lines.append(f"Replayed, and not run: {_counted(self.replayed)}.")
        if self.repeated:
            lines.append(f"Run again with the same arguments: {_counted(self.repeated)}.")
        if self.missing:
            lines.append(
                f"A tool ran live, and the effects of {wording.listing(self.missing)} may be"
                " missing or overwritten. `live NAME` makes a tool run again."
            )
        return lines


def spending_at(ledger: CallLedger, cursor: Cursor) -> Spending:
    fork = ledger.recording.branch(cursor.branch).fork
    rows = ledger.rows(cursor, after=fork)
    tools = [(row, row.end.event) for row in rows if row.kind == "tool" and row.end]
    return Spending(
        total(rows) if fork else ledger.totals(cursor),
        bool(fork),
        tuple(row.name for row, end in tools if end.source == "replayed"),
        tuple(row.name for row, end in tools if end.repeated or row.start.event.repeats),
        tuple({name: None for _, end in tools for name in end.missing}),
    )


def _counted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" + f" ×{n}" * (n > 1) for name, n in Counter(names).items())
