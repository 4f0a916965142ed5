"""Offline replay: each call is answered by the rules of any fork, and a miss ends the run."""

from __future__ import annotations

import bisect
import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from graphdbg.core import wording
from graphdbg.core.analysis.taken_whole import sub_agents_beside_pause
from graphdbg.core.calls.fingerprint import GLOBAL
from graphdbg.core.calls.scope import LEFT_EARLY, CallAnswer, CallOutcome, CallRequest
from graphdbg.core.debuggee.replay.answers import give_answer, repeat_task_effects
from graphdbg.core.debuggee.replay.known_calls import Answer, Asked, KnownCalls
from graphdbg.core.debuggee.replay.rules import BranchReplay, Circumstances, Verdict
from graphdbg.core.debuggee.runner import UNWATCHED
from graphdbg.core.debuggee.task_calls import CallUnderWay, TaskCalls
from graphdbg.core.debuggee.task_gate import TaskGate
from graphdbg.core.events import MISSED, CallEnded, Moment, RunEnded, StoreUsed
from graphdbg.core.protocol import ReplayChoices, Stop
from graphdbg.core.recording.calls import RecordedCall
from graphdbg.core.recording.reader import Cursor, end_of
from graphdbg.core.recording.runs import RunSpan
from graphdbg.core.tap import Restart

if TYPE_CHECKING:
    from graphdbg.core.debuggee.call_recorder import CallRecorder
    from graphdbg.core.debuggee.graph_call import GraphCall

_NOT_RECORDED = ("config", "context")
"""A recording holds neither, so a replay cannot be expected to have them as they were."""
_SLACK_SECONDS = 5
"""How much later than in the recording a program may give up a call."""
_NO_REPLY = (
    "no reply to one is recorded. Its recorded writes stand in for such a node only while its"
    " code and its input are the same"
)


class _CallsOfRun(KnownCalls):
    """Reads only one run's calls, however many runs follow it."""

    def __init__(self, span: RunSpan) -> None:
        super().__init__(span.recording, span.run)
        moments: list[Moment[Any]] = [each for call in span.calls for each in call if each]
        for moment in sorted(moments, key=lambda each: each.id):
            self.add(moment)

    def catch_up(self) -> None:
        """The replay's own calls are added as they are made."""


