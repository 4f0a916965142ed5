"""Graph runs inside pytest: kept by the plugin, recorded from outside, and debugged."""

import re
import subprocess
import sys

import pytest

from driving import do
from graphdbg import debug

TESTS = """
import pytest
from typing import TypedDict
from graphdbg.core import END, START, StateGraph

def divide(state):
    return {"n": 12 // state["n"]}

builder = StateGraph(TypedDict("State", {"n": int})).add_node(divide)
graph = builder.add_edge(START, "divide").add_edge("divide", END).compile()

def test_passes():
    assert graph.invoke({"n": 3}) == {"n": 4}

def test_expects():
    with pytest.raises(ZeroDivisionError):
        graph.invoke({"n": 0})

def test_asserts():
    result = graph.invoke({"n": 6})
    assert result["n"] == 3

def test_raises():
    graph.invoke({"n": 0})

def test_has_no_graph():
    assert False
"""
SHARED = """
import pytest
from test_shop import graph

@pytest.fixture(scope="module")
def shared():
    return graph.invoke({"n": 12})

@pytest.fixture(scope="module")
def unused_by_failures():
    return graph.invoke({"n": 4})

def test_first(shared, unused_by_failures):
    graph.invoke({"n": 6})

def test_second(shared):
    assert shared["n"] == 2

def test_third(shared):
    assert shared["n"] == 3
"""
AWKWARD = """
import os, sys
from unittest import mock
import pytest
from test_shop import graph

streams = []

def written():
    sys.modules["graphdbg.core.debuggee.record.process"].this_process().flush()

@pytest.fixture(scope="module")
def shared():
    return graph.invoke({"n": 12})

def test_mocks():
    with mock.patch("builtins.open") as opened, mock.patch("time.time") as clock:
        graph.invoke({"n": 1})
        written()
    assert not (opened.called or clock.called), "a mock was used"
    assert False

def test_clears():
    with mock.patch.dict(os.environ, clear=True):
        assert not graph.invoke({"n": 1})

def test_streams():
    streams.append(graph.stream({"n": 1}))
    assert not next(streams[0])

def test_closes():
    graph.invoke({"n": 1})
    streams[0].close()
    written()
    assert False

def test_asks(request):
    assert not request.getfixturevalue("shared")
"""
PYTEST = [sys.executable, "-m", "pytest"]
OPTIONS = ["-q", "-p", "no:cacheprovider", "-W", "error", "test_shop.py"]


@pytest.fixture(autouse=True)
def suite(tmp_path, monkeypatch):
    (tmp_path / "test_shop.py").write_text(TESTS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


def verdicts(runs):
    return sorted((run["name"].partition("::test_")[2], run["verdict"]) for run in runs)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [[], ["-p", "xdist", "-n", "1"]])
def test_the_plugin_keeps_the_runs_of_failed_tests(listed, workers):
    words = [*PYTEST, "-p", "graphdbg", *workers, "--graphdbg", "--graphdbg-to", "runs", *OPTIONS]
    done = subprocess.run(words, capture_output=True, text=True)
    assert "3 failed, 2 passed" in done.stdout, done.stdout + done.stderr
    assert verdicts(listed()) == [("asserts", "failed"), ("raises", "failed")]
    with debug(re.search(r"::test_asserts\n +graphdbg (\S+)", done.stdout)[1]) as debugger:
        assert debugger.state == {"n": 2}
        where = debugger.do("where").text
        assert ("assert 2 == 3" in where, "pluggy" in where) == (True, False)


def test_a_shared_fixtures_run_is_kept_for_any_test_that_fails_on_it(tmp_path, listed):
    (tmp_path / "test_shared.py").write_text(SHARED)
    words = [*PYTEST, "-p", "graphdbg", "--graphdbg-to=runs", *OPTIONS[:-1], "test_shared.py"]
    output = subprocess.run(words, capture_output=True, text=True).stdout
    printed = dict(re.findall(r"::test_(\w+)\n +graphdbg (\S+)", output))
    assert (list(printed), len(set(printed.values()))) == (["second", "third"], 1)
    assert [run["message"] for run in listed()] == ['{"n": 12}']
    assert verdicts(listed()) == [("third", "failed")]


@pytest.mark.parametrize("is_plugin", [True, False])
def test_mocks_and_open_streams_cost_no_run_or_verdict(tmp_path, recording, listed, is_plugin):
    (tmp_path / "test_awkward.py").write_text(AWKWARD)
    words = [*PYTEST, "-p", "graphdbg", "--graphdbg-to=runs"] if is_plugin else recording + PYTEST
    options = ["-s", "--tb=line", *OPTIONS[:-1], "test_awkward.py"]
    done = subprocess.run([*words, *options], capture_output=True, text=True)
    assert ("a mock was used" in done.stdout, done.stderr) == (False, "")
    tests = "asks", "clears", "closes", "mocks", "streams"
    assert verdicts(listed()) == [(test, "failed") for test in tests]


@pytest.mark.slow
def test_the_debugger_stops_at_a_shared_fixtures_run_for_each_test_that_fails_on_it(tmp_path):
    (tmp_path / "test_shared.py").write_text(SHARED)
    with debug("-m pytest", arguments=[*OPTIONS[:-1], "test_shared.py"]) as debugger:
        for test, expected in ("second", 2), ("third", 3):
            assert f"assert 1 == {expected}" in do(debugger, "continue").text
            assert debugger.state == {"n": 1}
            runs = debugger.do("runs").value
            assert verdicts(runs) == [("first", "passed"), ("first", "passed"), (test, "failed")]


def test_recording_pytest_gives_every_run_its_tests_name_and_verdict(recording, listed):
    words = [*recording, *PYTEST, "-p", "graphdbg", *OPTIONS]
    assert subprocess.run(words, capture_output=True).returncode == 1
    assert verdicts(listed()) == [
        ("asserts", "failed"),
        ("expects", "passed"),
        ("passes", "passed"),
        ("raises", "failed"),
    ]


@pytest.mark.slow
def test_the_debugger_stops_only_at_tests_that_fail():
    unwanted = ["-p", "xdist", "-n", "2", "-p", "timeout", "--timeout=0.001"]
    with debug("-m pytest", arguments=[*unwanted, *OPTIONS]) as debugger:
        stop = do(debugger, "continue")
        assert ("The test failed" in stop.text, "assert 2 == 3" in stop.text) == (True, True)
        assert debugger.state == {"n": 2}
        where = debugger.do("where").text
        assert ('{"n": 2}' in where, "@py_" in where) == (True, False)
        runs = debugger.do("runs").value
        assert [(run["status"], run["verdict"]) for run in runs] == [
            ("finished", "passed"),
            ("failed", "passed"),
            ("finished", "failed"),
        ]

        do(debugger, "run 3", "set n = 4", "continue")
        assert debugger.state == {"n": 3}
        stop = do(debugger, "branch 0", "continue")
        assert "Failed at step 1 in divide" in stop.text
        assert debugger.do("runs").value[-1]["name"] == "test_shop.py::test_raises"
        assert "SystemExit" in do(debugger, "continue").text
