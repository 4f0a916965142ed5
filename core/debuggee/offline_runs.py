"""Start a recorded run again on a branch of its own, with today's code and no live call."""

from __future__ import annotations

from functools import partial
from typing import Any

from graphdbg.core.debuggee.host import Host
from graphdbg.core.debuggee.offline import DebuggedOfflineCalls, OfflineReplay
from graphdbg.core.debuggee.seed import live_values, resumption, revive
from graphdbg.core.events import StoreUsed
from graphdbg.core.protocol import Goal
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.recording.runs import RunSpan
from graphdbg.core.recording.writer import WritePosition
from graphdbg.core.tap import Seed, Snapshot
from graphdbg.core.topology import ROOT, Topology

_INPUT_STEPS = 2
"""From a thread's last checkpoint to the one in which the next input has been applied."""


def start_offline(host: Host, run: int, end: Cursor, goal: Goal) -> Cursor:
    """`end` is the end of the run as it was recorded. Returns the place of the fork."""
    span = RunSpan(host.recording, run, end)
    graph, call = host.registry.root(host.recording, run)
    fork, given, memory = _beginning(span, graph.topology)
    at = Cursor(fork, end.branch)
    start = resumption(host.recording, run, at)
    start.check(graph.topology)
    at = at._replace(branch=host.log.recorder.fork(at, "offline"))
    replay = OfflineReplay(span, at.branch, host.replays.choices)
    host.offline = lambda graph_call: partial(DebuggedOfflineCalls, graph_call, replay)
    _note_what_it_read(host, span, at.branch)
    call = call._replace(input=given, resume=None)
    host.call(graph, call, goal, at.branch, like=run, resumption=start, memory=memory)
    return at


def _note_what_it_read(host: Host, span: RunSpan, branch: int) -> None:
    """Have the branch find the items that the run found, whatever other runs did to them."""
    place = WritePosition.after(span.recording.moment(span.run), None, branch)
    seen = set()
    for use in [each.event for each in span.moments(StoreUsed)]:
        for item in use.items:
            if (address := (use.store, *item[:2])) not in seen and use.action in ("get", "search"):
                found = StoreUsed(None, None, use.store, "get", (item._replace(score=None),))
                host.log.record(place, found._replace(of_graph=use.of_graph))
            seen.add(address)


def _beginning(span: RunSpan, topology: Topology) -> tuple[int, Any, Seed | None]:
    """The moment to fork at, the input, and the thread so far.

    It is before the first plan where that can be, so that a change to how the graph starts is seen.
    """
    commit, started = span.first_commit, span.recording.frame(span.run)
    moments = span.moments()
    fork = next(moments).id
    while (moment := next(moments, None)) and type(moment.event) is StoreUsed:
        fork = moment.id  # What the script put in its store before it called the graph.
    first = commit.event.checkpoint if commit else None
    if first is None or (first.source, first.step) == ("input", 0):
        return fork, revive(started.input, "the input"), _thread(0, {})
    assert commit
    is_plain = not (topology.functional or topology.field(ROOT))
    if first.source == "input" and is_plain and started.input.shape.title != "Command":
        # An earlier turn may not be in the recording, but this checkpoint holds all that it left.
        return fork, {}, _thread(first.step, live_values(first.values))
    return commit.id, None, None


def _thread(first_step: int, values: dict[str, Any]) -> Seed:
    return Seed(Snapshot(first_step - _INPUT_STEPS, values, (), {}, (), None), resumes=False)
