"""The state of a round, built up from its events so far."""

from __future__ import annotations

from collections.abc import Iterable

from graphdbg.core.events import (
    Answered,
    AttemptFailed,
    CallEnded,
    CallStarted,
    Committed,
    Edited,
    Event,
    Failed,
    Interrupted,
    Merged,
    Moment,
    Planned,
    Question,
    Routed,
    RunEnded,
    RunStarted,
    TaskFinished,
    TaskStarted,
    Value,
)


class Progress:
    """Which tasks of a round have started, finished, failed or asked, each by its key.

    It serves the live run, the seed of a fork and the step pane alike.
    """

    def __init__(self, moments: Iterable[Moment] = ()) -> None:
        self.planned = False
        self.halted = False
        """The frame has ended in this round at least once."""
        self.approved = False
        """The round is past any `interrupt_before`."""
        self.started: dict[str, Moment] = {}
        self.running: dict[str, Moment] = {}
        self.routes: dict[str | None, list[Routed]] = {}
        self.finished: dict[str, TaskFinished] = {}
        self.failed: dict[str | None, Failed] = {}
        self.interrupted: dict[str, tuple[int, Interrupted]] = {}
        """Each task's latest interruption, with its moment. It stays after it is answered."""
        self.answers: dict[int, Value] = {}
        """By `Question.moment`. Only a root frame's round has them, for its whole run."""
        self.calls: dict[tuple[str, int], int] = {}
        """The frame of each subgraph call, by task and ordinal."""
        self.attempts: dict[str, list[AttemptFailed]] = {}
        """Those that a retry policy has made again."""
        self.inner_calls: dict[str, list[Moment]] = {}
        """The starts and ends of the model and tool calls in each task's latest attempt."""
        self.mutated: dict[str, Value] = {}
        """Fields that finished tasks changed in place since the checkpoint."""
        self.merges: list[Merged] = []
        self.waiting_edits: list[Edited] = []
        self.committed: Committed | None = None
        self.ended: RunEnded | None = None
        for moment in moments:
            self.add(moment)

    def add(self, moment: Moment) -> None:
        event: Event = moment.event
        # `match` takes several times as long.
        if type(event) is Planned:
            self.planned, self.ended = True, None
        elif type(event) is TaskStarted:
            if self.inner_calls and event.task not in self.running:
                self.inner_calls.pop(event.task, None)
            self.started[event.task] = self.running[event.task] = moment
            self.ended, self.approved = None, True
            if self.failed or self.routes:
                self._forget_attempt(event.task)
        elif type(event) is TaskFinished:
            self.finished[event.task] = event
            self.running.pop(event.task, None)
            for field, _, after in event.mutated:
                self.mutated[field] = after
        elif type(event) is Merged:
            self.merges.append(event)
        elif type(event) is Routed:
            if routes := self.routes.get(event.task):  # A retry asks the routers again.
                routes = [each for each in routes if each.router != event.router]
            self.routes[event.task] = [*(routes or ()), event]
        elif type(event) is Committed and event.checkpoint.round != moment.round:
            self.committed, self.ended = event, None
        elif type(event) is CallStarted or type(event) is CallEnded:
            self.inner_calls.setdefault(event.task, []).append(moment)
        else:
            self._add_rare(moment)

    def _add_rare(self, moment: Moment) -> None:
        match event := moment.event:
            case Committed():
                self.planned, self.ended = False, None
                self.mutated.clear()
            case RunStarted() if event.task is not None and moment.round != moment.id:
                self.calls[event.task, event.ordinal] = moment.frame
            case Failed():
                self.failed[event.task] = event
                self.running.pop(event.task or "", None)
            case AttemptFailed():
                self.attempts.setdefault(event.task, []).append(event)
                self.inner_calls.pop(event.task, None)
            case Interrupted():
                self.interrupted[event.task] = moment.id, event
                self.running.pop(event.task, None)
            case Answered():
                self.answers[event.question] = event.value
            case Edited():
                self._edit(event)
            case RunEnded():
                self.ended, self.halted = event, True
                self.approved |= self.planned and event.status == "interrupted"
                self.running.clear()
                self.merges.clear()

    def _forget_attempt(self, task: str) -> None:
        self.routes.pop(task, None)
        self.failed.pop(task, None)
        self.failed.pop(None, None)

    def _edit(self, edit: Edited) -> None:
        if edit.action == "write" and edit.task is not None:
            done = self.finished[edit.task]
            others = [write for write in done.writes if write[0] != edit.target]
            self.finished[edit.task] = done._replace(writes=(*others, (edit.target, edit.value)))
            if edit.routes:
                self.routes[edit.task] = list(edit.routes)
        elif edit.checkpoint is None:
            self.waiting_edits.append(edit)
        else:
            self.mutated.clear()

    def given(self, task: str, answers: dict[int, Value]) -> list[Value]:
        """What an interrupted task's `interrupt()` calls return, given the root's `answers`."""
        moment, asked = self.interrupted[task]
        return [*asked.answers, *([answers[moment]] if moment in answers else [])]

    @property
    def questions(self) -> list[Question]:
        """Those that the run ended on and that have no answer yet."""
        asked = self.ended.questions if self.ended else ()
        return [question for question in asked if question.moment not in self.answers]
