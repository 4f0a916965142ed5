"""A program's store under the debugger: its past, its edits, and its safety."""

import json
import subprocess
import sys

import pytest

from driving import do, refusal, steady_findings
from graphdbg.cli.api import debug

NOTES = """
from langgraph.store.memory import InMemoryStore
store = InMemoryStore()
store.put(("users", "ada"), "profile", {"visits": 0})
def visit(state):
    profile = store.get(("users", "ada"), "profile").value
    profile["visits"] += state["n"]
    store.put(("users", "ada"), "profile", profile)
    store.put(("notes",), str(state["n"]), {"n": state["n"]})
def report(state, runtime):
    keys = sorted(item.key for item in runtime.store.search(("notes",)))
    return {"log": keys, "n": runtime.store.get(("users", "ada"), "profile").value["visits"]}
builder = StateGraph(State).add_sequence([visit, report]).add_edge(START, "visit")
graph = builder.compile(store=store)
"""


@pytest.mark.slow
def test_each_branch_has_the_store_of_its_own_past(project, engine):
    debugger = project.debug(NOTES, {"n": 1}, engine)
    do(debugger, "continue", "rewind 0", "set n = 2", "continue")
    assert debugger.state == {"log": ["2"], "n": 2}
    do(debugger, "rewind 1", "goto visit", "continue")
    assert debugger.state == {"log": ["1"], "n": 2}
    do(debugger, "rewind 0", "set n = 5", "next", "reload", "continue")
    assert debugger.state == {"log": ["5"], "n": 5}
    assert debugger.findings == []

    visits = "print store.get(('users', 'ada'), 'profile').value['visits']"
    assert do(debugger, visits).value == 5
    do(debugger, "rewind 0", "print store.delete(('users', 'ada'), 'profile')")
    assert do(debugger, visits).value == 0


def test_items_are_listed_with_their_writers_and_edited(project, engine):
    debugger = project.debug(NOTES, {"n": 1}, engine)
    assert do(debugger, "store").text == 'users/ada\n  profile = {"visits": 0}  (the script)'
    rows = do(debugger, "continue", "store").value
    assert [(row["key"], row["value"], row["node"], row["step"]) for row in rows] == [
        ("1", {"n": 1}, "visit", 1),
        ("profile", {"visits": 1}, "visit", 1),
    ]
    for spelled in "users", "users/ada/", "users/ada/profile", "('users', 'ada')":
        assert [row["key"] for row in do(debugger, f"store {spelled}").value] == ["profile"]
    assert do(debugger, "store user").text == "No item is known under user here."

    reply = do(debugger, "rewind 1", "store set users/ada/profile = {'visits': 40 + n}")
    assert reply.value["branched"]
    do(debugger, "store remove notes/1", "store set ('notes', 'a=b/c') = {}", "continue")
    assert debugger.state == {"log": ["a=b/c"], "n": 41}
    assert [row["writer"] for row in do(debugger, "store").value] == ["your edit"] * 2
    assert "dict" in refusal(debugger, "store set notes/1 = 3")
    assert "NAMESPACE/KEY" in refusal(debugger, "store set notes = {}")
    assert do(debugger, "branch 0", "store notes").value[0]["key"] == "1"


def test_an_edit_of_a_live_run_holds_without_a_new_branch(project, engine):
    debugger = project.debug(NOTES + "graph.invoke({'n': 1})", None, engine)
    do(debugger, "step", "store set users/ada/profile = {'visits': 7}", "where", "continue")
    assert debugger.state == {"log": ["1"], "n": 8}
    assert debugger.session.cursor.branch == 0


def test_a_task_that_starts_again_does_not_see_its_own_first_writes(project, engine):
    source = """
    from langgraph.store.memory import InMemoryStore
    inner = StateGraph(State).add_node("inside", mark("inside")).add_edge(START, "inside").compile()
    def charge(state, runtime):
        paid = runtime.store.get(("paid",), "order")
        for n in 1, 2:
            runtime.store.put(("paid",), "order", {"n": n})
        inner.invoke({})
        return {"log": ["skipped" if paid else "charged"]}
    builder = StateGraph(State).add_node(charge).add_edge(START, "charge")
    graph = builder.compile(store=InMemoryStore())
    """
    debugger = project.debug(source, {}, engine)
    do(debugger, "continue", "rewind 1", "rerun", "continue")
    assert debugger.session.position.cursor.branch == 1
    assert debugger.state["log"] == ["charged"]
    assert do(debugger, "store").value[0]["value"] == {"n": 2}


