"""Findings: the mistakes that graphs hide, each explained by one small rule.

A rule reads the topology, a round's events and the text of the program's functions. It calls none
of them. `table` lists the rules; the other modules hold them by family.
"""

from __future__ import annotations

from collections.abc import Iterator

from graphdbg.core.analysis.findings.context import Past, RuleContext, RuleMatch
from graphdbg.core.analysis.findings.table import RULES, Occasion, Rule
from graphdbg.core.events import Finding, RunEnded
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.topology import NodePath, Topology
from graphdbg.core.wording import code

__all__ = ["RULES", "Inspector", "Past", "RuleContext", "check"]


def check(
    topology: Topology, disabled: frozenset[str] = frozenset(), path: NodePath = ()
) -> list[Finding]:
    """The findings that need no run, those of subgraphs included."""
    topology_index = TopologyIndex(topology)
    found = [
        _finding(rule, match, path)
        for rule in RULES.values()
        if rule.structural and rule.name not in disabled
        for match in rule.structural(topology_index)
    ]
    for node in topology.nodes:
        if node.subgraph:
            found += check(node.subgraph, disabled, (*path, node.name))
    return found


class Inspector:
    """Applies the rules to a run as it goes."""

    def __init__(self, disabled: frozenset[str]) -> None:
        self._disabled = set(disabled)
        self._due: dict[Occasion, list[Rule]] = {}

    def review(self, context: RuleContext) -> Iterator[Finding]:
        context.past.follow(context)
        for rule in self._rules(_occasion(context)):
            try:
                matches = list(rule.review(context))
            except Exception as error:
                # The run matters more than its findings, but the loss must not go unseen.
                self._disabled.add(rule.name)
                self._due.clear()
                message = f"This rule failed and is off for the rest of the session: {error!r}."
                matches = [RuleMatch("failed", message, certain=False)]
            for match in matches:
                yield _finding(rule, match, context.moment.path)

    def _rules(self, occasion: Occasion) -> list[Rule]:
        if occasion not in self._due:
            self._due[occasion] = [
                rule
                for rule in RULES.values()
                if occasion in rule.occasions and rule.name not in self._disabled
            ]
        return self._due[occasion]


def _occasion(context: RuleContext) -> Occasion:
    if isinstance(event := context.moment.event, RunEnded):
        return event.status
    assert context.after
    return context.after.source


def _finding(rule: Rule, match: RuleMatch, path: NodePath) -> Finding:
    inside = "/".join(path)
    return Finding(
        rule.name,
        rule.severity if match.certain else "hint",
        f"In {code(inside)}: {match.message}" if path else match.message,
        f"{inside}/{match.key}" if path and not match.travels else match.key,
        tuple([(*path, node) for node in match.nodes]),
        *match.spot,
        match.stops,
    )
