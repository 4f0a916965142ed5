"""Work out why each task is in a plan, from the topology and the round before it."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from graphdbg.core.events import Cause, Choice, Routed, Task
from graphdbg.core.recording.progress import Progress
from graphdbg.core.topology import END, Join, Topology
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import Box

_LONGEST_LABEL = 60


class TopologyIndex:
    """A topology, indexed for the questions asked at every step."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.nodes = {node.name: node for node in topology.nodes}
        self.fields = {field.name: field for field in topology.fields}
        self.fixed: dict[str, list[str]] = defaultdict(list)
        self.joins: dict[str, list[Join]] = defaultdict(list)
        for edge in topology.edges:
            if edge.kind == "fixed":
                self.fixed[edge.source].append(edge.target)
        for join in topology.joins:
            self.joins[join.target].append(join)


def route_causes(route: Routed) -> Iterator[tuple[Choice, Cause]]:
    choices = route.choices or ()
    several = type(route.result) is Box and route.result.kind in ("list", "tuple")
    labels = route.result.flat() if several else [route.result]
    for choice, label in zip(choices, labels, strict=False):
        if choice.sent:
            yield choice, Cause("send", route.node, route.router)
        else:
            text = _quoted(label) if type(label) is str else brief(label, _LONGEST_LABEL)
            yield choice, Cause("route", route.node, route.router, text)


@functools.lru_cache(maxsize=1024)
def _quoted(label: str) -> str:
    return brief(label, _LONGEST_LABEL)


def spawn_causes(topology: Topology) -> tuple[Cause, ...]:
    """A `@task` is drawn as sent by its `@entrypoint`."""
    return (
        (Cause("send", topology.nodes[0].name),) if topology.functional and topology.nodes else ()
    )


class PlanCauses:
    """The causes that a round gave to named nodes, to Sends in order, and to END."""

    def __init__(self) -> None:
        self.named: dict[str, dict[Cause, None]] = defaultdict(dict)
        self.sends: list[tuple[Choice, Cause]] = []

    def add(self, choice: Choice, cause: Cause) -> None:
        if choice.sent:
            self.sends.append((choice, cause))
        else:
            self.named[choice.node][cause] = None

    def add_task(
        self,
        topology_index: TopologyIndex,
        node: str,
        goto: Sequence[Choice],
        routes: Iterable[Routed],
    ) -> None:
        for choice in goto:
            self.add(choice, Cause("send" if choice.sent else "command", node))
        for target in topology_index.fixed.get(node, ()):
            self.named[target][Cause("fixed", node)] = None
        for route in routes:
            for choice, cause in route_causes(route):
                self.add(choice, cause)

    def add_round(
        self, topology_index: TopologyIndex, plan: Sequence[Task], progress: Progress
    ) -> None:
        for task in plan:
            if done := progress.finished.get(task.key):
                self.add_task(
                    topology_index, task.node, done.goto, progress.routes.get(task.key, ())
                )

    def add_waiting(self, deferred: Sequence[Task]) -> None:
        for task in deferred:
            self.named[task.node].update(dict.fromkeys(task.causes))

    def add_joins(
        self,
        topology_index: TopologyIndex,
        node: str,
        arrived: Mapping[str, Sequence[str]],
        ran: Iterable[str],
    ) -> None:
        for join in topology_index.joins.get(node, ()):
            if {*arrived.get(join.key, ()), *ran}.issuperset(join.sources):
                self.named[node].update((Cause("join", source), None) for source in join.sources)

    def of(self, node: str) -> tuple[Cause, ...]:
        return tuple(self.named.get(node, ()))

    @property
    def exits(self) -> tuple[Cause, ...]:
        return self.of(END)

    def tasks(self, plan: Iterable[Choice]) -> tuple[Task, ...]:
        """Give each entry of a plan its key and its causes."""
        senders: dict[str, list[Cause]] = {}
        for choice, cause in self.sends:
            senders.setdefault(choice.node, []).append(cause)
        tasks = []
        counts: dict[str, int] = {}
        for node, sent, arg, timeout in plan:
            if sent:
                n = counts[node] = counts.get(node, -1) + 1
                causes = tuple(senders.get(node, ())[n : n + 1])
                tasks.append(Task(f"{node}[{n}]", node, causes, True, arg, timeout))
            else:
                tasks.append(Task(node, node, self.of(node)))
        return tuple(tasks)
