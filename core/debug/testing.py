"""What an exported test runs on: load a program's graph, and run one node of it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from graphdbg.core.debuggee.loading import discovery
from graphdbg.core.debuggee.loading.loader import Loader, loader_for
from graphdbg.core.debuggee.loading.project import ServedProject
from graphdbg.core.debuggee.runner import Runner
from graphdbg.core.engines import Engines
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import LoadError
from graphdbg.core.schemas import by_name
from graphdbg.core.stores.access import CLIENT_FINDERS
from graphdbg.core.stores.given import GivenStores, Read
from graphdbg.core.tap import UNSET, Call, Controller, Restart, Seed, Snapshot, Tap, Target, Writes
from graphdbg.core.targets import environment, programs
from graphdbg.core.values.chat import is_live_message
from graphdbg.core.values.restore import find_named


class Program:
    """A program's graph. Loading stops at the script's first graph call, which does not run."""

    def __init__(
        self, path: str | os.PathLike[str], name: str | None = None, as_script: bool = False
    ) -> None:
        """`as_script` runs the file up to its first call, whose config and context are used."""
        self._runner, self._call = Runner(), Call()
        self._task: _OneTask | None = None
        self._called: Graph | None = None
        self._stores = GivenStores()
        self._engines = Engines(self._watch)
        target = f"{path}:{name}" if name else str(path)
        program = next(iter(programs(target).values()))
        with self._attached():
            loader = loader_for(program, (), environment(target), self._runner)
            loads = [loader.run_as_main] if as_script else [loader.import_it, loader.run_as_main]
            self._graphs = next(filter(None, (self._load(loader, load) for load in loads)), [])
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
        call = Call(None, config or self._call.config, context or self._call.context)
        with self._attached():
            try:
                if graph.is_async or self._runner.keeps_loop:
                    self._runner.wait_for(graph.ainvoke(call))
                else:
                    graph.invoke(call)
            except Restart:
                return task.writes
        raise AssertionError(f"{node[-1]} was interrupted. Give its `answers`.")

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
        return None if call.nested else Tap((), self._task)

    @contextmanager
    def _attached(self) -> Iterator[None]:
        saved = sys.argv, sys.modules["__main__"], os.getcwd()
        self._engines.install("auto")
        CLIENT_FINDERS.append(lambda: self._stores)
        try:
            yield
        finally:
            CLIENT_FINDERS.pop()
            sys.argv, sys.modules["__main__"] = saved[:2]
            os.chdir(saved[2])
            self._engines.uninstall()


class _Written(dict[str, Any]):
    """Equal to the expected writes whatever ids the engine made up for new messages."""

    def __eq__(self, expected: object) -> bool:
        return isinstance(expected, dict) and _without_ids(self) == _without_ids(expected)


def _without_ids(value: Any) -> Any:
    if is_live_message(value):
        kept = ("type", "content", "name", "tool_calls", "tool_call_id")
        return {name: getattr(value, name, None) for name in kept}
    if isinstance(value, dict):
        return {key: _without_ids(item) for key, item in value.items()}
    return [_without_ids(item) for item in value] if isinstance(value, list) else value


class _OneTask(Controller):
    """Runs the one task that a snapshot plans, keeps its writes, and ends the call."""

    skips_cache = True

    def __init__(self, snapshot: Snapshot, answers: Sequence[Any]) -> None:
        self._snapshot, self._answers = snapshot, answers
        self.writes: dict[str, Any] = {}

    def seed(self) -> Seed:
        return Seed(self._snapshot, approved=True)

    def answers(self, task: int) -> Sequence[Any]:
        return list(self._answers) if task == 0 else []

    def amend_writes(self, task: int, writes: Writes) -> None:
        if task == 0:
            self.writes = _Written(writes)
            raise Restart(None)
