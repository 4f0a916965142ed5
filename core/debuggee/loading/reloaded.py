"""Find, in a new process, the graph that a recorded run was made with."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import sys
from collections.abc import Iterator
from functools import cached_property

from graphdbg.core.debuggee import handover
from graphdbg.core.debuggee.graphs import most_like, node_names
from graphdbg.core.debuggee.host import Host
from graphdbg.core.debuggee.identity import GraphIdentity
from graphdbg.core.debuggee.loading import discovery
from graphdbg.core.debuggee.loading.loader import Loader
from graphdbg.core.debuggee.loading.messages import lacking_keys
from graphdbg.core.debuggee.loading.outline import Statement
from graphdbg.core.debuggee.loading.rebuilding import ADVICE, Rebuilder
from graphdbg.core.debuggee.loading.recorded_call import call_as_recorded, with_its_context_class
from graphdbg.core.debuggee.loading.recorded_entry import CallNotMade, RecordedEntries, entry_of
from graphdbg.core.debuggee.pytest_watch import running_test
from graphdbg.core.debuggee.runner import UNWATCHED
from graphdbg.core.engines import Engines
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import LoadError, Refused
from graphdbg.core.events import RunStarted
from graphdbg.core.recording.failures import describe_failure, format_failure
from graphdbg.core.recording.reader import Recording
from graphdbg.core.tap import Call
from graphdbg.core.topology import Topology

_OUT_OF_REACH = (
    "The script builds this run's graph only after an earlier graph call, so getting to it would"
    " repeat the script's work. Start the program again, or build the graph at the top level or in"
    " a function of its own."
)

_IN_ANOTHER_TEST = "This run's graph is built in another test. Use `reload` in this run to get it."


class LaterDefinitions:
    """Runs what a halted script defines further on, and nothing else of it."""

    def __init__(self, loader: Loader) -> None:
        self.is_running = False
        self._loader, self._position = loader, loader.position()

    @cached_property
    def reached(self) -> int:
        """The number of the last graph call whose definitions have run."""
        return self._loader.outline.calls_up_to(*self._position) if self._position else sys.maxsize

    @cached_property
    def _groups(self) -> Iterator[tuple[int, list[Statement]]]:
        return (
            self._loader.outline.definitions_after(*self._position) if self._position else iter(())
        )

    def run_next(self) -> bool:
        """Run those for one more call. Returns False if there are no more."""
        number, statements = next(self._groups, (None, []))
        if number is None:
            return False
        self.reached = number
        with self.running():
            for statement in statements:
                self._loader.run_statement(statement)
        return True

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Meanwhile a graph call raises `CallNotMade`."""
        self.is_running, token = True, UNWATCHED.set(False)
        try:
            yield
        finally:
            UNWATCHED.reset(token)
            self.is_running = False


