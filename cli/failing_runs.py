"""The pytest plugin at work: it records every test, and keeps the runs of those that fail."""

from __future__ import annotations

import os
import shlex
import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from graphdbg.core.debuggee.record.files import Destination
from graphdbg.core.debuggee.record.process import this_process
from graphdbg.core.recording.file import SUFFIX
from graphdbg.core.recording.journal import DEFAULT_FOLDER


class FailingRuns:
    """Each test is recorded to a temporary folder. With xdist, each worker has one of these."""

    def __init__(self, config: pytest.Config) -> None:
        self._here = config.invocation_params.dir
        named = Path(config.option.graphdbg_to or DEFAULT_FOLDER).expanduser()
        self._kept = Destination(self._here / named)
        self._drafts = Path(tempfile.mkdtemp(prefix="graphdbg-tests-"))
        self._recorder = this_process().start(Destination(self._drafts))
        self._has_failed = False
        self._lines: list[str] = []

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        self._has_failed |= report.failed
        if report.when == "teardown":
            # As an attribute of the report, it gets from a worker to the process that prints.
            report.graphdbg = self._end_test(report)
            self._has_failed = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if lines := getattr(report, "graphdbg", None):
            self._lines += [report.nodeid, *(f"    {line}" for line in lines)]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._lines:
            terminalreporter.section("graph runs of the failed tests")
            for line in self._lines:
                terminalreporter.write_line(line)

    def pytest_unconfigure(self) -> None:
        this_process().stop(self._recorder)
        shutil.rmtree(self._drafts, ignore_errors=True)

    def _end_test(self, teardown: pytest.TestReport) -> list[str]:
        """Returns the command that opens each file that was kept."""
        if teardown.failed:
            self._recorder.note_verdict(teardown.nodeid, "failed")
        if not self._recorder.end_file():
            return []
        self._recorder.flush()
        drafts = sorted(self._drafts.glob(f"*{SUFFIX}"), key=os.path.getmtime)
        try:
            return list(map(self._keep, drafts)) if self._has_failed else []
        except OSError as error:
            return [f"They could not be kept in {self._kept.path}: {error.strerror}."]
        finally:
            for draft in drafts:
                draft.unlink(missing_ok=True)

    def _keep(self, draft: Path) -> str:
        self._kept.make_room(draft.stat().st_size)
        path = Path(shutil.move(draft, self._kept.path))
        shown = path.relative_to(self._here) if path.is_relative_to(self._here) else path
        return f"graphdbg {shlex.quote(str(shown))}"
