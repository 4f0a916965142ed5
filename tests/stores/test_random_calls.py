"""Random calls give the same alone, debugged, on a fork and after a reload, and store nothing."""

import subprocess
import sys
from pathlib import Path

import pytest

from driving import do, steady_findings
from graphdbg.cli.api import debug
from graphdbg.core.events import Printed

PROGRAM = Path(__file__).parent / "store_program.py"
KINDS = ["native", "memory", "file", "sqlite", "async-sqlite", "postgres", "async-postgres"]


def alone(*arguments):
    line = [sys.executable, PROGRAM, *arguments]
    if arguments[0] == "native":
        start = "import graphdbg.core.dropin, runpy, sys; sys.argv.pop(0)"
        line[1:1] = ["-c", f"{start}; runpy.run_path(sys.argv[0], run_name='__main__')"]
    return subprocess.run(line, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("seed", ["1", "2"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_random_calls(kind, seed, tmp_path, request):
    place = request.getfixturevalue("database") if "postgres" in kind else str(tmp_path / "store")
    engine = "native" if kind == "native" else "langgraph"
    if kind not in ("native", "memory"):
        alone(kind, place, "fill")
    options = {"arguments": [kind, place, seed], "engine": engine}
    with debug(PROGRAM, **options) as debugger:
        do(debugger, "continue")
        session, first = debugger.session, debugger.state["log"]
        output = session.recording.walk(Printed, at=session.cursor)
        pieces = [*session.early_output, *(moment.event for moment in output)]
        printed = [each.text for each in pieces if each.stream == "stdout"]
        for checkpoint in 0, 2, 1:
            do(debugger, f"rewind {checkpoint}", "rerun", "continue")
            assert debugger.state["log"] == first
        assert steady_findings(debugger) == []
        do(debugger, "rewind 1", "reload", "continue")
        assert debugger.state["log"] == first
        # With a node left out, the searches that follow are new ones.
        do(debugger, "rewind 0", "goto b", "continue")
        assert debugger.status == "finished"
    # Had anything been written, this run would start from other items.
    assert "".join(printed) == alone(kind, place, seed)
