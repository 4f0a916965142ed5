"""The `events` stream mode: the debugger's events, for a program's own use."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from graphdbg.core.recording.event_stream import narrate
from graphdbg.core.tap import Seed, Tap

if TYPE_CHECKING:
    from graphdbg.core.runtime.execution.loop import Run

_QUESTIONS = frozenset({"layers", "streams", "shot_of", "recall", "answers", "turn"})


def narrated(run: Run) -> Tap:
    """The tap of a run whose events are streamed."""
    narrator = narrate(run.graph.topology, lambda event: run.emit("events", event), run.input)
    return cast(Tap, _Both(narrator, run.debugger)) if run.debugger else narrator


class _Both:
    """Reports go to the narrator as well as the debugger, who alone is asked for decisions."""

    def __init__(self, narrator: Tap, debugger: Tap) -> None:
        self._narrator = narrator
        self._debugger = debugger

    def seed(self) -> Seed | None:
        seed = self._debugger.seed()
        if seed and seed.resumes:
            self._narrator.began(seed.snapshot, True)
        return seed

    def __getattr__(self, name: str) -> Callable[..., Any]:
        theirs: Callable[..., Any] = getattr(self._debugger, name)
        if name in _QUESTIONS:
            return theirs

        def report(*arguments: Any) -> Any:
            getattr(self._narrator, name)(*arguments)
            return theirs(*arguments)

        return report
