"""Follows the tests that pytest runs in this process, whether or not graphdbg is its plugin."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from graphdbg.core.events import Failure
from graphdbg.core.imports import after_import
from graphdbg.core.recording.failures import describe_failure


class PytestVerdict(NamedTuple):
    """How a test went. One that has passed gets a second verdict if its teardown fails."""

    test: str
    outcome: str
    """`passed`, `failed` or `skipped`."""
    error: BaseException | None

    def failure(self) -> Failure | None:
        return None if self.error is None else describe_failure(self.error)


def running_test() -> str:
    """The id of the test that is running, if any. A child process inherits the variable."""
    is_here = "_pytest.runner" in sys.modules
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0] if is_here else ""


def select_test(test: str) -> None:
    """Have pytest run only this test, if it still collects one with that id."""

    def hook(main: ModuleType) -> None:
        plain = main.Session.perform_collect

        @functools.wraps(plain)
        def collect(session: Any, *arguments: Any, **options: Any) -> Any:
            collected = plain(session, *arguments, **options)
            session.items[:] = [i for i in session.items if i.nodeid == test] or session.items
            return collected

        main.Session.perform_collect = collect

    after_import("_pytest.main", hook)


def watch_tests(listener: Callable[[PytestVerdict], None]) -> None:
    """Give `listener` each verdict from now on, before the test's fixtures are torn down."""

    def hook(runner: ModuleType) -> None:
        # The one function that gets both the exception and the report as plugins have left it.
        if (plain := getattr(runner, "check_interactive_exception", None)) is None:
            return

        @functools.wraps(plain)
        def check(call: Any, report: Any) -> Any:
            if report.when == "call" or report.failed:
                error = call.excinfo.value if report.failed and call.excinfo else None
                listener(
                    PytestVerdict(report.nodeid.replace("\0", "(null)"), report.outcome, error)
                )
            return plain(call, report)

        vars(runner)["check_interactive_exception"] = check

    after_import("_pytest.runner", hook)
