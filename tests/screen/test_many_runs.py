"""Programs that make several runs: a test suite, and a server."""

import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener

import pytest

from driving import graphdbg

pytestmark = pytest.mark.slow

ANSWERING = """
from langchain_core.language_models import FakeListChatModel

def answer(state):
    return {"log": [FakeListChatModel(responses=["yes"]).invoke(str(state["n"])).content]}

graph = StateGraph(State).add_node(answer).add_edge(START, "answer").compile()
"""
SUITE = """
import pytest

def test_first():
    graph.invoke({"n": 1})

def test_without_a_number():
    with pytest.raises(KeyError):
        graph.invoke({"log": []})

def test_says_no():
    assert graph.invoke({"n": 2})["log"] == ["no"]

def test_last():
    graph.invoke({"n": 3})
"""
SERVER = """
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        graph.invoke({"n": int(self.path[1:])})
        self.send_response(200)
        self.end_headers()

print("starting up")
HTTPServer(("127.0.0.1", 0), Handler).serve_forever()
"""


def test_a_failed_test_shows_its_own_run_and_the_exit_is_blamed_on_no_test(project, launch):
    file = project.write(ANSWERING + SUITE)
    user = launch("-m", "pytest", "--engine", "native", "-c", "continue", "--", "-q", file)
    user.sees("TEST FAILED", "test_says_no", "c goes on with the tests")
    user.sees("1 call ", pane="calls")
    assert "‼" not in user.text("graph")
    assert "retry" not in user.footer
    user.press("6")
    user.sees("in another run", pane="findings")

    user.press("R")
    user.sees("PAUSED step 1", "▶ answer")
    user.press("{", "c")
    user.sees("EXITED", "The program ended with SystemExit")
    user.sees("1 failed, 3 passed", pane="console")
    assert "test_last" not in user.header


def test_a_server_listens_between_requests_and_each_has_its_own_calls(debug):
    user = debug(ANSWERING + SERVER, input=None, wait=False, size=(80, 24))
    user.sees("LISTENING", "starting up")
    address, client = user.main.state.listening[0], build_opener(ProxyHandler({}))

    def ask(number):
        with client.open(f"http://{address}/{number}", timeout=60) as reply:
            return reply.status

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(ask, 1)
        user.sees("PAUSED", "About to run answer")
        user.tap("c")
        user.sees("The request has finished")
        assert first.result() == 200
        user.tap("c")
        user.sees("LISTENING", "ctrl+c stops waiting")
        assert pool.submit(ask, 2).result() == 200
    user.sees("FINISHED", "n 2", "1 call ")


def test_two_threads_are_compared_and_an_arrow_key_leaves_them_so(project, launch):
    project.write("""
    graph = StateGraph(State).add_node("a", mark("a")).add_edge(START, "a").compile()
    for name in "ab":
        graph.invoke({"log": [name]})
    """)
    assert graphdbg("record", "--to", "runs", "--", sys.executable, project.file).status == 0
    user = launch(next((project.folder / "runs").glob("*.graphdbg")))
    user.command("compare 0 1")
    shown = user.text()
    user.press("right")
    assert (type(user.app.screen).__name__, user.text()) == ("CompareView", shown)
