"""What is particular to `PostgresSaver`. `test_savers` holds it to every saver's promises."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlencode

import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver as LangGraphSaver
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from graphdbg.core import (
    AsyncPostgresSaver,
    CheckpointError,
    Command,
    PostgresSaver,
    ThreadConflictError,
)
from graphdbg.core import dropin as api
from graphdbg.core.engines.interface import EngineError
from graphdbg.core.engines.native.engine import NativeEngine
from runtime import apis
from runtime.databases import opened, sql
from runtime.programs import stored
from runtime.programs.observe import Calls, ask, thread, wire

LONG = "a" * 99
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1"
LOCK = "SELECT FROM graphdbg_threads FOR UPDATE"


def asking(saver):
    builder = wire(api, "START>a START>ask", a=lambda s: {"log": [LONG]}, ask=ask(api, "q"))
    return builder.compile(saver)


def sessions(url, condition="true"):
    """The query for the other connections that were made with this connection string."""
    name = conninfo_to_dict(url)["application_name"]
    return f"""FROM pg_stat_activity
        WHERE application_name = '{name}' AND pid <> pg_backend_pid() AND {condition}"""


def waiting(url):
    return sql(url, "SELECT count(*) " + sessions(url, "wait_event_type = 'Lock'"))[0][0]


@pytest.mark.parametrize(
    "connect",
    [
        psycopg.connect,
        lambda url: psycopg.connect(
            url, autocommit=True, prepare_threshold=0, row_factory=dict_row
        ),
        lambda url: psycopg.connect(url, cursor_factory=psycopg.RawCursor, prepare_threshold=None),
        lambda url: ConnectionPool(url, min_size=1, max_size=2, open=True),
    ],
    ids=["default", "langgraph's", "raw", "pool"],
)
def test_any_connection_or_pool_commits_each_step(url, connect):
    with connect(url) as connection, opened(url) as elsewhere:
        saver = PostgresSaver(connection)
        saver.setup()
        asking(saver).invoke({}, thread())
        assert asking(elsewhere).get_state(thread()).next == ("ask",)
        assert asyncio.run(asking(saver).ainvoke(Command(resume=1), thread()))["log"] == [
            LONG,
            "q=1",
        ]
        assert (saver.threads(), saver.namespaces("t"), saver.conn) == (["t"], [""], connection)
        assert sql(url, "SELECT 1 " + sessions(url, "state <> 'idle'")) == []


@contextlib.asynccontextmanager
async def from_url(url):
    async with AsyncPostgresSaver.from_conn_string(url) as saver:
        yield saver


@contextlib.asynccontextmanager
async def from_connection(url):
    async with await psycopg.AsyncConnection.connect(url, row_factory=dict_row) as connection:
        yield AsyncPostgresSaver(connection)


@contextlib.asynccontextmanager
async def from_pool(url):
    async with AsyncConnectionPool(url, min_size=1, max_size=3, open=False) as pool:
        yield AsyncPostgresSaver(pool)


async_savers = pytest.mark.parametrize("open_saver", [from_url, from_connection, from_pool])


@async_savers
def test_every_async_call_on_many_threads_at_once(url, open_saver):
    async def converse(graph, config):
        chunks = [chunk async for chunk in graph.astream({}, config, stream_mode="updates")]
        await graph.aupdate_state(config, {"n": 1}, as_node="a")
        async with contextlib.aclosing(graph.astream({}, config)) as abandoned:
            await anext(abandoned)
        await graph.ainvoke(None, config)
        result = await graph.ainvoke(Command(resume=1), config)
        states = [state async for state in graph.aget_state_history(config)]
        assert states[0].values == (await graph.aget_state(config)).values == result
        return len(chunks), len(states), result["n"], result["log"][-1]

    async def main():
        async with open_saver(url) as saver:
            await saver.setup()
            outer = wire(api, "START>inner", inner=asking(None)).compile(saver)
            await outer.ainvoke({}, thread("nested"))
            assert (await outer.aget_state(thread("nested"), subgraphs=True)).tasks[0].state.next
            await saver.adelete_thread("nested")
            return await asyncio.gather(*(converse(asking(saver), thread(n)) for n in range(8)))

    assert asyncio.run(main()) == [(2, 6, 1, "q=1")] * 8
    assert sql(url, "SELECT count(DISTINCT thread) FROM graphdbg_checkpoints") == [(8,)]


@async_savers
def test_the_event_loop_runs_while_the_database_is_slow(url, open_saver):
    async def main():
        async with open_saver(url) as saver:
            graph = asking(saver)
            await graph.ainvoke({}, thread())
            with psycopg.connect(url) as rival:
                rival.execute(LOCK)
                call = asyncio.create_task(graph.ainvoke(Command(resume=1), thread()))
                while not waiting(url):
                    await asyncio.sleep(0.005)
                call.cancel()
                await asyncio.sleep(0)
            with pytest.raises(asyncio.CancelledError):
                await call
            return await graph.ainvoke(Command(resume=1), thread())

    assert asyncio.run(main())["log"] == [LONG, "q=1"]


def test_a_sync_call_that_would_block_an_async_connections_loop_is_refused(url):
    async def main():
        async with from_connection(url) as saver:
            await asyncio.to_thread(asking(saver).invoke, {}, thread())
            with pytest.raises(CheckpointError, match="aget_state"):
                asking(saver).get_state(thread())

    asyncio.run(main())


@pytest.mark.parametrize("isolation", ["read committed", "serializable"])
def test_of_two_writers_that_arrive_together_one_is_told(url, isolation):
    def turn(name):
        with opened(url) as saver:
            saver.conn.execute(f"SET default_transaction_isolation = '{isolation}'")
            with contextlib.suppress(ThreadConflictError):
                return wire(api, "START>a").compile(saver).invoke({"log": [name]}, thread())["log"]

    turn("first")
    with ThreadPoolExecutor() as pool, psycopg.connect(url) as rival:
        rival.execute(LOCK)
        results = pool.map(turn, "xy")
        while waiting(url) < 2:
            pass
    assert sorted(map(bool, results)) == [False, True]
    assert len(turn("last")) == 6


def test_machines_that_start_together_make_the_tables_once(url):
    together = threading.Barrier(6)

    def start(name):
        with opened(url) as saver:
            together.wait()
            return wire(api, "START>a").compile(saver).invoke({}, thread(name))

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(start, range(6))) == [{"log": ["a"]}] * 6


def test_a_lost_connection_is_reported_and_the_thread_resumes(url):
    def cut_off(state):
        if calls.hit("b") == 1:
            sql(url, "SELECT pg_terminate_backend(pid, 10000) " + sessions(url))
        return {"log": [LONG]}

    calls = Calls()
    with opened(url) as saver:
        graph = wire(api, "START>a>b>c", a=calls.node("a"), b=cut_off).compile(saver)
        with pytest.raises(CheckpointError, match=r"PostgreSQL.*terminating.*saved are safe"):
            graph.invoke({}, thread())
        assert graph.invoke(None, thread())["log"] == ["a", LONG, "c"]
    assert calls.counts() == {"a": 1, "b": 2}
    with opened(url) as saver:
        assert asking(saver).get_state(thread()).values["log"] == ["a", LONG, "c"]


def test_a_database_that_went_back_in_time_is_not_built_upon_from_memory(url):
    tables = [f"graphdbg_{name}" for name in ("threads", "checkpoints", "tasks", "values")]
    with opened(url) as saver:
        graph = wire(api, "START>a").compile(saver)
        graph.invoke({}, thread())
        sql(url, ";".join(f"CREATE TABLE {t}_backup AS TABLE {t}" for t in tables))
        graph.invoke({"log": [LONG]}, thread())
        sql(url, ";".join(f"DELETE FROM {t}; INSERT INTO {t} TABLE {t}_backup" for t in tables))
        graph.invoke({"log": [LONG]}, thread())
    with opened(url) as saver:
        assert asking(saver).get_state(thread()).values["log"] == ["a", LONG, "a"]


def test_a_step_is_not_left_in_the_programs_transaction(url):
    with psycopg.connect(url) as connection:
        graph = asking(PostgresSaver(connection))
        connection.execute("SELECT 1")
        graph.invoke({}, thread())
        connection.rollback()
        with connection.transaction(), pytest.raises(CheckpointError, match="commit"):
            graph.invoke(Command(resume=1), thread())
        assert graph.get_state(thread()).next == ("ask",)


def test_langgraphs_threads_are_refused_and_its_tables_left_alone(url):
    def its_rows():
        return [sql(url, f"TABLE {name}") for (name,) in theirs]

    with LangGraphSaver.from_conn_string(url) as saver:
        saver.setup()
        wire(apis.langgraph, "START>a").compile(saver).invoke({}, thread("theirs"))
    theirs = sql(url, TABLES)
    before = its_rows()
    with opened(url) as saver:
        graph = asking(saver)
        with pytest.raises(CheckpointError, match="stored all the threads"):
            saver.threads()
        # Before it has tables of its own, and after.
        for _ in range(2):
            for call in graph.get_state, lambda config: graph.invoke({}, config):
                with pytest.raises(
                    CheckpointError, match=r"LangGraph's own saver stored .*'theirs'"
                ):
                    call(thread("theirs"))
            with pytest.raises(CheckpointError, match="LangGraph's own saver"):
                saver.delete_thread("theirs")
            graph.invoke({}, thread())
        assert saver.threads() == ["t"]
    assert its_rows() == before


def test_the_debugger_opens_a_thread_by_its_url_and_changes_nothing(url):
    settings = conninfo_to_dict(url)
    location = f"postgresql://?{urlencode(settings, quote_via=quote)}"
    with opened(url) as saver:
        stored.pause(stored.build(saver))
    before = sql(url, "TABLE graphdbg_checkpoints"), sql(url, "TABLE graphdbg_tasks")
    graph = NativeEngine().adopt(stored.build(None))
    assert graph.stored_threads(location) == ["order-1"]
    _, paused = graph.stored_history(location, "order-1")
    [(_, [inner])] = paused.tasks[0].calls
    assert inner.tasks[0].answers == ["red"]
    assert (sql(url, "TABLE graphdbg_checkpoints"), sql(url, "TABLE graphdbg_tasks")) == before
    for mistyped in "postgresql://me:100%hush@/db", "pg://me:hush@/db", "password=hush":
        with pytest.raises(EngineError) as raised:
            graph.stored_threads(mistyped)
        assert "hush" not in str(raised.value)


def test_each_schema_has_its_own_threads(new_schema):
    common, tenant = (conninfo_to_dict(new_schema()) for _ in range(2))
    search_path = f"{tenant['options']},{common['application_name']}"
    with opened(make_conninfo(**common)) as saver:
        asking(saver).invoke({"n": 1}, thread())
    with opened(make_conninfo(**tenant | {"options": search_path})) as saver:
        assert asking(saver).get_state(thread()).values == {}
        assert "n" not in asking(saver).invoke({}, thread())


def test_reading_makes_no_tables_and_needs_no_right_to_write(url):
    with psycopg.connect(url) as connection:
        connection.read_only = True
        reader = PostgresSaver(connection)
        assert (reader.threads(), asking(reader).get_state(thread()).values) == ([], {})
        assert sql(url, TABLES) == []
        with opened(url) as saver:
            asking(saver).invoke({}, thread())
        reader.setup()
        assert asking(reader).get_state(thread()).values["log"] == [LONG]
        with pytest.raises(CheckpointError, match="read-only"):
            asking(reader).invoke(Command(resume=1), thread())


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("UPDATE graphdbg_format SET version = 2", "format 2"),
        ("UPDATE graphdbg_checkpoints SET data = 'x'", "damaged"),
        ("UPDATE graphdbg_values SET data = 'x'", "cannot be read"),
        ("DELETE FROM graphdbg_values", "cannot be read"),
    ],
)
def test_a_later_format_or_damage_is_refused(url, change, expected):
    with opened(url) as saver:
        asking(saver).invoke({}, thread())
    sql(url, change)
    before = sql(url, "TABLE graphdbg_checkpoints")
    with opened(url) as saver, pytest.raises(CheckpointError, match=expected):
        asking(saver).invoke(Command(resume=1), thread())
    assert sql(url, "TABLE graphdbg_checkpoints") == before


def test_a_long_chat_is_read_in_a_few_queries(url, monkeypatch):
    builder = wire(api, "START>a", api.MessagesState, a=lambda s: None)
    with opened(url) as saver:
        saved = builder.compile(saver).invoke(
            {"messages": [f"{n}{LONG}" for n in range(500)]}, thread()
        )
    queries, execute = [], psycopg.Cursor.execute
    monkeypatch.setattr(
        psycopg.Cursor, "execute", lambda *a, **k: queries.append(a) or execute(*a, **k)
    )
    with opened(url) as saver:
        assert builder.compile(saver).get_state(thread()).values == saved
    assert len(queries) < 12


def test_mistakes_in_connecting_say_what_is_wrong_and_keep_the_password(url):
    with pytest.raises(TypeError, match="from_conn_string"):
        PostgresSaver(url)
    with pytest.raises(CheckpointError, match='"nowhere" does not exist'):
        opened(make_conninfo(url, dbname="nowhere")).__enter__()
    with pytest.raises(CheckpointError, match="cannot be read") as raised:
        opened("postgresql://me:100%hush@localhost/db").__enter__()
    assert "hush" not in str(raised.value)
    with opened(url) as saver:
        graph = asking(saver)
    with pytest.raises(CheckpointError, match="closed"):
        graph.invoke({}, thread())
