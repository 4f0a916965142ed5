"""langgraph.json. `SERVER_GIVES` is what a real server gave, and a slow test asks it again."""

import json
import os
import shutil
import socket
import subprocess
import sys
import urllib.request

import pytest

from driving import PROGRAMS, do, eventually, graphdbg, refusal
from graphdbg.cli.api import debug

ALL_IDS = ["graph_id", "assistant_id", "thread_id", "run_id"]
AGENT = {
    "context": {"model": "small", "most_results": 10},
    "mirrored": None,
    "graph_id": "agent",
    "assistant_id": "fe096781-5601-53d2-b2f6-0d3403f7e9ca",
    "ids_in_config": ALL_IDS,
    "ids_in_metadata": ALL_IDS,
    "user": [None, ""],
    "server_info": "agent",
    "region": "from-the-file",
}
LARGE = {**AGENT, "context": {"model": "large", "most_results": 10}, "mirrored": "large"}
MEMORY = {
    "access": "threads.create_run",
    "context": {"model": "large"},
    "has_thread": True,
    "model": "large",
    "has_store": True,
    "found": "b",
    "dims": 2,
}
SERVER_GIVES = [
    ("agent", {}, AGENT),
    ("agent", {"context": {"model": "large"}}, LARGE),
    ("agent", {"config": {"configurable": {"model": "large"}}}, LARGE),
    ("memory", {"context": {"model": "large"}}, MEMORY),
]
QUESTION = {"question": "?"}


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_REGION", "from-the-shell")
    return shutil.copytree(PROGRAMS / "served", tmp_path / "served")


def change(project, **settings):
    file = project / "langgraph.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


@pytest.mark.slow
def test_a_graph_gets_what_a_server_gives_it(served):
    with debug(f"{served}/langgraph.json:agent", QUESTION) as debugger:
        fields = debugger.session.context_fields()
        assert [(each.name, each.schema["default"]) for each in fields] == [
            ("model", "small"),
            ("most_results", 10),
        ]
        do(debugger, "step", "step", f"export {served}/test_look.py")
        pytest_run = [sys.executable, "-m", "pytest", "-q", "test_look.py"]
        assert b"1 passed" in subprocess.run(pytest_run, cwd=served, capture_output=True).stdout
        do(debugger, "continue", "turn {'question': 'more'}", "turn {'question': 'again'}")
        assert debugger.state == {"question": "again", "seen": AGENT, "form": "async", "turns": 3}
        for _, settings, expected in SERVER_GIVES[1:3]:
            debugger.session.move(debugger.session.cursor._replace(moment=1))
            debugger.session.new_thread(QUESTION, **settings)
            debugger.wait()
            do(debugger, "continue")
            assert (debugger.state["seen"], debugger.state["turns"]) == (expected, 1)
        (served / "settings.env").write_text("SHOP_REGION=edited")
        first_plan = debugger.session.position.number - 3
        do(debugger, f"rewind {first_plan - 2}", "reload", "continue")
        assert debugger.state["seen"] == {**LARGE, "region": "edited"}


@pytest.mark.slow
def test_a_factory_is_called_for_each_run_as_a_server_calls_it(served):
    target = f"{served}/langgraph.json:memory"
    with debug(target, QUESTION, context={"model": "large"}) as debugger:
        do(debugger, "continue")
        assert debugger.state["seen"] == MEMORY
        debugger.session.new_thread(context={"model": "tiny"})
        debugger.wait()
        do(debugger, "reload", "continue")
        assert debugger.state["seen"] == MEMORY | {"model": "tiny", "context": {"model": "tiny"}}
        assert "not in the input schema" in refusal(debugger, "new {'questoin': 1}")


