"""What exported tests run on: `replay` for a whole run, and `Program` for one node."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import UUID

from graphdbg.core.analysis.run_outcome import RunOutcome, without_random_ids
from graphdbg.core.calls.code_facts import note_program_start
from graphdbg.core.calls.fingerprint import remember_module
from graphdbg.core.calls.functions import hook_named_functions
from graphdbg.core.calls.retrieval import defer_embeddings
from graphdbg.core.debug.offline import replay_recording, stand_in_keys
from graphdbg.core.debuggee.host import with_settings
from graphdbg.core.debuggee.loading import discovery
from graphdbg.core.debuggee.loading.loader import Loader, loader_for
from graphdbg.core.debuggee.loading.project import ServedProject
from graphdbg.core.debuggee.loading.recorded_entry import graphs_as_recorded
from graphdbg.core.debuggee.offline_task import TaskRecording
from graphdbg.core.debuggee.runner import Runner
from graphdbg.core.engines import Engines
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import LoadError
from graphdbg.core.protocol import Launch, ReplayChoices, RunSettings
from graphdbg.core.schemas import by_name
from graphdbg.core.stores.access import CLIENT_FINDERS
from graphdbg.core.stores.given import GivenStores, Read
from graphdbg.core.tap import UNSET, Call, Controller, Restart, Seed, Snapshot, Tap, Target, Writes
from graphdbg.core.targets import environment, programs
from graphdbg.core.values.chat import is_live_message
from graphdbg.core.values.decompose import record_kind
from graphdbg.core.values.restore import find_named

_IDS = ("id", "tool_call_id", "tool_use_id", "call_id")
_ARGUMENTS = ("args", "input", "arguments")
"""Inside these parts of a message, an `id` is the user's own."""


@dataclasses.dataclass(frozen=True, repr=False)
class ReplayedRun:
    """What a run came to, as plain data with no random ids. See `RunOutcome` for each field."""

    status: str
    error: str | None
    path: list[str]
    tool_calls: list[tuple[str, Any]]
    questions: list[Any]
    answer: str | None
    result: Any
    recorded: Any
    """The same for the run as it was recorded."""

    @classmethod
    def of(cls, run: RunOutcome) -> ReplayedRun:
        names = [field.name for field in dataclasses.fields(cls)][:-1]
        recorded = run.recorded and cls.of(run.recorded)
        return cls(**{name: getattr(run, name) for name in names}, recorded=recorded)


def replay(
    recording: str | os.PathLike[str],
    program: str | os.PathLike[str],
    name: str | None = None,
    *,
    config: dict[str, Any] | None = None,
    context: Any = None,
    arguments: Sequence[str] = (),
    live: Sequence[str] = (),
    trust: Sequence[str] = (),
) -> ReplayedRun:
    """Run a program, in a process of its own, on the input and calls of a recording's first run.

    Raises `AssertionError` at a call that is not as recorded, unless it is named in `live`, and if
    the run fails where it had not. A tool in `trust` is replayed although its code has changed.
    """
    __tracebackhide__ = True
    launch = Launch(
        f"{program}:{name}" if name else str(program),
        tuple(arguments),
        config=config,
        context=context,
        python=sys.executable,
        replay=ReplayChoices(frozenset(live), frozenset(trust)),
    )
    with closing(replay_recording(Path(recording), launch)) as replays:
        run = next(replays)
        outcome = ReplayedRun.of(run.outcome) if run.outcome else None
    if outcome is None or (outcome.error and not outcome.recorded.error):
        raise AssertionError(run.problem or run.differences[0].text)
    return outcome


