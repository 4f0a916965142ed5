"""The reader of a stored thread: its snapshots, its tasks' results and its subgraph calls."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from graphdbg.core.engines.interface import Graph, StoredCheckpoint, StoredTask
from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.engines.langgraph.channels import ChannelMap, ChannelPlan
from graphdbg.core.engines.langgraph.savers.overlay import address
from graphdbg.core.engines.langgraph.savers.reading import select

if TYPE_CHECKING:
    from graphdbg.core.engines.langgraph.graph import CompiledGraph

_NOT_OUTPUT = (
    private_api.ERROR,
    private_api.INTERRUPT,
    private_api.RESUME,
    private_api.ERROR_SOURCE_NODE,
)
_Source = Literal["input", "step", "edit"]


def threads(reader: Any) -> list[str]:
    rows = select(reader, "SELECT DISTINCT thread_id FROM checkpoints")
    if rows is None:
        rows = [(stored.config[private_api.CONF]["thread_id"],) for stored in reader.list(None)]
    return sorted({str(thread) for (thread,) in rows})


class _Parent(NamedTuple):
    """What a checkpoint's children need from it."""

    shown: str | None
    """Its own id, or if it is left out, that of its nearest ancestor that is not."""
    awaits_input: bool
    values: Mapping[str, Any]
    deltas: dict[str, Any]
    writes: list[tuple[str, str, Any]]


class Thread:
    """One stored thread. Its checkpoints are loaded one at a time, and each only once."""

    def __init__(self, reader: Any, thread: str, settings: Mapping[str, Any]) -> None:
        self._reader, self._thread = reader, thread
        self._settings = {k: v for k, v in settings.items() if not k.startswith("checkpoint_")}
        self._parents: dict[str, dict[str, str | None]] = defaultdict(dict)
        for namespace, checkpoint_id, parent in sorted(self._index(), key=lambda row: row[1]):
            self._parents[namespace][checkpoint_id] = parent
        self._continued = {id_ for chain in self._parents.values() for id_ in chain.values()}
        self._remembered: dict[str, dict[Any, list[StoredCheckpoint]]] = {}

    def _index(self) -> list[tuple[Any, ...]]:
        query = "SELECT checkpoint_ns, checkpoint_id, parent_checkpoint_id FROM checkpoints"
        rows = select(self._reader, f"{query} WHERE thread_id = ?", self._thread)
        if rows is not None:
            return rows
        return [
            (
                stored.config[private_api.CONF]["checkpoint_ns"],
                stored.checkpoint["id"],
                stored.parent_config and stored.parent_config[private_api.CONF]["checkpoint_id"],
            )
            for stored in self._reader.list(
                {private_api.CONF: self._settings | {"thread_id": self._thread}}
            )
        ]

    def _address(self, namespace: str, checkpoint_id: str | None) -> Any:
        return address(self._thread, namespace, checkpoint_id, self._settings)

    def checkpoints(self, graph: CompiledGraph, namespace: str) -> Iterator[StoredCheckpoint]:
        return (checkpoint for checkpoint, _ in self._with_metadata(graph, namespace))

    def _load(self, namespace: str) -> Iterator[Any]:
        for checkpoint_id in self._parents[namespace]:
            # A running program may prune its thread meanwhile.
            if stored := self._reader.get_tuple(self._address(namespace, checkpoint_id)):
                yield stored

    def _with_metadata(
        self, graph: CompiledGraph, namespace: str
    ) -> Iterator[tuple[StoredCheckpoint, Any]]:
        channel_map, parents = graph.channel_map, self._parents[namespace]
        children = Counter(parents.values())
        transcripts = self._transcripts(channel_map, namespace)
        known: dict[str | None, _Parent] = {}
        for stored in self._load(namespace):
            checkpoint, metadata = stored.checkpoint, stored.metadata
            parent_id = parents[checkpoint["id"]]
            parent = known.get(parent_id, _Parent(None, False, {}, {}, []))
            children[parent_id] -= 1
            if not children[parent_id]:
                known.pop(parent_id, None)

            graph.compiled._migrate_checkpoint(checkpoint)
            channels = _channels(channel_map, checkpoint, parent, transcripts)
            deltas = {
                n: c.copy() for n, c in channels.items() if isinstance(c, private_api.DeltaChannel)
            }
            writes = list(stored.pending_writes or ())
            commanded = _apply_command(checkpoint, channels, writes)
            updated = None if commanded else checkpoint.get("updated_channels")
            position = channel_map.read(channels, checkpoint, updated, metadata["step"], None)
            snapshot = channel_map.keeping_input(position.snapshot, parent.values)
            # Step -2 is an empty anchor for delta writes.
            is_hidden = position.awaits_input or metadata["step"] < -1
            shown = parent.shown if is_hidden else checkpoint["id"]
            known[checkpoint["id"]] = _Parent(shown, is_hidden, snapshot.values, deltas, writes)
            if not is_hidden:
                tasks = self._tasks(graph, namespace, stored, channels, position)
                source = _source(metadata["source"], parent)
                yield (
                    StoredCheckpoint(checkpoint["id"], parent.shown, source, snapshot, tasks),
                    metadata,
                )

    def _transcripts(self, channel_map: ChannelMap, namespace: str) -> dict[str, list[Any]]:
        """Each transcript at its longest. Checkpoints hold a prefix of one."""
        if not any(
            isinstance(spec, private_api.TranscriptChannel) for spec in channel_map.specs.values()
        ):
            return {}
        refs = [
            value
            for stored in self._load(namespace)
            for value in stored.checkpoint["channel_values"].values()
            if isinstance(value, private_api.TranscriptRef)
        ]
        longest = {ref.transcript_id: ref for ref in sorted(refs)}
        config = self._address(namespace, None)
        read = {n: self._reader.get_transcript(config=config, ref=r) for n, r in longest.items()}
        return {name: [entry.value for entry in each.entries] for name, each in read.items()}

    def _tasks(
        self,
        graph: CompiledGraph,
        namespace: str,
        stored: Any,
        channels: Any,
        position: ChannelPlan,
    ) -> list[StoredTask]:
        compiled, step = graph.compiled, stored.metadata["step"] + 1
        managed = {name: spec for name, spec in compiled.channels.items() if name not in channels}
        config = self._address(namespace, None)
        prepared = private_api.prepare_next_tasks(
            *(stored.checkpoint, [], compiled.nodes, channels, managed, config, step, step + 1),
            for_execution=False,
        )
        ids = {task.path[:2]: task.id for task in prepared.values()}
        writes: dict[str, list[tuple[str, Any]]] = defaultdict(list)
        for task_id, name, value in stored.pending_writes or ():
            writes[task_id].append((name, value))
        is_last = stored.checkpoint["id"] not in self._continued
        return [
            _task(graph.channel_map, node, writes[ids[slot]], is_last)._replace(
                calls=self._calls(graph, namespace, stored.checkpoint["id"], node, ids[slot])
            )
            for (node, *_), slot in zip(position.snapshot.tasks, position.slots, strict=True)
        ]

    def _calls(
        self, graph: CompiledGraph, namespace: str, checkpoint_id: str, node: str, task_id: str
    ) -> list[tuple[Graph, list[StoredCheckpoint]]]:
        subgraph = graph.subgraph(node)
        if subgraph is None:
            return []
        first = f"{namespace}|{node}:{task_id}".removeprefix("|")
        remembers = subgraph.compiled.checkpointer is True
        if remembers:
            first = "|".join(part.partition(":")[0] for part in first.split("|"))
        calls: list[tuple[Graph, list[StoredCheckpoint]]] = []
        name, count = first, 0
        while self._parents.get(name):
            if not self._is_of(subgraph, name):
                found = []
            elif remembers:
                found = self._by_caller(subgraph, name).get(checkpoint_id, [])
            else:
                found = list(self.checkpoints(subgraph, name))
            if found:
                calls.append((subgraph, found))
            count += 1
            name = f"{first}|{count}"
        return calls

    def _is_of(self, graph: CompiledGraph, namespace: str) -> bool:
        """A node may call other graphs than the one that it is known to call."""
        newest = next(reversed(self._parents[namespace]))
        stored = self._reader.get_tuple(self._address(namespace, newest))
        names = stored.checkpoint["channel_versions"] if stored else ()
        planned = [name for name in names if name.startswith(private_api.BRANCH)]
        # Some nodes may have been renamed since.
        return not planned or any(name in graph.channel_map.specs for name in planned)

    def _by_caller(self, graph: CompiledGraph, namespace: str) -> dict[Any, list[StoredCheckpoint]]:
        """A subgraph that remembers keeps all its calls in one namespace."""
        if namespace not in self._remembered:
            groups = self._remembered[namespace] = defaultdict(list)
            for checkpoint, metadata in self._with_metadata(graph, namespace):
                # Ids rise with time, so the newest of the enclosing checkpoints is the caller's.
                groups[max(metadata.get("parents", {}).values(), default=None)].append(checkpoint)
        return self._remembered[namespace]


