import asyncio
import contextlib
import socket
import sqlite3
import sys
import traceback
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint
from langgraph.graph import END
from langgraph.types import Command, interrupt
from typing_extensions import TypedDict

from graphdbg.core.engines.interface import EngineError
from graphdbg.core.tap import RETURN, Outcome, Target
from langgraph_engine import graphs, taps
from langgraph_engine.graphs import asks, line, says, side_by_side, thread


def history(engine, graph, location=None):
    return list(engine.adopt(graph).stored_history(location, "t"))


def live_snapshots(engine, builder, turns):
    watcher = taps.Watcher()
    engine.attach(watcher)
    graph = builder.compile(InMemorySaver())
    for _ in range(turns):
        graph.invoke({"log": []}, thread())
    roots = [tap for tap in watcher.taps if not tap.call.nested]
    return [snapshot._replace(last_step=None) for tap in roots for snapshot in tap.snapshots]


@pytest.fixture(params=["own", "sqlite", "postgres"])
def place(request, tmp_path):
    """A saver to write with, and where to read."""
    if request.param == "own":
        yield InMemorySaver(), None
    elif request.param == "sqlite":
        with SqliteSaver.from_conn_string(file := str(tmp_path / "threads.db")) as saver:
            yield saver, file
    else:
        database = request.getfixturevalue("postgres")
        with PostgresSaver.from_conn_string(database.admin_url) as saver:
            yield saver, database.reader_url


@pytest.mark.parametrize("shape", [graphs.tangle, graphs.deltas, graphs.transcript])
def test_stored_snapshots_are_those_that_a_live_run_reports(engine, place, shape):
    saver, location = place
    if shape is graphs.transcript and not isinstance(saver, InMemorySaver):
        pytest.skip("the SQL savers cannot store transcripts")
    graph = shape().compile(saver)
    for _ in range(2):
        # A save in the background may catch a join after the next step has added to it.
        graph.invoke({"log": []}, thread(), durability="sync")
    stored = history(engine, graph, location)
    assert [c.snapshot for c in stored] == live_snapshots(engine, shape(), 2)
    assert [c.parent for c in stored] == [None, *(c.id for c in stored[:-1])]
    assert [c.source for c in stored].count("input") == 2
    assert engine.adopt(graph).stored_threads(location) == ["t"]


def test_tasks_come_with_outcomes_questions_and_subgraph_calls(engine, place):
    saver, location = place
    inner = line(one=says("one"), ask=lambda s: {"log": [interrupt(1), interrupt(2)]}).compile()
    builder = side_by_side(inner=inner, other=says("other")).add_node("next", says("next"))
    graph = builder.add_conditional_edges("other", lambda state: "next").compile(saver)
    graph.invoke({"log": []}, thread())
    (question,) = graph.invoke(Command(resume="first"), thread())["__interrupt__"]
    (only,) = history(engine, graph, location)
    waiting, other = only.tasks
    assert other.outcome == Outcome([("log", ["other"])], [Target("next")])
    assert (waiting.outcome, waiting.questions) == (None, [(question.id, 2)])
    ((subgraph, checkpoints),) = waiting.calls
    assert subgraph is engine.adopt(inner)
    assert [c.snapshot.values for c in checkpoints] == [{"log": []}, {"log": ["one"]}]
    assert checkpoints[-1].tasks[0][1:3] == ([(question.id, 2)], ["first"])


def test_repeated_and_remembering_subgraph_calls_go_to_their_tasks(engine):
    graph = graphs.nested().compile(InMemorySaver())
    graph.invoke({"log": []}, thread())
    calls = history(engine, graph)[2].tasks[0].calls
    assert [checkpoints[0].snapshot.values["log"] for _, checkpoints in calls] == [[], [0]]
    assert len(calls[1][1][1].tasks[0].calls) == 1

    graph = line(inner=line(a=says("a")).compile(checkpointer=True)).compile(InMemorySaver())
    for _ in range(2):
        graph.invoke({"log": []}, thread())
    calls = [task.calls[0][1] for c in history(engine, graph) for task in c.tasks]
    assert [[c.snapshot.step for c in call] for call in calls] == [[0, 1], [3, 4]]


def test_a_second_call_to_another_graph_is_not_taken_for_the_first(engine):
    one, other = line(a=says("a")).compile(), {"graph": line(b=says("b")).compile()}
    graph = line(calls=lambda s: one.invoke(s) and other["graph"].invoke(s)).compile(
        InMemorySaver()
    )
    graph.invoke({"log": []}, thread())
    assert [called for called, _ in history(engine, graph)[0].tasks[0].calls] == [engine.adopt(one)]


