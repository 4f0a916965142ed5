"""The screen's link to the session: calls go out on another thread, and messages come back."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from textual import events
from textual.message import Message

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug import commands
from graphdbg.core.debug.commands import COMMANDS, Command, Refusal
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.recording.reader import Cursor, prepare_to_read
from graphdbg.tui.job_queue import JobQueue, QueuedJob, Waits
from graphdbg.tui.screen_state import ScreenState, error_text
from graphdbg.tui.settings import SavedSettings
from graphdbg.tui.state_reader import StateReader

T = TypeVar("T")

Work = Callable[[Session], Result | None]
Settle = Callable[[Refusal | None], object]
"""Is told whether something went through: None, or why not."""
Submit = Callable[[T, Settle], object]
"""How a dialog hands over what was typed, and hears whether it may close."""


class StateChanged(Message):
    """`Client.state` is newer than it was."""


@dataclass
class CommandFinished(Message):
    """Something that the user asked for has been done, or refused."""

    result: Result | None
    text: str = ""
    name: str = ""
    """The command that it amounts to, if any."""
    echo: str = ""
    """That command as the Console shows it."""
    typed: bool = False
    after: int = 0
    """The recording's newest moment when it began."""

    @property
    def ok(self) -> bool:
        return not isinstance(self.result, Refusal)

    @property
    def jump(self) -> Cursor | None:
        return self.result.jump if self.result else None


