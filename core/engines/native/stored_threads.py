"""The reader of threads that the runtime's savers hold, for the debugger to open."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from graphdbg.core.engines.file_copies import connect_to_read
from graphdbg.core.engines.interface import (
    EngineError,
    Graph,
    StoredCheckpoint,
    StoredTask,
    no_database_at,
)
from graphdbg.core.runtime.checkpoints.get_state import CheckpointChain, apply_commands
from graphdbg.core.runtime.checkpoints.savers import (
    BaseCheckpointSaver,
    Checkpoint,
    TaskRecord,
    id_text,
)
from graphdbg.core.runtime.checkpoints.sqlite import SqliteSaver
from graphdbg.core.runtime.checkpoints.writer import thaw, thaw_task
from graphdbg.core.runtime.errors import CheckpointError
from graphdbg.core.runtime.execution.task import task_id, task_key, task_namespace
from graphdbg.core.runtime.graph import CompiledStateGraph
from graphdbg.core.tap import Outcome
from graphdbg.core.topology import START

if TYPE_CHECKING:
    from graphdbg.core.engines.native.engine import NativeGraph


@contextlib.contextmanager
def opened(graph: CompiledStateGraph, location: str | None) -> Iterator[BaseCheckpointSaver]:
    try:
        if location is None:
            if not isinstance(graph.checkpointer, BaseCheckpointSaver):
                raise EngineError("The graph has no checkpointer. Name a file with --checkpoints.")
            yield graph.checkpointer
        elif location.startswith(("postgres://", "postgresql://")):
            with _on_postgres(location) as saver:
                yield saver
        elif not os.path.isfile(location):
            raise no_database_at(location)
        else:
            with contextlib.closing(connect_to_read(Path(location))) as connection:
                yield SqliteSaver(connection)
    except (CheckpointError, sqlite3.Error) as error:
        raise EngineError(str(error)) from error


def read_thread(
    graph: NativeGraph, saver: BaseCheckpointSaver, thread: str
) -> Iterator[StoredCheckpoint]:
    return _ThreadReader(saver, thread).checkpoints(graph, "")


class _ThreadReader:
    """Reads the checkpoints of one thread, with those of its subgraph calls."""

    def __init__(self, saver: BaseCheckpointSaver, thread: str) -> None:
        self._saver = saver
        self._thread = thread
        self._namespaces = set(saver.namespaces(thread))

    def checkpoints(
        self, graph: NativeGraph, namespace: str, under: tuple[str, str] | None = None
    ) -> Iterator[StoredCheckpoint]:
        """`under` is the parent's namespace and checkpoint, to which a shared chain is narrowed."""
        chain = CheckpointChain(graph.compiled, self._saver, self._thread, namespace)
        chain.namespace = namespace
        # Each checkpoint of raw input is left out, and gives way to its parent.
        left_out: dict[int, int | None] = {}
        included: set[int] = set()
        for saved in reversed(list(self._saver.history(self._thread, namespace))):
            if under and saved.labels.get("parents", {}).get(under[0]) != under[1]:
                continue
            starts_turn = saved.parent in left_out
            parent = left_out.get(saved.parent or 0, saved.parent)
            if START in saved.names:
                left_out[saved.id] = parent
                continue
            included.add(saved.id)
            run = chain.at(saved)
            apply_commands(run, saved)
            schedule = run.schedule
            keys = [(n, None) for n in schedule.names] + [
                (s.node, at) for at, s in enumerate(schedule.sends)
            ]
            yield StoredCheckpoint(
                id_text(saved.id),
                id_text(parent) if parent and parent in included else None,
                "edit" if saved.source != "loop" else "input" if starts_turn else "step",
                schedule.snapshot(run.program, saved.step, run.values, None),
                [self._task(graph, namespace, saved, *key) for key in keys],
            )

    def _task(
        self, graph: NativeGraph, namespace: str, saved: Checkpoint, node: str, send: int | None
    ) -> StoredTask:
        key = task_key(node, send)
        record = saved.progress.get(key) or TaskRecord()
        finished = record.writes is not None
        questions = () if finished else thaw(record.questions, "interrupt") or ()
        calls: list[tuple[Graph, Sequence[StoredCheckpoint]]] = []
        if compiled := graph.compiled.subgraphs.get(node):
            inner = graph.engine.wrap(compiled)
            own = task_namespace(namespace, node, task_id(saved.id, namespace, saved.step, key))
            first = place = CheckpointChain(compiled, self._saver, self._thread, own).namespace
            while place in self._namespaces:
                calls.append(
                    (inner, list(self.checkpoints(inner, place, (namespace, id_text(saved.id)))))
                )
                place = f"{first}|{len(calls)}"
        return StoredTask(
            Outcome(*thaw_task(record)) if finished else None,
            [(question.id, question.value) for question in questions],
            thaw(record.answers, "resume") or (),
            None if finished else record.error,
            [call for call in calls if call[1]],
        )


def _on_postgres(url: str) -> contextlib.AbstractContextManager[BaseCheckpointSaver]:
    try:
        from graphdbg.core.runtime.checkpoints.postgres import PostgresSaver
    except ImportError as error:
        raise EngineError(str(error)) from error
    return PostgresSaver.from_conn_string(url)
