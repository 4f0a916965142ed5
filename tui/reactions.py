"""What the screen does unasked when the session comes to a new state."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from graphdbg.core.debug import commands
from graphdbg.core.debug.commands.table import Answer
from graphdbg.core.debug.session import Session
from graphdbg.core.recording.reader import Cursor
from graphdbg.tui.desk import Desk
from graphdbg.tui.driver import CommandOutcome, command_name
from graphdbg.tui.screen_state import ScreenState

if TYPE_CHECKING:
    from graphdbg.tui.screen import MainScreen

_NEWS = ("failed", "interrupted", "finished")


class Reactions:
    def __init__(self, screen: MainScreen, desk: Desk, opening: Sequence[str]) -> None:
        self._screen, self._desk, self._opening = screen, desk, opening
        self._opened = False
        self._asked_to_begin: object = None
        self._kept: list[list[object]] | None = None
        """The breakpoints as they were last saved. None until the earlier ones are restored."""
        self._attended: set[tuple[str, int]] = set()
        self._findings = 0
        self._failure: Cursor | None = None

    def react(self, before: ScreenState, view: ScreenState) -> None:
        screen = self._screen
        if view.mode == "loading" or (before.mode == "running" and view.mode in _NEWS):
            screen.say("")
        if view.mode == "choosing" and before.mode != "choosing":
            screen.controls.choose()
        elif view.mode == "ready" and self._asked_to_begin is not self._desk.session.loaded:
            self._asked_to_begin = self._desk.session.loaded
            self._desk.call(lambda session: Answer(value=session.begin()), self._begun)
        elif view.mode == "damaged" and before.at:
            # No command can start from a moment that cannot be read.
            self._desk.go(before.at.cursor)
            screen.say(view.problem, "bad")
        elif view.mode == "reading" and before.mode not in ("reading", "past") and self._is_free:
            screen.controls.type_line()
        if view.at and not self._opened:
            self._opened = True
            self._open(view)
        if view.at and self._desk.driver.is_idle:
            self._attend(view, view.at.cursor)
        self._keep_breakpoints(view)

    @property
    def _is_free(self) -> bool:
        """The user is not in the middle of typing something else."""
        return self._screen.is_active and not self._screen.line.display

    def _begun(self, outcome: CommandOutcome) -> None:
        desk, controls, thread = self._desk, self._screen.controls, self._desk.session.launch.thread

        def offer(listed: CommandOutcome) -> None:
            if threads := listed.answer.value:
                title = f"There is no thread {thread}. Open which?"
                controls.pick(title, dict.fromkeys(threads, ""), self._open_thread)
            else:
                controls.give_input(outcome.answer.text)

        if outcome.ok and outcome.answer.value:
            return
        if desk.session.cursor:
            desk.report(outcome)
        elif thread is None:
            controls.give_input(outcome.answer.text)
        else:
            self._screen.say(outcome.answer.text, "bad")
            desk.call(lambda session: Answer(value=session.link.debuggee.stored_threads()), offer)

    def _open_thread(self, thread: str) -> None:
        self._desk.session.launch = dataclasses.replace(self._desk.session.launch, thread=thread)
        self._desk.run("reload")

    def _open(self, view: ScreenState) -> None:
        screen, desk = self._screen, self._desk
        if view.messages is not None:
            screen.decks[0].prefer(screen.chat)
        if desk.memory:
            kept: list[object] = desk.memory.recall("breakpoints", [])
            desk.call(lambda session: _restore(session, kept), self._restored)
        for line in self._opening:
            desk.run(line, typed=True, scripted=True)

    def _restored(self, outcome: CommandOutcome) -> None:
        self._kept = []
        self._desk.report(outcome)

    def _keep_breakpoints(self, view: ScreenState) -> None:
        points: list[list[object]] = [
            [str(each), each.enabled] for each in self._desk.session.breakpoints
        ]
        if self._desk.memory and self._kept not in (None, points):
            self._desk.memory.keep("breakpoints", points)
            self._kept = points

    def _fetch_locals(self, cursor: Cursor) -> None:
        if cursor != self._failure:
            self._failure = cursor
            self._desk.call(
                lambda session: Answer(value=session.link.debuggee.locals(cursor)),
                lambda outcome: self._screen.step.set_locals(cursor, outcome.answer.value or ()),
            )

    def _attend(self, view: ScreenState, cursor: Cursor) -> None:
        """Bring a failure, a question or a new finding forward, the first time it is reached."""
        screen, desk, at = self._screen, self._desk, view.at
        assert at
        if view.mode == "failed" and desk.session.is_connected and not view.is_running:
            self._fetch_locals(cursor)
        if (view.mode, cursor.moment) in self._attended or not self._is_free:
            return
        if view.mode in ("failed", "interrupted"):
            self._attended.add((view.mode, cursor.moment))
            screen.bring_forward(screen.step)
        if view.mode == "interrupted" and at.questions and view.has_program:
            screen.controls.answer()
        if not view.is_running and len(view.findings) > self._findings:
            new = [noted.finding for noted in view.findings[self._findings :]]
            # The earliest mistake is the likeliest cause of the others.
            if first := next((each for each in new if each.severity != "hint"), None):
                screen.say(f"{first.message} Press `6` for the findings.", "warn")
            self._findings = len(view.findings)


def _restore(session: Session, kept: list[object]) -> Answer:
    """Those whose node or field has gone from the program are dropped."""
    count = 0
    for each in kept:
        match each:
            case [str(line), bool(enabled)] if command_name(line) in ("break", "watch"):
                count += (restored := commands.execute(session, line)[0])
                if restored and not enabled:
                    commands.execute(session, f"disable {list(session.breakpoints)[-1].number}")
    plural = "breakpoint" if count == 1 else "breakpoints"
    return Answer(f"Kept {count} {plural} from last time. Press `8` for the list." if count else "")
