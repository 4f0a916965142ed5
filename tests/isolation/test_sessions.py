"""What a session does to a program's saver: forks, answers, and threads in PostgreSQL."""

import subprocess
import sys

import pytest

from driving import do
from runtime.databases import new_schema, sql  # noqa: F401

ASKS = """
builder = StateGraph(State).add_node("a", mark("a")).add_edge(START, "a")
builder.add_node("ask", lambda state: {"log": [interrupt("?")]}).add_edge("a", "ask")
config = {"configurable": {"thread_id": "t"}}
"""


def test_a_fork_saves_nothing_where_the_script_would_find_it(project, engine):
    source = """
    graph = StateGraph(State).add_node("a", mark("a")).add_edge(START, "a").compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    graph.invoke({"log": ["script"]}, config)
    """
    debugger = project.debug(source, engine=engine)
    do(debugger, "continue", "rewind 0", "set log = ['fork']", "continue")
    assert debugger.state == {"log": ["fork", "a"]}
    assert do(debugger, "print graph.get_state(config).values['log']").value == ["script", "a"]


@pytest.mark.parametrize("saver", ["", "InMemorySaver()"])
def test_standing_in_for_a_missing_checkpointer_is_said(project, engine, saver):
    debugger = project.debug(f"{ASKS}graph = builder.compile({saver})", {}, engine)
    said = [do(debugger, "continue", "resume 'yes'").text, do(debugger, "turn {}").text]
    assert ["has no checkpointer" in text for text in said] == [not saver] * 2
    assert debugger.state == {"log": ["a", "yes", "a"]}


def test_values_pass_through_the_serializer_at_a_pause_and_keep_their_writer(project):
    source = """
    class Sized(TypedDict):
        size: tuple
        kind: str
    def measure(state): return {"size": (20, 30)}
    def ask(state): return {"kind": interrupt("?") + type(state["size"]).__name__}
    graph = StateGraph(Sized).add_sequence([measure, ask]).add_edge(START, "measure")
    graph = graph.compile(InMemorySaver())
    config = {"configurable": {"thread_id": "t"}}
    graph.invoke({}, config)
    graph.invoke(Command(resume="a "), config)
    """
    debugger = project.debug(source, engine="langgraph")
    story = do(debugger, "continue", "blame size").text
    assert "by `measure` in step 1, as (20, 30), which the checkpointer changed" in story
    assert debugger.state["kind"] == "a list"
    do(debugger, "rewind 1", "rerun", "continue", "resume 'the '")
    assert debugger.state["kind"] == "the list"


def test_a_fork_keeps_what_a_subgraph_remembered_before_the_session(project, engine):
    source = """
    import sqlite3
    from langgraph.checkpoint.sqlite import SqliteSaver
    inner = StateGraph(State).add_node("a", mark("a")).add_edge(START, "a").compile(True)
    builder = StateGraph(State).add_edge(START, "outer")
    builder.add_node("outer", lambda state: {"n": len(inner.invoke({"log": []})["log"])})
    file = os.path.join(os.path.dirname(__file__), "threads.db")
    graph = builder.compile(SqliteSaver(sqlite3.connect(file, check_same_thread=False)))
    graph.invoke({}, {"configurable": {"thread_id": "t"}})
    """
    aliases = "from graphdbg.core.engines.aliases import install_aliases as i; i()\n"
    program = aliases * (engine == "native") + "import sys, runpy; runpy.run_path(sys.argv[1])"
    subprocess.run([sys.executable, "-c", program, project.write(source)], check=True)
    debugger = project.debug(source, engine=engine)
    do(debugger, "continue")
    assert debugger.state["n"] == 2
    do(debugger, "rewind 0", "rerun", "continue")
    assert debugger.state["n"] == 2


def test_a_resume_that_langgraph_rejects_fails_in_the_script(project):
    source = """
    builder = StateGraph(State).add_edge(START, "a").add_edge(START, "b")
    for name in "ab":
        builder.add_node(name, lambda state: {"log": [interrupt("?")]})
    graph, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    pending = graph.invoke({}, config)["__interrupt__"]
    try:
        graph.invoke(Command(resume="yes"), config)
    except RuntimeError:
        called("rejected")
    graph.invoke(Command(resume={each.id: "yes" for each in pending}), config)
    """
    debugger = project.debug(source, engine="langgraph")
    assert "RuntimeError" in do(debugger, "continue").text
    do(debugger, "continue")
    assert (project.calls, debugger.state) == (["rejected"], {"log": ["yes", "yes"]})


OPENED_IN_MAIN = """
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg_pool import AsyncConnectionPool

async def choose_schema(connection):
    await connection.execute("SET search_path = " + SCHEMA)

async def main():
    options = {"kwargs": {"autocommit": True}, "configure": choose_schema, "min_size": 1}
    async with AsyncConnectionPool(URL, open=False, **options) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        await builder.compile(saver).ainvoke({"log": ["stored"]}, config)

if __name__ == "__main__":
    asyncio.run(main())
"""


def test_a_pool_that_main_opens_and_configures_serves_input_and_threads(project, new_schema):  # noqa: F811
    pytest.importorskip("psycopg_pool")
    other, url = new_schema(), new_schema()
    [(schema,)] = sql(url, "SELECT current_schema()::text")
    source = f"URL, SCHEMA = {other!r}, {schema!r}\n{ASKS}{OPENED_IN_MAIN}"
    subprocess.run([sys.executable, project.write(source)], check=True)
    before = sql(url, "SELECT count(*) FROM checkpoints")
    stored = project.debug(source, engine="langgraph", thread="t")
    do(stored, "resume 'yes'")
    assert stored.state == {"log": ["stored", "a", "yes"]}
    given = project.debug(source, {"log": ["given"]}, "langgraph")
    do(given, "continue", "resume 'no'")
    assert given.state["log"][-3:] == ["given", "a", "no"]
    assert sql(url, "SELECT count(*) FROM checkpoints") == before
