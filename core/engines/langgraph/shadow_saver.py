"""A checkpointer that reads through to the program's, and keeps what is written in memory."""

from __future__ import annotations

import builtins
import copy
import itertools
import threading
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any, NamedTuple

from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    CheckpointTuple,
    get_checkpoint_metadata,
)

from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.engines.langgraph.saver_access import SaverReader, address, off_loop
from graphdbg.core.engines.langgraph.shadow_values import Columns, thaw
from graphdbg.core.values.tree import Value


class _Saved(NamedTuple):
    mark: int
    checkpoint: dict[str, Any]
    """All but its values."""
    values: dict[str, Value]
    metadata: dict[str, Any]
    parent: str | None


class _Write(NamedTuple):
    task_path: str
    task_id: str
    place: int
    mark: int
    channel: str
    value: Value


class _Namespace:
    """One namespace of one thread."""

    def __init__(self, outer: _Namespace | None) -> None:
        self.saved: dict[str, _Saved] = {}
        self.writes: dict[str, list[_Write]] = defaultdict(list)
        self.values: Columns = Columns(outer.values if outer else None)


class _Memory:
    """What has been written in place of one database."""

    def __init__(self) -> None:
        self.threads: dict[str, dict[str, _Namespace]] = defaultdict(dict)
        self.marks = itertools.count(1)
        self.lock = threading.RLock()


class ShadowSavers:
    """The shadows of a process's savers.

    Those on one database share their memory: a program may open a new saver for each turn.
    """

    def __init__(self) -> None:
        self._sources: dict[int, SaverReader] = {}
        self._memories: dict[object, _Memory] = {}

    def of(self, saver: Any, lends: bool) -> Any:
        """`lends` is for readers that go on to write: see `Column.lend`."""
        if isinstance(saver, ShadowSaver):
            source = saver.source
        elif isinstance(saver, BaseCheckpointSaver):
            source = self._sources.get(id(saver)) or SaverReader(saver)
            self._sources[id(saver)] = source
        else:
            return saver
        memory = self._memories.setdefault(source.database, _Memory())
        return ShadowSaver(source, memory, saver.serde, lends)


