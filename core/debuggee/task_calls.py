"""Records the model, tool, retriever and HTTP calls of one task. It needs no controller."""

from __future__ import annotations

import functools
import itertools
import time
from typing import TYPE_CHECKING, Any

from graphdbg.core.calls.code_facts import code_of
from graphdbg.core.calls.errors import error_data, is_control_flow
from graphdbg.core.calls.fingerprint import Digests
from graphdbg.core.calls.scope import LEFT_EARLY, CallAnswer, CallOutcome, CallRequest
from graphdbg.core.debuggee.runner import UNWATCHED
from graphdbg.core.engines.interface import Graph
from graphdbg.core.events import CallEnded, CallStarted, EffectKind, Moment, StoreUsed, Value
from graphdbg.core.faults import guarded
from graphdbg.core.recording.failures import describe_failure
from graphdbg.core.tap import Restart
from graphdbg.core.topology import START
from graphdbg.core.values.capture import Capture, capture
from graphdbg.core.values.tree import Box, same

if TYPE_CHECKING:
    from graphdbg.core.debuggee.call_recorder import CallRecorder

PATIENCE_SECONDS = 1.0
"""A call that has overtaken those beside it waits this long, to keep the recorded order."""

_last_requests: dict[str, Capture] = {}
"""By the kind of call. The next one is likely to share most of it."""


class TaskCalls:
    """The `CallScope` of a task that is being recorded."""

    def __init__(self, recorder: CallRecorder, key: str, node: str) -> None:
        self.recorder, self.key, self.node = recorder, key, node
        self.tools = 0
        """How many tool calls it has started."""
        self._is_closed = False
        self._threads = itertools.count(1)
        self._made: list[CallStarted] = []
        self._made_before: list[CallStarted] = []
        """The calls of the attempts that failed."""
        self.ended: dict[int, float] = {}
        """When each of its calls ended that stands for a recorded one."""
        self._has_patience = True

    @property
    def is_open(self) -> bool:
        return not (self._is_closed or UNWATCHED.get())

    @property
    def is_closed(self) -> bool:
        return self._is_closed

    def on_fault(self, error: Exception) -> None:
        raise error

    def check(self) -> None:
        """Only a debugger unwinds a task."""

    def close(self) -> None:
        self._is_closed = True

    def next_attempt(self) -> None:
        self._made_before, self._made = self._made_before + self._made, []

    def next_thread(self) -> int:
        return next(self._threads)

    def is_early(self, call: CallRequest) -> bool:
        return False

    def holds(self, call: CallUnderWay) -> bool:
        if call.follows is None or not self._has_patience:
            return False
        (other, gap), now = call.follows, self.recorder.clock.now()
        if other in self.ended:
            return now < self.ended[other] + gap
        since = max([call.opened, *list(self.ended.values())[-1:]])
        self._has_patience = now - since < PATIENCE_SECONDS
        return self._has_patience

    def start(self, call: CallRequest, parent: CallUnderWay | None, thread: int) -> CallUnderWay:
        with self.recorder.log.lock:
            opened = CallUnderWay(self, call, parent, thread)
            self.record_start(opened)
        opened.go_ahead()
        return opened

    def end(self, call: CallUnderWay, outcome: CallOutcome) -> None:
        with self.recorder.log.lock:
            self.record_end(call, outcome)

    def repeat_effects(self, call: CallUnderWay) -> None:
        """Only a call that is answered for the program has any to repeat."""

    def answers(self) -> list[Value]:
        """What the task's `interrupt()` calls return."""
        progress, root = self.recorder.events.progress, self.recorder.root.events.progress
        return progress.given(self.key, root.answers) if self.key in progress.interrupted else []

    def record_start(self, call: CallUnderWay) -> None:
        event, is_tool = call.event, call.kind == "tool"
        repeated = (
            each.number
            for each in self._made_before
            if each.name == event.name and same(each.request, event.request)
        )
        event = event._replace(
            number=self.recorder.log.recorder.next_call(),
            repeats=next(repeated, None),
            position=self.tools if is_tool else 0,
        )
        self.tools += is_tool
        self._made.append(event)
        call.begin_at(self.recorder.record_call(event, is_stop=call.is_stop))

    def record_end(self, call: CallUnderWay, outcome: CallOutcome) -> Moment | None:
        """A call that outlives its task gets no end: its step may have been committed."""
        if self._is_closed or isinstance(outcome.error, Restart):
            return None
        self.recorder.log.poll_output()
        return self.recorder.record_call(call.ending(outcome), is_stop=call.is_stop)

    def capture_request(self, call: CallRequest) -> Capture:
        """Sharing what it can with the state's conversation, and with the request before it."""
        request, hint = call.request, _last_requests.get(call.kind)
        if call.kind == "model" and type(messages := request.get("messages")) is list:
            newest = {id(message) for message in messages[-3:]}
            for field in self.recorder.events.fields_hint().inner:
                if type(field.live) is list and field.held and id(field.held[-1]) in newest:
                    request = {**request, "messages": capture(messages, field).value}
                    break
        taken = _last_requests[call.kind] = capture(request, hint)
        return taken


def node_depends(graph: Graph, node: str) -> dict[str, str]:
    """Digests of a node with its routers, as of a tool. Offline, one that fetches needs them."""
    given, digests = tuple(graph.callables(node)), Digests()
    if not given or code_of(given[0]).names is None:
        return {}  # A chain, say, whose parts are not known.
    return {"node": digests.of(given), **digests.of_globals()}


