"""The plugin of `graphdbg -m pytest`: it switches off what a debugger cannot work with."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: Any) -> Generator[None, object, None]:
    """xdist's workers would not be debugged, so the tests run here."""
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
    yield


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_set_timer() -> bool:
    """pytest-timeout would count the time that the user takes at a stop."""
    return True