class ShadowSaver(BaseCheckpointSaver[Any]):
    """What a debugged call saves to, in place of the program's checkpointer."""

    def __init__(self, source: SaverReader, memory: _Memory, serde: Any, lends: bool) -> None:
        self.source, self.serde, self.lends = source, serde, lends
        self._threads, self._marks, self._lock = memory.threads, memory.marks, memory.lock

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self.source.saver.get_next_version(current, channel)

    def _space(self, config: Any) -> _Namespace:
        thread, namespace, _ = _coordinates(config)
        with self._lock:
            spaces = self._threads[thread]
            if namespace not in spaces:
                callers = [part for part in namespace.split("|") if not part.isdigit()][:-1]
                spaces[namespace] = _Namespace(spaces.get("|".join(callers)))
            return spaces[namespace]

    # Writing

    def put(
        self,
        config: Any,
        checkpoint: Any,
        metadata: Any,
        new_versions: Any,
        capture_of: Callable[[str, Any], Any] = lambda name, value: None,
    ) -> Any:
        thread, namespace, parent = _coordinates(config)
        with self._lock:
            space = self._space(config)
            before = space.saved.get(parent or "")
            kept = before.values if before and not self.source.saves_unwritten_values else {}
            values = {
                name: kept[name]
                if name in kept and name not in new_versions
                else space.values[name].freeze(_as_list(value), capture_of(name, value))
                for name, value in checkpoint["channel_values"].items()
            }
            metadata = copy.deepcopy(get_checkpoint_metadata(config, metadata))
            if parent == checkpoint["id"]:
                parent = before.parent if before else None
            saved = _Saved(self.mark(), _bare(checkpoint), values, metadata, parent)
            space.saved[checkpoint["id"]] = saved
        return address(thread, namespace, checkpoint["id"])

    def put_writes(
        self, config: Any, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        with self._lock:
            space, mark = self._space(config), self.mark()
            space.writes[_coordinates(config)[2] or ""] += [
                _Write(
                    task_path,
                    task_id,
                    WRITES_IDX_MAP.get(name, place),
                    mark,
                    name,
                    space.values[name].freeze_update(value),
                )
                for place, (name, value) in enumerate(writes)
            ]

    def mark(self) -> int:
        """A moment that `rewind` can go back to."""
        return next(self._marks)

    def set_aside(self, config: Any) -> None:
        """Let go of the live values of a subgraph call that is not likely to go on."""
        self._space(config).values.clear()

    def rewind(self, config: Any, mark: int) -> None:
        """Forget what a call and its subgraphs have saved since `mark`."""
        thread, namespace, _ = _coordinates(config)
        with self._lock:
            for name, space in self._threads[thread].items():
                if _is_within(name, namespace):
                    space.saved = {id_: s for id_, s in space.saved.items() if s.mark <= mark}
                    for writes in space.writes.values():
                        writes[:] = [write for write in writes if write.mark <= mark]

    # Reading

    def get_tuple(self, config: Any) -> CheckpointTuple | None:
        thread, namespace, checkpoint_id = _coordinates(config)
        with self._lock:
            space = self._space(config)
            checkpoint_id = checkpoint_id or next(reversed(space.saved), None)
            if checkpoint_id in space.saved:
                return self._tuple(thread, namespace, checkpoint_id, self.lends)
        stored = self.source.get(address(thread, namespace, checkpoint_id))
        return stored and self._with_own_writes(stored)

    def _tuple(self, thread: str, namespace: str, id_: str, lends: bool) -> CheckpointTuple:
        space = self._threads[thread][namespace]
        saved = space.saved[id_]
        checkpoint: Any = _bare(saved.checkpoint)
        checkpoint["channel_values"] = {
            name: space.values[name].lend(value, self.serde) if lends else thaw(value, self.serde)
            for name, value in saved.values.items()
        }
        metadata: Any = copy.deepcopy(saved.metadata)
        parent = address(thread, namespace, saved.parent) if saved.parent else None
        writes = self._writes(space, id_)
        return CheckpointTuple(
            address(thread, namespace, id_), checkpoint, metadata, parent, writes
        )

    def _writes(self, space: _Namespace, checkpoint_id: str) -> builtins.list[tuple[str, str, Any]]:
        chosen: dict[tuple[str, int], _Write] = {}
        for write in space.writes.get(checkpoint_id, ()):
            # As in every saver, only an error, an interrupt or an answer replaces an earlier one.
            if write.place < 0 or (write.task_id, write.place) not in chosen:
                chosen[write.task_id, write.place] = write
        return [(w.task_id, w.channel, thaw(w.value, self.serde)) for w in sorted(chosen.values())]

    def _with_own_writes(self, stored: CheckpointTuple) -> CheckpointTuple:
        with self._lock:
            own = self._writes(self._space(stored.config), stored.checkpoint["id"])
        if not own:
            return stored
        replaced = {(task_id, name) for task_id, name, _ in own}
        kept = [write for write in stored.pending_writes or () if write[:2] not in replaced]
        return stored._replace(pending_writes=kept + own)

    def list(
        self, config: Any, *, filter: Any = None, before: Any = None, limit: int | None = None
    ) -> Iterator[CheckpointTuple]:
        settings = config[private_api.CONF] if config else {}
        newest = before[private_api.CONF].get("checkpoint_id") if before else None
        with self._lock:
            found = [
                (id_, thread, namespace)
                for thread, spaces in self._threads.items()
                if thread == str(settings.get("thread_id", thread))
                for namespace, space in spaces.items()
                if settings.get("checkpoint_ns") in (None, namespace)
                for id_, saved in space.saved.items()
                if settings.get("checkpoint_id") in (None, id_)
                and (newest is None or id_ < newest)
                and all(saved.metadata.get(key) == value for key, value in (filter or {}).items())
            ]
            own = [
                self._tuple(thread, namespace, id_, lends=False)
                for id_, thread, namespace in sorted(found, reverse=True)[:limit]
            ]
        yield from own
        if limit is None or len(own) < limit:
            left = None if limit is None else limit - len(own)
            stored = self.source.list(config, filter=filter, before=before, limit=left)
            yield from map(self._with_own_writes, stored)

    def get_delta_channel_history(self, *, config: Any, channels: Sequence[str]) -> Any:
        # The inherited walk would rebuild every value of every ancestor.
        histories: dict[str, Any] = {name: {"writes": []} for name in channels}
        open_names = set(channels)
        for values, writes in self._ancestors(config, open_names):
            for write in reversed(writes):
                if write[1] in open_names:
                    histories[write[1]]["writes"].append(write)
            for name in open_names & values.keys():
                histories[name]["seed"] = values[name]
                open_names.remove(name)
            if not open_names:
                break
        for history in histories.values():
            history["writes"].reverse()
        return histories

    def _ancestors(self, config: Any, names: set[str]) -> Iterator[tuple[dict[str, Any], Any]]:
        """The named values and the writes of each checkpoint before this one, nearest first."""
        thread, namespace, checkpoint_id = _coordinates(config)
        space = self._space(config)
        checkpoint_id = checkpoint_id or next(reversed(space.saved), None)
        is_ancestor = False
        while checkpoint_id or not is_ancestor:
            if saved := space.saved.get(checkpoint_id or ""):
                if is_ancestor:
                    values = {n: thaw(v, self.serde) for n, v in saved.values.items() if n in names}
                    yield values, self._writes(space, saved.checkpoint["id"])
                checkpoint_id = saved.parent
            elif stored := self.get_tuple(address(thread, namespace, checkpoint_id)):
                if is_ancestor:
                    yield stored.checkpoint["channel_values"], stored.pending_writes or ()
                parent = stored.parent_config
                checkpoint_id = _coordinates(parent)[2] if parent else None
            else:
                return
            is_ancestor = True

    # Only reading may wait for the program's checkpointer.

    async def aput(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        return self.put(config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: Any, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self.put_writes(config, writes, task_id, task_path)

    async def aget_tuple(self, config: Any) -> CheckpointTuple | None:
        return await off_loop(lambda: self.get_tuple(config))

    async def alist(self, config: Any, **query: Any) -> AsyncIterator[CheckpointTuple]:
        for found in await off_loop(lambda: [*self.list(config, **query)]):
            yield found

    async def aget_delta_channel_history(self, **query: Any) -> Any:
        return await off_loop(lambda: self.get_delta_channel_history(**query))


def _coordinates(config: Any) -> tuple[str, str, str | None]:
    settings = config[private_api.CONF]
    namespace = settings.get("checkpoint_ns", "")
    return str(settings["thread_id"]), namespace, settings.get("checkpoint_id")


def _bare(checkpoint: Any) -> dict[str, Any]:
    """A copy with no values. The loop changes a checkpoint's versions in place."""
    return {
        **checkpoint,
        "channel_values": {},
        "channel_versions": dict(checkpoint["channel_versions"]),
        "versions_seen": {node: dict(seen) for node, seen in checkpoint["versions_seen"].items()},
    }


def _as_list(value: Any) -> Any:
    # A transcript is handed back as a list, so only a new one arrives in its own form.
    if isinstance(value, private_api.TranscriptWrite):
        return [entry.value for entry in value.entries]
    return value


def _is_within(name: str, namespace: str) -> bool:
    if not namespace or name == namespace:
        return True
    # A subgraph that remembers has no task ids in its namespace.
    plain = "|".join(part.partition(":")[0] for part in namespace.split("|"))
    for prefix in (f"{namespace}|", f"{plain}|"):
        if name.startswith(prefix):
            # A number there is a later call by the same task, not a call inside this one.
            return not name.removeprefix(prefix).partition("|")[0].isdigit()
    return False
