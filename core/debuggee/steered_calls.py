"""A debugged task's model and tool calls, each of which can be a stop."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphdbg.core.calls.scope import LEFT_EARLY, CallOutcome, CallRequest
from graphdbg.core.debuggee.task_calls import CallUnderWay, TaskCalls

if TYPE_CHECKING:
    from graphdbg.core.debuggee.graph_call import GraphCall


class SteeredCalls(TaskCalls):
    """The `CallScope` of a task under the debugger."""

    def __init__(self, graph_call: GraphCall, key: str, node: str) -> None:
        super().__init__(graph_call.recorder, key, node)
        self._graph_call, self._gate = graph_call, graph_call.gate

    def start(self, call: CallRequest, parent: CallUnderWay | None, thread: int) -> CallUnderWay:
        with self.recorder.log.lock:
            # No call starts during a stop, or its siblings would go on spending.
            self._gate.wait(self._graph_call)
            self.recorder.place.branch = self._gate.branch
            opened = CallUnderWay(self, call, parent, thread)
            self.record_start(opened)
            self._graph_call.stop_if_due(opened.start)
        opened.start_timer()
        return opened

    def end(self, call: CallUnderWay, outcome: CallOutcome) -> None:
        with self.recorder.log.lock:
            moment = self.record_end(call, outcome)
            # A stream may be closed by the garbage collector, and a cancelled call must unwind.
            is_leaving = outcome.finish == LEFT_EARLY or not isinstance(
                outcome.error, Exception | None
            )
            if moment and moment.phase and not is_leaving:
                self._graph_call.check()
                self._graph_call.stop_if_due(moment)
