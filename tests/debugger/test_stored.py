"""Threads that a checkpointer already holds are opened, forked and never written."""

import subprocess
import sys

import pytest

from driving import do, graphdbg, run
from graphdbg.cli.api import debug
from langgraph_engine.postgres import postgres  # noqa: F401

PROGRAM = """
class Inner(TypedDict):
    n: int

def ask(state):
    called("ask")
    return {"n": state["n"] + interrupt("how many?")}

double = lambda s: called("double") or {"n": s["n"] * 2}
inner = StateGraph(Inner).add_sequence([("double", double), ask]).add_edge(START, "double")
builder = StateGraph(State).add_node("a", mark("a")).add_node("sub", inner.compile())
builder.add_node("z", mark("z")).add_edge(START, "a").add_edge("sub", "z")
builder.add_conditional_edges("a", lambda s: "sub" if s["n"] else "z", ["sub", "z"])
"""
FILL = """
import app
with SAVER.from_conn_string(sys.argv[1]) as saver:
    graph, thread = app.builder.compile(checkpointer=saver), {"configurable": {"thread_id": "t"}}
    graph.invoke({"n": 5}, {"configurable": {"thread_id": "other"}})
    graph.invoke({"n": 0}, thread)
    graph.invoke({"n": 1}, thread)
    before_sub = next(s for s in graph.get_state_history(thread) if s.next == ("sub",))
    graph.invoke(None, graph.update_state(before_sub.config, {"n": 3}))
"""
SQLITE = "from langgraph.checkpoint.sqlite import SqliteSaver as SAVER"
ALIASES = "from graphdbg.core.engines.aliases import install_aliases; install_aliases()"


def fill(project, location, imports):
    project.write(PROGRAM)
    script = f"import sys\n{imports}\n{FILL}"
    subprocess.run([sys.executable, "-c", script, location], cwd=project.folder, check=True)
    (project.folder / "calls.txt").unlink()


def explore(project, debugger):
    assert (debugger.status, debugger.state) == ("interrupted", {"n": 6})
    assert "how many?" in do(debugger, "where").text
    assert "`sub/double`" in do(debugger, "blame n").text
    assert "`z` in step 2" in do(debugger, "blame log[1]").text
    do(debugger, "resume 10")
    assert debugger.state == {"log": ["a", "z", "a", "z"], "n": 16}
    assert project.calls == ["ask", "z"]
    assert do(debugger, "rewind 1", "set n = 4").next == ["sub"]
    do(debugger, "continue", "resume 1")
    assert debugger.state == {"log": ["a", "z"], "n": 9}


@pytest.fixture
def database(project, engine):
    path = project.folder / "threads.db"
    fill(project, path, f"{ALIASES}\n{SQLITE}" if engine == "native" else SQLITE)
    content = path.read_bytes()
    yield path
    assert path.read_bytes() == content


def test_a_sqlite_thread_is_listed_opened_and_forked(project, engine, database):
    flags = ["--engine", engine, "--checkpoints", database]
    listing = graphdbg("run", project.file, *flags)
    assert (listing.status, sorted(listing.out.split())) == (0, ["other", "t"])
    missing = run(project.file, flags=[*flags, "--thread", "x"])
    assert (missing.status, "no thread `x`" in missing.err) == (2, True)
    assert run(project.file, flags=[*flags, "--thread", "t"]).summary["status"] == "interrupted"
    with debug(project.file, engine=engine, thread="t", checkpoints=str(database)) as debugger:
        explore(project, debugger)


@pytest.mark.slow
def test_the_programs_own_checkpointer_is_read_and_continued(project, engine, database):
    source = f"""{PROGRAM}{SQLITE}
import sqlite3
graph = builder.compile(SAVER(sqlite3.connect({str(database)!r}, check_same_thread=False)))
if __name__ == "__main__":
    graph.invoke(Command(resume=100), {{"configurable": {{"thread_id": "other"}}}})
"""
    explore(project, project.debug(source, engine=engine, thread="t"))
    script = project.debug(source, engine=engine)
    do(script, "continue")
    assert script.state == {"log": ["a", "z"], "n": 110}
    turn = project.debug(source, {"n": 0}, engine, thread="t")
    do(turn, "continue")
    assert turn.state["log"] == ["a", "z", "a", "a", "z"]


@pytest.mark.slow
def test_a_postgresql_thread_is_read_through_a_read_only_role(project, postgres):  # noqa: F811
    saver = "from langgraph.checkpoint.postgres import PostgresSaver as SAVER"
    fill(project, postgres.admin_url, saver)
    recording = project.folder / "run.graphdbg"
    url = postgres.reader_url
    with debug(project.file, thread="t", checkpoints=url, record=recording) as debugger:
        explore(project, debugger)
    assert postgres.password.encode() not in recording.read_bytes()
    wrong = url.replace("/graphdbg_", "/absent_")
    outcome = run(project.file, flags=["--checkpoints", wrong, "--thread", "t"])
    assert outcome.status == 2
    assert postgres.password not in outcome.out + outcome.err
