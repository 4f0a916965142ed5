"""Rules for parallel branches that meet: a node that runs twice, and a join that never fires."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from graphdbg.core import graph_checks
from graphdbg.core.analysis.findings.context import RECENT_STEPS, RuleContext, RuleMatch
from graphdbg.core.analysis.findings.structure import unreachable_nodes
from graphdbg.core.events import Checkpoint, Task
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.topology import START
from graphdbg.core.wording import code, listing


def runs_twice(context: RuleContext) -> Iterator[RuleMatch]:
    candidates = _nodes_with_several_sources(context.topology_index)
    if not (candidates and context.before):
        return
    for task in context.before.tasks:
        if task.node in candidates and not task.sent:
            earlier = _unrelated_run(task, list(context.recent.checkpoints)[:-2])
            if earlier and not context.explained("goto-beside-edge"):
                yield _ran_twice(context, *earlier, task)


@functools.lru_cache(maxsize=256)
def _nodes_with_several_sources(topology_index: TopologyIndex) -> dict[str, list[str]]:
    """The nodes that several others lead to, by separate edges."""
    sources: dict[str, dict[str, None]] = defaultdict(dict)
    for edge in topology_index.topology.edges:
        if edge.kind in ("fixed", "route") and edge.target in topology_index.nodes:
            sources[edge.target][edge.source] = None
    return {
        node: list(names)
        for node, names in sources.items()
        if len(names) > 1 and not topology_index.nodes[node].deferred
    }


def _unrelated_run(task: Task, past: Sequence[Checkpoint]) -> tuple[int, Task] | None:
    """The node's previous run and its step, unless that run led to this one, as in a loop."""
    sources = {cause.source for cause in task.causes}
    ancestors = set(sources)
    for checkpoint in reversed(past):
        related = [each for each in checkpoint.tasks if each.node in ancestors]
        if not ancestors or "" in ancestors or any(each.node == task.node for each in related):
            return None
        for each in checkpoint.tasks:
            if each.node == task.node:
                others = {cause.source for cause in each.causes} - {""}
                return (checkpoint.step + 1, each) if others - sources and not each.sent else None
        if not all(each.causes for each in related):
            return None
        ancestors.difference_update(each.node for each in related)
        ancestors.update(cause.source for each in related for cause in each.causes)
    return None


def _ran_twice(context: RuleContext, step: int, first: Task, second: Task) -> RuleMatch:
    node, topology = second.node, context.topology_index.topology
    early, late = ([cause.source for cause in task.causes] for task in (first, second))
    behind = graph_checks.upstream(topology, late[0], avoiding=node)
    # An edge from each stage of one chain may be meant to run it each time, as for a log.
    parallel = behind.isdisjoint(early)
    fixed = all(cause.kind == "fixed" for cause in (*first.causes, *second.causes))
    names = ", ".join(
        f'"{name}"'
        for name in _nodes_with_several_sources(context.topology_index)[node]
        if name != START
    )
    message = (
        f"{code(node)} ran after {listing(early)} in step {step}, and again after {listing(late)} "
        f"in step {context.moment.step}: separate edges do not wait for each other. To run it "
        f'once, use `add_edge([{names}], "{node}")`, or add it with `defer=True`.'
    )
    return RuleMatch(node, message, (node,), context.source(node).start, parallel and fixed)


def never_fires(context: RuleContext) -> Iterator[RuleMatch]:
    if not context.before or not context.before.joins or context.before.tasks:
        return
    waiting, past = dict(context.before.joins), context.recent.checkpoints
    last_run = {task.node: checkpoint.step for checkpoint in past for task in checkpoint.tasks}
    for join in context.topology_index.topology.joins:
        came = waiting.get(join.key, ())
        arrivals = [last_run[source] for source in came if source in last_run]
        # With no arrival in this run, it was left half filled by an earlier turn.
        if not came or (not arrivals and len(past) < RECENT_STEPS):
            continue
        if last_run.get(join.target, -2) >= max(arrivals, default=-1):
            continue
        missing = [source for source in join.sources if source not in came]
        if set(missing) <= set(unreachable_nodes(context.topology_index)):
            continue
        again = " again" if join.target in last_run else ""
        message = (
            f"The run ended with {code(join.target)} still waiting for {listing(missing)}, which "
            f"did not run{again}; only {listing(came)} arrived. An edge from a list waits for all "
            "its sources: use separate edges for those that may be skipped, with `defer=True`."
        )
        where = context.source(join.target).start
        yield RuleMatch(join.key, message, (join.target, *missing), where, certain=not again)
