"""`pytest --graphdbg`. Pytest loads this for every project, so it imports nothing by itself."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser, pluginmanager: Any) -> None:
    # pytest would recompile a plugin's whole package, which is slow and hides it from `record`.
    with contextlib.suppress(AttributeError):
        pluginmanager.rewrite_hook._must_rewrite.discard("graphdbg")
    add = parser.getgroup("graphdbg").addoption
    add("--graphdbg", action="store_true", help="keep the graph runs of each test that fails")
    add("--graphdbg-to", metavar="FOLDER", help="keep them there, and not in .graphdbg")


def pytest_configure(config: pytest.Config) -> None:
    if config.option.graphdbg or config.option.graphdbg_to:
        from graphdbg.cli.failing_runs import FailingRuns

        config.pluginmanager.register(FailingRuns(config))
