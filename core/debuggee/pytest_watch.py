"""Follows the tests that pytest runs in this process, whether or not graphdbg is its plugin."""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any, Generic, NamedTuple, TypeVar

from graphdbg.core.events import Failure
from graphdbg.core.imports import after_import
from graphdbg.core.recording.failures import describe_failure

_Run = TypeVar("_Run")
_named_test = ""
"""What pytest last put in its variable, for a test that clears the environment."""


class PytestVerdict(NamedTuple):
    """How a test went. One that has passed gets a second verdict if its teardown fails."""

    test: str
    outcome: str
    """`passed`, `failed` or `skipped`."""
    error: BaseException | None

    def failure(self) -> Failure | None:
        return None if self.error is None else describe_failure(self.error)


class _Setup:
    """One setting up of a fixture, whose value several tests may use."""


class _Fixtures:
    """Which fixtures are being set up, and which the latest test has used."""

    def __init__(self) -> None:
        self.setting_up: list[_Setup] = []
        self.used: dict[str, list[_Setup]] = {}
        self._setups = weakref.WeakKeyDictionary[object, _Setup]()

    def watch(self, fixtures: ModuleType) -> None:
        """pytest calls `execute` for each test, and that sets a fixture up only if it must."""
        plain = fixtures.FixtureDef.execute

        @functools.wraps(plain)
        def execute(fixture: Any, request: Any) -> Any:
            __tracebackhide__ = True
            before, test = fixture.cached_result, running_test()
            self.setting_up.append(setup := _Setup())
            try:
                return plain(fixture, request)
            finally:
                self.setting_up.remove(setup)
                if fixture.cached_result is not before:
                    self._setups[fixture] = setup
                self.used = {test: [*self.used.get(test, ()), self._setups.get(fixture, setup)]}

        fixtures.FixtureDef.execute = execute


@functools.cache
def _fixtures() -> _Fixtures:
    after_import("_pytest.fixtures", (fixtures := _Fixtures()).watch)
    return fixtures


class RunsOfTests(Generic[_Run]):
    """Finds the run that a verdict belongs with."""

    def __init__(self) -> None:
        self._fixtures = _fixtures()
        self._latest: dict[str, _Run] = {}
        self._of_fixtures = weakref.WeakKeyDictionary[_Setup, _Run]()

    def add(self, test: str, run: _Run) -> None:
        """Call this as a run ends, and as it starts if it may outlast its test."""
        self._latest = {test: run} if test else {}
        for setup in self._fixtures.setting_up[-1:]:
            self._of_fixtures[setup] = run

    def is_latest(self, test: str) -> bool:
        return test in self._latest

    def of(self, verdict: PytestVerdict) -> _Run | None:
        """The test's last. If it failed and has none, the last of a fixture that it shares."""
        used = self._fixtures.used.get(verdict.test, []) if verdict.error else []
        shared = (self._of_fixtures[each] for each in reversed(used) if each in self._of_fixtures)
        return self._latest.get(verdict.test) or next(shared, None)


def running_test() -> str:
    """The id of the test that is running, if any. A child process inherits the variable."""
    return (_test_in_environment() or _named_test) if "_pytest.runner" in sys.modules else ""


def _test_in_environment() -> str:
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]


@functools.cache
def _follow_test_names(runner: ModuleType) -> None:
    if plain := getattr(runner, "_update_current_test_var", None):

        def update(*arguments: Any) -> None:
            global _named_test
            plain(*arguments)
            _named_test = _test_in_environment()

        vars(runner)["_update_current_test_var"] = update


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
    after_import("_pytest.runner", _follow_test_names)