class OfflineReplay(BranchReplay):
    """The replies of a recorded run, for a branch that is to make no call of its own."""

    is_offline = True

    def __init__(self, span: RunSpan, branch: int, choices: ReplayChoices) -> None:
        self.choices = choices
        self._tools = defaultdict[tuple[int, str, int], list[Answer]](list)
        """Those that one thread of a task called, in order."""
        self._asked: set[tuple[str, str, int]] = set()
        self._pauses, self._resumed = _pauses_among(span.moments(RunEnded)), 0
        self._counterparts: dict[int | None, int] = {}
        """By the number of a call that is really made, that of the recorded one."""
        self._namesakes: dict[int | None, set[int]] = {}
        """By a tool call's number, those of the same call in each try of its task."""
        self._raced = span.paused_by_tools
        super().__init__(_CallsOfRun(span), branch)
        self._whole = sub_agents_beside_pause(span)
        self._unended = {
            self.known.asked[call.start.id].slot: self._ran_on(call)
            for call in span.calls
            if call.end is None or self._ran_on(call)
        }
        self._span = span
        tries = defaultdict[tuple[Any, ...], set[int]](set)
        for asked in self.known.asked.values():
            if (event := asked.event).name in self.known.graph_runners:
                same = tries[asked.start.round, event.task, event.id or event.number]
                self._namesakes[event.number] = same
                same.add(event.number)
        self.trusted |= choices.recorded

    def judge(self, call: Asked, task: Circumstances) -> Verdict:
        self._asked.add(call.slot)
        return super().judge(call, task)

    def is_whole(self, answer: Answer) -> bool:
        """Whether it is a sub-agent that is replayed as any tool is."""
        return answer.asked.event.number in self._whole

    def was_left_behind(self, call: Asked) -> bool:
        """Whether a call like it was still under way when another tool paused its task."""
        return self._unended.get(call.slot, False)

    def lost_after(self, call: Asked, then: Answer | None) -> float | None:
        """For a call that lost a race or timed out: how long the program may have waited."""
        recording = self.known.recording
        if then is None and call.slot in self._unended:
            end: Moment[Any] = recording.moment(self._span.end.moment)
        elif then and _was_lost(then):
            self.take(then)
            end = then.end
        else:
            return None
        return end.time - recording.moment(end.round).time

    def _ran_on(self, call: RecordedCall) -> bool:
        return call.is_cut_off and (call.start.round, call.start.event.task) in self._raced

    def let_run(self, call: Asked, recorded: Answer) -> None:
        """A call is really made, in the place of a recorded one."""
        self.take(recorded)
        self._counterparts[call.event.number] = recorded.asked.event.number

    def resume(self) -> None:
        """A task runs again. A call that raced its pause may have borrowed its next reply."""
        recording, tip = self.known.recording, end_of(self.branch)
        ends = recording.walk(RunEnded, at=tip, after=recording.branch(self.branch).fork)
        if (count := len(_pauses_among(ends))) > self._resumed:
            self._resumed = count
            for answer in self.known.answers.values():
                has_raced = (answer.end.round, answer.end.event.task) in self._raced
                if has_raced and self._pauses_before(answer) >= count:
                    self._used.discard(answer.origin)

    def _offer_other_branches(self) -> None:
        for answer in self.known.answers.values():
            if self._ran_on(RecordedCall(answer.asked.start, answer.end)):
                continue
            self._offer(answer, rank=0)
            if answer.asked.event.kind == "tool" and answer.asked.event.api != "refused":
                self._tools[_thread_of(answer.asked)].append(answer)

    def _preference(self, call: Asked, answer: Answer) -> tuple[int, ...]:
        """Sub-agents, and the tries of a task that paused, each get their own replies back."""
        then, pauses = answer.asked, self._pauses_before(answer)
        caller = self._counterparts.get(call.event.parent)
        return (
            pauses < self._resumed,
            then.event.parent not in self._namesakes.get(caller, ()),
            # Before the pauses, since a replay answers at once what was answered one by one.
            then.address != call.address,
            pauses,
            then.event.thread != call.event.thread,
            then.start.id,
        )

    def _pauses_before(self, answer: Answer) -> int:
        return bisect.bisect(self._pauses, answer.asked.start.id)

    def _flaw(self, call: Asked, first: Answer, task: Circumstances) -> str:
        # Today's code may read no further in the stream than the recorded code did.
        if first.end.event.finish == LEFT_EARLY or _was_lost(first):
            return ""
        if self.is_whole(first) and call.address == first.asked.address:
            return ""
        return super()._flaw(call, first, task)

    def _doubt(self, call: Asked, answer: Answer) -> str:
        if call.event.name in self.trusted:
            return ""
        changed = call.changed_from(answer.asked, on_any_date=True)
        if changed := [name for name in changed if not _came_from_outside(name, call)]:
            return f"its {' and '.join(changed)} changed"
        if call.event.kind != "tool" or self._pauses_before(answer) > self._resumed:
            return ""  # A reply that is borrowed from a later try had other calls before it.
        for asked, end in self._tools[_thread_of(answer.asked)]:
            is_before = (
                end.id < answer.asked.start.id and asked.event.parent == answer.asked.event.parent
            )
            if is_before and asked.slot not in self._asked:
                return f"{wording.code(asked.event.name)} was called before it in the recording"
        return ""

    def _was_survived(self, end: Moment[CallEnded]) -> bool:
        """A run that failed is to fail again."""
        return True


def _was_lost(answer: Answer) -> bool:
    """A sub-agent that was cancelled runs again, as far as the call that it was making."""
    call = RecordedCall(answer.asked.start, answer.end)
    return call.is_cut_off and not answer.end.event.ran_graph


def _came_from_outside(name: str, call: Asked) -> bool:
    """A global that the replay has left alone was set by the script, or by an earlier run."""
    return name in _NOT_RECORDED or (name.startswith(GLOBAL) and name not in call.depends)


def _pauses_among(ends: Iterable[Moment[RunEnded]]) -> list[int]:
    return [end.id for end in ends if not end.path and end.event.status == "interrupted"]


def _thread_of(call: Asked) -> tuple[int, str, int]:
    return call.start.round, call.event.task, call.event.thread