class Client:
    """Owns the threads that call and read the session.

    Its methods, and the callbacks given to them, run on the screen's thread.
    """

    def __init__(self, session: Session) -> None:
        self.session = session
        self.state = ScreenState(program=Path(session.launch.target).name)
        self.settings = SavedSettings.of_program(session.launch.target)
        self.input_time = 0.0
        """When the user made the key press or click that is being handled."""
        self.jobs = JobQueue(session, self.refresh)
        self._reader = StateReader(session, self.jobs, self._deliver)
        self._post: Callable[[Message], object] = lambda _: None
        self._last_move: Command | None = None
        self._first_shown: dict[int, float] = {}
        """When each failure or interrupt came on the screen, by its moment."""

    def open(self, post: Callable[[Message], object]) -> None:
        self._post = post
        self.session.subscribe(self.refresh)
        self._reader.start()

    def close(self) -> None:
        self._reader.close()
        self.jobs.close()

    @property
    def is_idle(self) -> bool:
        return self.jobs.is_idle

    def is_current(self, state: ScreenState) -> bool:
        """Whether no command has moved on from a state, and none is about to."""
        session = self.session
        is_there = state.at is not None and state.at.cursor == session.cursor
        return self.is_idle and is_there and not session.is_running

    def refresh(self) -> None:
        """Have the state read again. Any thread may call this."""
        self.jobs.wake()
        self._reader.wake()

    def note_shown(self, state: ScreenState) -> None:
        if state.at and state.waits_for_user:
            self._first_shown.setdefault(state.at.cursor.moment, time.monotonic())

    def could_see(self, state: ScreenState) -> bool:
        """Whether a failure or an interrupt was on the screen when the present key was pressed."""
        moment = state.at.cursor.moment if state.at else 0
        return self.input_time >= self._first_shown.get(moment, math.inf)

    def fold_agents(self, folds: bool) -> None:
        self._reader.folds_agents = folds
        self.refresh()

    def warm_up(self) -> None:
        self.ask(lambda _: prepare_to_read())

    def complete(self, line: str) -> list[str]:
        return commands.complete(self.session, line)

    def execute(self, line: str, *, scripted: bool = False) -> None:
        """Queue a line that the user typed. A `scripted` one always waits for the stop."""
        command = None
        with contextlib.suppress(Refused):
            command = commands.parse(line)[0]
        if command is COMMANDS["quit"] and not scripted:
            self._post(CommandFinished(None, name="quit"))
        else:
            work = partial(commands.execute, line=line)
            self._queue(command, line, work, typed=True, scripted=scripted)

    def do(self, name: str, work: Work, detail: str = "", settle: Settle | None = None) -> None:
        """Queue work that amounts to the command `name`. With `settle`, it gets any refusal."""
        self._queue(COMMANDS[name], f"{name} {detail}".strip(), work, settle)

    def do_and_go_on(self, name: str, work: Work, detail: str, settle: Settle) -> None:
        """As `do`, and then continue the run, unless it was refused."""

        def go_on(refusal: Refusal | None) -> None:
            settle(refusal)
            if refusal is None:
                self.do("continue", lambda session: session.forward("continue"))

        self.do(name, work, detail, go_on)

    def ask(
        self,
        work: Callable[[Session], T],
        then: Callable[[T], object] | None = None,
        refused: Callable[[Refusal], object] | None = None,
    ) -> None:
        """Queue work that is no command. Nothing is reported, but for a refusal nobody takes."""

        def run(session: Session) -> None:
            answer = work(session)
            if then:
                self._call_back(then, answer)

        def job() -> None:
            if isinstance(result := self._attempt(run).result, Refusal):
                self._call_back(refused or self.report, result)

        self.jobs.add(QueuedJob(job))

    def go(self, cursor: Cursor) -> None:
        self.ask(lambda session: session.move(cursor))

    def report(self, result: Result) -> None:
        self._post(CommandFinished(result, result.describe()))

    @contextlib.contextmanager
    def reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.report(Refusal(error_text(error)))

    def _queue(
        self,
        command: Command | None,
        echo: str,
        work: Work,
        settle: Settle | None = None,
        *,
        typed: bool = False,
        scripted: bool = False,
    ) -> None:
        name, asked_at = command.name if command else "", self.input_time
        is_move = command and (command.timing == "steps" or name in ("continue", "retry"))

        def job() -> None:
            if is_move and not scripted and self._has_halted_since(asked_at):
                return
            if command and command.timing in ("steps", "runs"):
                self._last_move = command
            done = self._attempt(work)
            done.name, done.echo, done.typed = name, echo, typed
            refusal = done.result if isinstance(done.result, Refusal) else None
            if not (refusal and settle):
                self._post(done)
            if settle:
                self._call_back(settle, refusal)

        self.jobs.add(
            QueuedJob(job, "for the stop" if scripted else self._waits(command), scripted)
        )

    def _waits(self, command: Command | None) -> Waits:
        if command is None or command.timing == "any":
            return "briefly"
        if command.timing == "at once":
            return "not"
        session, last = self.session, self._last_move
        if not (session.is_running and self.jobs.is_slow):
            return "for the stop"
        # A move that is asked for during a slow run is meant for that run, unless it is one more
        # of the steps that the user is making.
        stepping = last and last.timing == command.timing == "steps" and command.name != "step"
        return "for the stop" if stepping and session.following else "briefly"

    def _has_halted_since(self, asked_at: float) -> bool:
        """Whether the run waits at a failure or interrupt that was not on the screen at the time.

        A move from there runs the failed node again, or gives an approval. So it must have been
        asked for by someone who could see that.
        """
        session = self.session
        with contextlib.suppress(Exception):
            # In this order, since the program may stop at any time, but only a job restarts it.
            if session.is_running or session.in_the_past:
                return False
            at = session.position
            shown_at = self._first_shown.get(at.cursor.moment, math.inf)
            waits = at.status in ("failed", "interrupted") or session.tool_question is not None
            return waits and asked_at < shown_at
        return False

    def _attempt(self, work: Work) -> CommandFinished:
        session = self.session
        try:
            session.catch_up()
            after = session.recording.newest() if session.has_recording else 0
            result = commands.attempt(lambda: work(session))
            return CommandFinished(result, result.describe() if result else "", after=after)
        except Exception as error:
            return CommandFinished(Refusal(error_text(error)), error_text(error))

    def _call_back(self, callback: Callable[[T], object], argument: T) -> None:
        def call() -> None:
            with self.reporting_errors():
                callback(argument)

        self._post(events.Callback(call))

    def _deliver(self, state: ScreenState) -> None:
        self.state = state
        self._post(StateChanged())