def test_branches_commands_and_errors(engine):
    graph = line(a=asks("?"), b=lambda state: {"n": 1 // state["n"]}).compile(InMemorySaver())
    graph.invoke({"n": 1}, thread())
    with pytest.raises(ZeroDivisionError):
        graph.invoke(Command(resume="yes", update={"n": 0}), thread())
    graph.invoke(None, graph.update_state(thread(), {"n": 1}, as_node="a"))
    first, failed, edit, last = history(engine, graph)
    assert first.snapshot.values["n"] == 0
    assert first.tasks[0][:3] == (Outcome([("log", ["yes"])], []), (), ["yes"])
    assert "ZeroDivisionError" in failed.tasks[0].error
    assert (edit.source, edit.parent, last.source) == ("edit", failed.id, "step")


def test_an_entrypoints_thread(engine):
    @entrypoint(checkpointer=InMemorySaver())
    def flow(n):
        return n + 1

    flow.invoke(1, thread())
    assert [(c.source, *c.snapshot[:2]) for c in history(engine, flow)] == [
        ("input", 0, {"input": 1}),
        ("step", 1, {"input": 1, "previous": 2, RETURN: 2}),
    ]


def test_each_delta_write_is_replayed_once(engine):
    reduced = []

    def extend(old, batches):
        reduced.extend(batches)
        return graphs.extend(old, batches)

    channel = graphs.newer("channels.delta", "DeltaChannel")(extend, snapshot_frequency=1000)
    builder = line(TypedDict("Deltas", {"log": Annotated[list, channel]}), a=says("a"))
    builder.add_conditional_edges("a", lambda state: END if len(state["log"]) == 40 else "a")
    graph = builder.compile(InMemorySaver())
    # Saving these in the background deadlocks early releases of 1.2.
    graph.invoke({}, thread(), durability="sync")
    reduced.clear()
    assert [len(c.snapshot.values["log"]) for c in history(engine, graph)] == [*range(41)]
    assert len(reduced) == 40


def test_the_graphs_async_postgres_saver_is_read_while_its_loop_is_blocked(engine, postgres):
    async def main():
        async with AsyncPostgresSaver.from_conn_string(postgres.admin_url) as saver:
            graph = line(a=says("a")).compile(saver)
            await graph.ainvoke({}, thread())
            return engine.adopt(graph).stored_threads(None), len(history(engine, graph))

    assert asyncio.run(main()) == (["t"], 2)


@pytest.fixture
def graph(engine):
    return engine.adopt(line(a=says("a")))


def test_missing_and_foreign_files_are_refused_and_left_alone(graph, tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, though long enough to look for one")
    (tmp_path / "empty.db").touch()
    with contextlib.closing(sqlite3.connect(tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE checkpoints (id)")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for file in (*before, tmp_path / "missing.db", tmp_path):
        with pytest.raises(EngineError, match=file.name):
            graph.stored_threads(str(file))
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    with pytest.raises(EngineError, match="no checkpointer"):
        graph.stored_threads(None)


@pytest.mark.parametrize("extra", ["sqlite", "postgres"])
def test_a_missing_package_is_named(graph, monkeypatch, tmp_path, extra):
    (file := tmp_path / "threads.db").touch()
    monkeypatch.setitem(sys.modules, f"langgraph.checkpoint.{extra}", None)
    with pytest.raises(EngineError, match=f"Install langgraph-checkpoint-{extra} for"):
        graph.stored_threads(str(file) if extra == "sqlite" else "postgres://")


@pytest.mark.parametrize(
    "url",
    [
        "postgres://user:hush@{address}/db",
        "postgresql://{address}/db?password=hush",
        "postgres://user:hush%zz@{address}/db",
        "postgres://user:a@hush@{address}/db",
        "postgres://127.0.0.1:hush/x@{address}/db",
        "postgresql+psycopg://user:hush@{address}/db",
        "postgres:/user:hush@{address}/db",
        "host=127.0.0.1 password=hush",
    ],
)
def test_no_error_shows_a_password(graph, url):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        with pytest.raises(EngineError) as raised:
            graph.stored_threads(url.format(address=f"127.0.0.1:{refusing.getsockname()[1]}"))
    assert "hush" not in "".join(traceback.format_exception(raised.value))


def test_a_database_without_checkpoints_is_refused(graph, postgres):
    with PostgresSaver.from_conn_string(postgres.admin_url) as saver:
        saver.conn.execute("DROP TABLE checkpoints")
    with pytest.raises(EngineError, match="holds no LangGraph checkpoints"):
        graph.stored_threads(postgres.reader_url)


def test_a_task_whose_router_failed_is_stored_as_failed(engine):
    builder = line(a=says("a")).add_conditional_edges("a", lambda state: "typo", {"stop": END})
    graph = builder.compile(InMemorySaver())
    with pytest.raises(KeyError):
        graph.invoke({}, thread())
    (task,) = history(engine, graph)[-1].tasks
    assert (task.outcome, task.error) == (None, "KeyError('typo')")
