"""The runs in a folder of recordings, which programs may still be adding to."""

from __future__ import annotations

import contextlib
import os
import platform
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from graphdbg.core import system
from graphdbg.core.analysis.resumes import link_resumes
from graphdbg.core.analysis.run_list import ListedRun, answer_of, numbered, runs_in
from graphdbg.core.analysis.run_summary import RunSummary
from graphdbg.core.debug.review import add_findings, is_unreviewed
from graphdbg.core.errors import LoadError
from graphdbg.core.recording import file, journal
from graphdbg.core.recording.reader import Recording, validator
from graphdbg.core.values.storage import DamagedError

_UNREADABLE = (
    OSError,
    ValueError,
    journal.JournalError,
    file.RecordingError,
    DamagedError,
    sqlite3.Error,
)


class RecordingRuns:
    """The runs of one file. A journal's are read from its summaries, and only the new ones."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.runs: list[ListedRun] = []
        self.about: dict[str, str] = {}
        self.problem = ""
        self._reviewed: list[ListedRun] | None = None
        self.resumed_threads: set[str | None] = set()
        self._running: list[ListedRun] = []
        self._seen: object = None
        self._reader: journal.JournalReader | None = None
        self._summaries: dict[int, RunSummary] = {}

    @property
    def is_reviewed(self) -> bool:
        return self._reviewed is self.runs or not is_unreviewed(self.about)

    def refresh(self) -> bool:
        """Returns whether anything has changed."""
        try:
            stat = self.path.stat()
            log = Path(f"{self.path}-wal")
            now = stat.st_size, stat.st_mtime_ns, log.exists() and log.stat().st_mtime_ns
            has_changed, self._seen = now != self._seen, now
            if has_changed and stat.st_size:
                self.problem = ""
                try:
                    self._read()
                finally:
                    self._running = [run for run in self.runs if run.summary.status == "running"]
                    self.resumed_threads = {r.summary.thread for r in self.runs if r.resumed_at}
        except _UNREADABLE as error:
            known = self.problem
            self.problem = self._explain(error)
            return self.problem != known
        return self._note_if_ended() or has_changed

    def review(self, disabled: frozenset[str], check: Callable[[], None] = lambda: None) -> None:
        """Give each run its findings. That takes a millisecond or two a run."""
        runs = self.runs
        try:
            with contextlib.closing(Recording(self.path)) as recording:
                rules = add_findings(recording, disabled, check)
        except _UNREADABLE as error:
            self.problem = self._explain(error)
        except Exception:
            self._reviewed = runs  # It would only fail again.
            raise
        else:
            known = {run.summary for run in runs}
            for run in self.runs:  # Another thread may have refreshed them meanwhile.
                if run.summary in known:
                    run.rules = rules.get(run.summary.run, ())
        self._reviewed = runs

    def _read(self) -> None:
        if not journal.is_journal(self.path):
            with contextlib.closing(Recording(self.path)) as recording:
                self.runs, self.about = runs_in(recording), recording.about()
            return
        if self._reader is None or not self._reader.is_same_file():
            self._reader = journal.JournalReader(self.path, journal.SUMMARIES)
            self._summaries, self.about, self.runs = {}, {}, []
        found: list[object] = []
        about = dict(self.about)  # Another thread may be reading the last.
        try:
            for document, _ in self._reader.new_documents():
                document = validator(dict[str, object])(document)
                found += validator(list[object])(document.get("runs", ()))
                if "about" in document:
                    about |= validator(dict[str, str])(document["about"])
        finally:
            self.about = about
            self._summaries |= {each.run: each for each in validator(list[RunSummary])(found)}
            rules = {run.summary: run.rules for run in self.runs if run.rules is not None}
            answers = {run.summary: run.answer for run in self.runs if run.answer is not None}
            runs = numbered(self.path, self._summaries, self.about, rules.get)
            for run in runs if answers else ():
                run.answer = answers.get(run.summary)
            self.runs = runs

    def _note_if_ended(self) -> bool:
        """A run cannot be running if its process has gone."""
        if not self._running or _is_being_written(self.path, self.about):
            return False
        while self._running:
            run = self._running.pop()
            run.summary = run.summary._replace(status="unfinished")
            run.index()
        return True

    def _explain(self, error: Exception) -> str:
        if isinstance(error, file.RecordingError):
            return str(error)
        if isinstance(error, journal.JournalError):
            return f"{self.path} {error}"
        if isinstance(error, OSError):
            return f"Cannot read {self.path}: {error.strerror}."
        return f"{self.path} is damaged: an entry is malformed."


class RunFolder:
    """The recordings in a folder, or one recording. Use it from one thread at a time."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise LoadError(
                f"There is no {path}. To record some runs, use `graphdbg record -- COMMAND`."
            )
        self.path = path.absolute()
        self.files: dict[Path, RecordingRuns] = {}
        """The latest to be written comes first."""

    @property
    def runs(self) -> list[ListedRun]:
        return [run for each in self.files.values() for run in each.runs]

    @property
    def dropped(self) -> int:
        """How many runs the programs could not record."""
        counts = (each.about.get("dropped", "") for each in self.files.values())
        return sum(int(count) for count in counts if count.isdecimal())

    @property
    def problems(self) -> list[str]:
        return [each.problem for each in self.files.values() if each.problem]

    def refresh(self) -> Iterator[Iterable[Path]]:
        """Catch up with the files, the latest first. At each step, say whose runs have changed."""
        paths, known = self._paths(), self.files
        self.files = {path: known.get(path) or RecordingRuns(path) for path in paths}
        changed = [each for path, each in known.items() if path not in self.files]
        yield [each.path for each in changed]
        for each in self.files.values():
            if each.refresh():
                changed.append(each)
                yield [each.path]
        resumed = (
            set().union(*(each.resumed_threads for each in (*self.files.values(), *changed)))
            if changed
            else set()
        )
        if threads := resumed.intersection(
            run.summary.thread for each in changed for run in each.runs
        ):
            runs = [run for run in self.runs if run.summary.thread in threads]
            link_resumes(runs)
            yield {run.recording for run in runs}

    def read_answers(self, path: Path, runs: Iterable[ListedRun]) -> None:
        """For some runs of one file. Another thread may call this."""
        with contextlib.suppress(*_UNREADABLE), contextlib.closing(Recording(path)) as recording:
            for run in runs:
                run.answer = answer_of(recording, run.summary.run)

    def _paths(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        found = []
        for path in self.path.glob(f"*{file.SUFFIX}"):
            with contextlib.suppress(OSError):
                found += [(path.stat().st_mtime_ns, path)] if path.is_file() else []
        return [path for _, path in sorted(found, reverse=True)]


def _is_being_written(path: Path, about: dict[str, str]) -> bool:
    process, _, host = about.get("pid", "").partition(" ")
    if not (process.isdecimal() and len(process) < 10):
        return Path(f"{path}-wal").exists()
    if system.WINDOWS or host != platform.node():
        return True
    try:
        os.kill(int(process), 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
