"""Checkpoints kept in memory, over those of a database that is only read.

Each operation is written once, for sync and async savers, as a generator. It yields what a call on
the database returned, and is sent that back once it has been awaited, if it had to be.
"""

from __future__ import annotations

import builtins
import copy
import threading
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

from langgraph.checkpoint.base import WRITES_IDX_MAP, CheckpointTuple, get_checkpoint_metadata

from graphdbg.core.engines.interface import EngineError
from graphdbg.core.engines.isolation import is_seeded
from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.engines.langgraph.private_api import CONF

T = TypeVar("T")
Steps: TypeAlias = Generator[Any, Any, T]

_PIECE = 4096
NEEDS_MEMORY = "__graphdbg_needs_memory"
"""In the config of a fork's `checkpointer=True` subgraph, if no seed has what it remembers."""


class Serialized(NamedTuple):
    """A value as the program's serializer wrote it."""

    type: str
    pieces: tuple[bytes, ...]
    """Shared with equal pieces of other values, so that a growing list takes linear space."""


class SavedCheckpoint(NamedTuple):
    checkpoint: dict[str, Any]
    """Its `channel_values` are only those that the database keeps unserialized."""
    values: dict[str, Serialized]
    metadata: dict[str, Any]
    parent: str | None


class SavedWrite(NamedTuple):
    task_path: str
    task_id: str
    place: int
    channel: str
    value: Serialized


@dataclass
class ThreadChanges:
    """What was done to one thread."""

    checkpoints: dict[str, dict[str, SavedCheckpoint]] = field(default_factory=dict)
    """By namespace, then id."""
    writes: dict[tuple[str, str], dict[tuple[str, int], SavedWrite]] = field(default_factory=dict)
    is_deleted: bool = False
    """What the database has of it is hidden."""


class Changes:
    """What has been written in place of one database, for one tenant."""

    def __init__(self) -> None:
        self.threads: dict[str, ThreadChanges] = defaultdict(ThreadChanges)
        self.pieces: dict[bytes, bytes] = {}
        self.lock = threading.RLock()


class Database:
    """What lies under an overlay. With an async saver, each method returns an awaitable."""

    saves_unwritten_values = False
    """It stores each checkpoint whole, so a change in place reaches the next turn."""

    def read(self, method: str, *args: Any, **kwargs: Any) -> Any:
        """Call one of the saver's own reads, by its sync name. `list` gives a list."""
        raise NotImplementedError

    def as_stored(self, checkpoint: Any, metadata: Any) -> Any:
        """Copies of both, as they would be read back. Values left out are to be serialized."""
        return copy.deepcopy(({**checkpoint, "channel_values": {}}, metadata))

    def matches(self, metadata: Any, filter: Any) -> bool:
        return all(metadata.get(key) == value for key, value in filter.items())


