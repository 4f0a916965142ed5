"""What a report holds, whichever form it takes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from graphdbg.core.analysis import middleware
from graphdbg.core.analysis.agent_graph import AgentGraph
from graphdbg.core.analysis.branch_comparison import (
    BranchComparison,
    compare_branches,
    default_pair,
)
from graphdbg.core.analysis.calls import CallLedger, CostReport, total
from graphdbg.core.analysis.contrasts import readable
from graphdbg.core.analysis.messages import MessageParts, read_messages
from graphdbg.core.analysis.outcome import BranchOutcome, end_of_branch
from graphdbg.core.analysis.sub_agents import tool_visits
from graphdbg.core.diagram import Trail
from graphdbg.core.recording.reader import RecordedFinding
from graphdbg.core.recording.trails import trail_at
from graphdbg.core.topology import Topology
from graphdbg.core.wording import duration_text, node_text

REPORT_MARK = "A report by graphdbg"
LONGEST_TEXT = 20_000
MOST_MESSAGES = MOST_CALLS = 1000


@dataclass(frozen=True)
class Report:
    """A branch from its start to its end."""

    outcome: BranchOutcome

    @staticmethod
    def of(ledger: CallLedger, branch: int) -> Report:
        return Report(BranchOutcome(ledger, 0, end_of_branch(ledger.recording, branch)))

    @property
    def title(self) -> str:
        graph, program = self.outcome.at.graph.name, self.outcome.recording.about().get("program")
        is_named = graph not in ("", "LangGraph")
        return graph if is_named or not program else Path(program).name

    @property
    def facts(self) -> list[tuple[str, str]]:
        """Tokens, time and cost count a replayed call as it was when it was made."""
        outcome, totals = self.outcome, self.outcome.totals
        facts = [("Status", outcome.at.status), ("Steps", f"{outcome.at.step:,}")]
        if outcome.calls:
            facts += [
                ("Calls", f"{totals.live + totals.edited:,}"),
                ("Tokens", f"{totals.tokens_in:,} in, {totals.tokens_out:,} out"),
                ("Time in calls", duration_text(totals.seconds)),
                ("Cost", totals.cost_text),
            ]
        if (actual := total(outcome.calls)).replayed:
            facts.append(("Replayed", f"{actual.replayed:,} of the calls"))
        return facts

    @cached_property
    def drawing(self) -> tuple[Topology, Trail]:
        """The graph and the path taken, as the screen draws an agent."""
        recording, at = self.outcome.recording, self.outcome.at
        hidden = middleware.idle_hooks(at.graph, recording, at)
        agent = AgentGraph(at.graph, hidden, tool_visits(recording, at))
        return agent.topology, agent.trail(trail_at(recording, at.moment.run, at.cursor))

    @property
    def messages_left_out(self) -> int:
        return max(chat.messages.size - MOST_MESSAGES, 0) if (chat := self.outcome.chat) else 0

    @cached_property
    def messages(self) -> list[MessageParts]:
        """The latest."""
        chat = self.outcome.chat
        kept = chat.messages.members(self.messages_left_out) if chat else ()
        return [parts for _, each in kept for parts in read_messages(each, LONGEST_TEXT + 1)]

    def fields(self) -> Iterator[tuple[str, str]]:
        """The state at the end, apart from the conversation."""
        root, chat = self.outcome.at.frames[0], self.outcome.chat
        left_out = [*middleware.own_fields(root.topology), chat and chat.field]
        return ((str(k), readable(v)) for k, v in root.values.members() if k not in left_out)

    def costs(self) -> list[list[str]]:
        """A table by node and then by model, with its headings first. Empty without calls."""
        costs = CostReport.of(self.outcome.calls_as_made)
        nodes = [("/".join(map(node_text, path)), each) for path, each in costs.by_node.items()]
        rows = [
            [
                f"{kind} {name}",
                *(f"{count:,}" for count in (t.live + t.edited, t.tokens_in, t.tokens_out)),
                duration_text(t.seconds),
                t.cost_text if t.cost != 0 else "-",
            ]
            for kind, group in (("node", nodes), ("model", list(costs.by_model.items())))
            for name, t in group
        ]
        return [["", "Calls", "Tokens in", "Tokens out", "Time", "Cost"], *rows] if rows else []

    @property
    def findings(self) -> list[RecordedFinding]:
        return self.outcome.recording.findings(self.outcome.number)

    @cached_property
    def comparison(self) -> BranchComparison | None:
        """With the branch that this one was made from."""
        outcome = self.outcome
        if outcome.recording.branch(outcome.number).parent is None:
            return None
        pair = default_pair(outcome.recording.branches(), outcome.number)
        return compare_branches(outcome.ledger, *pair)


def cut(text: str, limit: int = LONGEST_TEXT) -> str:
    return text if len(text) <= limit else f"{text[:limit]} […]"
