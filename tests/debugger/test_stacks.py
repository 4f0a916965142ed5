"""Looking at other threads' stacks leaves the program as it was."""

import gc
import sys

import pytest

from graphdbg.core.debuggee.stacks import top_frames


@pytest.mark.parametrize("collects", [True, False])
def test_nothing_is_collected_while_the_threads_are_listed(monkeypatch, collects):
    monkeypatch.setattr(sys, "_current_frames", lambda: {} if gc.isenabled() else {0: None})
    (gc.enable if collects else gc.disable)()
    try:
        assert (top_frames(), gc.isenabled()) == ({0: None}, collects)
    finally:
        gc.enable()