ON_POSTGRES = """
from langgraph.store.postgres import PostgresStore
class Audited(PostgresStore):
    def put(self, namespace, key, value, **options):
        super().put(namespace, key, {**value, "audited": True}, **options)
    def erase(self):
        with self._cursor() as cursor:
            cursor.execute("TRUNCATE store")
def read(state):
    store.put(("notes",), "new", {"text": "made up"})
    item = store.get(("notes",), str(state["n"]))
    return {"log": [item.value["text"], *store.get(("notes",), "new").value]}
with Audited.from_conn_string(sys.argv[1], ttl={"default_ttl": 60}) as store:
    for harm in store.erase, lambda: store.conn.execute("DELETE FROM store"):
        try:
            harm()
        except Exception as error:
            called(type(error).__name__)
    called(store.sweep_ttl())
    StateGraph(State).add_node(read).add_edge(START, "read").compile().invoke({"n": 1})
    for row in store.conn.execute("SELECT key FROM store WHERE key LIKE %s", ["%e%"]):
        called(row["key"])
"""


@pytest.mark.slow
def test_postgres_is_never_written_and_a_fork_says_when_it_reads_it(project, database, tmp_path):
    from langgraph.store.postgres import PostgresStore

    def rows():
        return store.conn.execute("SELECT * FROM store ORDER BY key").fetchall()

    with PostgresStore.from_conn_string(database) as store:
        store.setup()
        for key, ttl in ("1", 60), ("2", 60), ("expired", -1):
            store.put(("notes",), key, {"text": "old"}, ttl=ttl)
        before = rows()
        debugger = project.debug(ON_POSTGRES, None, "langgraph", arguments=[database])
        do(debugger, "continue")
        assert debugger.state["log"] == ["old", "text", "audited"]
        assert project.calls == ["EngineError", "EngineError", "1", "new"]
        assert rows() == before
        assert "may hold more" in do(debugger, "store").text

        for key in "12":
            store.put(("notes",), key, {"text": "changed since"})
        do(debugger, "rewind 0", "rerun", "continue")
        assert (debugger.state["log"][0], debugger.findings) == ("old", [])
        do(debugger, "rewind 0", "set n = 2", "continue")
        assert debugger.state["log"][0] == "changed since"
        (finding,) = debugger.findings
        assert "`read` read the real store as it is now" in finding.message


UNKNOWN = """
import json
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
FILE = os.path.join(os.path.dirname(__file__), "store.json")
class FileStore(BaseStore):
    def load(self):
        store = InMemoryStore()
        for key, value in json.load(open(FILE)).items():
            store.put(("notes",), key, value)
        return store
    def save(self, store):
        json.dump({item.key: item.value for item in store.search(())}, open(FILE, "w"))
    def batch(self, ops):
        results = (store := self.load()).batch(ops)
        if any(hasattr(op, "value") for op in ops):
            self.save(store)
        return results
    async def abatch(self, ops):
        return await asyncio.get_running_loop().run_in_executor(None, self.batch, ops)
    def read(self, namespace, key):
        return self.load().read(namespace, key)
    def scan(self, prefix):
        return self.load().scan(prefix)
    def write(self, namespace, key, item):
        (store := self.load()).write(namespace, key, item)
        self.save(store)
async def count(state):
    n = (await store.aget(("notes",), "count")).value["n"]
    await store.aput(("notes",), "count", {"n": n + 1})
    await store.adelete(("notes",), "other")
    return {"n": n, "log": [item.key for item in await store.asearch(("notes",))]}
def last(state):
    return {"n": store.get(("notes",), "count").value["n"]}
store = FileStore()
graph = StateGraph(State).add_sequence([count, last]).add_edge(START, "count").compile()
"""


@pytest.mark.slow
def test_a_saved_run_and_a_test_see_an_unknown_store_as_it_was(project, engine, tmp_path):
    file, saved, test = (tmp_path / name for name in ("store.json", "run.graphdbg", "test_it.py"))
    file.write_text(before := json.dumps({"count": {"n": 1}, "other": {}}))
    debugger = project.debug(UNKNOWN, {}, engine)
    do(debugger, "continue", f"save {saved}", "rewind 1", "step", "step", f"export {test}")
    assert debugger.session.position.task == "last"
    assert file.read_text() == before
    do(debugger, "rewind 0", "step", "step", f"export {tmp_path / 'test_count.py'}")

    file.write_text(after := json.dumps({"count": {"n": 50}}))
    with debug(saved, program=str(project.file), engine=engine) as reopened:
        assert do(reopened, "store").value[0]["value"] == {"n": 2}
        do(reopened, "rewind 0", "rerun", "continue")
        assert (reopened.state, steady_findings(reopened)) == ({"log": ["count"], "n": 2}, [])
    if engine == "langgraph":
        line = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "test_last"]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
        assert "1 passed" in done.stdout, done.stdout
    assert file.read_text() == after


