"""LangGraph's super-step loop, reporting to a tap. One loop is one start of one call."""

from __future__ import annotations

import asyncio
import concurrent.futures
import dataclasses
import threading
from collections.abc import Iterable
from contextlib import suppress
from itertools import filterfalse
from operator import attrgetter
from typing import Any

from langgraph.errors import GraphInterrupt

from graphdbg.core.engines.isolation import FORK
from graphdbg.core.engines.langgraph import private_api, seeding
from graphdbg.core.engines.langgraph.channels import ChannelPlan
from graphdbg.core.engines.langgraph.graph_calls import TappedCall
from graphdbg.core.engines.langgraph.merges import report_merges
from graphdbg.core.engines.langgraph.savers.overlay import NEEDS_MEMORY
from graphdbg.core.engines.langgraph.tasks import TappedTask, is_call
from graphdbg.core.faults import guarded
from graphdbg.core.tap import HANDLER, Restart, Seed, Snapshot
from graphdbg.core.topology import START

_Loop: Any = private_api.SyncPregelLoop.__base__
_SyncLoop: Any = private_api.SyncPregelLoop
_AsyncLoop: Any = private_api.AsyncPregelLoop
_NEW_THREAD = Seed(Snapshot(-2, {}, (), {}, (), None), resumes=False)
_has_writes = attrgetter("writes")


class _Unwinding:
    """Surrounds code that calls the tap, so that a restart wins over whatever else is raised."""

    def __init__(self, loop: TappedLoop) -> None:
        self._loop = loop

    def __enter__(self) -> None:
        self._loop.check()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Restart):
            self._loop.abort(error)
        self._loop.check()


