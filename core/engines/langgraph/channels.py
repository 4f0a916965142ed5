"""The translation between a graph's channels and the engine-neutral snapshot.

LangGraph keeps the plan in channels too: `branch:to:X` names a node, a topic holds the Sends, and
`join:a+b:X` collects a join's sources. An `@entrypoint` has three channels and no `__start__`
step, so its steps are reported one higher, as if it had.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any, NamedTuple

from langgraph.channels import BaseChannel, LastValueAfterFinish, Topic, UntrackedValue
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Send

from graphdbg.core.engines.interface import EngineError
from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.tap import RETURN, UNSET, Outcome, Snapshot, Target, Writes
from graphdbg.core.topology import END, START

INPUT = "input"
PREVIOUS = "previous"
_ENTRYPOINT_FIELDS = {START: INPUT, private_api.PREVIOUS: PREVIOUS, END: RETURN}

Slot = tuple[str, str | int]
"""The start of a planned task's path: PULL and its node, or PUSH and its place among the Sends."""


def is_supported(candidate: Any) -> bool:
    """Whether it is a compiled `StateGraph` or an `@entrypoint`."""
    cls = type(candidate)  # Any global may be asked about, and `isinstance` wakes a lazy one.
    return issubclass(cls, CompiledStateGraph) or (
        issubclass(cls, private_api.Pregel)
        and len(candidate.nodes) == 1
        and _ENTRYPOINT_FIELDS.keys() <= candidate.channels.keys()
    )


def _send(target: Target) -> Send:
    # A Send has had a timeout only since LangGraph 1.2.
    options = {} if target.timeout is None else {"timeout": target.timeout}
    return Send(target.node, target.arg, **options)


def target_of(destination: Any) -> Target:
    if isinstance(destination, Send):
        return Target(
            destination.node, True, destination.arg, getattr(destination, "timeout", None)
        )
    return Target(destination if isinstance(destination, str) else str(destination))


def holding(spec: Any, value: Any) -> Any:
    """A new channel that holds `value`, or nothing if that is `UNSET`. No reducer is called."""
    if value is UNSET:
        return spec.from_checkpoint(private_api.MISSING)
    if isinstance(spec, UntrackedValue):
        channel = spec.from_checkpoint(private_api.MISSING)
        channel.update([value])
        return channel
    if isinstance(spec, Topic | private_api.TranscriptChannel):
        return spec.from_checkpoint(list(value))
    return spec.from_checkpoint(value)


def value_of(channel: Any) -> Any:
    return channel.get() if channel.is_available() else UNSET


class ChannelPlan(NamedTuple):
    """A snapshot, with the place of each planned task in LangGraph's channels."""

    snapshot: Snapshot
    slots: list[Slot]
    """Where LangGraph has each task of the snapshot."""

    @property
    def awaits_input(self) -> bool:
        """The next step is the hidden one that applies the input."""
        return (private_api.PULL, START) in self.slots