def _channels(
    channel_map: ChannelMap, checkpoint: Any, parent: _Parent, transcripts: dict[str, list[Any]]
) -> dict[str, Any]:
    channels = {}
    for name, spec in channel_map.specs.items():
        value = checkpoint["channel_values"].get(name, private_api.MISSING)
        if isinstance(value, private_api.TranscriptRef):
            value = transcripts[value.transcript_id][: value.head]
        if value is private_api.MISSING and name in parent.deltas:
            channels[name] = parent.deltas[name].copy()
            channels[name].replay_writes([write for write in parent.writes if write[1] == name])
        else:
            channels[name] = spec.from_checkpoint(value)
    return channels


def _apply_command(checkpoint: Any, channels: Any, writes: Any) -> bool:
    """A `Command` given as input changes the checkpoint that it resumes. Says whether one did."""
    given = [
        (name, value) for task_id, name, value in writes if task_id == private_api.NULL_TASK_ID
    ]
    if all(name == private_api.RESUME for name, _ in given):
        return False
    newest: Any = max(checkpoint["channel_versions"].values(), default=0)
    later = f"{newest}+" if isinstance(newest, str) else newest + 1
    command = private_api.PregelTaskWrites((), "command", given, [])
    private_api.apply_writes(checkpoint, channels, [command], lambda *_: later, {})
    return True


def _source(stored: str, parent: _Parent) -> _Source:
    if stored in ("update", "fork"):
        return "edit"
    return "input" if stored == "input" or parent.awaits_input else "step"


def _task(
    channel_map: ChannelMap, node: str, writes: list[tuple[str, Any]], is_last: bool
) -> StoredTask:
    last = dict(writes)
    answers = last.get(private_api.RESUME, ())
    output = [write for write in writes if write[0] not in _NOT_OUTPUT]
    # An error stays beside a later attempt's output, and a router's beside its node's.
    if output and not (is_last and private_api.ERROR in last and channel_map.has_router(node)):
        return StoredTask(channel_map.outcome(node, output), answers=answers)
    if private_api.ERROR in last:
        return StoredTask(answers=answers, error=str(last[private_api.ERROR]))
    questions = [(question.id, question.value) for question in last.get(private_api.INTERRUPT, ())]
    return StoredTask(questions=questions, answers=answers)
