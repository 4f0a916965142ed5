"""Findings: common mistakes in a graph, each detected and explained by one small rule.

A rule reads the graph's topology, the events of one step or call, and the source of the program's
functions. It calls none of them. `rules` lists the rules and `triggers` says when they are due.
`context` and `call_memory` have what they are given, and `function_source` reads the functions,
with the help of `syntax`. `from_file` applies the rules after the fact. Each of the other modules
holds a family of rules.
"""

from __future__ import annotations

from collections.abc import Iterator

from graphdbg.core.analysis.findings.call_memory import CallMemory
from graphdbg.core.analysis.findings.context import RecentCheckpoints, RuleContext, RuleMatch
from graphdbg.core.analysis.findings.rules import RULES, Rule
from graphdbg.core.analysis.findings.triggers import Trigger, triggers_of
from graphdbg.core.events import CallEnded, Finding, RunEnded
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.recording.failures import failure_mark
from graphdbg.core.topology import NodePath, Topology
from graphdbg.core.wording import code

__all__ = ["RULES", "Inspector", "RecentCheckpoints", "RuleContext", "check"]


def check(
    topology: Topology, disabled: frozenset[str] = frozenset(), path: NodePath = ()
) -> list[Finding]:
    """The findings that need no run, those of subgraphs included."""
    topology_index = TopologyIndex(topology)
    found = [
        _finding(rule, match, path)
        for rule in RULES.values()
        if rule.check_structure and rule.name not in disabled
        for match in rule.check_structure(topology_index)
    ]
    for node in topology.nodes:
        if node.subgraph:
            found += check(node.subgraph, disabled, (*path, node.name))
    return found


class Inspector:
    """Applies the rules after each step and call of a run, and turns off any that raises."""

    def __init__(self, disabled: frozenset[str]) -> None:
        self.call_memory = CallMemory()
        self._disabled = set(disabled)
        self._due: dict[frozenset[Trigger], list[Rule]] = {}

    def review(self, context: RuleContext) -> Iterator[Finding]:
        if type(context.moment.event) is CallEnded:
            self.call_memory.add(context.recording, context.moment, context.progress)
        else:
            context.recent.follow(context)
        for rule in self._rules(triggers_of(context)):
            try:
                matches = list(rule.check_run(context))
            except Exception as error:
                # The run matters more than its findings, but the loss must not go unseen.
                self._disabled.add(rule.name)
                self._due.clear()
                message = f"This rule failed and is off for the rest of the session: {error!r}."
                matches = [RuleMatch("failed", message, certain=False)]
            for match in matches:
                yield _in_run(_finding(rule, match, context.moment.path), context)

    def _rules(self, triggers: frozenset[Trigger]) -> list[Rule]:
        if (due := self._due.get(triggers)) is None:
            due = self._due[triggers] = [
                rule
                for rule in RULES.values()
                if not triggers.isdisjoint(rule.triggers) and rule.name not in self._disabled
            ]
        return due


def _in_run(finding: Finding, context: RuleContext) -> Finding:
    """Keep it apart from other graphs' findings, and tie an error to its call's failure."""
    graph = context.graph_mark(context.moment.run)
    event, explains = context.moment.event, finding.explains
    if isinstance(event, RunEnded) and event.failure and finding.severity == "error":
        explains += (failure_mark(event.failure),)
    return finding._replace(key=f"{graph} {finding.key}", explains=explains)


def _finding(rule: Rule, match: RuleMatch, path: NodePath) -> Finding:
    inside = "/".join(path)
    return Finding(
        rule.name,
        rule.severity if match.certain else "hint",
        f"In {code(inside)}: {match.message}" if path else match.message,
        f"{inside}/{match.key}" if path and not match.same_in_parent else match.key,
        tuple([(*path, node) for node in match.nodes]),
        *match.where,
        match.stops,
        match.moment,
        match.explains,
    )
