"""What a rule is given, `RuleContext`, and what it returns, `RuleMatch`."""

from __future__ import annotations

import contextlib
import zlib
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from graphdbg.core.analysis.findings.call_memory import CallMemory, RunCalls, SeenCall
from graphdbg.core.analysis.findings.function_source import (
    NOWHERE,
    FunctionSource,
    SourceLine,
    source_in,
    source_of,
)
from graphdbg.core.events import Checkpoint, Failed, Moment, RunEnded, RunStarted, Task, Value
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.tap import UNSET
from graphdbg.core.topology import Router
from graphdbg.core.values.storage import DamagedError
from graphdbg.core.values.tree import Box, has_members
from graphdbg.core.wording import code

RECENT_STEPS = 64
"""How many steps back a rule can look."""


class RuleMatch(NamedTuple):
    """One mistake that a rule has found. With the rule's name and severity, it is a `Finding`."""

    key: str
    """Tells it from the rule's other matches, so that each is reported once."""
    message: str
    nodes: tuple[str, ...] = ()
    where: SourceLine = NOWHERE
    certain: bool = True
    """Otherwise it is a hint, whatever its rule's severity."""
    stops: bool = False
    """The debugger stops the run for it."""
    same_in_parent: bool = False
    """The fault passes from a subgraph to its parent, and is one finding in both."""
    moment: int | None = None
    explains: tuple[str, ...] = ()


class RecentCheckpoints:
    """The latest checkpoints of one graph call, one for each round, oldest first.

    A round's ancestors are the same on every branch. So what is remembered holds as long as each
    step starts in the round that the last one led to, and is otherwise read from the history.
    """

    def __init__(self) -> None:
        self.checkpoints: deque[Checkpoint] = deque(maxlen=RECENT_STEPS)
        self.steps_without_pause = 0
        """How many of the latest steps ran with no interrupt, edit or fork among them."""
        self._branched_at = -RECENT_STEPS

    @property
    def branched(self) -> bool:
        """Whether any of the remembered plans may hold several tasks."""
        return bool(self.checkpoints) and (
            self.checkpoints[-1].step - self._branched_at < RECENT_STEPS
        )

    def follow(self, context: RuleContext) -> None:
        """Move on to the step that the rules are about to see."""
        recent, before = self.checkpoints, context.before
        if before is None:
            recent.clear()
        elif not recent or recent[-1] is not before:
            self.steps_without_pause, self._branched_at = 0, before.step
            if recent and recent[-1].round == before.round:
                recent[-1] = before
            else:
                # What cannot be read is only forgotten: the run must go on.
                with contextlib.suppress(DamagedError):
                    self._read_back(context.recording, before)
        if context.after and not (before and before.round == context.after.round):
            recent.append(context.after)
            if len(context.after.tasks) > 1:
                self._branched_at = context.after.step
            self.steps_without_pause = (
                self.steps_without_pause + 1 if before and not context.progress.halted else 0
            )

    def _read_back(self, recording: Recording, checkpoint: Checkpoint) -> None:
        recent = self.checkpoints
        recent.clear()
        recent.append(checkpoint)
        while len(recent) < RECENT_STEPS and checkpoint.parent is not None:
            if checkpoint.source == "input":
                break
            checkpoint = recording.checkpoint(checkpoint.parent)
            if checkpoint.round != recent[0].round:
                recent.appendleft(checkpoint)


class RuleContext(NamedTuple):
    """All that a rule may read about a step, a graph call, or a model or tool call, as it ends."""

    recording: Recording
    moment: Moment
    """The `Committed`, `RunEnded` or `CallEnded`."""
    topology_index: TopologyIndex
    before: Checkpoint | None
    """Where the round began; None while the input is applied."""
    after: Checkpoint | None
    """None if the graph call ended."""
    progress: Progress
    recent: RecentCheckpoints
    call_memory: CallMemory
    input: Value = None

    @property
    def run_start(self) -> RunStarted:
        return self.recording.frame(self.moment.run)

    @property
    def call(self) -> SeenCall:
        """The model or tool call that has just ended."""
        return self.call_memory.latest

    @property
    def run_calls(self) -> RunCalls:
        return self.call_memory.of_run(self.recording, self.moment)

    def last_model_calls(self) -> list[SeenCall]:
        """The latest of each node in this graph call."""
        latest = self.run_calls.last_replies.items()
        return [call for (frame, _), call in latest if frame == self.moment.frame]

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.moment.id, self.moment.branch)

    def graph_mark(self, run: int) -> str:
        """Tells a run's graph from others by its functions, so one built anew has the same."""
        topology = self.recording.graph(self.recording.moment(run).graph)
        # The tasks of an `@entrypoint` become known only as they are called.
        nodes = topology.nodes[:1] if topology.functional else topology.nodes
        codes = [code[:3] for node in nodes for code in (node.code, *node.tools) if code]
        return (
            f"{zlib.crc32(ascii([topology.name, [node.name for node in nodes], codes]).encode()):x}"
        )

    def value(self, field: str) -> Value:
        """What the field held when the round began, or `UNSET`."""
        return member(self.before.values if self.before else self.input, field)

    def task(self, key: str | None) -> Task | None:
        plan = self.before.tasks if self.before else ()
        return next((task for task in plan if task.key == key), None)

    def source(self, node: str) -> FunctionSource:
        return node_source(self.topology_index, node)

    def router(self, node: str, name: str) -> Router:
        found = (router for router in routers_of(self.topology_index, node) if router.name == name)
        return next(found, None) or Router(node, name)

    def calls(self, task: str) -> Iterator[int]:
        """The frames of the graphs that a task called."""
        ordinal = 0
        while frame := self.progress.calls.get((task, ordinal)):
            yield frame
            ordinal += 1

    def called_a_graph(self, task: str) -> bool:
        return (task, 0) in self.progress.calls

    def failures(self) -> list[Failed]:
        """The failures that began in this graph call, and not in a subgraph's."""
        ended = self.moment.event
        passed_on = isinstance(ended, RunEnded) and ended.focus not in (None, self.moment.frame)
        return [] if passed_on else list(self.progress.failed.values())

    def explained(self, *rules: str, naming: str | None = None) -> bool:
        """Whether one of the rules has already reported the cause of what is seen now."""
        return any(
            noted.finding.rule in rules and (not naming or code(naming) in noted.finding.message)
            for noted in self.recording.findings(self.moment.branch)
        )


def node_source(topology_index: TopologyIndex, name: str) -> FunctionSource:
    node = topology_index.nodes.get(name)
    return source_of(node.code) if node else source_in(topology_index.topology, name)


def routers_of(topology_index: TopologyIndex, node: str) -> list[Router]:
    return [router for router in topology_index.topology.routers if router.source == node]


def is_sent(task: str, node: str) -> bool:
    """Whether the task with this key was started by a Send."""
    return task != node


def member(holder: Value, name: str) -> Value:
    """A member of a dict or a record, or `UNSET`."""
    return holder.get(name, UNSET) if type(holder) is Box else UNSET


def is_empty(value: Value) -> bool:
    if type(value) is Box:
        return has_members(value) and not value.size
    return not value