class RecordedGraphs:
    """Implements `GraphRegistry.locate` for a program that was loaded from its source."""

    def __init__(
        self,
        host: Host,
        engines: Engines,
        loader: Loader,
        later: LaterDefinitions,
        entries: RecordedEntries | None,
    ) -> None:
        self._host, self._engines, self._loader, self._later = host, engines, loader, later
        self._entries = entries
        self._is_named = bool(loader.program.name or loader.program.project)
        self._rebuilder = Rebuilder(loader, engines, host.runner, host.registry.compilations)
        self._carried = {settings.run: settings for settings in host.launch.carried}

    def locate(self, recording: Recording, run: int) -> tuple[Graph, Call]:
        host, started = self._host, recording.frame(run)
        loaded, settings = host.registry.loaded, self._carried.get(run)
        call = loaded[0][1] if loaded else host.with_settings(Call())
        if started.origin and started.origin.program:
            call = call_as_recorded(call, started.origin, host.launch)
        carried = handover.carried_call(call, settings) if settings else None
        script = host.launch.script
        if carried and script and script.first_run == run:
            # Loading gets as far as this graph, and its arguments may have been edited.
            carried = carried._replace(building=())
        recorded = recording.graph(recording.moment(run).graph)
        identity = GraphIdentity.parse(started.identity)
        try:
            graph = self._by_entry(started, run, recorded, call)
            if identity and not (graph or self._is_named):
                graph = self._of_test(recording, run, recorded) or self._by_identity(
                    identity, recorded, carried
                )
        except LoadError as error:
            raise Refused(str(error)) from None
        except Refused:
            raise
        except Exception as error:
            failure = format_failure(describe_failure(error))
            advice = lacking_keys(recording) or ADVICE
            raise Refused(
                f"The run's graph could not be built again.\n{failure}\n{advice}"
            ) from None
        if not (graph and node_names(graph.topology) & node_names(recorded)):
            graph = most_like(recorded, self._candidates())
            if identity and not self._is_named:
                self._refuse_another_runs(graph, recorded, recording)
        if carried and self._loader.program.project:
            graph = host.registry.prepare(graph, carried.call, False)[0]
        if carried:
            context = handover.context_with(host.runner.home.context, carried.variables)
            host.registry.sites[run] = host.runner.home._replace(context=context)
            return graph, carried.call
        if started.origin:
            call = with_its_context_class(call, started.origin)
        if not loaded:
            loaded.append((graph, host.with_settings(Call())))
        return graph, _on_thread(call, started.thread)

    def _by_entry(
        self, started: RunStarted, run: int, recorded: Topology, call: Call
    ) -> Graph | None:
        host, entries = self._host, self._entries
        if not (entries and (entry := entry_of(started, self._loader.program))):
            return None

        def build() -> Graph | None:
            config = _on_thread(call, started.thread).config or {}
            with self._later.running():
                graph = entries.graph(entry, started.identity, recorded, config)
            # Flask keeps its application in a context variable.
            host.registry.sites[run] = host.runner.home._replace(context=contextvars.copy_context())
            return graph

        return host.at_home(build)

    def _of_test(self, recording: Recording, run: int, recorded: Topology) -> Graph | None:
        """Only one test has run, so the counts in an identity may not be what they were."""
        test, started, loaded = (
            self._host.launch.test,
            recording.frame(run),
            self._host.registry.loaded,
        )
        if not (test and loaded and test == running_test()):
            return None
        runs = (
            each.event for each in recording.since(RunStarted, after=0, until=recording.newest())
        )
        first = next(each for each in runs if each.origin and each.origin.test == test)
        if started.identity == first.identity:
            return loaded[0][0]
        wanted, had = map(GraphIdentity.parse, (started.identity, first.identity))
        if wanted and had and had.repeat and wanted.place == had.place:
            if _closes_over_nothing(recorded):
                return None
            is_same_test = started.origin and started.origin.test == test
            raise Refused(_OUT_OF_REACH if is_same_test else _IN_ANOTHER_TEST)
        return None

    def _by_identity(
        self, identity: GraphIdentity, recorded: Topology, carried: handover.CarriedCall | None
    ) -> Graph | None:
        later, wanted = self._later, carried.statement if carried else 0
        while later.reached < wanted or not (self._find(identity) or (carried and wanted)):
            if not self._host.at_home(later.run_next):
                break
        graph = self._find(identity)
        if not graph and carried and carried.building:
            graph = self._host.at_home(functools.partial(self._rebuild, carried, recorded))
        if graph:
            return graph
        first = self._find(identity._replace(repeat=0))
        if first and _closes_over_nothing(recorded):
            return first
        if first or self._find(identity._replace(line=0, repeat=0)):
            raise Refused(_OUT_OF_REACH)
        return None

    def _refuse_another_runs(self, graph: Graph, recorded: Topology, recording: Recording) -> None:
        """A look-alike will do for a graph that was renamed or moved, but not for its sibling."""
        identity = self._host.registry.identity(graph)
        for moment in recording.since(RunStarted, after=0, until=recording.newest()):
            if identity and recording.frame(moment.frame).identity == identity:
                if recording.graph(moment.graph) == recorded and _closes_over_nothing(recorded):
                    return
                raise Refused(_OUT_OF_REACH)

    def _find(self, identity: GraphIdentity) -> Graph | None:
        made = self._host.registry.compilations.find(identity)
        return made and discovery.programs_copy(made.compiled, self._engines)

    def _rebuild(self, carried: handover.CarriedCall, recorded: Topology) -> Graph | None:
        try:
            with self._later.running():
                return self._rebuilder.graph(carried.building, recorded, carried.call.config or {})
        except (CallNotMade, Refused):
            if not self._candidates():
                raise
            return None

    def _candidates(self) -> list[Graph]:
        registry = self._host.registry
        graphs = [graph for graph, _ in registry.loaded]
        if self._is_named:
            return graphs[:1]
        known = [registry.compilations.of(graph) for graph in graphs]
        rebuilt = registry.compilations.rebuilt
        graphs = [each for each in graphs if id(registry.compilations.of(each)) not in rebuilt]
        others = [each.compiled for each in registry.compilations.own if each not in known]
        return [*graphs, *filter(None, map(self._engines.adopt, others))]


def _closes_over_nothing(topology: Topology) -> bool:
    """Whether every node is a function of a module's top level, and so the same at each build."""
    codes = [node.code for node in topology.nodes] + [router.code for router in topology.routers]
    return all(code.text.startswith(("def ", "async def ", "@")) for code in codes if code)


def _on_thread(call: Call, thread: str | None) -> Call:
    """Go on under the thread id that the run had, where graphdbg or a server made that up."""
    if thread is None:
        return call
    config = dict(call.config or {})
    if str((own := config.get("configurable") or {}).get("thread_id")) != thread:
        config["configurable"] = {**own, "thread_id": thread}
    return call._replace(config=config)
