"""What a graph call that does not finish is waiting on, or failed of, in its current round."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphdbg.core.events import Interrupted, Moment, Question


class Unfinished:
    """A question or an error passes outwards, and each graph call on its way reports it again."""

    def __init__(self) -> None:
        self._asked: dict[str, Question] = {}
        """By id, from the task that asked first. Only a root call's is used."""
        self._relayed: dict[int, list[str]] = {}
        self._inner: list[tuple[BaseException | None, int]] = []

    def new_questions(self, questions: Sequence[tuple[str, Any]]) -> list[tuple[str, Any]]:
        """Ask this of the root call."""
        return [question for question in questions if question[0] not in self._asked]

    def note_asked(self, moment: Moment[Any]) -> None:
        """Tell this to the root call."""
        assert type(moment.event) is Interrupted
        for id, value in moment.event.questions:
            self._asked[id] = Question(moment.id, id, value)

    def note_relayed(self, task: int, questions: Sequence[tuple[str, Any]]) -> None:
        self._relayed[task] = [id for id, _ in questions]

    def note_inner(self, error: BaseException | None, frame: int) -> None:
        """A subgraph call has failed of `error`, or with None has paused, in that frame."""
        self._inner.append((error, frame))

    def inner_frame(self, error: BaseException | None) -> int | None:
        return next((frame for raised, frame in self._inner if raised is error), None)

    def questions(self) -> tuple[Question, ...]:
        """Those that reached a root call's tasks, in the order of the plan."""
        ids = [id for _, ids in sorted(self._relayed.items()) for id in ids]
        return tuple(self._asked[id] for id in dict.fromkeys(ids))
