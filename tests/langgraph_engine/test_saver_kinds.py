"""Each kind of saver behaves as it does alone, and what lies under it stays as it was."""

import dbm.dumb
import json
import os
import sqlite3
import threading
from contextlib import closing
from contextvars import ContextVar
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver, PersistentDict
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import CachePolicy

from graphdbg.core.engines import file_copies
from graphdbg.core.engines.interface import EngineError
from langgraph_engine.graphs import State, line, says, thread


def turn(saver, word, config=None):
    return line(a=says("a")).compile(saver).invoke({"log": [word]}, config or thread())["log"]


@pytest.fixture(params=["small", "large"])
def file(request, watcher, tmp_path, monkeypatch):
    """It has the threads `t` and `other`, and must not change."""
    if request.param == "large":
        monkeypatch.setattr(file_copies, "LARGE_FILE", 0)
    file = tmp_path / "threads.db"
    with watcher.away(), SqliteSaver.from_conn_string(str(file)) as saver:
        turn(saver, "old")
        turn(saver, "other", thread("other"))
    before = file.read_bytes()
    yield file
    assert file.read_bytes() == before


def connect(file):
    return closing(sqlite3.connect(file, check_same_thread=False))


def test_a_subclass_runs_its_own_sql_on_the_copy(file):
    class Forgetful(SqliteSaver):
        def forget(self, name):
            with self.cursor() as cursor:
                cursor.execute("DELETE FROM checkpoints WHERE is_named(thread_id, ?)", [name])

    with connect(file) as connection:
        connection.create_function("is_named", 2, str.__eq__)
        saver = Forgetful(connection)
        assert turn(saver, "new") == ["old", "a", "new", "a"]
        saver.forget("t")
        assert connection.execute("SELECT DISTINCT thread_id FROM checkpoints").fetchall() == [
            ("other",)
        ]
        assert turn(saver, "again") == ["again", "a"]


def test_a_deleted_thread_stays_deleted_for_the_next_saver(file):
    with connect(file) as connection:
        SqliteSaver(connection).delete_thread("t")
    with connect(file) as connection:
        saver = SqliteSaver(connection)
        assert {each.config["configurable"]["thread_id"] for each in saver.list(None)} == {"other"}
        assert turn(saver, "new") == ["new", "a"]


def test_a_misused_connection_fails_as_it_does_alone(file):
    with closing(sqlite3.connect(file)) as connection:
        saver = SqliteSaver(connection)
        with pytest.raises(sqlite3.ProgrammingError, match="same thread"):
            turn(saver, "new")
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        turn(saver, "new")


def test_the_programs_other_connections_stay_real(watcher, tmp_path):
    with connect(tmp_path / "app.db") as own, connect(tmp_path / "app.db") as savers:
        turn(SqliteSaver(savers), "new")
        own.execute("CREATE TABLE orders (id)")
    with connect(tmp_path / "app.db") as later:
        assert later.execute("SELECT name FROM sqlite_master").fetchall() == [("orders",)]


def test_another_connection_finds_the_savers_tables_in_the_copy(file):
    with connect(file) as own, connect(file) as savers:
        with own:
            own.execute('DELETE FROM "checkpoints" WHERE thread_id = ?', ["other"])
        saver = SqliteSaver(savers)
        turn(saver, "new", thread("from checkpoints"))
        query = """SELECT DISTINCT c.thread_id, 1 AS writes FROM checkpoints c, writes
            WHERE writes.thread_id = c.thread_id ORDER BY 1, writes"""
        assert own.cursor().execute(query).fetchall() == [("from checkpoints", 1), ("t", 1)]
        own.executescript("DELETE FROM checkpoints WHERE thread_id <> 'from checkpoints';")
        assert turn(saver, "again") == ["again", "a"]
        assert len(turn(saver, "again", thread("from checkpoints"))) == 4


