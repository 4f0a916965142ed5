import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from driving import do, eventually, graphdbg
from graphdbg.cli.api import Debugger
from graphdbg.cli.opening import open_session
from graphdbg.core.protocol import Launch

NATIVE = ["--engine", "native"]
GRAPH = """
    def greet(state):
        return {"log": [f"hello-{state['n']}"]}
    builder = StateGraph(State).add_sequence([("a", mark("a")), greet])
    graph = builder.add_edge(START, "a").compile()
"""
ASGI = """
    async def app(scope, receive, send):
        if scope["type"] == "http":
            await asyncio.sleep(0.001)
            result = await graph.ainvoke({"n": int(scope["path"][1:])})
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": result["log"][-1].encode()})
"""
BLOCKING = """
    from http.server import BaseHTTPRequestHandler, HTTPServer
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            result = graph.invoke({"n": int(self.path[1:])})
            self.send_response(200)
            self.end_headers()
            self.wfile.write(result["log"][-1].encode())
    if __name__ == "__main__":
        HTTPServer(("127.0.0.1", int(sys.argv[-1])), Handler).serve_forever()
"""


@pytest.mark.slow
def test_a_package_runs_as_python_would_run_it(project):
    shop = project.folder / "shop"
    shop.mkdir()
    project.write(GRAPH).rename(shop / "flow.py")
    (shop / "__main__.py").write_text(
        "import sys\nfrom .flow import graph\n"
        "print(__name__, __spec__.name, sys.argv[0].endswith('__main__.py'), sys.argv[1:])\n"
        "graph.invoke({'n': 3})"
    )
    outcome = graphdbg("run", *NATIVE, "-m", "shop", "--", "-x", cwd=project.folder)
    assert "__main__ shop.__main__ True ['-x']" in outcome.out
    assert "hello-3" in outcome.out
    missing = graphdbg("run", *NATIVE, "-m", "shop.cli", cwd=project.folder)
    assert (missing.status, missing.err.count("\n")) == (2, 1)
    assert "no module `shop.cli`" in missing.err


def test_a_test_file_gets_the_advice_to_use_pytest(project):
    file = project.write(GRAPH + "    def test_it(): graph.invoke({'n': 1})")
    outcome = graphdbg("run", file.rename(file.with_name("test_app.py")), *NATIVE)
    assert (outcome.status, project.calls) == (2, [])
    assert "graphdbg -m pytest" in outcome.err


@pytest.mark.parametrize("kind", ["uvicorn", "http.server"])
@pytest.mark.slow
def test_a_server_goes_on_serving_through_forks_and_a_reload(project, monkeypatch, engine, kind):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(number):
        with direct.open(f"http://127.0.0.1:{port}/{number}", timeout=30) as reply:
            return reply.read().decode()

    monkeypatch.chdir(project.folder)
    file = project.write(GRAPH + (ASGI if kind == "uvicorn" else BLOCKING))
    target = "-m uvicorn" if kind == "uvicorn" else str(file)
    arguments = "app:app", "--host", "127.0.0.1", "--port", str(port)
    session = open_session(Launch(target, arguments, engine=engine))
    with ThreadPoolExecutor() as clients, Debugger(session) as debugger:
        assert eventually(lambda: session.listening) == (f"127.0.0.1:{port}",)
        first = clients.submit(get, 1)
        debugger.open()
        assert "listening" in do(debugger, "next", "set n = 2", "continue").text
        assert first.result() == "hello-2"

        assert do(debugger, "rewind 0", "set n = 5", "next").next == ["greet"]
        stopped_at = session.cursor
        assert get(3) == "hello-3"
        assert session.cursor == stopped_at
        do(debugger, "continue")
        assert debugger.state["log"] == ["a", "hello-5"]

        do(debugger, "rewind 0", "set n = 6", "next", "break greet if n == 4")
        held = clients.submit(get, 4)
        eventually(lambda: session.stop and session.stop.kind == "breakpoint")
        held_at = session.cursor
        do(debugger, "branch 2", "continue")
        assert debugger.state["log"] == ["a", "hello-6"]
        session.move(held_at)
        do(debugger, "continue")
        assert held.result() == "hello-4"

        session.forward("continue")
        assert session.is_running
        session.pause()
        assert session.wait(10)

        file.write_text(file.read_text().replace("hello", "goodbye"))
        assert do(debugger, "rewind 0", "reload").value["script"] == "serves"
        eventually(lambda: session.listening)
        do(debugger, "continue")
        assert debugger.state["log"] == ["a", "goodbye-1"]
        assert get(7) == "goodbye-7"


def test_a_graph_built_for_a_request_is_built_again_after_a_reload(project):
    debugger = project.debug(
        """
        def build(tag, saver):
            builder = StateGraph(State).add_node("a", lambda state: {"log": [tag]})
            return builder.add_edge(START, "a").compile(saver)

        def handle(who, names):
            called("saved")
            graph = build(f"hello {' '.join(names)}", InMemorySaver())
            graph.invoke({}, {"configurable": {"thread_id": who}})

        for who in "ada", "bo":
            handle(who, [who] * 200)
        """
    )
    do(debugger, "continue", "run 2")
    project.file.write_text(project.file.read_text().replace("hello", "goodbye"))
    do(debugger, "reload", "continue")
    assert debugger.state["log"] == ["goodbye" + " bo" * 200]
    assert project.calls == ["saved"] * 3  # Loading gets as far as the first graph call.
