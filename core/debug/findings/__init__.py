"""Findings: the mistakes that graphs hide, each explained by one small rule.

A rule reads the topology, a round's events and the text of the program's functions. It calls none
of them. `table` lists the rules; the other modules hold them by family.
"""

from __future__ import annotations

from collections.abc import Iterator

from graphdbg.core.debug.findings.scene import Clue, Past, Scene
from graphdbg.core.debug.findings.table import RULES, Occasion, Rule
from graphdbg.core.events import Finding, RunEnded
from graphdbg.core.recording.causes import Wiring
from graphdbg.core.topology import NodePath, Topology
from graphdbg.core.wording import code

__all__ = ["RULES", "Inspector", "Past", "Scene", "check"]


def check(
    topology: Topology, disabled: frozenset[str] = frozenset(), path: NodePath = ()
) -> list[Finding]:
    """The findings that need no run, those of subgraphs included."""
    wiring = Wiring(topology)
    found = [
        _finding(rule, clue, path)
        for rule in RULES.values()
        if rule.structural and rule.name not in disabled
        for clue in rule.structural(wiring)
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

    def review(self, scene: Scene) -> Iterator[Finding]:
        scene.past.follow(scene)
        for rule in self._rules(_occasion(scene)):
            try:
                clues = list(rule.review(scene))
            except Exception as error:
                # The run matters more than its findings, but the loss must not go unseen.
                self._disabled.add(rule.name)
                self._due.clear()
                message = f"This rule failed and is off for the rest of the session: {error!r}."
                clues = [Clue("failed", message, certain=False)]
            for clue in clues:
                yield _finding(rule, clue, scene.moment.path)

    def _rules(self, occasion: Occasion) -> list[Rule]:
        if occasion not in self._due:
            self._due[occasion] = [
                rule
                for rule in RULES.values()
                if occasion in rule.occasions and rule.name not in self._disabled
            ]
        return self._due[occasion]


def _occasion(scene: Scene) -> Occasion:
    if isinstance(event := scene.moment.event, RunEnded):
        return event.status
    assert scene.after
    return scene.after.source


def _finding(rule: Rule, clue: Clue, path: NodePath) -> Finding:
    inside = "/".join(path)
    return Finding(
        rule.name,
        rule.severity if clue.certain else "hint",
        f"In {code(inside)}: {clue.message}" if path else clue.message,
        f"{inside}/{clue.key}" if path and not clue.travels else clue.key,
        tuple([(*path, node) for node in clue.nodes]),
        *clue.spot,
        clue.stops,
    )