class Program:
    """A program's graph. Loading stops at the script's first graph call, which does not run."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        name: str | None = None,
        as_script: bool = False,
        *,
        recording: str | os.PathLike[str] | None = None,
        live: Sequence[str] = (),
        trust: Sequence[str] = (),
    ) -> None:
        """`as_script` runs the file up to its first call, whose config and context are used.

        With a `recording`, model and tool calls are answered as they are by `replay`.
        """
        self._runner, self._call = Runner(), Call()
        self._task: _OneTask | None = None
        self._called: Graph | None = None
        self._stores = GivenStores()
        self._engines = Engines(self._watch)
        target = f"{path}:{name}" if name else str(path)
        choices = ReplayChoices(frozenset([*live, "http"]), frozenset(trust))
        self._calls = TaskRecording(Path(recording), choices, self._stores) if recording else None
        if recording:
            defer_embeddings()
        self._keys = stand_in_keys(self._calls.about, target) if self._calls else {}
        program = next(iter(programs(target).values()))
        note_program_start()
        with self._attached():
            loader = loader_for(program, (), environment(target), self._runner)
            loads = [loader.run_as_main] if as_script else [loader.import_it, loader.run_as_main]
            self._graphs = self._as_recorded(recording, loader) or next(
                filter(None, (self._load(loader, load) for load in loads)), []
            )
            if self._calls and loader.module:
                # Another test may have loaded the file too. The tools meant are this copy's.
                sys.modules["__main__"] = loader.module
                hook_named_functions(self._calls.about.get("tools", "").split())
                remember_module(loader.module)
        if not self._graphs:
            raise LoadError(f"{path} has no graph.")

    def type(self, name: str) -> Any:
        """A class of the program's, by "module:qualname"."""
        return by_name(find_named(name))

    def run_node(
        self,
        node: Sequence[str],
        state: dict[str, Any],
        arg: Any = UNSET,
        answers: Sequence[Any] = (),
        config: dict[str, Any] | None = None,
        context: Any = None,
        store: Sequence[Read] = (),
    ) -> dict[str, Any]:
        """Run the node once, with its routers, and return what it wrote.

        `store` has the answers to its reads of the store, to which it writes nothing.
        """
        __tracebackhide__ = True
        self._stores.give(store)
        graph = next(
            (each for each in self._graphs if each.topology.node(node[0])), self._graphs[0]
        )
        for name in node[:-1]:
            graph = graph.subgraph(name) or graph
        if not graph.topology.node(node[-1]):
            raise LookupError(f"The graph has no node {'/'.join(node)}.")
        target = Target(node[-1]) if arg is UNSET else Target(node[-1], True, arg)
        task = self._task = _OneTask(Snapshot(0, state, [target], {}, (), None), answers)
        call = with_settings(
            Call(None, self._call.config, self._call.context), RunSettings(config, context)
        )
        with self._attached(), self._calls.opened() if self._calls else ExitStack():
            try:
                if graph.is_async or self._runner.keeps_loop:
                    self._runner.wait_for(graph.ainvoke(call))
                else:
                    graph.invoke(call)
            except Restart:
                if self._calls and (miss := self._calls.miss()):
                    raise AssertionError(miss) from None
                return _Written(task.writes, repr((state, arg, answers, store)))
        raise AssertionError(f"{node[-1]} was interrupted. Give its `answers`.")

    def _as_recorded(self, recording: str | os.PathLike[str] | None, loader: Loader) -> list[Graph]:
        with suppress(Restart):
            if recording:
                return graphs_as_recorded(Path(recording), loader, self._engines, self._runner)
        return [self._called] if self._called else []

    def _load(self, loader: Loader, load: Callable[[], None]) -> list[Graph]:
        try:
            load()
        except (Restart, OSError, EOFError):
            # It reached its first call, or an `input()`, which pytest refuses.
            if not (self._called or self._offered(loader)):
                raise
        if self._called and not loader.program.name:
            return [self._called]
        offered = self._offered(loader).items()
        if offered and loader.program.project:
            served = ServedProject(loader.program, self._engines, self._runner)
            graph, self._call = served.build(*next(iter(offered)), Call(), to_run=True)
            return [graph]
        return [discovery.build(*each, self._engines, self._runner, {}) for each in offered]

    def _offered(self, loader: Loader) -> dict[str, Any]:
        module, name = loader.module, loader.program.name
        if module and name:
            return {name: discovery.named(module, name)}
        return discovery.candidates(module, self._engines) if module else {}

    def _watch(self, graph: Graph, call: Call) -> Tap | None:
        if self._task is None:
            self._called, self._call = graph, call
            raise Restart(None)
        if call.nested:
            return None
        listeners = [self._calls.listener(graph, call, self._task.snapshot)] if self._calls else []
        return Tap(listeners, self._task)

    @contextmanager
    def _attached(self) -> Iterator[None]:
        saved = sys.argv, sys.modules["__main__"], os.getcwd()
        self._engines.install("auto")
        CLIENT_FINDERS.append(lambda: self._stores)
        os.environ.update(self._keys)
        try:
            yield
        finally:
            for name in self._keys:
                os.environ.pop(name, None)
            CLIENT_FINDERS.pop()
            sys.argv, sys.modules["__main__"] = saved[:2]
            os.chdir(saved[2])
            self._engines.uninstall()


class _Written(dict[str, Any]):
    """Equal to the expected writes whatever ids were made up on the way."""

    def __init__(self, writes: dict[str, Any], given: str) -> None:
        """An id that is in the text `given` came from the node's input, and so it counts."""
        super().__init__(writes)
        self._given = given

    def __eq__(self, expected: object) -> bool:
        return isinstance(expected, dict) and self._plain(dict(self)) == self._plain(expected)

    def __ne__(self, expected: object) -> bool:
        return not self == expected

    def _plain(self, value: Any, in_message: bool = False) -> Any:
        if is_live_message(value):
            kept = ("type", "content", "name", "tool_calls", "tool_call_id")
            return self._plain({name: getattr(value, name, None) for name in kept}, True)
        if isinstance(value, dict):
            in_message = in_message or "role" in value
            return {
                self._plain(key): self._plain(item, in_message and key not in _ARGUMENTS)
                for key, item in value.items()
                if not (in_message and key in _IDS and repr(str(item)) not in self._given)
            }
        if isinstance(value, list) or type(value) is tuple:
            items = [self._plain(item, in_message) for item in value]
            return items if isinstance(value, list) else tuple(items)
        if type(value) is str or type(value) is UUID:
            masked = without_random_ids(str(value), self._given)
            return value if masked == str(value) else masked
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = [field.name for field in dataclasses.fields(value) if field.compare]
            return type(value), self._plain({name: getattr(value, name) for name in fields})
        return (
            (type(value), self._plain(dict(value)))
            if record_kind(type(value)) == "model"
            else value
        )


class _OneTask(Controller):
    """Runs the one task that a snapshot plans, keeps its writes, and ends the call."""

    skips_cache = True

    def __init__(self, snapshot: Snapshot, answers: Sequence[Any]) -> None:
        self.snapshot, self._answers = snapshot, answers
        self.writes: dict[str, Any] = {}

    def seed(self) -> Seed:
        return Seed(self.snapshot, approved=True)

    def answers(self, task: int) -> Sequence[Any]:
        return list(self._answers) if task == 0 else []

    def amend_writes(self, task: int, writes: Writes) -> None:
        if task == 0:
            self.writes = dict(writes)
            raise Restart(None)