@pytest.mark.parametrize(
    "statement",
    [
        "-- the user's threads\nDELETE FROM checkpoints WHERE thread_id <> 'none'",
        "DELETE FROM /* it's all */ checkpoints",
        "DELETE FROM -- all\n main . checkpoints",
        "DELETE FROM 'checkpoints'",
        """WITH "it's" AS (SELECT 1, 'store room') DELETE FROM [checkpoints] WHERE '' = ''\n""",
        "UPDATE OR IGNORE checkpoints SET thread_id = 'moved'",
    ],
)
def test_sql_meets_the_copy_however_it_is_spelled(file, statement):
    with connect(file) as own:
        with own:
            own.execute(statement)
        assert own.execute("SELECT 1 FROM checkpoints WHERE thread_id = 't'").fetchall() == []


def test_a_table_of_the_programs_that_is_named_like_a_savers_stays_real(watcher, tmp_path):
    with connect(tmp_path / "app.db") as own:
        own.executescript("CREATE TABLE checkpoints (km); INSERT INTO checkpoints VALUES (5)")
    with watcher.away(), connect(tmp_path / "app.db") as later:
        assert later.execute("SELECT * FROM checkpoints").fetchall() == [(5,)]


def test_a_persistent_dict_saves_to_a_copy(watcher, tmp_path):
    path = str(tmp_path / "saved.pickle")
    with PersistentDict(dict, filename=path) as stored:
        stored["key"] = {"n": 1}
    again = PersistentDict(dict, filename=path)
    again.load()
    assert (again, [*tmp_path.iterdir()]) == ({"key": {"n": 1}}, [])


def test_a_cache_on_disk_is_used_and_not_written(watcher, tmp_path):
    caches = pytest.importorskip("langgraph.cache.sqlite")
    cache, ran = caches.SqliteCache(path=str(tmp_path / "cache.db")), []
    builder = StateGraph(State).add_edge(START, "a")
    builder.add_node("a", lambda state: ran.append(state["n"]), cache_policy=CachePolicy())
    graph = builder.compile(cache=cache)
    with watcher.away():
        graph.invoke({"n": 1})
    for n in (1, 2, 2):
        graph.invoke({"n": n})
    cache.clear()
    graph.invoke({"n": 1})
    with watcher.away():
        for n in (1, 2):
            graph.invoke({"n": n})
    assert ran == [1, 2, 1, 2]


TENANT = ContextVar("tenant", default="")


class Audited(InMemorySaver):
    """An unknown class that writes outside the process, with three ways to name a tenant."""

    def __init__(self, path):
        super().__init__()
        self.path, self.tenant = str(path), ""

    def scoped(self, config):
        own = config["configurable"]
        name = f"{own.get('customer')}/{self.tenant}/{TENANT.get()}/{own['thread_id']}"
        return {"configurable": {**own, "thread_id": name}}

    def get_tuple(self, config):
        return super().get_tuple(self.scoped(config))

    def put(self, config, *rest):
        Path(self.path).write_text(json.dumps(config["configurable"]["thread_id"]))
        return super().put(self.scoped(config), *rest)

    def purge(self):
        Path(self.path).unlink()


@pytest.mark.parametrize("way", ["config", "attribute", "context", "instance"])
def test_an_unknown_class_is_never_written_and_keeps_tenants_apart(watcher, tmp_path, way):
    savers = {name: Audited(tmp_path / "audit") for name in "xy"}

    def visit(name):
        saver, config = savers[name if way == "instance" else "x"], thread()
        if way == "config":
            config["configurable"]["customer"] = name
        saver.tenant = name if way == "attribute" else ""
        token = TENANT.set(name if way == "context" else "")
        try:
            return turn(saver, name, config)
        finally:
            TENANT.reset(token)

    assert [*map(visit, "xyx")] == [["x", "a"], ["y", "a"], ["x", "a", "x", "a"]]
    assert [*tmp_path.iterdir()] == []


def test_a_copied_checkpoint_has_its_own_values_and_not_its_parents(watcher, tmp_path):
    graph = line(a=says("a"), b=says("b")).compile(Audited(tmp_path / "audit"))
    graph.invoke({"log": []}, thread())
    copied = graph.update_state(graph.get_state(thread()).config, None, "__copy__")
    assert graph.get_state(copied).values == {"log": ["a", "b"]}


