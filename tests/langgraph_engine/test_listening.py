"""With a listener and no controller, LangGraph saves and streams exactly what it does alone."""

import sqlite3
from contextlib import closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import StateGraph
from pydantic import BaseModel

from langgraph_engine import graphs
from langgraph_engine.graphs import thread


def rows(path):
    """What each table holds, but for ids and times."""
    with closing(sqlite3.connect(path)) as database:
        names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        counts = {n: database.execute(f"SELECT count(*) FROM {n}").fetchone() for (n,) in names}
    with SqliteSaver.from_conn_string(str(path)) as saver:
        saved = [
            (
                each.metadata["step"],
                {name: type(value) for name, value in each.checkpoint["channel_values"].items()},
                sorted(name for _, name, _ in each.pending_writes),
            )
            for each in saver.list({"configurable": {"thread_id": "t", "checkpoint_ns": ""}})
        ]
    return counts, saved


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("shape", [s for s in graphs.SHAPES if s is not graphs.transcript])
def test_the_database_ends_as_after_a_plain_run(watcher, tmp_path, shape, durability):
    def two_turns(name):
        with SqliteSaver.from_conn_string(str(tmp_path / name)) as saver:
            graph, options = shape().compile(saver), {"durability": durability}
            first = graph.invoke({"log": []}, thread(), **options)
            second = list(graph.stream({"log": []}, thread(), stream_mode="values", **options))
            return first, second, graph.get_state(thread()).values, rows(tmp_path / name)

    watcher.controls = False
    with watcher.away():
        expected = two_turns("plain.sqlite")
    assert two_turns("watched.sqlite") == expected
    assert watcher.root.all("ended") == [("finished", None)]
    assert watcher.root.all("merged")


def test_a_transcript_is_saved_as_one(watcher, invoke):
    """`SqliteSaver` takes no transcripts."""

    def two_turns():
        saver = InMemorySaver()
        graph = graphs.transcript().compile(saver)
        for word in "one", "two":
            invoke(graph, {"log": [{"role": "human", "content": word, "id": word}]}, thread())
        return graph.get_state(thread()).values, len(saver.transcript_entries)

    watcher.controls = False
    with watcher.away():
        expected = two_turns()
    assert two_turns() == expected
    assert expected[1]


def test_a_returned_model_may_iterate_as_it_likes(watcher):
    class Basket(BaseModel):
        prices: list[int] = []

        def __iter__(self):
            return iter(self.prices)

    builder = StateGraph(Basket).add_node("fill", lambda _: Basket(prices=[3, 4]))
    watcher.controls = False
    assert builder.set_entry_point("fill").compile().invoke({}) == {"prices": [3, 4]}
    assert watcher.root.all("ended") == [("finished", None)]
