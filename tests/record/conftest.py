import contextlib
import sys

import pytest

from graphdbg.cli.api import debug
from graphdbg.cli.runs import select_runs
from taps.conftest import api  # noqa: F401

GRAPHDBG = [sys.executable, "-P", "-m", "graphdbg"]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "runs"


@pytest.fixture
def listed(folder):
    """The lines of `graphdbg runs --json`."""
    return lambda path=folder: [run.to_json() for run in select_runs(path, None).runs]


@pytest.fixture
def opened():
    """Opens a listed run at its first plan."""
    with contextlib.ExitStack() as stack:

        def open_run(line, **options):
            debugger = stack.enter_context(debug(line["recording"], **options))
            assert debugger.do(f"run {line['run']}").ok
            return debugger

        yield open_run


@pytest.fixture
def recording(folder):
    """The words that go before a command to record it."""
    return [*GRAPHDBG, "record", "--to", str(folder), "--"]
