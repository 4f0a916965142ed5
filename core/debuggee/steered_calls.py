"""A debugged task's model and tool calls, each of which can be a stop or be replayed.

A task cannot be entered in the middle. To go on from one of its calls it starts again, and the
calls that it had made by then are answered as they were, with no new events.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from graphdbg.core.calls.scope import LEFT_EARLY, CallOutcome, CallRequest
from graphdbg.core.debuggee.replay.answers import give_answer, rebuilt_answer, repeat_task_effects
from graphdbg.core.debuggee.replay.known_calls import Asked
from graphdbg.core.debuggee.replay.rules import BranchReplay, Circumstances, Verdict
from graphdbg.core.debuggee.task_calls import PATIENCE_SECONDS, CallUnderWay, TaskCalls
from graphdbg.core.debuggee.task_gate import TaskGate
from graphdbg.core.events import CallStarted, Moment
from graphdbg.core.protocol import Stop, ToolQuestion
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.values.capture import capture

if TYPE_CHECKING:
    from graphdbg.core.debuggee.graph_call import GraphCall


class SteeredCalls(TaskCalls):
    """The `CallScope` of a task under the debugger."""

    def __init__(self, graph_call: GraphCall, key: str, node: str) -> None:
        super().__init__(graph_call.recorder, key, node)
        self._graph_call, self._gate = graph_call, graph_call.gate
        self._own_gate, self._was_left = TaskGate(graph_call), False
        self._replays, place = graph_call.host.replays, self.recorder.place
        made = self.recorder.events.progress.inner_calls.get(key, ())
        self._past: list[Moment[Any]] = [m for m in made if type(m.event) is CallStarted]
        """The calls that it had started before the cursor, and has yet to make again."""
        self.tools = max((m.event.position + 1 for m in self._past if _is_tool(m)), default=0)
        self._retry = graph_call.retries.pop(key, None)
        if self._retry:
            self._replay.offer_again(place.round, key)
        self._is_live = not (self._retry or self._replays.is_replaying(place.run, place.branch))
        if key in self.recorder.events.progress.interrupted and not (self._is_live or self._past):
            self._replay.offer_again(place.round, key, only_edits=True)
        self._waiting = -1, 0.0
        """How many tools had started when a call began to wait for another, and when that was."""

    @property
    def _replay(self) -> BranchReplay:
        return self._replays.of(self.recorder.place.run, self._gate.branch)

    @property
    def is_open(self) -> bool:
        """What a task that was left behind had set going must not get to make live calls."""
        return self._was_left or super().is_open

    def close(self) -> None:
        self._was_left = self._own_gate.is_left
        super().close()
        if self._past and not self._was_left:
            self._report_unused_edit()

    def check(self) -> None:
        self._own_gate.check()

    def next_attempt(self) -> None:
        super().next_attempt()
        self._past = []

    def is_early(self, call: CallRequest) -> bool:
        if self._is_live or call.kind != "tool":
            return False
        with self._own_gate:
            self._own_gate.wait()
            slot = call.kind, call.name, self._replay.known.keys.of(capture(call.request).value)[0]
            step, now = self.recorder.place.step, self._gate.clock.now()
            if self._replay.recorded_position(slot, self.key, step) <= self.tools:
                return False
            if self._waiting[0] != self.tools:
                self._waiting = self.tools, now
            self._has_patience &= now - self._waiting[1] < PATIENCE_SECONDS
            return self._has_patience

    def start(self, call: CallRequest, parent: CallUnderWay | None, thread: int) -> CallUnderWay:
        with self._own_gate:
            # No call starts during a stop, or its siblings would go on spending.
            self._own_gate.wait()
            self.recorder.place.branch = self._gate.branch
            opened = CallUnderWay(self, call, parent, thread)
            if not (self._past and self._pick_up(opened)):
                self.record_start(opened)
                self._replays.add(opened.start)
                self._graph_call.stop_if_due(opened.start)
            is_answerable = call.kind != "http" and call.api != "refused"
            if not (opened.is_past or self._amend(opened) or self._is_live) and is_answerable:
                self._decide(opened)
            if call.kind == "tool" and not opened.answer:
                # What has been paid for is safe from whatever the tool does to the process.
                self.recorder.log.flush()
        opened.go_ahead()
        return opened

    def repeat_effects(self, call: CallUnderWay) -> None:
        if call.store_uses_due:
            self._graph_call.host.stores.repeat(call.store_uses_due)
        repeat_task_effects(call)

    def end(self, call: CallUnderWay, outcome: CallOutcome) -> None:
        with self._own_gate:
            # Even if the user has left it behind: it has been paid for, and a fork can use it.
            if call.is_past or (moment := self.record_end(call, outcome)) is None:
                return
            self._replays.add(moment)
            # A stream may be closed by the garbage collector, and a cancelled call must unwind.
            is_cancelled = not isinstance(outcome.error, Exception | None)
            if moment.phase and not is_cancelled and outcome.finish != LEFT_EARLY:
                self.check()
                self._graph_call.stop_if_due(moment)

    # The calls before the cursor

    def _pick_up(self, call: CallUnderWay) -> bool:
        """Make it the call that the task had started before, if it is one."""
        if (earlier := self._earlier(call)) is None:
            return False
        self._past = [start for start in self._past if start.id != earlier.start.id]
        if done := self._replay.ends.get(earlier.start.id):
            event = done.end.event
            is_live = self._replays.choices.is_live(call.kind, call.event.name)
            is_usable = not event.unfit or event.finish == LEFT_EARLY
            if is_usable and (done.is_edited or not is_live):
                call.answer = rebuilt_answer(self._replay, done)
            if not (call.answer or event.ran_graph):
                call.notes["repeated"] = call.kind == "tool"
                return False
            call.is_past = True
            call.stands_for, call.follows = self._replay.known.place_of(done)
            if call.answer:
                call.effects_due = [each for each in event.effects if each[0] == "interrupt"]
                # The writes of a task that starts again have been taken back.
                uses = self._replay.known.store_uses(self._replay.first_of(done))
                call.store_uses_due = [use for use in uses if use.event.writes]
        call.begin_at(earlier.start)
        return True

    def _earlier(self, call: CallUnderWay) -> Asked | None:
        if call.kind == "http":
            return None
        replay, event = self._replay, call.event
        now = replay.known.about(self.recorder.place, event)
        named = [
            replay.known.asked[start.id]
            for start in sorted(self._past, key=lambda start: start.event.thread != event.thread)
            if (start.event.kind, start.event.name) == (event.kind, event.name)
            and start.event.parent == event.parent
        ]
        for then in named:
            is_open = then.start.id not in replay.ends
            changed = now.changed_from(then) and (is_open or not self._is_users(then))
            if now.asks_as(then, on_any_date=True) and not changed:
                return then
        # The user's edit holds even where the request has a random id in it.
        edited = [then for then in named if self._is_users(then)]
        return edited[0] if edited and edited[0] is named[0] and not replay.has_asked(now) else None

    def _report_unused_edit(self) -> None:
        """The task has ended without making a call again, as when the program remembers replies."""
        known, ends = self._replay.known, self._replay.ends
        over = {each.asked.event.number for each in ends.values()}
        for start in self._past:
            if start.event.parent not in over and self._is_users(known.asked[start.id]):
                reason = f"call {start.event.number} was not made again, so its edit had no effect"
                tip = known.recording.tip(self._gate.branch) or start
                self._gate.stop(Stop(Cursor(tip.id, self._gate.branch), "problem", reason))
                return

    def _is_users(self, call: Asked) -> bool:
        done = self._replay.ends.get(call.start.id)
        is_amended = (self._gate.branch, call.start.id) in self._replays.requests
        return is_amended or bool(done and done.is_edited)

    def _amend(self, call: CallUnderWay) -> bool:
        if wanted := self._replays.requests.pop((self._gate.branch, call.start.id), None):
            call.amended, replaced = wanted
            call.notes |= {"request": capture(call.amended).value, "nearest": replaced}
        return bool(wanted)

    # Replay

    def _decide(self, call: CallUnderWay) -> None:
        known = self._replay.known
        if any(map(self._is_users, known.parts_of(known.asked[call.start.id]))):
            call.notes["reason"] = "a call inside it was edited"
            return
        verdict = self._judge(call)
        while question := self._question(call, verdict):
            cursor = Cursor(call.start.id, self._gate.branch)
            self._gate.stop(Stop(cursor, "question", question.text, question=question))
            self._gate.wait(self._graph_call, call.start.id)
            verdict = self._judge(call)
        if verdict.nearest and not verdict.reason:
            if give_answer(self._replay, call, verdict.nearest):
                return
            verdict = verdict._replace(reason="its reply cannot be rebuilt here")
        if verdict.nearest:
            call.stands_for = known.place_of(verdict.nearest)[0]
        call.notes |= {
            "reason": verdict.reason,
            "nearest": verdict.nearest and verdict.nearest.end.id,
        }
        if call.kind == "tool" and call.event.name not in self._replay.known.graph_runners:
            call.notes["repeated"] = verdict.is_same or call.notes.get("repeated", False)
            call.notes["missing"] = tuple(self._replay.not_run_here(self._first_moment))

    def _judge(self, call: CallUnderWay) -> Verdict:
        replay = self._replay
        reads_alike = functools.partial(self._graph_call.host.stores.repeat, check_only=True)
        task = Circumstances(
            self._replays.choices, reads_alike, self.answers(), self._retry == "bare"
        )
        return replay.judge(replay.known.asked[call.start.id], task)

    def _question(self, call: CallUnderWay, verdict: Verdict) -> ToolQuestion | None:
        """Only the user knows whether a tool should run again."""
        choices, replay, name = self._replays.choices, self._replay, call.event.name
        is_edit = verdict.nearest and verdict.nearest.is_edited
        if not choices.asks or call.kind != "tool" or is_edit or name in replay.known.graph_runners:
            return None
        question = ToolQuestion("repeat", name, call.number, self._gate.goal, verdict.reason)
        if verdict.is_doubt:
            question = question._replace(topic="doubt")
        elif not verdict.reason and name in choices.recorded:
            return None
        if verdict.reason and (not verdict.is_doubt or ("doubt", name) in replay.questions):
            gone = replay.not_run_here(self._first_moment)
            missing = tuple(tool for tool, is_gone in gone.items() if is_gone)
            if not missing:
                return None
            question, name = question._replace(topic="missing", missing=missing), ""
        if (question.topic, name) in replay.questions:
            return None
        replay.questions.add((question.topic, name))
        return question

    @property
    def _first_moment(self) -> int:
        return int(self.recorder.log.recorder.first_moment)


def _is_tool(start: Moment[CallStarted]) -> bool:
    return start.event.kind == "tool"
