"""How each graph call comes under the debugger: its recorder, its gate, and where it starts."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from graphdbg.core.analysis.findings import Inspector
from graphdbg.core.calls.functions import hook_named_functions
from graphdbg.core.debuggee.call_recorder import CallRecorder, RecordingKit, answers_in
from graphdbg.core.debuggee.gate import Gate
from graphdbg.core.debuggee.graph_call import GraphCall
from graphdbg.core.debuggee.handover import settings_of
from graphdbg.core.debuggee.memories import memory_of
from graphdbg.core.debuggee.secrets import api_key_names
from graphdbg.core.debuggee.seed import Resumption, resumption
from graphdbg.core.engines import describe_engine
from graphdbg.core.engines.compiling import origin_of
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import Loaded, LoadFailed
from graphdbg.core.recording.position import CallState, call_state
from graphdbg.core.recording.reader import end_of
from graphdbg.core.tap import Call, Restart, Seed, is_command

if TYPE_CHECKING:
    from graphdbg.core.debuggee.host import Host, Job


class _Start(NamedTuple):
    """How a root call begins, if not simply from its input."""

    resumption: Resumption | None = None
    memory: Seed | None = None
    earlier: CallState | None = None
    """The unfinished run that the engine is expected to pick up by itself."""


class CallOpener:
    """Makes the controllers of one host's graph calls. Use it with the log's lock held."""

    def __init__(self, host: Host) -> None:
        self._host, self._log = host, host.log
        self._kit = RecordingKit(host.log, host.registry, Inspector(host.launch.disabled_rules))
        self._threads: dict[tuple[int, str], int] = {}
        """The last run on each."""

    def run_ended(self, recorder: CallRecorder, run: int) -> None:
        if recorder.call.thread is not None:
            self._threads[_thread_key(recorder.graph, recorder.call)] = run

    def root(self, graph: Graph, call: Call, job: Job | None) -> GraphCall:
        host = self._host
        # With no job, it is the script's call, or that of a thread which some node started.
        gate = job.gate if job else min(host.gates, key=lambda each: each.stopped)
        own = job if job and job.call is None else None
        try:
            hook_named_functions(host.launch.tools)
        except Refused as refusal:
            host.notify(LoadFailed(str(refusal)))
            raise Restart(None) from None
        by_script = not (own and own.site)
        try:
            recorder = CallRecorder(
                self._kit, graph, call, branch=gate.branch, clock=gate.clock, by_script=by_script
            )
        except Exception as error:
            self._log.fail(error)
        self._log.flush()
        start = _Start(own.resumption, own.memory) if own else self._pick_up(graph, call, gate)
        amended = None
        if not (job and job.site) and (host.launch.config or host.launch.context is not None):
            call = amended = host.with_settings(call)
        if not start.resumption:
            self._introduce(graph, called=not own)
            follows = (job and job.follows) or self._threads.get(_thread_key(graph, call))
            origin = host.tests.origin() if by_script else None
            recorder.may_fail = origin is not None
            recorder.start(follows, start.earlier, origin)
            host.registry.runs[recorder.place.run] = graph, call
            if own and own.site:
                host.registry.sites[recorder.place.run] = own.site
                host.notify(settings_of(recorder.place.run, call)._replace(is_whole=True))
            else:
                host.script_state.call_began(recorder.place.run, graph, call)
        opened = GraphCall(
            host, gate, recorder, resumption=start.resumption, memory=start.memory, amended=amended
        )
        gate.last_run = opened.frame
        if own:
            own.call = opened
        return opened

    def _introduce(self, graph: Graph, called: bool) -> None:
        host = self._host
        if not (host.registry.runs or host.launch.continues):
            name, title = describe_engine(graph.engine)
            self._log.recorder.describe(program=host.program, engine=name, title=title)
            self._log.recorder.describe(keys=api_key_names(), tools=" ".join(host.launch.tools))
            if called:
                host.notify(Loaded(graph.topology, name, title, called=True))

    def _pick_up(self, graph: Graph, call: Call, gate: Gate) -> _Start:
        """Connect a script's call with the last one on its thread, and with any edit since."""
        host, run = self._host, self._threads.get(_thread_key(graph, call))
        if run is None:
            return _Start()
        resumes = call.input is None or is_command(call.input)
        edited = {id for id in gate.edited if host.recording.ancestry(id)[-1] == run}
        start, tip = _Start(), end_of(gate.branch)
        if resumes or edited:
            earlier = call_state(host.recording, run, tip)
            if not edited:
                start = _Start(earlier=earlier)
            elif not resumes:
                start = _Start(memory=memory_of(earlier))
            else:
                for answer in answers_in(call.resume, earlier.progress.questions):
                    host.add(gate.branch, earlier, answer, None)
                start = _Start(resumption(host.recording, run, tip))
        gate.edited -= edited | {run}
        return start

    def nested(self, graph: Graph, call: Call, parent: GraphCall, task: int) -> GraphCall:
        parent.check()
        host, gate, caller = self._host, parent.gate, (parent.recorder, task)
        recorder = CallRecorder(
            self._kit, graph, call, caller, branch=gate.branch, clock=gate.clock
        )
        assert recorder.origin
        start = parent.resumption.calls.get(recorder.origin) if parent.resumption else None
        needs_memory = call.remembers and not (start and start.seed)
        root = gate.calls.get(recorder.place.run, parent)
        memory = host.memories.seed(recorder.place, root.is_fork) if needs_memory else None
        if start is None and recorder.start_nested():
            memory = None
        return GraphCall(host, gate, recorder, parent, resumption=start, memory=memory)


def _thread_key(graph: Graph, call: Call) -> tuple[int, str]:
    """A graph shares its threads with its copies."""
    return origin_of(graph.compiled), call.thread or ""
