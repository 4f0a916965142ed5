"""What a stretch of a branch came to: its path, its calls and its answer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from graphdbg.core.analysis.branch_changes import branch_name
from graphdbg.core.analysis.calls import CallLedger, CallRow, CallTotals, total
from graphdbg.core.analysis.contrasts import readable
from graphdbg.core.analysis.conversation import Chat, chat_of
from graphdbg.core.analysis.messages import ToolUse
from graphdbg.core.analysis.middleware import is_idle_step
from graphdbg.core.analysis.sub_agents import sub_agent
from graphdbg.core.errors import Refused
from graphdbg.core.events import Committed
from graphdbg.core.recording.position import Position, locate
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.topology import NodePath


@dataclass(frozen=True)
class BranchOutcome:
    """The stretch that follows the moment `after`, up to a position."""

    ledger: CallLedger
    after: int
    at: Position

    @property
    def recording(self) -> Recording:
        return self.ledger.recording

    @property
    def number(self) -> int:
        return self.at.cursor.branch

    @cached_property
    def name(self) -> str:
        return branch_name(self.recording, self.recording.branch(self.number))

    @property
    def status(self) -> str:
        return f"failed: {self.at.failure}" if self.at.failure else self.at.status

    @property
    def chat(self) -> Chat | None:
        return chat_of(self.at.frames[0])

    @property
    def answer(self) -> str:
        """The last message of a chat."""
        return readable(self.chat.messages.get(-1)) if self.chat and self.chat.messages.size else ""

    @cached_property
    def paths(self) -> dict[NodePath, list[Committed]]:
        """The steps of the root graph and of each subgraph, less middleware that did nothing.

        A sub-agent goes by its tool's name, and calls that ran side by side follow one another.
        """
        recording, frames = self.recording, defaultdict(list)
        for moment in recording.walk(Committed, at=self.at.cursor, after=self.after):
            if moment.event.ran and not is_idle_step(moment.event):
                frames[moment.frame].append(moment.event)

        def order(frame: int) -> tuple[int, int, str]:
            task = recording.frame(frame).task or ""
            return recording.moment(frame).round, len(task), task

        steps: dict[NodePath, list[Committed]] = defaultdict(list, {(): []})
        for frame in sorted(frames, key=order):
            path, called = recording.frame(frame).path, sub_agent(recording, frame)
            steps[(*path[:-1], called.use.name) if called else path] += frames[frame]
        return dict(steps)

    @cached_property
    def calls(self) -> Sequence[CallRow]:
        """Each one followed by those inside it, so that parallel work does not interleave."""
        places: dict[int | None, tuple[Any, ...]] = {}
        rows = self.ledger.rows(self.at.cursor, self.after)
        for row in rows:
            task = row.start.event.task
            own = row.start.round, row.node, len(task), task, row.number
            places[row.number] = (*places.get(row.parent, ()), own)
        return sorted(rows, key=lambda row: places[row.number])

    @property
    def tool_calls(self) -> list[str]:
        return [spelled(row) for row in self.calls if row.kind in ("tool", "retriever")]

    @cached_property
    def calls_as_made(self) -> list[CallRow]:
        """As if nothing had been replayed, which is what they take outside the debugger."""
        return list(map(self._as_made, self.calls))

    @cached_property
    def totals(self) -> CallTotals:
        return total(self.calls_as_made)

    def _as_made(self, row: CallRow) -> CallRow:
        origin = row.end.event.origin if row.end and row.source == "replayed" else None
        if origin is None:
            return row
        return self.ledger.row_ended_at(origin)._replace(path=row.path, node=row.node)

    def to_json(self) -> dict[str, Any]:
        totals = self.totals
        return {
            "branch": self.number,
            "name": self.name,
            "status": self.at.status,
            "error": str(self.at.failure) if self.at.failure else None,
            "answer": self.answer or None,
            "path": [" + ".join(step.ran) for step in self.paths[()]],
            "tool_calls": self.tool_calls,
            "tokens_in": totals.tokens_in,
            "tokens_out": totals.tokens_out,
            "seconds": totals.seconds,
            "cost": totals.cost,
        }


def end_of_branch(recording: Recording, branch: int) -> Position:
    if (tip := recording.tip(branch)) is None:
        raise Refused("Nothing has been recorded yet.")
    return locate(recording, Cursor(tip.id, branch))


def spelled(call: CallRow) -> str:
    """A call of a tool, as Python would write it."""
    return f"{call.name}({ToolUse('', call.name, call.call.request).arguments()})"
