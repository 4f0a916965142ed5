import json
import subprocess
import sys

import pytest

from driving import do, graphdbg, run
from graphdbg.cli.api import debug

SETUP = """\
%%capture --no-stderr
%pip install -U langgraph
!pip install nothing-at-all
"""
IMPORTS = """\
%load_ext autoreload
%env LESSON=one
listed = !echo shell
assert listed == ["shell"]
import asyncio, os
from typing import TypedDict
from IPython.display import Image, display
from langgraph.graph import START, StateGraph
class State(TypedDict):
    n: int
"""
BUILD = """\
def add(state):
    return {"n": state["n"] + STEP}
graph = StateGraph(State).add_node(add).add_edge(START, "add").compile()
display(Image(graph.get_graph().draw_mermaid_png()))
"""
LESSON = [
    SETUP,
    IMPORTS,
    BUILD.replace("STEP", "1"),
    "open('log.txt', 'a').write('ran ')\n%time graph.invoke({'n': 1})",
    BUILD.replace("STEP", "100"),
    "await asyncio.sleep(0)\nresult = await graph.ainvoke({'n': 1})\nos.environ['LESSON'], result",
]


def save(folder, cells, encoding="utf-8"):
    listed = [{"cell_type": "markdown", "source": ["# 课"]}]
    listed += [{"cell_type": "code", "source": each.splitlines(keepends=True)} for each in cells]
    file = folder / "lesson.ipynb"
    file.write_text(json.dumps({"cells": listed, "nbformat": 4}, ensure_ascii=False), encoding)
    return file


@pytest.mark.slow
def test_the_cells_run_with_magics_await_and_no_picture(tmp_path, engine):
    cells = [each.replace("\n", "\r\n") for each in LESSON]
    outcome = run(save(tmp_path, cells, "utf-8-sig"), flags=["--engine", engine])
    assert outcome.summary["state"] == {"n": 101}
    assert "('one', {'n': 101})" in outcome.err
    assert "cell 1: skipped a line that installs packages" in outcome.err
    assert "cell 3: skipped a picture" in outcome.err


@pytest.mark.slow
def test_reload_reads_the_saved_notebook_and_takes_the_redefined_graph(tmp_path):
    with debug(save(tmp_path, LESSON), engine="native") as debugger:
        do(debugger, "continue", "rewind 2")
        code = debugger.session.topology.node("add").code
        assert (code.file, code.line) == (f"{tmp_path}/lesson.ipynb cell 5", 1)
        assert "+ 100" in code.text
        save(tmp_path, ["import json", *(each.replace("100", "500") for each in LESSON)])
        do(debugger, "reload", "continue")
        assert debugger.state == {"n": 501}
        do(debugger, "rewind 0", "rerun", "continue")
        assert debugger.state == {"n": 2}


@pytest.mark.slow
def test_an_exported_test_loads_the_notebook(tmp_path):
    with debug(save(tmp_path, LESSON), engine="langgraph") as debugger:
        do(debugger, "step", "step", f"export {tmp_path}/test_add.py")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True)
    assert b"1 passed" in done.stdout


def test_a_failing_cell_is_named(tmp_path):
    outcome = graphdbg("run", save(tmp_path, ["x = 1", "y = 2\nx / 0"]), "--engine", "native")
    assert outcome.status == 2
    assert "lesson.ipynb cell 2" in outcome.err
    assert "x / 0" in outcome.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"cells": [', "not valid JSON"),
        ("[]", "not a notebook"),
        ('{"worksheets": []}', "old notebook format"),
        ('{"cells": [{"cell_type": "code"}]}', "damaged"),
        ('{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}', "written in R"),
    ],
)
def test_a_broken_notebook_gets_one_line(tmp_path, text, cause):
    (tmp_path / "lesson.ipynb").write_text(text)
    outcome = graphdbg("run", "lesson.ipynb", "--engine", "native", cwd=tmp_path)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err