@functools.lru_cache(maxsize=256)
def _capture_digests(digests: tuple[tuple[str, str], ...]) -> Capture:
    """Most calls of a model or a tool have the same."""
    return capture(dict(digests) or None)


class CallUnderWay:
    """The `OpenCall` of a recorded task. It gathers what the event of its end will say."""

    start: Moment[CallStarted]

    def __init__(
        self, scope: TaskCalls, call: CallRequest, parent: CallUnderWay | None, thread: int
    ) -> None:
        recorder, depends = scope.recorder, dict(call.depends)
        self.scope, self.kind, self.number = scope, call.kind, 0
        self.on_fault = scope.on_fault
        self.parent = parent or recorder.within
        self.answer: CallAnswer | None = None
        self.amended: Any = None
        self.is_past = False
        """It is made again only to get back to the cursor, and has its events already."""
        self.effects_due: list[tuple[EffectKind, Any]] = []
        self.store_uses_due: list[Moment[StoreUsed]] = []
        """These two are what the call did whose reply is its `answer`."""
        self.stands_for = 0
        """The origin of the recorded call whose place it takes."""
        self.follows: tuple[int, float] | None = None
        """That of the call which ended just before that one, and how long to leave between them."""
        self.opened = recorder.clock.now()
        self.notes: dict[str, Any] = {}
        """Fields of its `CallEnded` that the outcome does not give."""
        self.is_stop = call.kind != "http" and scope.node != START
        self._digests = call.digests or Digests()
        if call.kind == "tool" and (context := recorder.root.call.context) is not None:
            depends["context"] = self._digests.of(context)
        if call.kind == "http" and parent is None:
            depends |= node_depends(recorder.graph, scope.node)
        self._request = scope.capture_request(call)
        if all(type(part) is str for part in depends.values()):
            self._depends = _capture_digests(tuple(depends.items()))
        else:
            self._depends = capture(depends, recorder.events.fields_hint())
        self.event = CallStarted(
            scope.key,
            scope.node,
            0,
            call.kind,
            call.name,
            self._request.value,
            self._depends.value,
            call.provider,
            call.id,
            thread,
            self.parent.number if self.parent else None,
            call.api,
            time.localtime().tm_gmtoff // 60,
            limit=call.limit,
        )
        # A model goes on working while the debugger holds a stop. A tool may be waiting at it.
        self._now = recorder.clock.now if call.kind == "tool" else time.monotonic
        self._began = 0.0

    def begin_at(self, start: Moment[CallStarted]) -> None:
        self.start, self.number = start, start.event.number

    def go_ahead(self) -> None:
        """Whatever could stop it or answer it has had its say."""
        if not self.answer:
            self._digests.enter()
        self._began = self._now()

    def is_held(self) -> bool:
        self._began = self._now()
        return self.scope.holds(self)

    def first_token(self) -> None:
        self.notes["first_token"] = round(self._now() - self._began, 4)

    def retried(self, problem: str) -> None:
        self._append("retries", problem)

    def had_effect(self, kind: EffectKind, value: Any) -> None:
        effect = (value, self.scope.answers()) if kind == "interrupt" else value
        self._append("effects", (kind, capture(effect).value))
        if self.parent and self.parent.scope is self.scope:
            self.parent.had_effect(kind, value)

    def runs_graph(self) -> None:
        self.notes["ran_graph"] = True
        self._digests.leave()  # What the graph's nodes change is not this call's doing.
        if self.parent:
            self.parent.runs_graph()

    def repeat_effects(self) -> None:
        self.scope.repeat_effects(self)

    @guarded
    def end(self, outcome: CallOutcome) -> None:
        self._digests.leave()
        self.scope.end(self, outcome)
        if self.stands_for:
            self.scope.ended[self.stands_for] = self.scope.recorder.clock.now()

    def ending(self, outcome: CallOutcome) -> CallEnded:
        error, reply = outcome.error, None if self.answer else capture(outcome.reply).value
        event = CallEnded(
            self.event.task,
            self.event.node,
            self.start.id,
            reply,
            round(self._now() - self._began, 4),
            outcome.usage,
            "" if outcome.model == self.event.name else outcome.model,
            outcome.finish,
            sizes=outcome.sizes,
        )
        if self.notes:
            event = event._replace(**self.notes)
        if error is not None and is_control_flow(error):
            event = event._replace(finish="interrupted")
        elif error is not None:
            # The last request's problem is the failure itself, and was not retried.
            event = event._replace(failure=describe_failure(error), retries=event.retries[:-1])
            event = event._replace(error=capture(error_data(error)).value)
        return event._replace(unfit=unfit) if (unfit := self._unfit(event)) else event

    def _unfit(self, event: CallEnded) -> str:
        if event.ran_graph:
            return "it runs a graph, whose own calls are replayed"
        if type(event.reply) is Box and not event.reply.exact:
            return "its result cannot be rebuilt"
        if event.failure and event.failure.type == "CancelledError":
            return "it was cancelled before"
        if event.failure and event.error is None and event.reply is None:
            return "its error cannot be rebuilt"
        if event.finish == LEFT_EARLY:
            return "its stream was not read to the end"
        if self.kind == "tool" and not (self._request.unchanged() and self._depends.unchanged()):
            return "it changes its arguments in place"
        return ""

    def _append(self, name: str, item: Any) -> None:
        self.notes[name] = (*self.notes.get(name, ()), item)
