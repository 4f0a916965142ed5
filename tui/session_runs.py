"""The list of runs, in front of the debugger of a script or a recording."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from textual.app import App

from graphdbg.core.analysis.run_list import ListedRun, answer_of
from graphdbg.core.debug.run_folder import RecordingRuns, RunFolder
from graphdbg.core.debug.session import Session
from graphdbg.tui.client import Client
from graphdbg.tui.runs_screen import RunsScreen


class SessionRuns(RunFolder):
    """The runs of a session, each as it went on the way to the cursor's branch."""

    def __init__(self, session: Session) -> None:
        super().__init__(session.recording.path)
        self._session, self._seen = session, object()
        self._file = self.files[self.path] = RecordingRuns(self.path)

    def refresh(self) -> Iterator[Iterable[Path]]:
        recording, cursor = self._session.recording, self._session.cursor
        now = recording.newest(), cursor and cursor.branch, recording.about()
        if now != self._seen:
            self._seen = now
            self._file.runs, self._file.about = self._session.runs().runs, now[2]
            yield [self.path]

    def read_answers(self, path: Path, runs: Iterable[ListedRun]) -> None:
        recording, cursor = self._session.recording, self._session.cursor
        for run in runs:
            run.answer = answer_of(recording, run.summary.run, cursor.branch if cursor else None)


def show_session_runs(app: App[Any], client: Client) -> None:
    async def leave(run: ListedRun | None) -> None:
        if app.screen is screen:
            if run:
                client.ask(lambda session: session.go_to_run(run.number, to_end=True))
            app.pop_screen()

    state, folder = client.state, SessionRuns(client.session)
    screen = RunsScreen(folder, state.program, leave)
    screen.can_go_back = True
    if state.at:
        screen.select((client.session.recording.path, state.at.moment.run))
    app.push_screen(screen)
