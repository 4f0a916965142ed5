"""A call that has a recorder and no controller is recorded, and is otherwise left as it is."""

import asyncio

import pytest

from graphdbg.core.analysis.findings import Inspector
from graphdbg.core.debuggee.call_recorder import CallRecorder, RecordingKit, recorded_task
from graphdbg.core.debuggee.event_log import EventLog
from graphdbg.core.debuggee.graphs import GraphRegistry
from graphdbg.core.engines import Engines
from graphdbg.core.events import RunEnded, TaskFinished
from graphdbg.core.recording.reader import end_of
from graphdbg.core.tap import Tap

THREAD = {"configurable": {"thread_id": "t"}}


@pytest.fixture
def log(tmp_path):
    log = EventLog(tmp_path / "run.graphdbg", lambda notice: None, pytest.fail)
    kit = RecordingKit(log, GraphRegistry(), Inspector(()))

    def watch(graph, call):
        with log.lock:
            recorder = CallRecorder(kit, graph, call, recorded_task())
            recorder.start_nested() if recorder.parent else recorder.start()
        return Tap([recorder])

    engines = Engines(watch, is_debugging=lambda: False)
    engines.attach_native()
    engines.attach_langgraph()
    yield log
    engines.uninstall()
    log.close()


def recorded(log, kind):
    log.flush()
    return list(log.recording.walk(kind, at=end_of(0)))


@pytest.mark.slow
def test_the_programs_own_database_store_and_cache_are_used(api, log, tmp_path):
    runs, store, cache = [], api.InMemoryStore(), api.InMemoryCache()

    def pay(state, store):
        runs.append("pay")
        store.put(("paid",), "order", {"euros": 12})
        return {"log": ["paid"]}

    inner = api.line(ask=lambda state: {"log": [api.interrupt("Ship?")]}).compile()
    cached = {"cache_policy": api.CachePolicy(key_func=lambda state: "same")}
    builder = api.line(pay=(pay, cached), inner=lambda state: inner.invoke({}))

    def with_new_connection(action):
        with api.SqliteSaver.from_conn_string(str(tmp_path / "threads.sqlite")) as saver:
            return action(builder.compile(saver, store=store, cache=cache))

    with_new_connection(lambda graph: graph.invoke({}, THREAD))
    with_new_connection(lambda graph: graph.invoke(api.Command(resume="yes"), THREAD))
    with_new_connection(lambda graph: graph.update_state(THREAD, {"log": ["edited"]}))
    with_new_connection(lambda graph: graph.invoke({}, THREAD))

    state = with_new_connection(lambda graph: graph.get_state(THREAD))
    assert state.values == {"log": ["paid", "yes", "edited", "paid"]}
    assert (runs, store.get(("paid",), "order").value) == (["pay"], {"euros": 12})
    assert b"edited" in b"".join(f.read_bytes() for f in tmp_path.glob("threads.sqlite*"))
    ends = [end.event.status for end in recorded(log, RunEnded) if not end.path]
    assert ends == ["interrupted", "finished", "interrupted"]
    done = [(*end.path, end.event.node) for end in recorded(log, TaskFinished)]
    assert done == [("pay",), ("inner", "ask"), ("inner",), ("pay",)]


def test_an_interrupt_is_streamed_while_a_sibling_still_runs(api, log):
    async def main():
        heard = asyncio.Event()

        async def slow(state):
            await asyncio.wait_for(heard.wait(), 20)

        builder = api.line(slow=slow).add_node("ask", lambda state: api.interrupt("Ship?"))
        graph = builder.add_edge("__start__", "ask").compile()
        async for chunk in graph.astream({}, stream_mode=["updates", "custom"]):
            if "__interrupt__" in chunk[1]:
                heard.set()
        assert "time" not in vars(asyncio.get_running_loop())

    asyncio.run(main())
    assert [end.event.node for end in recorded(log, TaskFinished)] == ["slow"]