@pytest.mark.slow
def test_a_store_of_no_base_class_is_protected_and_so_are_its_extra_methods(project):
    source = """
    import json, pathlib
    from langgraph.store.base import Item
    FILE = pathlib.Path(__file__).with_name("store.json")
    class Notes:
        def get(self, namespace, key):
            value, now = json.loads(FILE.read_text()).get(key), "2020-01-01"
            return value and Item(
                value=value, key=key, namespace=namespace, created_at=now, updated_at=now
            )
        def put(self, namespace, key, value):
            self.overwrite({**json.loads(FILE.read_text()), key: value})
        def overwrite(self, everything):
            FILE.write_text(json.dumps(everything))
        def bump(self):
            self.put(("notes",), "count", {"n": self.get(("notes",), "count").value["n"] + 1})
    def count(state, runtime):
        runtime.store.bump()
        try:
            runtime.store.overwrite({})
        except PermissionError:
            return {"n": runtime.store.get(("notes",), "count").value["n"]}
    graph = StateGraph(State).add_node(count).add_edge(START, "count").compile(store=Notes())
    """
    (file := project.folder / "store.json").write_text(before := '{"count": {"n": 1}}')
    debugger = project.debug(source, {}, "langgraph")
    do(debugger, "continue")
    assert (debugger.state["n"], file.read_text()) == (2, before)


@pytest.mark.slow
def test_a_store_that_saves_itself_at_the_end_leaves_its_file_alone(project, tmp_path):
    source = """
    import json
    from langgraph.store.base import BaseStore
    from langgraph.store.memory import InMemoryStore
    class Kept(InMemoryStore):
        def __init__(self, path):
            super().__init__()
            self.path = path
            for key, value in json.load(open(path)).items():
                self.put(("notes",), key, value)
        def close(self):
            json.dump({item.key: item.value for item in self.search(())}, open(self.path, "w"))
        save = close
    class Counting(BaseStore):
        def __init__(self, inner):
            self.inner, self.count = inner, 0
        def batch(self, ops):
            self.count += 1
            return self.inner.batch(ops)
        async def abatch(self, ops):
            return self.batch(ops)
    store, scratch = Kept(sys.argv[1]), Counting(InMemoryStore())
    def note(state):
        store.put(("notes",), "new", {})
        store.save()
        scratch.put(("scratch",), "k", {})
        return {"log": [item.key for item in store.search(())], "n": scratch.count}
    StateGraph(State).add_node(note).add_edge(START, "note").compile().invoke({})
    store.close()
    """
    (file := tmp_path / "store.json").write_text('{"old": {}}')
    debugger = project.debug(source, None, "langgraph", arguments=[str(file)])
    rows = do(debugger, "continue", "store").value
    assert debugger.state == {"log": ["old", "new"], "n": 1}
    assert [(row["store"], row["key"], row["writer"]) for row in rows] == [
        ("InMemoryStore", "k", "note, step 1"),
        ("Kept", "new", "note, step 1"),
        ("Kept", "old", "there before"),
    ]
    assert file.read_text() == '{"old": {}}'


@pytest.mark.slow
def test_a_fork_and_a_test_read_an_async_store_that_the_script_has_closed(project, tmp_path):
    source = """
    from langgraph.store.sqlite import AsyncSqliteStore
    def recall(state, store):
        hits = store.search(("notes",), filter={"n": state["n"]})
        store.put(("seen",), "last", {})
        return {"log": [hit.key for hit in hits] + [each[0] for each in store.list_namespaces()]}
    builder = StateGraph(State).add_node(recall).add_edge(START, "recall")
    async def main():
        async with AsyncSqliteStore.from_conn_string(os.path.dirname(__file__) + "/s.db") as store:
            for n in 1, 2:
                await store.aput(("notes",), str(n), {"n": n})
            await builder.compile(store=store).ainvoke({"n": 1})
    asyncio.run(main())
    """
    debugger = project.debug(source, None, "langgraph")
    do(debugger, "continue", "rewind 0", "set n = 2", "continue")
    assert debugger.state["log"] == ["2", "notes", "seen"]
    assert debugger.session.store().stores == ("SqliteStore",)
    do(debugger, "branch 0", "rewind 0", "step", "step", f"export {tmp_path / 'test_it.py'}")
    line = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
    assert "read as it is now" in done.stdout


def test_a_graph_object_leaves_its_sqlite_store_as_it_was(tmp_path):
    from langgraph.graph import START, StateGraph
    from langgraph.store.sqlite import SqliteStore

    def note(state, runtime):
        runtime.store.put(("notes",), "new", {"n": 2})
        return [item.key for item in runtime.store.search(("notes",), filter={"n": {"$gt": 1}})]

    with SqliteStore.from_conn_string(str(tmp_path / "store.db")) as store:
        store.put(("notes",), "old", {"n": 1})
        builder = StateGraph(list).add_node(note).add_edge(START, "note")
        with debug(builder.compile(store=store), []) as debugger:
            do(debugger, "continue")
            assert debugger.state == ["new"]
        store.put(("notes",), "later", {})
        assert {item.key for item in store.search(())} == {"old", "later"}