class OfflineCalls(TaskCalls):
    """The `CallScope` of a task that is replayed offline. A miss unwinds the graph call."""

    def __init__(self, replay: OfflineReplay, recorder: CallRecorder, key: str, node: str) -> None:
        super().__init__(recorder, key, node)
        self._replay = replay
        self._lost: dict[int, float] = {}
        """The calls that wait to be cancelled as they were, each with the time to give up."""
        if key in recorder.events.progress.interrupted:
            replay.resume()

    @property
    def is_open(self) -> bool:
        """A thread that outlives its task must not get to make live calls."""
        return not UNWATCHED.get()

    def start(self, call: CallRequest, parent: CallUnderWay | None, thread: int) -> CallUnderWay:
        with self.recorder.log.lock:
            self._refuse_if_ended(call.name)
            opened = super().start(call, parent, thread)
            self._replay.known.add(opened.start)
            if miss := None if call.api == "refused" else self._answer(opened):
                self._miss(opened, miss)
        return opened

    def holds(self, call: CallUnderWay) -> bool:
        if call.number not in self._lost:
            return super().holds(call)
        with self.recorder.log.lock:
            self.check()
            self._refuse_if_ended(call.event.name)
            if self.recorder.clock.now() > self._lost[call.number]:
                self._miss(call, Verdict(None, "the program did not wait for it before"))
        return True

    def _refuse_if_ended(self, name: str) -> None:
        within = self.recorder.within
        if self._is_closed or (within and within.scope.is_closed):
            raise RuntimeError(f"`{name}` is not called offline once its task has ended.")

    def _miss(self, call: CallUnderWay, miss: Verdict) -> None:
        call.notes |= {"reason": miss.reason, "nearest": miss.nearest and miss.nearest.end.id}
        self._stop(self.record_end(call, CallOutcome(finish=MISSED)) or call.start)

    def repeat_effects(self, call: CallUnderWay) -> None:
        self._use_store(call.store_uses_due)
        repeat_task_effects(call)

    def _answer(self, call: CallUnderWay) -> Verdict | None:
        """Give it its reply, or let it run. Returns why neither can be done."""
        replay, choices = self._replay, self._replay.choices
        reads_alike = functools.partial(self._use_store, check_only=True)
        asked = replay.known.asked[call.start.id]
        verdict = replay.judge(asked, Circumstances(choices, reads_alike, self.answers()))
        if call.kind == "http" and not _is_live(call, choices):
            return Verdict(None, _NO_REPLY)
        then = verdict.nearest if verdict.is_same else None
        if then is None and replay.was_left_behind(asked) and not _is_live(call, choices):
            call.answer = CallAnswer()  # Its task is about to pause, and will not use this.
            return None
        if then:
            call.stands_for = replay.known.place_of(then)[0]
        can_wait = not ((then and verdict.reason) or _is_live(call, choices))
        if can_wait and (seconds := replay.lost_after(asked, then)) is not None:
            call.answer = CallAnswer()
            self._lost[call.number] = call.opened + seconds + _SLACK_SECONDS
            return None
        is_whole = then and replay.is_whole(then) and (verdict.is_doubt or not verdict.reason)
        if (then and then.end.event.ran_graph and not is_whole) or _is_live(call, choices):
            if verdict.nearest and verdict.is_same:
                replay.let_run(asked, verdict.nearest)
                call.notes["nearest"] = verdict.nearest.end.id
            return None
        if verdict.reason or verdict.nearest is None:
            return verdict
        if not give_answer(replay, call, verdict.nearest):
            return verdict._replace(reason="its reply cannot be rebuilt here")
        if is_whole:
            call.notes["reason"] = "it runs a graph: another tool paused its task meanwhile"
        elif changed := asked.changed_from(verdict.nearest.asked, on_any_date=True):
            call.notes["reason"] = f"its {' and '.join(changed)} changed"
        return None

    def _use_store(self, uses: Sequence[Moment[StoreUsed]], check_only: bool = False) -> bool:
        """Do what a replayed tool did with a store. Returns whether it would read the same."""
        raise NotImplementedError

    def _stop(self, miss: Moment[Any]) -> None:
        """Unwind the task."""
        raise NotImplementedError


def _is_live(call: CallUnderWay, choices: ReplayChoices) -> bool:
    """A tool that is set to be live makes its own HTTP requests too."""
    parent = call.parent if call.kind == "http" else None
    return choices.is_live(call.kind, call.event.name) or bool(parent and _is_live(parent, choices))


class DebuggedOfflineCalls(OfflineCalls):
    """Under the debugger, a miss is a stop, and stores are as the branch has them."""

    def __init__(
        self,
        graph_call: GraphCall,
        replay: OfflineReplay,
        recorder: CallRecorder,
        key: str,
        node: str,
    ) -> None:
        super().__init__(replay, recorder, key, node)
        self._graph_call, self._own_gate = graph_call, TaskGate(graph_call)

    def check(self) -> None:
        with self._own_gate:
            self._own_gate.check()

    def start(self, call: CallRequest, parent: CallUnderWay | None, thread: int) -> CallUnderWay:
        with self._own_gate:
            self._own_gate.wait()
            return super().start(call, parent, thread)

    def _use_store(self, uses: Sequence[Moment[StoreUsed]], check_only: bool = False) -> bool:
        return not uses or self._graph_call.host.stores.repeat(uses, check_only=check_only)

    def _stop(self, miss: Moment[Any]) -> None:
        gate = self._graph_call.gate
        gate.stop(Stop(Cursor(miss.id, gate.branch), "problem", MISSED))
        with self._own_gate:
            gate.wait(self._graph_call, miss.id)
            raise Restart(None)