def test_an_unknown_classs_own_deletion_is_refused(watcher, tmp_path):
    (file := tmp_path / "audit").touch()
    with pytest.raises(EngineError, match=r"`Audited\.purge` would change"):
        Audited(file).purge()
    assert file.exists()


class Archiving(Audited):
    """Its methods have names that say nothing of what they do."""

    def __init__(self, path):
        super().__init__(path)
        self.shelf = dbm.dumb
        self._clear_stale()

    def _clear_stale(self):
        Path(self.path).unlink()

    def retire(self):
        os.replace(self.path, f"{self.path}.old")

    def get_or_make(self, name):
        return self._note(name)

    def _note(self, name):
        Path(self.path).write_text(name)

    def label(self, name):
        with self.shelf.open(self.path) as shelf:
            shelf[name] = "1"

    def flush(self):
        self._note("everything")

    def save(self):
        Path(self.path).write_text("everything")

    def summary(self):
        return Path(self.path).read_text()

    def start_over(self, name):
        self.delete_thread(name)


def test_an_unknown_classs_extra_methods_are_judged_by_their_code(watcher, tmp_path):
    (file := tmp_path / "audit").write_text("kept")
    saver = Archiving(file)
    for write in saver.retire, lambda: saver.get_or_make("x"), lambda: saver.label("x"):
        with pytest.raises(EngineError, match="would change"):
            write()
    saver.save()
    saver.flush()
    turn(saver, "old")
    saver.start_over("t")
    assert (turn(saver, "new"), saver.summary()) == (["new", "a"], "kept")
    assert [*tmp_path.iterdir()] == [file]


def test_a_subclass_that_stays_in_memory_runs_whole(watcher):
    class Counting(InMemorySaver):
        count, lock = 0, threading.Lock()

        def put(self, *args):
            with self.lock:
                self.count += 1
            return super().put(*args)

    assert (turn(saver := Counting(), "new"), saver.count) == (["new", "a"], 3)


def test_each_postgresql_schema_has_its_own_threads(watcher, postgres):
    with (
        PostgresSaver.from_conn_string(postgres.admin_url) as public,
        PostgresSaver.from_conn_string(postgres.admin_url) as tenant,
    ):
        tenant.conn.execute("CREATE SCHEMA tenant")
        tenant.conn.execute("SET search_path = tenant")
        tenant.setup()
        assert [turn(public, 1), turn(tenant, 2)] == [[1, "a"], [2, "a"]]
        assert turn(public, 3) == [1, "a", 3, "a"]


def test_sql_that_would_change_postgresqls_threads_is_refused(watcher, postgres):
    with PostgresSaver.from_conn_string(postgres.admin_url) as saver:
        with watcher.away():
            turn(saver, "old")
        for statement in "DELETE FROM checkpoints", "DELETE /* all */ FROM -- of\n checkpoints":
            with pytest.raises(EngineError, match="would change"):
                saver.conn.execute(statement)
        with pytest.raises(EngineError, match="would change"), saver._cursor() as cursor:
            cursor.execute("CREATE TABLE audit (id int)")
        saver.delete_thread("t")
        assert saver.get_tuple(thread()) is None
        for query in (
            "-- any left?\nSELECT 1 FROM checkpoints",
            "WITH\n  RECURSIVE t AS (SELECT 1 FROM checkpoints) SELECT * FROM t -- any left?",
        ):
            assert saver.conn.execute(query).fetchall() == []
        with watcher.away():
            assert turn(saver, "new") == ["old", "a", "new", "a"]


def test_a_long_chat_is_serialized_to_the_same_bytes(watcher):
    serde = JsonPlusSerializer()
    chat = [kind(f"{n}", id=f"{n}") for n in range(50) for kind in (HumanMessage, AIMessage)]
    for change in (lambda: None, lambda: chat[3].additional_kwargs.update(n=(1,)), chat.pop):
        change()
        for value in (chat, {"id": "1", "channel_values": {"messages": chat, "n": 1}}):
            debugged = serde.dumps_typed(value)
            with watcher.away():
                assert debugged == serde.dumps_typed(value)