class ChannelMap:
    """Which of a graph's channels hold its fields, its edges, its joins and its deferred nodes."""

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled
        self.functional = not isinstance(compiled, CompiledStateGraph)
        self.step_offset = int(self.functional)
        self.specs: dict[str, Any] = {
            k: v for k, v in compiled.channels.items() if isinstance(v, BaseChannel)
        }
        self.fields: dict[str, str] = dict(_ENTRYPOINT_FIELDS)
        """The field that each channel of the state holds."""
        self._deferred: list[str] = []
        self._joins: dict[str, str] = {}
        self._edges: dict[str, list[tuple[str, Any]]] = {}
        if not self.functional:
            self._read_edges(compiled)
        self._channels = {field: channel for channel, field in self.fields.items()}

    def _read_edges(self, compiled: Any) -> None:
        # Not from the builder, which may have been added to since it was compiled.
        self.fields = {name: name for name in compiled.builder.channels if name in self.specs}
        for name, node in compiled.nodes.items():
            if isinstance(self.specs.get(private_api.BRANCH + name), LastValueAfterFinish):
                self._deferred.append(name)
            for trigger in node.triggers:
                if trigger.startswith(private_api.JOIN):
                    self._joins[trigger.removeprefix(private_api.JOIN)] = name
            self._edges[name] = [
                (entry.channel, entry.value)
                for writer in node.writers[1:]
                if isinstance(writer, private_api.ChannelWrite)
                for entry in writer.writes
            ]

    def read(
        self,
        channels: Mapping[str, Any],
        checkpoint: Any,
        updated: Iterable[str] | None,
        step: int,
        stop: int | None,
    ) -> ChannelPlan:
        """`updated` narrows the search for the plan. `step` and `stop` are LangGraph's numbers."""
        tasks = []
        slots: list[Slot] = []
        for name in self._named(channels, checkpoint, updated):
            tasks.append(Target(name))
            slots.append((private_api.PULL, name))
        for place, send in enumerate(channels[private_api.TASKS].values):
            if isinstance(send, Send) and send.node in self._compiled.nodes:
                tasks.append(target_of(send))
                slots.append((private_api.PUSH, place))
        values = {
            field: channels[name].get()
            for name, field in self.fields.items()
            if channels[name].is_available()
        }
        if self.functional and tasks:
            values.pop(RETURN, None)  # The last turn's.
        joins = {}
        for key in self._joins:
            barrier = channels[private_api.JOIN + key]
            if barrier.seen and not barrier.is_available():
                joins[key] = sorted(barrier.seen)
        deferred = [name for name in self._deferred if _waits(channels[private_api.BRANCH + name])]
        last_step = None if stop is None else stop + self.step_offset
        snapshot = Snapshot(step + self.step_offset, values, tasks, joins, deferred, last_step)
        return ChannelPlan(snapshot, slots)

    def keeping_input(self, snapshot: Snapshot, before: Mapping[str, Any]) -> Snapshot:
        """LangGraph drops an `@entrypoint`'s input as it returns, which is no change to show."""
        if self.functional and INPUT in before:
            return snapshot._replace(values={INPUT: before[INPUT], **snapshot.values})
        return snapshot

    def _named(
        self, channels: Mapping[str, Any], checkpoint: Any, updated: Iterable[str] | None
    ) -> list[str]:
        nodes, triggered = self._compiled.nodes, self._compiled.trigger_to_nodes
        versions, seen = checkpoint["channel_versions"], checkpoint["versions_seen"]
        if not versions:
            return []
        null = private_api.null_version(checkpoint)
        candidates = {n for name in updated for n in triggered.get(name, ())} if updated else nodes
        is_triggered = private_api.is_triggered
        return [
            name
            for name in sorted(candidates)
            if is_triggered(channels, versions, seen.get(name), null, nodes[name])
        ]

    def load(
        self, snapshot: Snapshot, channels: MutableMapping[str, Any]
    ) -> tuple[ChannelPlan, set[str]]:
        """Make `channels` hold the snapshot and nothing else. Also returns those it filled."""
        contents: dict[str, Any] = {
            name: snapshot.values[field]
            for name, field in self.fields.items()
            if field in snapshot.values
        }
        for name in set(snapshot.deferred).intersection(self._deferred):
            contents[private_api.BRANCH + name] = (None, False)
        for key in snapshot.joins.keys() & self._joins.keys():
            seen = set(snapshot.joins[key])
            if self._joins[key] in self._deferred:
                contents[private_api.JOIN + key] = (seen, False)
            elif seen != self.specs[private_api.JOIN + key].names:
                contents[private_api.JOIN + key] = seen
        slots: list[Slot] = []
        for task in snapshot.tasks:
            node = task.node
            if node not in self._compiled.nodes:
                raise EngineError(f"The plan names `{node}`, which is not a node of this graph.")
            if task.sent:
                sends = contents.setdefault(private_api.TASKS, [])
                slots.append((private_api.PUSH, len(sends)))
                sends.append(_send(task))
                continue
            slots.append((private_api.PULL, node))
            if self.functional:
                contents.setdefault(START, None)
            else:
                contents[private_api.BRANCH + node] = (
                    (None, True) if node in self._deferred else None
                )
        if self.functional and not slots:
            contents.pop(START, None)
        for name, spec in self.specs.items():
            channels[name] = holding(spec, contents.get(name, UNSET))
        return ChannelPlan(snapshot, slots), set(contents)

    def has_router(self, node: str) -> bool:
        return any(private_api.branch_of(writer) for writer in self._compiled.nodes[node].writers)

    def field_writes(self, writes: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
        return [(self.fields.get(name, name), v) for name, v in writes if self.is_result(name)]

    def is_result(self, channel: str) -> bool:
        return channel in self.fields or channel == RETURN

    def channel_writes(self, writes: Writes, is_call: bool) -> list[tuple[str, Any]]:
        """`is_call` is for a `@task`, whose result goes to its caller and not to a channel."""
        if is_call:
            return list(writes)
        return [(self._channels[field], v) for field, v in writes if field in self._channels]

    def outcome(self, node: str, writes: Iterable[tuple[str, Any]]) -> Outcome:
        """What a task's saved writes amount to."""
        writes = list(writes)
        fixed = Counter(name for name, _ in self._edges.get(node, ()))
        targets = []
        for name, value in writes:
            if name == private_api.TASKS:
                targets.append(target_of(value))
            elif fixed[name]:
                fixed[name] -= 1
            elif name.startswith(private_api.BRANCH):
                targets.append(Target(name.removeprefix(private_api.BRANCH)))
        return Outcome(self.field_writes(writes), targets)

    def control_writes(self, node: str, targets: Iterable[Target]) -> list[tuple[str, Any]]:
        """The writes with which a finished task names the next ones."""
        chosen = [
            (private_api.TASKS, _send(to)) if to.sent else (private_api.BRANCH + to.node, None)
            for to in targets
            if to.node in self._compiled.nodes and to.node != START
        ]
        return [*self._edges.get(node, ()), *chosen]


def _waits(channel: Any) -> bool:
    return channel.checkpoint() is not private_api.MISSING and not channel.is_available()
