"""The runs in a folder of recordings, which programs may still be adding to."""

from __future__ import annotations

import contextlib
import os
import platform
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from graphdbg.core import system
from graphdbg.core.analysis.run_list import ListedRun, numbered, run_starts, runs_in
from graphdbg.core.analysis.run_summary import RunSummary
from graphdbg.core.errors import LoadError
from graphdbg.core.recording import file, journal
from graphdbg.core.recording.reader import Recording, validator
from graphdbg.core.recording.writer import Recorder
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
        self.is_reviewed = False
        self._seen: object = None
        self._reader: journal.JournalReader | None = None
        self._summaries: dict[int, RunSummary] = {}

    def refresh(self) -> bool:
        """Returns whether anything has changed."""
        try:
            stat = self.path.stat()
            log = Path(f"{self.path}-wal")
            now = stat.st_size, stat.st_mtime_ns, log.exists() and log.stat().st_mtime_ns
            has_changed, self._seen = now != self._seen, now
            if has_changed and stat.st_size:
                self.problem = ""
                self._read()
        except _UNREADABLE as error:
            known = self.problem
            self.problem = self._explain(error)
            return self.problem != known
        return self._note_if_ended() or has_changed

    def review(self, disabled: frozenset[str] = frozenset()) -> None:
        """Give each run its findings. That takes some milliseconds a run."""
        known, self.is_reviewed = {run.summary.run for run in self.runs}, True
        try:
            with contextlib.closing(Recording(self.path)) as recording:
                rules = add_findings(recording, disabled)
        except _UNREADABLE as error:
            self.problem = self._explain(error)
            return
        for run in self.runs:  # Another thread may have refreshed them meanwhile.
            if run.summary.run in known:
                run.rules = rules.get(run.summary.run, ())

    def _read(self) -> None:
        if not journal.is_journal(self.path):
            with contextlib.closing(Recording(self.path)) as recording:
                self.runs, self.about = runs_in(recording), recording.about()
            self.is_reviewed = not is_unreviewed(self.about)
            return
        if self._reader is None or not self._reader.is_same_file():
            self._reader = journal.JournalReader(self.path, journal.SUMMARIES)
            self._summaries, self.about, self.runs = {}, {}, []
        found: list[object] = []
        try:
            for document in self._reader.new_documents():
                document = validator(dict[str, object])(document)
                found += validator(list[object])(document.get("runs", ()))
                if "about" in document:
                    self.about |= validator(dict[str, str])(document["about"])
        finally:
            self._summaries |= {each.run: each for each in validator(list[RunSummary])(found)}
            rules = {run.summary: run.rules for run in self.runs if run.rules is not None}
            runs = numbered(self.path, self._summaries, self.about)
            for run in runs if rules else ():
                run.rules = rules.get(run.summary)
            self.runs, self.is_reviewed = runs, False

    def _note_if_ended(self) -> bool:
        """A run cannot be running if its process has gone."""
        running = [run for run in self.runs if run.summary.status == "running"]
        if not running or _is_being_written(self.path, self.about):
            return False
        for run in running:
            run.summary = run.summary._replace(status="unfinished")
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

    def refresh(self) -> Iterator[bool]:
        """Catch up with the files, the latest first. After each, say whether it had changed."""
        paths, known = self._paths(), self.files
        self.files = {path: known.get(path) or RecordingRuns(path) for path in paths}
        yield bool(known.keys() - self.files.keys())
        for each in self.files.values():
            yield each.refresh()

    def _paths(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        found = []
        for path in self.path.glob(f"*{file.SUFFIX}"):
            with contextlib.suppress(OSError):
                found += [(path.stat().st_mtime_ns, path)] if path.is_file() else []
        return [path for _, path in sorted(found, reverse=True)]


def is_unreviewed(about: dict[str, str]) -> bool:
    return about.get("findings") == "unreviewed"


def add_findings(recording: Recording, disabled: frozenset[str]) -> dict[int, tuple[str, ...]]:
    """Apply the rules to an opened journal, in memory. Returns the rules that each run broke."""
    from graphdbg.core.analysis.findings import Inspector
    from graphdbg.core.analysis.findings.from_file import review_run

    recorder, inspector = Recorder(recording), Inspector(disabled)
    found: defaultdict[int, dict[tuple[str, str], None]] = defaultdict(dict)
    for start in run_starts(recording):
        if not (start.event.origin and start.event.origin.is_encrypted):
            for finding, moment in review_run(recording, start.id, inspector):
                recorder.note(finding, moment)
                found[start.id][finding.rule, finding.key] = None
    recorder.describe(findings="reviewed")
    recorder.flush()
    return {run: tuple(rule for rule, _ in keys) for run, keys in found.items()}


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
