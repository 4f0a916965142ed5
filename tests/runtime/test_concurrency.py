"""Parallel tasks, timeouts and streams that flow while a node runs."""

import asyncio
import contextvars
import pickle
import threading

import pytest

from graphdbg.core import GraphTimeoutError, NodeTimeoutError, Send
from graphdbg.core import dropin as api
from runtime.programs.observe import Calls, node, quick_retry, saved, thread, wire

both_ways = pytest.mark.parametrize(
    "call",
    [lambda g, *a: g.invoke(*a), lambda g, *a: asyncio.run(g.ainvoke(*a))],
    ids=["sync", "async"],
)


def fan_out(work, width):
    builder = wire(api, "work", work=work)
    return builder.set_conditional_entry_point(
        lambda s: [Send("work", n) for n in range(width)]
    ).compile()


@pytest.fixture
def release():
    """Nodes that are left behind wait on this."""
    event = threading.Event()
    yield event
    event.set()


@both_ways
def test_max_concurrency_is_reached_and_not_passed(call):
    three, running, peaks = threading.Barrier(3, timeout=20), set(), []

    def work(n):
        running.add(n)
        three.wait()
        peaks.append(len(running))
        three.wait()
        running.remove(n)
        return {"log": [n]}

    assert call(fan_out(work, 9), {}, {"max_concurrency": 3})["log"] == list(range(9))
    assert max(peaks) == 3


def test_nested_fan_outs_do_not_starve_each_other():
    inner = fan_out(lambda n: {"log": [1]}, 40)
    assert len(fan_out(lambda n: inner.invoke({}), 40).invoke({})["log"]) == 1600


@both_ways
@pytest.mark.parametrize("width", [1, 3])
def test_tasks_inherit_the_callers_context_and_leave_it_alone(call, width):
    variable = contextvars.ContextVar("variable")
    variable.set("caller")

    def work(n):
        seen = variable.get()
        variable.set("task")
        return {"log": [seen]}

    assert call(fan_out(work, width), {})["log"] == ["caller"] * width
    assert variable.get() == "caller"


def test_queued_tasks_do_not_start_after_a_failure():
    calls = Calls()
    with pytest.raises(ConnectionError):
        fan_out(calls.flaky("work"), 5).invoke({}, {"max_concurrency": 1})
    assert calls.counts() == {"work": 1}


@both_ways
def test_a_sync_node_times_out_and_the_thread_resumes(call, release):
    slow = node(lambda s: release.wait(60) and {"log": ["slow"]}, timeout=0.05)
    graph = saved(api, wire(api, "START>a>slow", slow=slow))
    with pytest.raises(NodeTimeoutError, match=r"`slow` did not finish within .* 0.05 s"):
        call(graph, {}, thread())
    assert graph.get_state(thread()).next == ("slow",)
    release.set()
    patient = wire(api, "START>a>slow").compile(graph.checkpointer)
    assert call(patient, None, thread()) == {"log": ["a", "slow"]}


@both_ways
def test_a_run_times_out_inside_a_subgraph_and_is_not_retried(call, release):
    calls = Calls()
    child = wire(api, "START>x", x=calls.node("x", lambda s: release.wait(60) and None)).compile()
    policy = quick_retry(api, retry_on=Exception)
    graph = wire(api, "START>child", child=node(child, retry_policy=policy)).compile(timeout=0.2)
    with pytest.raises(GraphTimeoutError, match=r"0\.2 s"):
        call(graph, {})
    assert calls.counts().get("x", 1) == 1


@both_ways
def test_a_run_of_quick_steps_times_out(call):
    graph = wire(api, "START>a>a", a=lambda s: None).compile(timeout=0.05)
    with pytest.raises(GraphTimeoutError):
        call(graph, {}, {"recursion_limit": 10**9})


def test_an_async_node_that_times_out_is_cancelled():
    async def main():
        cancelled = asyncio.Event()

        async def stall(state):
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        with pytest.raises(NodeTimeoutError):
            await wire(api, "START>a", a=node(stall, timeout=0.02)).compile().ainvoke({})
        await cancelled.wait()

    asyncio.run(main())


def test_a_chunk_reaches_the_reader_while_its_node_runs():
    heard = threading.Event()

    def talk(state, writer):
        writer("started")
        writer(heard.wait(20))

    graph = wire(api, "START>a", a=talk).compile()
    assert [heard.set() or c for c in graph.stream({}, stream_mode="custom")] == ["started", True]

    async def read():
        return [heard.set() or chunk async for chunk in graph.astream({}, stream_mode="custom")]

    heard.clear()
    assert asyncio.run(read()) == ["started", True]


def test_cancelling_a_call_cancels_its_tasks():
    async def main():
        started, ended = asyncio.Semaphore(0), []

        async def work(n):
            started.release()
            try:
                await asyncio.Event().wait()
            finally:
                ended.append(n)

        call = asyncio.create_task(fan_out(work, 2).ainvoke({}))
        for _ in range(2):
            await started.acquire()
        call.cancel()
        await asyncio.wait([call])
        return call.cancelled(), sorted(ended)

    assert asyncio.run(main()) == (True, [0, 1])


def test_the_events_mode_tells_the_steps():
    builder = wire(api, "START>a b").add_conditional_edges("a", lambda s: "b")
    events = list(builder.compile().stream({}, stream_mode="events"))
    assert " ".join(type(event).__name__ for event in events) == (
        "RunStarted Committed Planned TaskStarted Routed TaskFinished Merged Committed "
        "Planned TaskStarted TaskFinished Merged Committed RunEnded"
    )
    assert (events[11].old, events[11].update, events[11].new) == (["a"], ["b"], ["a", "b"])


def test_a_run_times_out_in_a_router(release):
    builder = wire(api, "START>a").add_conditional_edges("a", lambda s: release.wait() and [])
    with pytest.raises(api.GraphTimeoutError) as raised:
        builder.compile(timeout=0.05).invoke({})
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_a_sibling_that_runs_on_after_a_failure_is_kept():
    calls, started, failing = Calls(), threading.Event(), threading.Event()
    flaky = calls.flaky("a")
    a = lambda state: started.wait(20) and (failing.set() or flaky(state))  # noqa: E731
    b = calls.node("b", lambda state: started.set() or (failing.wait(20) and {"log": ["b"]}))
    graph = saved(api, wire(api, "START>a START>b", a=a, b=b))
    with pytest.raises(ConnectionError):
        graph.invoke({}, thread())
    assert graph.invoke(None, thread()) == {"log": ["a", "b"]}
    assert calls.counts() == {"a": 2, "b": 1}