@pytest.mark.slow
def test_the_files_checkpointer_holds_the_threads_and_other_keys_are_named(served):
    (served / "saver.py").write_text(
        "from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver\n"
        "def make():\n"
        "    return AsyncSqliteSaver.from_conn_string('threads.db')\n"
    )
    (served / "earlier.py").write_text(
        "import sqlite3\n"
        "from langgraph.checkpoint.sqlite import SqliteSaver\n"
        "from langgraph.graph import START, MessagesState, StateGraph\n"
        "builder = StateGraph(MessagesState).add_node('echo', lambda state: {})\n"
        "graph = builder.add_edge(START, 'echo').compile()\n"
        "if __name__ == '__main__':\n"
        "    saver = SqliteSaver(sqlite3.connect('threads.db', check_same_thread=False))\n"
        "    config = {'configurable': {'thread_id': '7'}}\n"
        "    builder.compile(saver).invoke({'messages': 'stored'}, config)\n"
    )
    subprocess.run([sys.executable, "earlier.py"], cwd=served, check=True)
    change(
        served,
        graphs={"chat": "./earlier.py:graph", "web": "./web.ts:graph"},
        checkpointer={"path": "./saver.py:make"},
        auth={"path": "./auth.py:auth"},
        env=".missing",
    )
    outcome = graphdbg("run", "--thread", "7", "--json", "-c", "say more", cwd=served)
    said = [message["content"] for message in outcome.summary["state"]["messages"]]
    assert said == ["stored", "more"]
    assert '"auth" in langgraph.json is not honoured' in outcome.err
    assert ".missing" in outcome.err
    assert "JavaScript" in graphdbg("run", "langgraph.json:web", cwd=served).err


def test_a_package_with_a_hyphen_keeps_its_relative_imports(tmp_path):
    (package := tmp_path / "my-agent").mkdir()
    (package / "nodes.py").write_text("def idle(state): ...")
    (package / "graph.py").write_text(
        "from graphdbg.core import END, START, MessagesState, StateGraph\n"
        "from .nodes import idle\n"
        "graph = StateGraph(MessagesState).add_node(idle).add_edge(START, 'idle')\n"
        "graph.add_edge('idle', END)"
    )
    (tmp_path / "langgraph.json").write_text('{"graphs": {"a": "./my-agent/graph.py:graph"}}')
    assert graphdbg("check", cwd=tmp_path).out == "No findings.\n"


@pytest.mark.slow
def test_check_covers_every_graph_and_names_one_that_does_not_load(served):
    (served / "faulty.py").write_text(
        "from langgraph.graph import START, MessagesState, StateGraph\n"
        "def idle(state):\n    return {}\n"
        "builder = StateGraph(MessagesState).add_node('a', idle).add_node('orphan', idle)\n"
        "graph = builder.add_edge(START, 'a').compile()\n"
    )
    graphs = {"memory": "./memory/memory.py:make_graph", "faulty": "./faulty.py:graph"}
    change(served, graphs=graphs)
    outcome = graphdbg("check", "--json", cwd=served)
    assert outcome.status == 1
    assert outcome.summary["graphs"] == ["memory", "faulty"]
    assert {each["graph"] for each in outcome.summary["findings"]} == {"faulty"}
    change(served, graphs={"gone": "./gone.py:graph", "faulty": graphs["faulty"]})
    outcome = graphdbg("check", cwd=served)
    assert outcome.status == 2
    assert "gone.py" in outcome.err
    assert "orphan" in outcome.out


@pytest.mark.slow
@pytest.mark.skipif("GRAPHDBG_TEST_LANGGRAPH" not in os.environ, reason="needs `langgraph dev`")
def test_a_real_server_gives_the_same(served):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(path, body):
        headers = {"Content-Type": "application/json"}
        url = f"http://127.0.0.1:{port}{path}"
        try:
            with direct.open(
                urllib.request.Request(url, json.dumps(body).encode(), headers)
            ) as got:
                return json.load(got)
        except urllib.error.URLError:
            assert server.poll() is None
            return None

    offline = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1"}
    command = [os.environ["GRAPHDBG_TEST_LANGGRAPH"], "dev", "--no-browser", "--no-reload"]
    server = subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)], cwd=served, env=os.environ | offline
    )
    try:
        for graph, settings, expected in SERVER_GIVES:
            thread = eventually(lambda: post("/threads", {}), 90)["thread_id"]
            run = {"assistant_id": graph, "input": QUESTION, **settings}
            states = [post(f"/threads/{thread}/runs/wait", run) for _ in range(2)]
            assert states[0].get("seen") == expected, states[0]
            if graph == "agent":
                assert (states[1]["form"], states[1]["turns"]) == ("async", 2)
    finally:
        server.terminate()
        server.wait()
