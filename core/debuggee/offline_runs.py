"""Start a recorded run again on a branch of its own, with today's code and no live call."""

from __future__ import annotations

from functools import partial
from typing import Any

from graphdbg.core.analysis.messages import fields_of
from graphdbg.core.analysis.run_outcome import RunOutcome
from graphdbg.core.analysis.taken_whole import fetching_tasks
from graphdbg.core.debuggee.call_recorder import CallRecorder
from graphdbg.core.debuggee.graph_call import GraphCall
from graphdbg.core.debuggee.host import Host
from graphdbg.core.debuggee.offline import DebuggedOfflineCalls, OfflineReplay
from graphdbg.core.debuggee.seed import live_values, outcome_of, resumption, revive
from graphdbg.core.debuggee.task_calls import node_depends
from graphdbg.core.events import StoreUsed
from graphdbg.core.protocol import Goal, ReplayChoices
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.recording.runs import RunSpan
from graphdbg.core.recording.writer import WritePosition
from graphdbg.core.tap import Outcome, Seed, Snapshot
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
    host.offline = partial(_go_offline, replay, _StandIns(span, at.branch, replay.choices))
    _note_what_it_read(host, span, at.branch)
    call = call._replace(input=given, resume=None)
    host.call(graph, call, goal, at.branch, like=run, resumption=start, memory=memory)
    return at


def _go_offline(replay: OfflineReplay, stand_ins: _StandIns, graph_call: GraphCall) -> Any:
    graph_call.stand_in = partial(stand_ins.outcome_for, graph_call.recorder)
    return partial(DebuggedOfflineCalls, graph_call, replay)


class _StandIns:
    """Gives a task that made plain HTTP requests its recorded writes, so that it need not run."""

    def __init__(self, span: RunSpan, branch: int, choices: ReplayChoices) -> None:
        self._span, self._branch = span, branch
        starts = sorted(fetching_tasks(span).values())
        self._unused = [each for each in starts if not choices.is_live("http", each.event.name)]

    def outcome_for(self, recorder: CallRecorder, index: int) -> Outcome | None:
        """None unless its code and its input are as they were."""
        span, recording, task = self._span, self._span.recording, recorder.events.tasks[index]
        with recorder.log.lock:
            for start in self._unused:
                if (start.path, start.event.task) != (recorder.place.path, task.key):
                    continue
                # A global that only the recording names was set outside the run.
                depends, recorded = node_depends(recorder.graph, task.node), start.event.depends
                if not (depends and depends.items() <= fields_of(recorded).items()):
                    return None
                then = RunOutcome(span)
                here = Cursor(recording.newest(), self._branch)
                now = RunOutcome(RunSpan(recording, span.run, here), then)
                before = recording.checkpoint(start.checkpoint or 0)
                old = next(each for each in before.tasks if each.key == task.key)
                if now.plain(task.arg if task.sent else recorder.place.values) == then.plain(
                    old.arg if old.sent else before.values
                ):
                    self._unused.remove(start)
                    return outcome_of(recording.progress(start.round, span.end), task.key)
        return None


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
