"""Where the screen meets the session: commands go out, and views and replies come back."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from graphdbg.core.debug.commands.table import Answer
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.recording.reader import Cursor
from graphdbg.tui.driver import CommandOutcome, Driver, Then, Work, command_name
from graphdbg.tui.screen_state import ScreenState, trouble_text
from graphdbg.tui.settings import SavedSettings
from graphdbg.tui.watcher import StateReader

if TYPE_CHECKING:
    from graphdbg.tui.screen import MainScreen

_FOR_THE_CONSOLE = frozenset({"print", "help", "where", "findings", "breakpoints", "diff"})
_LONGEST_NOTICE = 3


class Desk:
    """Every method, and every callback given to one, runs on the screen's thread."""

    def __init__(self, screen: MainScreen, session: Session) -> None:
        self.session = session
        self.driver = Driver(session)
        self.memory = (
            SavedSettings.of_program(session.launch.target) if session.has_program else None
        )
        self.jump: Cursor | None = None
        """The moment that the last reply was about."""
        self._screen = screen
        self._watcher = StateReader(self.driver, self._deliver)
        self._latest: ScreenState | None = None

    def open(self) -> ScreenState:
        """Start watching. Returns enough for a first frame."""
        self._watcher.start()
        return ScreenState(program=Path(self.session.launch.target).name)

    def close(self) -> None:
        self._watcher.close()
        self.driver.close()

    def run(
        self, line: str, then: Then | None = None, *, typed: bool = False, scripted: bool = False
    ) -> None:
        """Queue a command. With `then`, a refusal is the caller's to show."""
        if command_name(line) == "quit" and not scripted:
            self._screen.app.exit()
            return

        def finish(outcome: CommandOutcome) -> None:
            if outcome.ok or then is None:
                self.report(outcome, typed)
            if then:
                then(outcome)

        self.driver.command(line, self._on_screen(finish), scripted=scripted)

    def call(self, work: Work, then: Then | None = None) -> None:
        self.driver.call(work, self._on_screen(then or self.report))

    def go(self, cursor: Cursor) -> None:
        self.call(lambda session: session.move(cursor))

    def send_line(self, text: str | None) -> None:
        def send(session: Session) -> None:
            if session.activity != "reading":
                raise Refused("The program is not waiting for a line.")
            session.send_line(text)

        self.call(send)

    def attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Exception as error:
            self.report(CommandOutcome("", False, Answer(trouble_text(error))))

    def report(self, outcome: CommandOutcome, typed: bool = False) -> None:
        screen, (line, ok, answer, after) = self._screen, outcome
        name = command_name(line)
        if name == "quit":
            screen.app.exit()
        if line or answer.jump:
            self.jump = answer.jump
        if line and (typed or answer.text):
            screen.output.add(line, answer.text, name if ok else "refused", after)
        lengthy = bool(line) and answer.text.count("\n") >= _LONGEST_NOTICE
        if lengthy or (ok and name in _FOR_THE_CONSOLE):
            screen.bring_forward(screen.output)
            screen.say("" if ok else f"`{name}` was refused. The Console says why.", "bad")
        elif answer.text or typed:
            offer = " `J` jumps there." if answer.jump else ""
            screen.say(answer.text + offer, "" if ok else "bad")

    def _on_screen(self, then: Then) -> Then:
        return partial(self._screen.call_later, then)

    def _deliver(self, view: ScreenState) -> None:
        self._latest = view
        self._screen.call_later(self._show_latest)

    def _show_latest(self) -> None:
        # Views that the screen was too busy to show are skipped.
        if self._latest and self._latest is not self._screen.view:
            try:
                self._screen.show(self._latest)
            except Exception as error:
                self._screen.show(
                    ScreenState("damaged", self._latest.program, problem=trouble_text(error))
                )
