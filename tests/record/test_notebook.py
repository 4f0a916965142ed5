"""`%load_ext graphdbg`, in a real kernel."""

import base64
import re
import shlex

import nbformat
import pytest
from nbclient import NotebookClient

from graphdbg import debug

DEFINE = """
from typing import TypedDict
from graphdbg.core import END, START, StateGraph

def halve(state):
    return {"n": 10 // state["n"]}

builder = StateGraph(TypedDict("State", {"n": int})).add_node(halve)
graph = builder.add_edge(START, "halve").add_edge("halve", END).compile(name="<b>sums")
"""


@pytest.mark.slow
def test_each_cell_shows_its_runs(tmp_path, listed):
    sources = [
        "%load_ext graphdbg",
        DEFINE,
        "graph.invoke({'n': 2})",
        "graph.invoke({'n': 0})",
        "%unload_ext graphdbg",
        "graph.invoke({'n': 1})",
        "import graphdbg\nwith graphdbg.record('one') as run: graph.invoke({'n': 5})\nrun",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    resources = {"metadata": {"path": str(tmp_path)}}
    NotebookClient(notebook, allow_errors=True, resources=resources).execute()
    shown = [
        [output.data for output in cell.outputs if "text/html" in output.get("data", ())]
        for cell in notebook.cells
    ]
    assert list(map(len, shown)) == [0, 0, 1, 1, 0, 0, 1]
    page = shown[2][0]["text/html"]
    assert "&lt;b&gt;sums: finished" in page
    assert b"halve" in base64.b64decode(re.search('base64,([^"]+)', page)[1])
    assert [run["status"] for run in listed(tmp_path / ".graphdbg")] == ["finished", "failed"]

    text = shown[3][0]["text/plain"]
    assert "ZeroDivisionError" in text
    _, path, _, command = shlex.split(text.splitlines()[-1])
    with debug(tmp_path / path) as debugger:
        assert debugger.do(command).next == ["halve"]
        assert "10 // state" in debugger.session.topology.node("halve").code.text
