"""The program's checkpointer and store are read and never written."""

import asyncio
import copy
import gc
import sqlite3
import tracemalloc

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.config import get_store
from langgraph.graph import MessagesState
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send

from langgraph_engine import graphs
from langgraph_engine.graphs import State, asks, line, says, side_by_side, thread

DONE = ["a", "a", "one", "yes", "z"]


def waiting(schema=State):
    """Stops at a question inside a subgraph."""
    inner = line(one=says("one"), ask=asks("?")).compile()
    return line(schema, a=says("a"), inner=inner, z=says("z"))


def store_a_waiting_thread(watcher, saver, schema=State):
    with watcher.away():
        waiting(schema).compile(saver).invoke({"log": []}, thread())


@pytest.mark.parametrize("schema", [lambda: State, graphs.delta_state], ids=["plain", "delta"])
def test_a_sqlite_thread_continues_and_the_file_stays_the_same(watcher, invoke, tmp_path, schema):
    file = tmp_path / "threads ?#.db"
    with SqliteSaver.from_conn_string(str(file)) as saver:
        store_a_waiting_thread(watcher, saver, schema())
    before = file.read_bytes()
    with SqliteSaver.from_conn_string(str(file)) as saver:
        graph = waiting(schema()).compile(saver)
        assert invoke(graph, Command(resume="yes"), thread()) == {"log": DONE}
        assert asyncio.run(graph.aget_state(thread())).values == {"log": DONE}
        steps = [state.metadata["step"] for state in graph.get_state_history(thread())]
    assert steps == [3, 2, 1, 0, -1]
    assert [tap.names.count("task_started") for tap in watcher.taps] == [2, 1]
    assert file.read_bytes() == before


