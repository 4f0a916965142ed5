"""Which recorded reply answers a call on one branch, or why none may.

A stale answer is worse than a paid call, so whatever is in doubt is live.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from graphdbg.core import wording
from graphdbg.core.debuggee.replay.known_calls import Answer, Asked, KnownCalls
from graphdbg.core.debuggee.replay.tool_history import ToolHistory
from graphdbg.core.events import (
    CallEnded,
    Failed,
    Interrupted,
    Moment,
    StoreUsed,
    TaskFinished,
    Value,
)
from graphdbg.core.protocol import ReplayChoices
from graphdbg.core.recording.reader import end_of
from graphdbg.core.values.capture import capture
from graphdbg.core.values.tree import same

_AFRESH = ("rerun", "turn")
"""The labels of the branches on which nothing is replayed."""


class Verdict(NamedTuple):
    """The recorded call that is most like a new one. With no `reason`, it answers that one."""

    nearest: Answer | None = None
    reason: str = ""
    is_same: bool = False
    """It asked the same."""
    is_doubt: bool = False
    """Its reply could be used, but may be stale."""


class Circumstances(NamedTuple):
    """What the rules need to know of the task that makes a call."""

    choices: ReplayChoices
    reads_alike: Callable[[Sequence[Moment[StoreUsed]]], bool]
    """Whether those uses of a store would find now what they found then."""
    answers: Sequence[Value] = ()
    """To its `interrupt()` calls."""
    is_bare_retry: bool = False


def replays(known: KnownCalls, branch: int) -> bool:
    """Whether a branch may use what other branches had. A run that began on it is new."""
    made = known.recording.branch(branch)
    return made.label not in _AFRESH and known.run <= made.fork


class BranchReplay:
    """The recorded replies that one branch of a run can still use."""

    is_offline = False
    """Then a retriever is replayed too, and a prompt's own time may be of another day."""

    def __init__(self, known: KnownCalls, branch: int) -> None:
        self.known, self.branch = known, branch
        self.ends: dict[int, Answer] = {}
        """This branch's own, by the moment of their start."""
        self.trusted: set[str] = set()
        """The tools whose doubtful results the user has said to use."""
        self.questions: set[tuple[str, str]] = set()
        """The topic and tool of each that has been put to the user."""
        self._used: set[int] = set()
        self._by_slot = defaultdict[tuple[str, str, int], list[Answer]](list)
        self._by_name = defaultdict[tuple[str, str], list[Answer]](list)
        self._ranks: dict[int, int] = {}
        self._ran: dict[tuple[str, bool], int] = {}
        """By a tool's name and whether it was replayed, the earliest end that it relies on."""
        self._history = ToolHistory(known)
        known.catch_up()
        if replays(known, branch):
            self._offer_other_branches()
        for moment in known.along(branch):
            self.add(moment)
        own = {answer.end.id for answer in self.ends.values()}
        ran = (id for id, each in known.answers.items() if self._is_run(each) and id not in own)
        self._last_elsewhere = max(ran, default=0)
        """The latest end of a tool that ran for another branch."""

    def add(self, moment: Moment[Any]) -> None:
        """Take note of a call's start or end on this branch."""
        self.known.add(moment)
        self._history.add(moment)
        if answer := self.known.answers.get(moment.id):
            self.ends[answer.asked.start.id] = answer
            self._used.add(answer.origin)
            if self._is_run(self.first_of(answer)):
                which = answer.asked.event.name, answer.origin != moment.id
                self._ran[which] = min(answer.origin, self._ran.get(which, answer.origin))
            if answer.is_edited and (replaced := self.known.answers.get(moment.event.nearest)):
                self._used.add(replaced.origin)

    def take(self, answer: Answer) -> None:
        """Each reply is used once on a branch, so a loop that asks again gets the next."""
        self._used.add(answer.origin)

    def offer_again(self, round: int, task: str, *, only_edits: bool = False) -> None:
        """A task runs again, and what it was told may serve once more."""
        for answer in self.ends.values():
            is_own = (answer.end.round, answer.end.event.task) == (round, task)
            if is_own and (answer.is_edited or not only_edits):
                self._used.discard(answer.origin)
                self._offer(answer, rank=-1)

    def first_of(self, answer: Answer) -> Answer:
        """The call that was really made, or edited, to get this reply."""
        return self.known.answers.get(answer.origin, answer)

    def recorded_position(self, slot: tuple[str, str, int], task: str, step: int) -> int:
        """How many tool calls its task had started before one like this."""
        alike = [
            each.asked.event.position
            for each in self._unused(self._by_slot.get(slot, ()))
            if (each.end.event.task, each.end.step) == (task, step)
        ]
        return min(alike, default=0)

    def not_run_here(self, first_moment: int) -> dict[str, bool]:
        """The tools on this branch whose effects may be missing, or overwritten by another's.

        True for one that last ran before `first_moment`, in a process whose memory has gone.
        """
        return {
            name: ran < first_moment
            for (name, was_replayed), ran in self._ran.items()
            if ran < first_moment or (was_replayed and ran < self._last_elsewhere)
        }

    def has_asked(self, call: Asked) -> bool:
        return bool(self._by_slot.get(call.slot))

    def judge(self, call: Asked, task: Circumstances) -> Verdict:
        in_slot = self._by_slot.get(call.slot, ())
        alike = [each for each in in_slot if call.asks_as(each.asked, on_any_date=self.is_offline)]
        if len(unused := list(self._unused(alike))) > 1:
            unused.sort(key=lambda each: self._preference(call, each))
        if unused and unused[0].is_edited and not task.is_bare_retry:
            return Verdict(unused[0], is_same=True)
        if reason := self._never(call, task):
            return Verdict(next(iter(unused), None), reason, bool(unused))
        misses = []
        for answer in unused:
            flaw = self._flaw(call, self.first_of(answer), task)
            if not (reason := flaw or self._doubt(call, answer)):
                return Verdict(answer, is_same=True)
            misses.append(Verdict(answer, reason, is_same=True, is_doubt=not flaw))
        if misses:
            return next((miss for miss in misses if miss.is_doubt), misses[0])
        if nearest := self._nearest(call):
            what = "request differs" if call.event.kind == "model" else "arguments differ"
            return Verdict(nearest, f"its {what} from call {nearest.asked.event.number}'s")
        return Verdict(None, "each recorded reply has been used" if alike else "it is a new call")

    def _offer_other_branches(self) -> None:
        """First the branch that was forked, then its ancestors: so a flaky bug stays caught."""
        known, recording = self.known, self.known.recording
        sources, made = list[int](), recording.branch(self.branch)
        while made.source is not None and made.source < made.id:
            sources.append((made := recording.branch(made.source)).id)
        ancestors = [id for id, _ in recording.lineage(self.branch)[-2::-1]]
        others = [each.id for each in recording.branches() if each.id != self.branch]
        for rank, branch in enumerate(dict.fromkeys([*sources, *ancestors, *others])):
            history = ToolHistory(known)
            for moment in known.along(branch):
                history.add(moment)
                answer = known.answers.get(moment.id)
                if answer and not self._holds_edit(answer):
                    self._offer(answer, rank)

    def _holds_edit(self, answer: Answer) -> bool:
        """An edit serves only the branches that have it in their past."""
        first = self.first_of(answer)
        if parts := self.known.parts_of(first.asked):
            inner = (each for each in self.known.edits if each.asked in parts)
            if any(
                self.known.recording.leads_to(first.end.branch, *each.end[:2]) for each in inner
            ):
                return True
        return answer.is_edited

    def _is_run(self, answer: Answer) -> bool:
        """Whether it is a tool that really ran, and not only to call a sub-agent."""
        asked, ended = answer.asked.event, answer.end.event
        is_tool = asked.kind == "tool" and asked.api != "refused"
        return is_tool and ended.source == "live" and not ended.ran_graph

    def _offer(self, answer: Answer, rank: int) -> None:
        event = answer.asked.event
        if answer.end.id not in self._ranks and event.kind != "http" and event.api != "refused":
            self._by_slot[answer.asked.slot].append(answer)
            self._by_name[event.kind, event.name].append(answer)
        self._ranks[answer.end.id] = min(rank, self._ranks.get(answer.end.id, rank))

    def _unused(self, answers: Sequence[Answer]) -> Iterator[Answer]:
        return (answer for answer in answers if answer.origin not in self._used)

    def _preference(self, call: Asked, answer: Answer) -> tuple[int, ...]:
        """Tasks and threads that ask the same each get their own reply back."""
        then = answer.asked
        elsewhere = then.address != call.address, then.event.thread != call.event.thread
        return not answer.is_edited, self._ranks[answer.end.id], *elsewhere, then.start.id

    def _nearest(self, call: Asked) -> Answer | None:
        def distance(answer: Answer) -> tuple[int, ...]:
            then, now = answer.asked.start, call.start
            return (
                (then.path, then.event.node) != (now.path, now.event.node),
                abs(then.step - now.step),
                abs(then.event.position - now.event.position),
                *self._preference(call, answer),
            )

        kind = call.event.kind
        named = self._by_name.get((kind, call.event.name))
        if named is None and kind == "model":
            named = [a for (of, _), group in self._by_name.items() if of == kind for a in group]
        return min(self._unused(named or ()), key=distance, default=None)

    def _never(self, call: Asked, task: Circumstances) -> str:
        if task.choices.is_live(call.event.kind, call.event.name):
            return "it is set to be live"
        if call.event.kind == "retriever" and not self.is_offline:
            return "a retriever's index may have changed"
        if call.event.kind == "model" and task.is_bare_retry:
            return "the same reply would fail the same way"
        return "" if call.key.is_whole else "its request holds an object that cannot be compared"

    def _flaw(self, call: Asked, first: Answer, task: Circumstances) -> str:
        """Why its reply cannot be used at all."""
        event = first.end.event
        if event.unfit or first.is_edited:
            return event.unfit
        if event.failure and not self._was_survived(first.end):
            return "it failed before"
        questions = [value for kind, value in event.effects if kind == "interrupt"]
        if event.finish == "interrupted" and not questions:
            return "it was interrupted before"
        answers = capture(list(task.answers)).value if questions else None
        if not all(same(question.get(1), answers) for question in questions):
            return "its question has another answer"
        uses = self.known.store_uses(first)
        for part in self.known.parts_of(first.asked):
            is_for_store = uses and part.event.api == "embeddings"  # Its reads are checked.
            if part.event.kind == "retriever" and not (self.is_offline or is_for_store):
                return "it calls a retriever, whose index may have changed"
            if part.event.kind != "http" and task.choices.is_live(part.event.kind, part.event.name):
                return f"it calls {wording.code(part.event.name)}, which is set to be live"
        return "what it reads from the store changed" if uses and not task.reads_alike(uses) else ""

    def _doubt(self, call: Asked, answer: Answer) -> str:
        """Why its reply may not be the one that the call would get."""
        if call.event.name in self.trusted:
            return ""
        if changed := call.changed_from(answer.asked):
            return f"its {' and '.join(changed)} changed"
        if not call.history.follows_as(answer.asked.history):
            return "other tool calls came before it"
        return ""

    def _was_survived(self, end: Moment[CallEnded]) -> bool:
        """A fallback needs the error again. A retry would only meet it again."""
        kinds: tuple[Any, ...] = TaskFinished, Interrupted, Failed
        at = end_of(end.branch)
        for moment in self.known.recording.walk(*kinds, at=at, after=end.id, round=end.round):
            if moment.event.task == end.event.task:
                return type(moment.event) is not Failed
        return False