class TappedLoop(_Loop):  # type: ignore[misc]
    """Reports each step to the call's tap.

    Only under a controller does it change anything: it then starts from a seed, lays
    an overlay on the cache, and buffers the stream.
    """

    def __init__(self, call: TappedCall, input: Any, **settings: Any) -> None:
        self.call, self.tap, self.channel_map = call, call.tap, call.graph.channel_map
        self.controller, self.on_fault = call.controller, call.on_fault
        self.aborted: concurrent.futures.Future[None] = concurrent.futures.Future()
        self.runners: set[asyncio.Task[Any]] = set()
        self.recalled: set[str] = set()
        self._restart: Restart | None = None
        self._lock = threading.Lock()
        self._spawning = threading.Lock()
        self._places: dict[Any, tuple[int, str]] = {}
        """A task's index and key: by slot for those in the plan, by path for the others."""
        self._unannounced = self._hidden = True
        self._resumed = self._holds = False

        settings["nodes"] = self._wrapped_nodes() or settings["nodes"]
        if self.controller is None:
            super().__init__(input, **settings)
            return
        settings["config"] = self._in_same_namespace(settings["config"])
        if self.controller.skips_cache:
            settings["cache"] = None
        super().__init__(input, **settings)
        parent = settings["config"][private_api.CONF].get(private_api.STREAM)
        self.stream: Any = call.buffer.connect(
            settings["stream"], self.stream, parent, self.checkpoint_ns
        )
        if call.seed or call.first_loaded:
            # Neither the checkpoint that the config names nor the latest is where it starts.
            start = None if call.seed else call.first_loaded
            self.checkpoint_config: Any = private_api.patch_configurable(
                self.checkpoint_config, {"checkpoint_id": start}
            )
        elif FORK.get() and call.graph.compiled.checkpointer is True:
            self.checkpoint_config = private_api.patch_configurable(
                self.checkpoint_config, {NEEDS_MEMORY: True}
            )

    @guarded
    def _wrapped_nodes(self) -> dict[str, Any]:
        return self.call.graph.wrapped_nodes.current()

    def _in_same_namespace(self, config: Any) -> Any:
        scratchpad = config[private_api.CONF].get(private_api.SCRATCHPAD)
        if not isinstance(scratchpad, private_api.PregelScratchpad):
            return config
        if self.call.position is None:
            self.call.position = scratchpad.subgraph_counter()
        position = self.call.position
        fixed = dataclasses.replace(scratchpad, subgraph_counter=lambda: position)
        return private_api.patch_configurable(config, {private_api.SCRATCHPAD: fixed})

    # Restarts

    @property
    def unwinding(self) -> _Unwinding:
        return _Unwinding(self)  # Kept, it would be a cycle, and the state would outlive the call.

    def abort(self, restart: Restart) -> None:
        """Stop this loop for a restart that one of its tasks met, even if the node catches it."""
        with self._lock:
            # One that is meant for an enclosing call outranks one for this call.
            if self._restart is None or restart.controller is not self.controller:
                self._restart = restart
            if self.aborted.done():
                return
            self.aborted.set_result(None)
        for runner in list(self.runners):
            runner.get_loop().call_soon_threadsafe(runner.cancel)

    def check(self) -> None:
        if self.call.caller:
            self.call.caller.loop.check()
        if self._restart:
            raise self._restart

    @guarded
    def _close(self, error: BaseException | None) -> None:
        """No task is running any more, and the last chunks have yet to be yielded."""
        self.check()
        if isinstance(error, Restart):
            return
        if isinstance(error, GraphInterrupt):
            if self.is_nested and self.call.caller:
                self.call.caller.note_interrupts(error.args[0])
            self.call.end(None, True)
        elif error is not None or self.status == "done":
            self.call.end(error, False)

    # Saving

    def put_writes(self, task_id: str, writes: Any, **options: Any) -> None:
        if self._restart is None:
            super().put_writes(task_id, writes, **options)

    def output_writes(self, task_id: str, writes: Any, **options: Any) -> None:
        if not (task_id in self.recalled and self.call.starts > 1):
            super().output_writes(task_id, writes, **options)

    # Steps

    def _first(self, *, input_keys: Any, updated_channels: set[str] | None) -> Any:
        seed = self.call.seed
        if self.call.starts == 1:
            self.call.first_loaded = self.checkpoint["id"] if self.step > -1 else None
        elif self.checkpointer and not (seed or self.call.first_loaded):
            seed = _NEW_THREAD  # The checkpointer now holds what an earlier start saved.
        if seed:
            position = seeding.plant(self, seed)
            updated_channels = None
            self._start_subgraphs_afresh()
            if seed.resumes:
                self._resume(position, input_keys, seed.approved)
                self._holds = seed.hold
                return None
        elif self.controller and self.call.graph.compiled.checkpointer is True:
            self.controller.found(self.step - 1, self._read(None).snapshot.values)
        loaded = self.checkpoint["id"]
        updated = super()._first(input_keys=input_keys, updated_channels=updated_channels)
        self._find_start(loaded, updated)
        return updated

    @guarded
    def _find_start(self, loaded: str, updated: set[str] | None) -> None:
        applied = self.checkpoint["id"] != loaded and self.checkpoint_metadata["source"] == "input"
        self._move_to(self._read(updated))
        self._resumed = not applied and not self._position.awaits_input

    def _resume(self, position: ChannelPlan, input_keys: Any, approved: bool) -> None:
        self.input = None
        stream = self.stream
        if self.channel_map.functional and position.slots:
            self.stream = None  # It has no value to stream until it returns.
        super()._first(input_keys=input_keys, updated_channels=None)
        self.stream = stream
        self._start_subgraphs_afresh()
        if not approved:
            self.checkpoint["versions_seen"].pop(private_api.INTERRUPT, None)
        self._move_to(position)
        self._unannounced = False
        self._pass(seeding.last_to_run(self, position.snapshot))

    def _start_subgraphs_afresh(self) -> None:
        self.config: Any = private_api.patch_configurable(self.config, {})
        self.config[private_api.CONF].pop(private_api.RESUMING, None)

    def _read(self, updated: set[str] | None) -> ChannelPlan:
        return self.channel_map.read(
            self.channels, self.checkpoint, updated, self.step - 1, self.stop
        )

    def _move_to(self, position: ChannelPlan) -> None:
        self._position = position
        self._hidden = position.awaits_input
        self._places = {}
        for index, target in enumerate(position.snapshot.tasks):
            key = f"{target.node}[{index}]" if target.sent else target.node
            self._places[position.slots[index]] = index, key
        self._task_count = len(position.snapshot.tasks)
        self._reused: set[str] = set()

    def _pass(self, ran: Iterable[str]) -> None:
        if self.controller and self.checkpointer:
            self.call.ran[self._position.snapshot.step] = tuple(ran)

    def tick(self) -> bool:
        self.check()
        if self._holds:
            self.status = "interrupt_after"
            raise GraphInterrupt()
        if self._hidden or not self._report_plan():
            return bool(super().tick())
        try:
            proceeds = bool(super().tick())
        except Exception as error:
            self._report_unbuilt_input(error)
            raise
        if proceeds:
            self._report_reused(filter(_has_writes, self.tasks.values()))
        return proceeds

    @guarded
    def _report_plan(self) -> bool:
        """Returns whether there is one to run."""
        snapshot = self._position.snapshot
        if self._unannounced:
            self._unannounced = False
            self._pass(() if self._resumed else [START])
            self.tap.began(snapshot, self._resumed)
        if not snapshot.tasks or self.step > self.stop:
            return False
        self.tap.planned()
        return True

    @guarded
    def _report_unbuilt_input(self, error: Exception) -> None:
        notes = "\n".join(getattr(error, "__notes__", ()))
        for index, task in enumerate(self._position.snapshot.tasks):
            if not task.sent and f"Before task with name '{task.node}'" in notes:
                self.tap.task_failed(index, error)

    def after_tick(self) -> None:
        self.check()
        self.call.buffer.release()  # A node may have caught its subgraph's interrupt.
        step = self.step
        tasks, replaced = self._watch_merges() or ([], {})
        try:
            super().after_tick()
        finally:
            self.channels.update(replaced)
            # A static interrupt raises after the commit.
            if self.step > step:
                self._report_commit([task.name for task in tasks])

    @guarded
    def _watch_merges(self) -> tuple[list[Any], dict[str, Any]]:
        """Returns the step's tasks, and the channels that something now stands in for."""
        tasks = list(filterfalse(is_call, self.tasks.values()))
        if len(tasks) > 1:
            tasks.sort(key=lambda task: private_api.task_path_str(task.path))
        writers = [(index, t) for t in tasks if (index := self.index_of(t)) is not None]
        return tasks, report_merges(self.tap, self.channels, self.channel_map.fields, writers)

    @guarded
    def _report_commit(self, ran: list[str]) -> None:
        was_hidden, before = self._hidden, self._position.snapshot
        self._move_to(self._read(self.updated_channels))
        if was_hidden:
            return
        snapshot = self.channel_map.keeping_input(self._position.snapshot, before.values)
        self._pass(ran)
        self.tap.committed(snapshot, self.status == "interrupt_after")

    # Tasks

    @guarded
    def index_of(self, task: Any) -> int | None:
        """How the tap knows a task. None in the hidden step that applies the input."""
        if self._hidden:
            return None
        path = task.path
        if place := self._place(path):
            return place[0]
        if is_call(task):
            origin, label = self._place(path[1]), f"{task.name}[{path[2]}]"
        else:
            origin, label = self._place(path[:-2]), HANDLER
        assert origin
        key = f"{origin[1]}/{label}"
        with self._spawning:  # Listeners number the tasks in the order of these reports.
            index = self._task_count
            self._task_count += 1
            self.tap.spawned(key, task.name)
            self._places[path] = (index, key)
        return index

    def _place(self, path: tuple[Any, ...]) -> tuple[int, str] | None:
        return self._places.get(path[:2] if len(path) <= 3 else path)

    @guarded
    def _report_reused(self, tasks: Iterable[Any]) -> None:
        for task in tasks:
            if task.id not in self._reused:
                self._reused.add(task.id)
                TappedTask(self, task).reuse()

    def _report_cached(self, tasks: Any) -> Any:
        # This may be inside a `@task` call, which must not be left by a restart half made.
        if tasks:
            with suppress(Restart), self.unwinding:
                self._report_reused(tasks)
        return tasks

    def _report_spawned(self, task: Any) -> Any:
        with suppress(Restart), self.unwinding:
            if task:
                self.index_of(task)
                self._report_reused([task] if task.writes else [])
        return task


class TappedSyncLoop(TappedLoop, _SyncLoop):  # type: ignore[misc]
    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> Any:
        suppressed = super().__exit__(kind, error, traceback)
        self._close(error)
        return suppressed

    def match_cached_writes(self) -> Any:
        return self._report_cached(super().match_cached_writes())

    def accept_push(self, *arguments: Any) -> Any:
        return self._report_spawned(super().accept_push(*arguments))

    def schedule_error_handler(self, *arguments: Any) -> Any:
        self.check()
        return self._report_spawned(super().schedule_error_handler(*arguments))


class TappedAsyncLoop(TappedLoop, _AsyncLoop):  # type: ignore[misc]
    async def __aexit__(self, kind: Any, error: BaseException | None, traceback: Any) -> Any:
        suppressed = await super().__aexit__(kind, error, traceback)
        self._close(error)
        return suppressed

    async def amatch_cached_writes(self) -> Any:
        return self._report_cached(await super().amatch_cached_writes())

    async def aaccept_push(self, *arguments: Any) -> Any:
        return self._report_spawned(await super().aaccept_push(*arguments))

    async def aschedule_error_handler(self, *arguments: Any) -> Any:
        self.check()
        return self._report_spawned(await super().aschedule_error_handler(*arguments))
