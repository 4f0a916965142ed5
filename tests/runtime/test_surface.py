"""The runtime's objects have each public attribute of LangGraph's, or refuse it with advice."""

import sqlite3
from contextlib import closing

import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from graphdbg.core import UnsupportedError, dropin
from runtime import apis
from runtime.programs.observe import saved, thread, wire


def objects_of(api):
    def pause(state, runtime):
        found.extend([runtime, runtime.execution_info])
        api.interrupt("go on?")

    found, store = [], api.InMemoryStore()
    store.put(("notes",), "key", {})
    builder = wire(api, "START>a", a=pause)
    graph = saved(api, builder)
    graph.invoke({}, thread())
    state, drawing = graph.get_state(thread()), graph.get_graph()
    return [
        *(builder, builder.nodes["a"], graph, graph.nodes["a"], graph.checkpointer, *found),
        *(state, *state.tasks, *state.interrupts, drawing, drawing.nodes["a"], drawing.edges[0]),
        *(store, *store.search(()), api.InMemoryCache(), api.RetryPolicy(), api.CachePolicy()),
        *(api.Send("a", 1), api.Command(), api.Overwrite(1), api.ToolNode([])),
        *(api.AgentMiddleware(), api.ToolRuntime({}, None, {}, print, "id", None)),
        *(api.ToolStrategy({"title": "A"}), api.ProviderStrategy({"title": "A"})),
    ]


def without_advice(theirs, ours):
    missing = []
    for name in dir(theirs):
        try:
            getattr(ours, name)
        except AttributeError as error:
            if "Install LangGraph" not in str(error) and not (name[0] == "_" or name.isupper()):
                missing.append(f"{type(theirs).__name__}.{name}")
    return missing


def test_graphs_and_all_that_they_hand_out():
    pairs = zip(objects_of(apis.langgraph), objects_of(dropin), strict=True)
    assert [name for pair in pairs for name in without_advice(*pair)] == []


def test_the_sqlite_saver():
    with closing(sqlite3.connect(":memory:")) as connection:
        assert without_advice(SqliteSaver(connection), dropin.SqliteSaver(connection)) == []


def test_the_postgres_saver(url):
    with psycopg.connect(url) as connection:
        assert without_advice(PostgresSaver(connection), dropin.PostgresSaver(connection)) == []


def test_setting_what_would_have_no_effect_is_refused():
    with pytest.raises(UnsupportedError, match="retry_policy"):
        wire(dropin, "START>a").compile().retry_policy = dropin.RetryPolicy()


def test_a_copy_of_a_graph_can_have_a_checkpointer():
    def scenario(api):
        graph = wire(api, "START>a").compile()
        copy = graph.copy({"checkpointer": api.InMemorySaver(), "name": "copy"})
        results = [each.invoke({}, thread()) for each in (copy, copy, graph.copy())]
        return [results, copy.name, graph.name]

    apis.assert_same_on_both(scenario)