class Overlay:
    """A saver's methods, on its `Changes` and then on its `Database`."""

    def __init__(self, saver: Any, changes: Changes, database: Database, tenant: Any) -> None:
        """`tenant` has the entries that a config needs to lead back to these changes."""
        self._saver, self._database, self._tenant = saver, database, tenant
        self._threads, self._pieces, self._lock = changes.threads, changes.pieces, changes.lock

    # Writing

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Steps[Any]:
        thread, namespace, parent = coordinates(config)
        metadata = get_checkpoint_metadata(config, metadata)
        head, metadata = yield self._database.as_stored(checkpoint, metadata)
        with self._lock:
            chain = self._threads[thread].checkpoints.setdefault(namespace, {})
            before = chain[parent].values if parent and parent in chain else {}
            # A copy of a checkpoint has no new versions, yet differs from its parent.
            old = chain[parent].checkpoint["channel_versions"] if parent and before else {}
            versions, values = checkpoint["channel_versions"], {}
            for name, value in checkpoint["channel_values"].items():
                is_new = name in new_versions or old.get(name) != versions.get(name)
                if name in before and not (is_new or self._database.saves_unwritten_values):
                    values[name] = before[name]
                elif name not in head["channel_values"]:
                    values[name] = self._dump(self._whole(value, before.get(name)))
            if parent == checkpoint["id"]:
                parent = chain[parent].parent if parent in chain else None
            chain[checkpoint["id"]] = SavedCheckpoint(head, values, metadata, parent)
        return self._address(thread, namespace, checkpoint["id"])

    def put_writes(
        self, config: Any, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> Steps[None]:
        yield None
        thread, namespace, checkpoint_id = coordinates(config)
        new = [
            SavedWrite(task_path, task_id, WRITES_IDX_MAP.get(name, at), name, self._dump(value))
            for at, (name, value) in enumerate(writes)
        ]
        with self._lock:
            saved = self._threads[thread].writes.setdefault((namespace, checkpoint_id or ""), {})
            for write in new:
                # As in every saver, only an error, an interrupt or an answer replaces another.
                if write.place < 0 or (task_id, write.place) not in saved:
                    saved[task_id, write.place] = write

    def delete_thread(self, thread_id: Any) -> Steps[None]:
        yield None
        with self._lock:
            self._threads[str(thread_id)] = ThreadChanges(is_deleted=True)

    def copy_thread(self, source_thread_id: Any, target_thread_id: Any) -> Steps[None]:
        found = yield from self.list({CONF: {**self._tenant, "thread_id": str(source_thread_id)}})
        for stored in reversed([*found]):
            parent = coordinates(stored.parent_config)[2] if stored.parent_config else None
            yield from self._put_again(stored, str(target_thread_id), parent)

    def prune(self, thread_ids: Sequence[Any], *, strategy: str = "keep_latest") -> Steps[None]:
        if isinstance(thread_ids, str):
            raise TypeError("thread_ids must be a sequence of thread IDs, not a str")
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f"Unknown prune strategy: {strategy!r}")
        for thread in map(str, thread_ids):
            kept = (yield from self._latest(thread)) if strategy == "keep_latest" else []
            yield from self.delete_thread(thread)
            for stored in kept:
                yield from self._put_again(stored, thread, None)

    def delete_for_runs(self, run_ids: Any) -> Steps[None]:
        raise refusal("`delete_for_runs`")

    def _latest(self, thread: str) -> Steps[builtins.list[CheckpointTuple]]:
        """The newest checkpoint of the graph, and of each subgraph that it may go on with."""
        found = yield from self.list({CONF: {**self._tenant, "thread_id": thread}})
        heads = {coordinates(stored.config)[1]: stored for stored in reversed([*found])}
        if any(stored.metadata.get("counters_since_delta_snapshot") for stored in heads.values()):
            raise refusal("Pruning a thread that has a delta channel")
        root = heads[""].checkpoint["id"] if "" in heads else None
        return [
            stored
            for namespace, stored in heads.items()
            if ":" not in namespace or stored.metadata.get("parents", {}).get("") == root
        ]

    def _put_again(self, stored: CheckpointTuple, thread: str, parent: str | None) -> Steps[None]:
        config = self._address(thread, coordinates(stored.config)[1], parent)
        versions = stored.checkpoint["channel_versions"]
        config = yield from self.put(config, stored.checkpoint, stored.metadata, versions)
        tasks = defaultdict(builtins.list)
        for task_id, name, value in stored.pending_writes or ():
            tasks[task_id].append((name, value))
        for order, (task_id, writes) in enumerate(tasks.items()):
            yield from self.put_writes(config, writes, task_id, f"{order:09}")

    def _whole(self, value: Any, before: Serialized | None) -> Any:
        """A transcript arrives as its new entries. It is kept, and handed back, as a list."""
        if isinstance(value, private_api.TranscriptWrite) and _has_transcripts(self._saver):
            old = self._load(before)[: value.base] if before else []
            return old + [entry.value for entry in value.entries]
        return value

    def _dump(self, value: Any) -> Serialized:
        kind, data = self._saver.serde.dumps_typed(value)
        pieces = (bytes(data[at : at + _PIECE]) for at in range(0, len(data), _PIECE))
        return Serialized(kind, tuple([self._pieces.setdefault(each, each) for each in pieces]))

    def _load(self, value: Serialized) -> Any:
        return self._saver.serde.loads_typed((value.type, b"".join(value.pieces)))

    # Reading

    def get_tuple(self, config: Any) -> Steps[CheckpointTuple | None]:
        thread, namespace, checkpoint_id = coordinates(config)
        with self._lock:
            own = self._threads[thread]
            chain = own.checkpoints.get(namespace, {})
            wanted = checkpoint_id or max(chain, default="")
            if wanted in chain:
                return self._tuple(thread, namespace, wanted, chain[wanted])
        is_needed = checkpoint_id or NEEDS_MEMORY in config[CONF] or not is_seeded(thread)
        if own.is_deleted or not is_needed:
            return None
        stored = yield self._database.read("get_tuple", config)
        return stored and (yield from self._with_changes(stored, thread))

    def list(
        self, config: Any, *, filter: Any = None, before: Any = None, limit: int | None = None
    ) -> Steps[Iterator[CheckpointTuple]]:
        wanted = config[CONF] if config else {}
        asked = str(wanted["thread_id"]) if "thread_id" in wanted else None
        newest = before[CONF].get("checkpoint_id") if before else None
        with self._lock:
            threads = {n: own for n, own in self._threads.items() if asked in (None, n)}
            found: dict[Any, Any] = {
                (id_, thread, namespace): saved
                for thread, own in threads.items()
                for namespace, chain in own.checkpoints.items()
                if wanted.get("checkpoint_ns") in (None, namespace)
                for id_, saved in chain.items()
                if (wanted.get("checkpoint_id") or id_) == id_
                and (not newest or id_ < newest)
                and (not filter or self._database.matches(saved.metadata, filter))
            }
        deleted = {thread for thread, own in threads.items() if own.is_deleted}
        if asked not in deleted:
            query = {"filter": filter, "before": before, "limit": None if deleted else limit}
            for stored in (yield self._database.read("list", config, **query)):
                thread, namespace, id_ = coordinates(stored.config)
                thread = asked or thread
                if thread not in deleted and (id_, thread, namespace) not in found:
                    found[id_, thread, namespace] = yield from self._with_changes(stored, thread)
        return (
            self._tuple(thread, namespace, id_, each) if type(each) is SavedCheckpoint else each
            for (id_, thread, namespace), each in sorted(found.items(), reverse=True)[:limit]
        )

    def get_delta_channel_history(self, *, config: Any, channels: Sequence[str]) -> Steps[Any]:
        thread, namespace, checkpoint_id = coordinates(config)
        chain = self._threads[thread].checkpoints.get(namespace, {})
        checkpoint_id = checkpoint_id or max(chain, default=None)
        histories: dict[str, Any] = {name: {"writes": []} for name in channels}
        unseeded = set(channels)

        def go_back(values: Any, writes: Any) -> None:
            for name in [*unseeded]:
                histories[name]["writes"][:0] = [write for write in writes if write[1] == name]
                if name in values:
                    histories[name]["seed"] = values[name]
                    unseeded.remove(name)

        while unseeded and checkpoint_id in chain:
            checkpoint_id = chain[checkpoint_id].parent
            if checkpoint_id is None:
                return histories
            if saved := chain.get(checkpoint_id):
                values = {n: self._load(v) for n, v in saved.values.items() if n in unseeded}
                writes = self._writes(thread, namespace, checkpoint_id, unseeded)
                go_back(saved.checkpoint["channel_values"] | values, writes)
            elif stored := (yield from self.get_tuple(_at(config, checkpoint_id))):
                go_back(stored.checkpoint["channel_values"], stored.pending_writes or ())
        if unseeded and not self._threads[thread].is_deleted:
            query = {"config": _at(config, checkpoint_id), "channels": sorted(unseeded)}
            older = yield self._database.read("get_delta_channel_history", **query)
            for name, history in older.items():
                writes = [*history["writes"], *histories[name]["writes"]]
                histories[name] = {**history, "writes": writes}
        return histories

    def _tuple(
        self, thread: str, namespace: str, id_: str, saved: SavedCheckpoint
    ) -> CheckpointTuple:
        checkpoint: Any
        metadata: Any
        checkpoint, metadata = copy.deepcopy((saved.checkpoint, saved.metadata))
        checkpoint["channel_values"] |= {n: self._load(value) for n, value in saved.values.items()}
        parent = self._address(thread, namespace, saved.parent) if saved.parent else None
        config, writes = self._address(thread, namespace, id_), self._writes(thread, namespace, id_)
        return CheckpointTuple(config, checkpoint, metadata, parent, writes)

    def _writes(
        self, thread: str, namespace: str, id_: str, channels: set[str] | None = None
    ) -> builtins.list[tuple[str, str, Any]]:
        with self._lock:
            writes = sorted(self._threads[thread].writes.get((namespace, id_), {}).values())
        return [
            (write.task_id, write.channel, self._load(write.value))
            for write in writes
            if channels is None or write.channel in channels
        ]

    def _with_changes(self, stored: CheckpointTuple, thread: str) -> Steps[CheckpointTuple]:
        """A checkpoint of the database, with the writes that were added to it here."""
        values = stored.checkpoint["channel_values"]
        for name, value in values.items():
            if isinstance(value, private_api.TranscriptRef):
                read = yield self._database.read("get_transcript", config=stored.config, ref=value)
                values[name] = [entry.value for entry in read.entries]
        _, namespace, id_ = coordinates(stored.config)
        # A saver may answer under a name of its own for the thread. The next write follows it.
        parent = stored.parent_config
        stored = stored._replace(
            config=self._address(thread, namespace, id_),
            parent_config=parent and self._address(thread, namespace, coordinates(parent)[2]),
        )
        if own := self._writes(thread, namespace, id_ or ""):
            old = stored.pending_writes or []
            replaced = {write[:2] for write in own if write[1] in WRITES_IDX_MAP}
            ignored = {write[:2] for write in old} - replaced
            writes = [write for write in old if write[:2] not in replaced]
            writes += [write for write in own if write[:2] not in ignored]
            stored = stored._replace(pending_writes=writes)
        return stored

    def _address(self, thread: str, namespace: str, checkpoint_id: str | None) -> Any:
        return address(thread, namespace, checkpoint_id, self._tenant)


def address(thread: str, namespace: str, checkpoint_id: str | None, others: Any = None) -> Any:
    settings = {**(others or {}), "thread_id": thread, "checkpoint_ns": namespace}
    return {CONF: settings | ({"checkpoint_id": checkpoint_id} if checkpoint_id else {})}


def coordinates(config: Any) -> tuple[str, str, str | None]:
    """The thread, the namespace and the checkpoint that a config names."""
    settings = config[CONF]
    namespace = settings.get("checkpoint_ns", "")
    return str(settings["thread_id"]), namespace, settings.get("checkpoint_id")


def refusal(what: str) -> EngineError:
    return EngineError(
        f"{what} would change the program's real database, and graphdbg cannot stand in for "
        "that. Nothing was changed. To watch the program write for real, use `graphdbg record`."
    )


def _at(config: Any, checkpoint_id: str | None) -> Any:
    return private_api.patch_configurable(config, {"checkpoint_id": checkpoint_id})


def _has_transcripts(saver: Any) -> bool:
    return sum("get_transcript" in vars(cls) for cls in type(saver).__mro__) > 1
