"""`graphdbg FOLDER`: the list of runs, with the debugger in front of it while one is open."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from textual.screen import Screen

from graphdbg.core.analysis.run_list import ListedRun
from graphdbg.core.debug.run_folder import RunFolder
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import LoadError
from graphdbg.core.recording.file import RecordingError
from graphdbg.tui.app import ThemedApp
from graphdbg.tui.client import Client
from graphdbg.tui.runs_screen import RunsScreen
from graphdbg.tui.screen import MainScreen
from graphdbg.tui.screen_state import error_text

_DEBUGGER = "debugger"


class FolderApp(ThemedApp):
    """A session stays open, with its forks, until a run that it does not hold is opened."""

    def __init__(
        self,
        folder: RunFolder,
        source: str,
        open_file: Callable[[Path], Session],
        disabled: frozenset[str] = frozenset(),
        commands: Sequence[str] = (),
    ) -> None:
        """`commands` are run in each recording as it is opened."""
        super().__init__()
        self.runs = RunsScreen(folder, source, self._show_debugger, disabled)
        self.main: MainScreen | None = None
        self._folder, self._open_file, self._commands = folder, open_file, commands
        self._held: set[object] = set()
        """The runs that the session has whole, as `_version` gives them."""

    def get_default_screen(self) -> Screen[Any]:
        return self.runs

    async def _show_debugger(self, run: ListedRun | None) -> None:
        if self.screen is not self.runs:
            return
        if run and self.client and _version(run) in self._held:
            self.client.ask(lambda session: session.go_to_run(run.number, to_end=True))
        elif run:
            self.runs.say("Opening…")
            self.runs.feed.pause()
            try:
                session, held = await asyncio.to_thread(self._open, run)
            except Exception as error:
                self.runs.feed.resume()
                is_plain = isinstance(error, LoadError | RecordingError)
                self.runs.say(str(error) if is_plain else error_text(error), "bad")
                return
            await self._replace_debugger(session)
            self._held = held
        await self.push_screen(_DEBUGGER)

    def action_show_runs(self) -> None:
        if self.screen is self.main:
            self.pop_screen()

    def close_session(self) -> None:
        if self.client:
            self.client.close()
            self.client.session.close()

    def _open(self, run: ListedRun) -> tuple[Session, set[object]]:
        listed = self._folder.files.get(run.recording)
        held = set(map(_version, listed.runs if listed else ()))
        session = self._open_file(run.recording)
        try:
            session.go_to_run(run.number, to_end=True)
            return session, held
        except BaseException:
            session.close()
            raise

    async def _replace_debugger(self, session: Session) -> None:
        if self.main:
            self.uninstall_screen(_DEBUGGER)
            await self.main.remove()
            await asyncio.to_thread(self.close_session)
        self.client = Client(session)
        self.main = MainScreen(self.client, self._commands, from_list=True)
        self.install_screen(self.main, _DEBUGGER)
        self.runs.can_go_back = True


def _version(run: ListedRun) -> object:
    """A run that is still going on is never the same twice."""
    summary = run.summary
    if summary.status == "running":
        return object()
    return run.recording, summary
