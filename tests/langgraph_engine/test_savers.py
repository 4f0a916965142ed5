"""The program's checkpointer is read and never written."""

import asyncio
import gc
import inspect
import tracemalloc

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import MessagesState
from langgraph.types import Command

from langgraph_engine import graphs, taps
from langgraph_engine.graphs import State, asks, line, says, thread

DONE = ["a", "a", "one", "yes", "z"]


def waiting(schema=State):
    """Stops at a question inside a subgraph."""
    inner = line(one=says("one"), ask=asks("?")).compile()
    return line(schema, a=says("a"), inner=inner, z=says("z"))


def store_a_waiting_thread(watcher, saver, schema=State):
    with watcher.away():
        waiting(schema).compile(saver).invoke({"log": []}, thread())


@pytest.mark.parametrize("schema", [lambda: State, graphs.delta_state], ids=["plain", "delta"])
def test_a_sqlite_thread_continues_and_the_file_stays_the_same(watcher, tmp_path, schema):
    file = tmp_path / "threads ?#.db"
    with SqliteSaver.from_conn_string(str(file)) as saver:
        store_a_waiting_thread(watcher, saver, schema())
    before = file.read_bytes()
    with SqliteSaver.from_conn_string(str(file)) as saver:
        graph = waiting(schema()).compile(saver)
        assert graph.invoke(Command(resume="yes"), thread()) == {"log": DONE}
        assert graph.get_state(thread()).values == {"log": DONE}
        steps = [state.metadata["step"] for state in graph.get_state_history(thread())]
    assert steps == [3, 2, 1, 0, -1]
    assert [tap.names.count("task_started") for tap in watcher.taps] == [2, 1]
    assert file.read_bytes() == before


async def resume(saver):
    graph = waiting().compile(saver)
    assert (await graph.aget_state(thread())).next == ("inner",)
    assert await graph.ainvoke(Command(resume="yes"), thread()) == {"log": DONE}
    await graph.aupdate_state(thread(), {"n": 1})
    assert (await graph.aget_state(thread())).values == {"log": DONE, "n": 1}
    return [state.metadata["step"] async for state in graph.aget_state_history(thread())]


@pytest.mark.parametrize("opened", [True, False])
def test_an_async_sqlite_saver_works_on_a_copy(watcher, tmp_path, opened):
    import aiosqlite

    if "self.conn.is_alive()" in inspect.getsource(AsyncSqliteSaver):
        pytest.skip("this release of the saver needs an older aiosqlite")

    file = tmp_path / "threads.db"
    with SqliteSaver.from_conn_string(str(file)) as saver:
        store_a_waiting_thread(watcher, saver)
    before = file.read_bytes()

    async def main():
        connection = aiosqlite.connect(file)
        try:
            return await resume(AsyncSqliteSaver(await connection if opened else connection))
        finally:
            await connection.close()

    assert asyncio.run(main()) == [4, 3, 2, 1, 0, -1]
    assert file.read_bytes() == before


def test_postgres_is_read_through_a_read_only_role(watcher, postgres):
    with PostgresSaver.from_conn_string(postgres.admin_url) as saver:
        store_a_waiting_thread(watcher, saver)

    async def main():
        async with AsyncPostgresSaver.from_conn_string(postgres.reader_url) as saver:
            return await resume(saver)

    assert asyncio.run(main()) == [4, 3, 2, 1, 0, -1]


@pytest.mark.parametrize("size", [2, 100])
def test_a_later_turn_reads_what_the_serializer_would_give(watcher, size):
    graph = line(a=lambda state: None).compile(InMemorySaver())
    graph.invoke({"log": [{"pair": (n, n)} for n in range(size)]}, thread())
    expected = [{"pair": [n, n]} for n in range(size)]
    for _ in range(3):
        result = graph.invoke({"n": 1}, thread())
        assert result["log"] == expected
        result["log"][0]["pair"].append("changed by the script")
        result["log"].clear()


@pytest.mark.slow
def test_a_chat_of_many_turns_takes_linear_space_in_an_overlay(engine):
    engine.attach(watcher := taps.Watcher())
    graph = line(MessagesState, reply=lambda s: {"messages": [AIMessage("x" * 200)]})
    graph = graph.compile(InMemorySaver())
    watcher.prepare = lambda tap: vars(tap).update(_move=lambda s: None, plan=["reply"])

    def growth(turns):
        tracemalloc.start()
        for _ in range(turns):
            graph.invoke({"messages": ["hello"]}, thread())
            watcher.taps.clear()
        gc.collect()
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size

    def skip_ahead(count):
        graph.invoke({"messages": [f"{n:200}" for n in range(count)]}, thread())
        graph.invoke({"messages": ["hello"]}, thread())

    skip_ahead(64)
    early = growth(4)
    skip_ahead(320)
    assert growth(4) < 3 * early


def test_savers_opened_one_after_another_on_a_file_share_a_thread(watcher, tmp_path):
    for turn in (1, 2):
        with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
            result = line(a=says("a")).compile(saver).invoke({"log": [turn]}, thread())
    assert result == {"log": [1, "a", 2, "a"]}


def test_savers_opened_one_after_another_on_postgres_share_a_thread(watcher, postgres):
    for turn in (1, 2):
        with PostgresSaver.from_conn_string(postgres.reader_url) as saver:
            result = line(a=says("a")).compile(saver).invoke({"log": [turn]}, thread())
    assert result == {"log": [1, "a", 2, "a"]}


def test_a_sqlite_saver_keeps_a_change_in_place_as_it_does_alone(watcher):
    with SqliteSaver.from_conn_string(":memory:") as saver:
        graph = line(a=lambda state: state["log"].append("in place")).compile(saver)
        graph.invoke({"log": [1]}, thread())
        assert graph.get_state(thread()).values == {"log": [1, "in place"]}
