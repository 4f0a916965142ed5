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


def run_alone(file, engine, *arguments):
    aliases = "from graphdbg.core.engines.aliases import install_aliases as i; i()\n"
    program = "import sys, runpy; del sys.argv[0]; runpy.run_path(sys.argv[0])"
    program = aliases * (engine == "native") + program
    subprocess.run([sys.executable, "-c", program, file, *arguments], check=True)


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


@pytest.mark.slow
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
    run_alone(project.write(source), engine)
    debugger = project.debug(source, engine=engine)
    do(debugger, "continue")
    assert debugger.state["n"] == 2
    do(debugger, "rewind 0", "rerun", "continue")
    assert debugger.state["n"] == 2


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_fork_finds_the_memory_of_a_subgraph_that_the_session_never_called(
    project, engine, kind, request
):
    place = request.getfixturevalue("new_schema")() if kind == "postgres" else project.folder / "db"
    source = f"""
    from langgraph.checkpoint.{kind} import {kind.title()}Saver as Saver
    inner = StateGraph(State).add_node("a", mark("a")).add_edge(START, "a").compile(True)
    def outer(state):
        return {{"n": state["n"] and len(inner.invoke({{"log": []}})["log"])}}
    builder = StateGraph(State).add_node(outer).add_edge(START, "outer")
    config = {{"configurable": {{"thread_id": "t"}}}}
    with Saver.from_conn_string({str(place)!r}) as saver:
        saver.setup()
        builder.compile(saver).invoke({{"n": len(sys.argv) - 1}}, config)
    """
    run_alone(project.write(source), engine, "calls")
    debugger = project.debug(source, engine=engine)
    do(debugger, "continue", "rewind 0", "set n = 1", "continue")
    assert debugger.state["n"] == 2


@pytest.mark.parametrize("large_from", [2**24, 0], ids=["small", "large"])
def test_sql_on_a_native_sqlite_savers_connection_meets_the_session(project, large_from):
    source = f"""
    from graphdbg.core.engines import file_copies
    file_copies.LARGE_FILE = {large_from}"""
    source += """
    import sqlite3
    from langgraph.checkpoint.sqlite import SqliteSaver
    builder = StateGraph(State).add_node("a", lambda _: {"log": ["a"]}).add_edge(START, "a")
    def open_graph():
        file = os.path.join(os.path.dirname(__file__), "db")
        return builder.compile(SqliteSaver(sqlite3.connect(file, check_same_thread=False)))
    def turn(graph, name):
        called(len(graph.invoke({}, {"configurable": {"thread_id": name}})["log"]))
    graph, other = open_graph(), open_graph()
    turn(graph, "old")
    if len(sys.argv) == 1:
        turn(graph, "new")
        with graph.checkpointer.conn as connection:
            names = connection.execute("SELECT name FROM threads ORDER BY name")
            called(",".join(name for (name,) in names))
            connection.execute("DELETE FROM checkpoints WHERE thread IN"
                " (SELECT key FROM threads WHERE name = 'old')")
        turn(other, "old")
        turn(other, "new")
    """
    run_alone(project.write(source), "native", "first")
    before = (project.folder / "db").read_bytes()
    do(project.debug(source), "continue")
    assert (project.folder / "db").read_bytes() == before
    debugged = project.calls[1:]
    run_alone(project.file, "native")
    assert debugged == project.calls[6:]
    assert debugged[3:] == ["1", "2"]


def test_sql_on_a_savers_file_that_is_attached_meets_the_session(project, engine):
    source = """
    import sqlite3
    from langgraph.checkpoint.sqlite import SqliteSaver
    file = os.path.join(os.path.dirname(__file__), "db")
    builder = StateGraph(State).add_node("a", lambda _: {"log": ["a"]}).add_edge(START, "a")
    graph = builder.compile(SqliteSaver(sqlite3.connect(file, check_same_thread=False)))
    graph.invoke({}, {"configurable": {"thread_id": "1"}})
    with sqlite3.connect(":memory:") as archive:
        archive.execute("ATTACH ? AS live", [file])
        called(*archive.execute("SELECT count(*) FROM checkpoints").fetchone())
        archive.execute("CREATE TABLE checkpoints AS SELECT * FROM live.checkpoints")
        if len(sys.argv) == 1:
            archive.execute('DELETE FROM "live".checkpoints')
        called(*archive.execute("SELECT count(1) FROM checkpoints").fetchone())
        called(*archive.execute("SELECT count(*) FROM live.checkpoints").fetchone())
    """
    run_alone(project.write(source), engine, "first")
    before = (project.folder / "db").read_bytes()
    do(project.debug(source, engine=engine), "continue")
    assert (project.folder / "db").read_bytes() == before
    run_alone(project.file, engine)
    assert project.calls[3:6] == project.calls[6:] == ["6", "6", "0"]


def test_sql_on_a_native_postgresql_savers_tables_is_refused(project, new_schema):  # noqa: F811
    url = new_schema()
    source = f"""
    from langgraph.checkpoint.postgres import PostgresSaver
    builder = StateGraph(State).add_node("a", lambda state: None).add_edge(START, "a")
    with PostgresSaver.from_conn_string({url!r}) as saver:
        builder.compile(saver).invoke({{"n": 1}}, {{"configurable": {{"thread_id": "t"}}}})
        for statement in ["DELETE", "SELECT *"][: 2 * (len(sys.argv) == 1)]:
            try:
                saver.conn.execute(statement + " FROM graphdbg_threads")
            except Exception as error:
                called(type(error).__name__)
    """
    run_alone(project.write(source), "native", "first")
    do(project.debug(source), "continue")
    assert project.calls == ["EngineError"] * 2
    assert sql(url, "SELECT name FROM graphdbg_threads") == [("t",)]


@pytest.mark.slow
def test_a_call_that_has_ended_or_failed_keeps_no_loop_alive(project):
    source = """
    import gc
    from langgraph.pregel._loop import PregelLoop
    graph = StateGraph(State).add_node("a", lambda state: {"n": 1 // state["n"]})
    graph = graph.add_edge(START, "a").compile()
    try:
        graph.invoke({"n": 0})
    except ZeroDivisionError:
        pass
    gc.collect()
    gc.disable()
    graph.invoke({"n": 1})
    called(sum(PregelLoop in type(each).__mro__ for each in gc.get_objects()))
    """
    do(project.debug(source, engine="langgraph"), "continue", "continue")
    assert project.calls == ["0"]


@pytest.mark.slow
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


@pytest.mark.slow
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