@pytest.mark.parametrize("name", ["new.db", ":memory:"])
def test_a_new_sqlite_database_gets_no_tables(watcher, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with SqliteSaver.from_conn_string(name) as saver:
        graph = line(a=says("a")).compile(saver)
        graph.update_state(thread(), {"log": [1]})
        assert graph.invoke({"log": [2]}, thread()) == {"log": [1, 2, "a"]}
        assert saver.conn.execute("SELECT * FROM sqlite_master").fetchall() == []


async def resume_both_ways(saver):
    graph = waiting().compile(saver)
    assert graph.get_state(thread()).next == ("inner",)
    assert await graph.ainvoke(Command(resume="yes"), thread()) == {"log": DONE}
    await graph.aupdate_state(thread(), {"n": 1})
    assert graph.get_state(thread()).values == {"log": DONE, "n": 1}
    return [state.metadata["step"] async for state in graph.aget_state_history(thread())]


@pytest.mark.parametrize("opened", [True, False])
def test_an_async_sqlite_saver_is_read_from_either_side(watcher, tmp_path, opened):
    import aiosqlite

    file = tmp_path / "threads.db"
    with SqliteSaver.from_conn_string(str(file)) as saver:
        store_a_waiting_thread(watcher, saver)
    before = file.read_bytes()

    async def main():
        connection = aiosqlite.connect(file)
        try:
            return await resume_both_ways(
                AsyncSqliteSaver(await connection if opened else connection)
            )
        finally:
            await connection.close()

    assert asyncio.run(main()) == [4, 3, 2, 1, 0, -1]
    assert file.read_bytes() == before


def test_a_saver_with_only_async_methods_is_read_from_either_side(watcher):
    inner = InMemorySaver()
    store_a_waiting_thread(watcher, inner)

    class AsyncOnly(BaseCheckpointSaver):
        aget_tuple, alist = inner.aget_tuple, inner.alist
        get_next_version = inner.get_next_version

    assert asyncio.run(resume_both_ways(AsyncOnly())) == [4, 3, 2, 1, 0, -1]


def test_postgres_is_read_through_a_read_only_role(engine, watcher, postgres):
    with PostgresSaver.from_conn_string(postgres.admin_url) as saver:
        store_a_waiting_thread(watcher, saver)
    with PostgresSaver.from_conn_string(postgres.reader_url) as saver:
        assert asyncio.run(resume_both_ways(saver)) == [4, 3, 2, 1, 0, -1]

    async def main():
        async with AsyncPostgresSaver.from_conn_string(postgres.reader_url) as saver:
            return await resume_both_ways(saver)

    engine.attach(watcher)  # With new shadows.
    assert asyncio.run(main()) == [4, 3, 2, 1, 0, -1]


def test_a_stored_transcript_continues(watcher, invoke):
    saver = InMemorySaver()
    graph = graphs.transcript().compile(saver)
    with watcher.away():
        graph.invoke({"log": [HumanMessage("1", id="1")]}, thread())
    before = copy.deepcopy(saver.transcript_entries)
    invoke(graph, {"log": [HumanMessage("2", id="2")]}, thread())
    graph.update_state(thread("new"), {"log": [HumanMessage("3", id="3")]})
    assert [m.id for m in graph.get_state(thread()).values["log"]] == [*"1ab", "beside", *"c2"]
    assert [m.id for m in graph.get_state(thread("new")).values["log"]] == ["3"]
    assert saver.transcript_entries == before


def test_each_saver_has_its_own_shadow_even_when_given_in_the_config(watcher):
    first, second = InMemorySaver(), InMemorySaver()
    builder = line(a=says("a"))
    builder.compile(first).invoke({"log": [1]}, thread())
    config = {"configurable": {"thread_id": "t", "__pregel_checkpointer": second}}
    assert builder.compile().invoke({"log": [2]}, config) == {"log": [2, "a"]}
    assert builder.compile(first).get_state(thread()).values == {"log": [1, "a"]}
    assert builder.compile(second).get_state(thread()).values == {"log": [2, "a"]}
    assert [*first.list(None), *second.list(None)] == []


def test_changes_in_place_do_not_reach_the_past(watcher, invoke):
    class Opaque:
        n = 0

    def mutates(state):
        for item in state["log"]:
            item["n"] += 1
            item["opaque"].n += 1
        return {"n": 1}

    def spoils(arg):
        arg.append("spoiled")

    builder = line(a=mutates).add_node("b", spoils)
    graph = builder.add_conditional_edges("a", lambda s: Send("b", [])).compile(InMemorySaver())
    invoke(graph, {"log": [{"n": 0, "opaque": Opaque()}]}, thread())
    _, sent, applied, _ = graph.get_state_history(thread())
    (item,) = applied.values["log"]
    assert (item["n"], item["opaque"].n) == (0, 0)
    watcher.once("task_started", lambda tap, _, arg: seen.append(list(arg)))
    seen = []
    invoke(graph, None, sent.config)
    assert seen == [[]]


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


@pytest.mark.parametrize("in_subgraph", [False, True])
def test_a_chat_of_many_turns_takes_linear_space(watcher, in_subgraph):
    graph = line(MessagesState, reply=lambda s: {"messages": [AIMessage("x" * 200)]})
    if in_subgraph:
        graph = line(MessagesState, reply=graph.compile())
    graph = graph.compile(InMemorySaver())
    watcher.prepare = lambda tap: vars(tap).update(_move=lambda s: None, plan=["reply"])

    def growth(turns):
        tracemalloc.start()
        for _ in range(turns):
            graph.invoke({"messages": ["hello"]}, thread())
            watcher.taps.clear()
        gc.collect(1)
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size

    def skip_ahead(count):
        graph.invoke({"messages": [f"{n:200}" for n in range(count)]}, thread())
        graph.invoke({"messages": ["hello"]}, thread())

    skip_ahead(64)
    early = growth(16)
    skip_ahead(640)
    assert growth(16) < 2 * early


def test_an_isolated_call_writes_to_an_overlay_of_the_store(watcher, invoke):
    store = InMemoryStore()
    for key in ("kept", "changed", "deleted"):
        store.put(("a",), key, {"v": "old"})

    def writes(state):
        get_store().put(("a",), "changed", {"v": "new"})
        get_store().put(("b",), "added", {"v": "new"})
        get_store().delete(("a",), "deleted")

    async def reads_async(state):
        return {"log": [(await get_store().aget(("b",), "added")).value]}

    def reads(state):
        overlay = get_store()
        found = {item.key: item.value["v"] for item in overlay.search(())}
        second = [item.key for item in overlay.search(("a",), offset=1, limit=1)]
        return {"log": [found, second, overlay.get(("a",), "deleted"), overlay.list_namespaces()]}

    watcher.layers = ["fork"]
    graph = line(writes=writes, inner=side_by_side(reads=reads).compile()).compile(store=store)
    found = {"kept": "old", "changed": "new", "added": "new"}
    assert invoke(graph, {})["log"] == [found, ["changed"], None, [("a",), ("b",)]]
    later = line(reads=reads_async).compile(store=store)
    assert asyncio.run(later.ainvoke({})) == {"log": [{"v": "new"}]}
    assert [item.value["v"] for item in store.search(())] == ["old"] * 3
    watcher.layers = []
    invoke(graph, {})
    assert store.get(("b",), "added").value == {"v": "new"}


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


@pytest.mark.parametrize("layers", [[], ["fork"]], ids=["first run", "fork"])
@pytest.mark.parametrize(
    "read",
    [
        lambda store: store.get(("notes",), "a", refresh_ttl=True),
        lambda store: store.search(("notes",), refresh_ttl=True)[0],
    ],
    ids=["get", "search"],
)
def test_only_a_first_run_refreshes_the_real_stores_ttl(watcher, read, layers):
    sqlite = pytest.importorskip("langgraph.store.sqlite")
    with sqlite.SqliteStore.from_conn_string(":memory:", ttl={"refresh_on_read": True}) as store:
        store.put(("notes",), "a", {"text": "kept"}, ttl=60)
        try:
            read(store)
        except sqlite3.OperationalError:
            pytest.skip("this release of the store cannot refresh what it finds")
        far = "2999-01-01 00:00:00"
        store.conn.execute("UPDATE store SET expires_at = ?", [far])
        watcher.layers = layers
        graph = line(reads=lambda state: {"log": [read(get_store()).value]}).compile(store=store)
        assert graph.invoke({}) == {"log": [{"text": "kept"}]}
        [(expires,)] = store.conn.execute("SELECT expires_at FROM store")
        assert (expires == far) == bool(layers)
