"""The calls of one task that an exported test runs, answered from the recording beside it."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from graphdbg.core.analysis.run_differences import first_miss
from graphdbg.core.debuggee import event_loops
from graphdbg.core.debuggee.call_recorder import CallRecorder, RecordingKit
from graphdbg.core.debuggee.event_log import EventLog
from graphdbg.core.debuggee.graphs import GraphRegistry
from graphdbg.core.debuggee.offline import OfflineCalls, OfflineReplay
from graphdbg.core.debuggee.seed import revive
from graphdbg.core.engines.interface import Graph
from graphdbg.core.events import Moment, StoreUsed, Value
from graphdbg.core.protocol import ReplayChoices
from graphdbg.core.recording import file
from graphdbg.core.recording.reader import Cursor, Recording, end_of
from graphdbg.core.recording.runs import RunSpan, run_spans
from graphdbg.core.stores.access import Address, StoreOp, address_of
from graphdbg.core.stores.given import GivenStores
from graphdbg.core.tap import Call, Restart, Snapshot
from graphdbg.core.values.capture import capture
from graphdbg.core.values.tree import same


class TaskRecording:
    """Answers a node's calls from a recording, and records them on a copy of it."""

    def __init__(self, path: Path, choices: ReplayChoices, stores: GivenStores) -> None:
        self._path, self._choices, self._stores = path.absolute(), choices, stores
        with closing(Recording(path)) as recording:
            self.about = recording.about()

    @contextmanager
    def opened(self) -> Iterator[None]:
        with tempfile.TemporaryDirectory(prefix="graphdbg-") as folder:
            with closing(Recording(self._path)) as recording:
                file.copy(recording.connection, copy := Path(folder, self._path.name))
            self._log = EventLog(copy, lambda _: None, lambda _: None, continues=True)
            with closing(self._log):
                yield

    def listener(self, graph: Graph, call: Call, start: Snapshot) -> CallRecorder:
        log = self._log
        with log.lock:
            span = next(iter(run_spans(log.recording, 0).values()))
            branch = log.recorder.fork(Cursor(span.run, 0), "offline")
            kit = RecordingKit(log, GraphRegistry(), None)
            self._recorder = recorder = CallRecorder(kit, graph, call, branch=branch)
            recorder.follow_calls = partial(
                _TestedCalls, self._stores, span, OfflineReplay(span, branch, self._choices)
            )
            recorder.start()
            recorder.began(start, resumed=True)
        return recorder

    def miss(self) -> str:
        place = self._recorder.place
        found = first_miss(RunSpan(self._log.recording, place.run, end_of(place.branch)))
        return found.text if found else ""


class _TestedCalls(OfflineCalls):
    """Its stores hold what the test gives, and what the task has written since."""

    def __init__(self, stores: GivenStores, span: RunSpan, *details: Any) -> None:
        super().__init__(*details)
        self._stores, self._span = stores, span
        self._task, self._has_missed = event_loops.current_task(), False

    def check(self) -> None:
        if self._has_missed:
            raise Restart(None)

    def _stop(self, miss: Moment[Any]) -> None:
        self._has_missed = True
        event_loops.unwind_soon(self._task, self.check)
        self.check()

    def _use_store(self, uses: Sequence[Moment[StoreUsed]], check_only: bool = False) -> bool:
        if check_only:
            return self._reads_alike(uses)
        for event in [use.event for use in uses if use.event.writes]:
            item, options = event.items[0], revive(event.options, "a write's options") or {}
            value = revive(item.value, "a store's item")
            self._stores.write(StoreOp(event.action, *address_of(item), value, options))
        return True

    def _reads_alike(self, uses: Sequence[Moment[StoreUsed]]) -> bool:
        written = _captured(self._stores.written)
        now = _captured(self._stores.given()) | written
        for use in uses:
            event = use.event
            found = {address_of(item): item.value for item in event.items}
            if event.writes:
                now |= found
                continue
            if event.action != "get":
                # Whatever the task has put there since would be among the results, or might be.
                size, then = len(event.namespace), self._written_before(uses[0])
                found = {
                    at: then.get(at) for at in written if at[0][:size] == event.namespace
                } | found
            if not all(same(now.get(address), value) for address, value in found.items()):
                return False
        return True

    def _written_before(self, moment: Moment[Any]) -> dict[Address, Value]:
        earlier = (use.event for use in self._span.moments(StoreUsed) if use.id < moment.id)
        return {address_of(e.items[0]): e.items[0].value for e in earlier if e.writes}


def _captured(values: dict[Address, Any]) -> dict[Address, Value]:
    return {address: capture(value).value for address, value in values.items()}
