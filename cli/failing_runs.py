"""The pytest plugin at work: it records every test, and keeps the runs of those that fail."""

from __future__ import annotations

import os
import shlex
import shutil
import tempfile
from collections.abc import Generator
from itertools import chain
from pathlib import Path
from typing import Any

import pytest

from graphdbg.core.debuggee.pytest_watch import PytestVerdict
from graphdbg.core.debuggee.record.files import Destination
from graphdbg.core.debuggee.record.process import this_process
from graphdbg.core.recording.file import SUFFIX
from graphdbg.core.recording.journal import DEFAULT_FOLDER


class FailingRuns:
    """Each test is recorded to a temporary folder. With xdist, each worker has one of these.

    A fixture that outlives a test has files of its own, kept if a test that uses it fails.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._here = config.invocation_params.dir
        named = Path(config.option.graphdbg_to or DEFAULT_FOLDER).expanduser()
        self._kept = Destination(self._here / named)
        if self._kept.path.is_file():
            raise pytest.UsageError(f"{self._kept.path} is a file. --graphdbg-to takes a folder.")
        self._drafts = Path(tempfile.mkdtemp(prefix="graphdbg-tests-"))
        self._recorder = this_process().start(Destination(self._drafts))
        self._has_failed = False
        self._lines: list[str] = []
        self._of_fixtures: dict[str, set[Path]] = {}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        is_shared = fixturedef.scope != "function"
        earlier = self._end_files() if is_shared else set()
        yield
        if is_shared:
            self._of_fixtures[fixturedef.argname] = self._end_files() - earlier

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        self._has_failed |= report.failed
        if report.when == "teardown":
            # As an attribute of the report, it gets from a worker to the process that prints.
            report.graphdbg = self._end_test(item, report)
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

    def _end_test(self, item: pytest.Item, teardown: pytest.TestReport) -> list[str]:
        """Returns the command that opens each file that was kept."""
        if teardown.failed:
            self._recorder.note_verdict(PytestVerdict(teardown.nodeid, "failed", None))
        own = self._end_files().difference(*self._of_fixtures.values())
        self._recorder.leave_files(own)
        # The request also knows those that `getfixturevalue` asked for.
        names = getattr(getattr(item, "_request", None) or item, "fixturenames", ())
        used = (self._of_fixtures.get(name, ()) for name in names)
        try:
            drafts = [*chain(*used), *sorted(own, key=os.path.getmtime)] if self._has_failed else []
            return list(map(self._keep, drafts))
        except OSError as error:
            return [f"They could not be kept in {self._kept.path}: {error.strerror}."]
        finally:
            for draft in own:
                draft.unlink(missing_ok=True)

    def _end_files(self) -> set[Path]:
        """Returns all the drafts. The next run starts another."""
        if self._recorder.end_file() or self._has_failed:
            self._recorder.flush()
        return set(self._drafts.glob(f"*{SUFFIX}"))

    def _keep(self, draft: Path) -> str:
        self._kept.make_room(draft.stat().st_size)
        # A copy, since a fixture's draft may yet be given another test's failure.
        path = Path(shutil.copy(draft, self._kept.path))
        shown = path.relative_to(self._here) if path.is_relative_to(self._here) else path
        return f"graphdbg {shlex.quote(str(shown))}"
