"""One install of graphdbg debugs projects whose environments lack it."""

import os
import sys
from pathlib import Path

import pytest

from driving import do, graphdbg, run
from graphdbg import LoadError, debug
from graphdbg.core.debug import interpreter
from graphdbg.core.pipe import Pipe
from releases.environments import can_import, make_environment, pretend_version

ORDER = """
def price(state):
    return {"n": 40, "log": [sys.prefix, os.environ["VIRTUAL_ENV"]]}

def ship(state):
    return {"n": state["n"] + 1}

graph = StateGraph(State).add_sequence([price, ship]).add_edge(START, "price").compile()

if __name__ == "__main__":
    print("path", [place for place in sys.path if not place.startswith(sys.base_prefix)])
    graph.invoke({})
"""


@pytest.fixture(autouse=True)
def nothing_active(monkeypatch, tmp_path):
    for name in "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "PYTHONPATH":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


def found(target="app.py", named=None):
    interpreter.find_interpreter.cache_clear()
    return interpreter.find_interpreter(named, str(target)).path


@pytest.mark.slow
def test_a_project_that_has_only_langgraph_is_debugged_in_its_own_environment(project):
    environment = project.folder / ".venv"
    python = make_environment(environment, "langgraph")
    assert not any(can_import(python, name) for name in ("graphdbg", "rich", "platformdirs"))
    commands = "break ship", "continue", "set n = 7", "continue", "delete 1", "reverse-next"
    outcome = run(project.write(ORDER), *commands, "reload", "continue", "export graph.mmd")
    assert outcome.status == 0, outcome.err
    assert outcome.summary["python"] == str(python)
    assert outcome.summary["engine"] == "langgraph"
    assert outcome.summary["state"] == {"n": 8, "log": [str(environment)] * 2}
    path = outcome.err.partition("path ")[2].splitlines()[0]
    assert all(place.startswith(str(project.folder)) for place in eval(path))


def test_an_environment_with_no_packages_gets_the_drop_in_and_checked_edits(project):
    python = make_environment(project.folder / "bare")
    with debug(project.write(ORDER), {}, python=python.parents[1]) as debugger:
        assert debugger.session.interpreter.label == f"Python 3.{sys.version_info.minor} (bare)"
        do(debugger, "next", "set n = 7")
        assert not debugger.do("set n = 'many'").ok
        do(debugger, "continue")
        assert debugger.state["n"] == 8


def test_the_order_of_choice(tmp_path, monkeypatch):
    program = tmp_path / "shop" / "src" / "app.py"
    program.parent.mkdir(parents=True)
    program.touch()
    assert found(program) == Path(sys.executable)
    base = make_environment(tmp_path / "base", "langgraph")
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "base"))
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "base")
    assert found(program) == base
    here = make_environment(tmp_path / "venv", "langgraph")
    assert found(program) == found("shop.app:graph") == here
    make_environment(tmp_path / "shop" / "venv")
    assert found(program) == here
    nearest = make_environment(tmp_path / "shop" / ".venv", "langgraph")
    assert found(f"{program}:graph") == nearest
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "agents")
    assert found(program) == base
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "shop" / "venv"))
    assert found(program) == base
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    assert found(program) == here
    assert found(program, "shop/.venv") == found(program, "shop/.venv/bin/python") == nearest


def test_a_project_on_the_own_runtime_keeps_its_environment(tmp_path):
    python = make_environment(tmp_path / ".venv")
    (next(tmp_path.glob(".venv/lib/*/site-packages")) / "graphdbg").mkdir()
    assert found() == python


def test_only_a_tool_install_takes_the_python_on_the_path(tmp_path, monkeypatch):
    python = make_environment(tmp_path / "system", "langgraph")
    monkeypatch.setenv("PATH", str(python.parent))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert found() == Path(sys.executable)
    (tmp_path / "uv-receipt.toml").touch()
    assert found() == python


def test_python_3_10_is_refused_with_the_way_forward(project):
    pretend_version(make_environment(project.folder / ".venv", "langgraph"), 10)
    outcome = graphdbg("run", project.write(ORDER))
    assert (outcome.status, outcome.out) == (2, "")
    assert "is Python 3.10, and graphdbg needs 3.11 or later" in outcome.err
    assert "uv sync --python" in outcome.err


def test_a_langgraph_before_1_0_is_refused_with_the_releases_that_work(project):
    make_environment(project.folder / ".venv", "langgraph")
    (about,) = project.folder.glob(".venv/lib/*/site-packages/langgraph-*.dist-info")
    about.unlink()
    about.mkdir()
    (about / "METADATA").write_text("Name: langgraph\nVersion: 0.6.11\n")
    outcome = graphdbg("run", project.write(ORDER))
    assert outcome.status == 2
    assert "LangGraph 0.6.11 is too old for graphdbg. Releases 1.0.0 to 1." in outcome.err


def test_a_broken_environment_is_not_passed_over_if_it_has_langgraph(tmp_path):
    make_environment(tmp_path / "venv").unlink()
    assert found() == Path(sys.executable)
    make_environment(tmp_path / ".venv", "langgraph").unlink()
    with pytest.raises(LoadError, match=r"Cannot run .*\.venv/bin/python: No such file"):
        found()


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ("missing/python", "There is no Python at `missing/python`"),
        ("", "There is no Python at"),
        (".", "There is no Python at"),
        ("notes.txt", "Cannot run .*notes.txt: Permission denied"),
        ("true", "does not answer as Python 3 does"),
    ],
)
def test_what_is_no_interpreter_is_refused(named, message):
    Path("notes.txt").write_text("notes")
    with pytest.raises(LoadError, match=message):
        found(named=named)


def test_a_path_crosses_the_pipe_under_no_name_of_one_python_version():
    reading, writing = os.pipe()
    pipe = Pipe(reading, writing)
    pipe.send(Path("run.graphdbg"))
    sent = os.read(reading, 1000)
    assert b"pathlib" not in sent
    os.write(writing, sent)
    assert pipe.receive() == Path("run.graphdbg")
    pipe.close()
