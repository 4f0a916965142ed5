"""With a tap that changes nothing, a program gives what it gives alone."""

import asyncio
import inspect
import threading
import time

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.pregel import Pregel, _retry, _runner, main
from langgraph.types import Command, interrupt

from graphdbg.core.engines.interface import EngineError
from langgraph_engine import graphs, taps
from langgraph_engine.graphs import State, asks, line, says, side_by_side, thread
from langgraph_engine.models import Scripted


@pytest.fixture
def compare(engine):
    """Run a scenario alone and then tapped, and return the result that they agree on."""

    def compare(scenario):
        expected = scenario()
        watcher = taps.Watcher()
        engine.attach(watcher)
        assert scenario() == expected
        assert watcher.taps
        assert all(tap.names[-1] == "ended" for tap in watcher.taps)
        return expected

    return compare


def past(graph):
    return [
        (state.values, state.next, state.metadata["step"], state.metadata.get("source"))
        for state in graph.get_state_history(thread())
    ]


def test_the_script_replays_from_before_a_subgraph(compare, invoke):
    def scenario():
        graph = graphs.nested().compile(InMemorySaver())
        invoke(graph, {"log": []}, thread())
        earlier = next(s for s in graph.get_state_history(thread()) if s.next == ("inner",))
        return invoke(graph, None, earlier.config), past(graph)

    compare(scenario)


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("shape", [s for s in graphs.SHAPES if s is not graphs.unusual_channels])
def test_turns_and_their_history(compare, invoke, shape, durability):
    if shape is graphs.tangle and durability == "async":
        durability = "sync"  # A save in the background may catch a join too full.

    def scenario():
        graph = shape().compile(InMemorySaver())
        turns = [invoke(graph, {"log": []}, thread(), durability=durability) for _ in range(2)]
        return turns, past(graph)

    compare(scenario)


def test_mixed_nodes(compare):
    compare(lambda: asyncio.run(graphs.mixed().compile().ainvoke({})))


def test_the_scripts_own_time_travel_and_updates(compare, invoke):
    def scenario():
        graph = line(a=says("a"), b=says("b"), c=says("c")).compile(InMemorySaver())
        invoke(graph, {"log": []}, thread())
        middle = next(s for s in graph.get_state_history(thread()) if s.next == ("b",))
        fork = graph.update_state(middle.config, {"n": 1})
        results = [invoke(graph, None, fork), invoke(graph, None, middle.config)]
        query = {"filter": {"source": "loop"}, "before": fork, "limit": 2}
        return results, past(graph), [s.values for s in graph.get_state_history(thread(), **query)]

    compare(scenario)


@pytest.mark.parametrize("memory", [None, True, False])
def test_interrupts_in_subgraphs(compare, invoke, memory):
    def scenario():
        inner = line(a=says("a"), ask=asks("?")).compile(checkpointer=memory)
        graph = line(middle=line(inner=inner).compile()).compile(InMemorySaver())
        seen = []
        for given in [{"log": []}, Command(resume="yes", update={"n": 1})] * 2:
            result = invoke(graph, given, thread())
            seen.append(([i.value for i in result.pop("__interrupt__", ())], result))
        return seen

    assert compare(scenario)[0][0] == ["?"]


def test_every_entry_point(compare):
    graph = line(a=says("a"), inner=line(b=says("b"), ask=asks("?")).compile())
    graph = graph.compile()

    def shapes(chunks):
        return [(len(ns), mode, list(payload)) for ns, mode, payload in chunks]

    async def events():
        return [
            (e["event"], e["name"]) async for e in graphs.counter().compile().astream_events({})
        ]

    def scenario():
        return (
            shapes(graph.stream({}, stream_mode=["values", "updates"], subgraphs=True)),
            graphs.counter().compile().batch([{"n": 0}, {"n": 2}]),
            asyncio.run(graphs.counter().compile().abatch([{"n": 0}, {"n": 2}])),
            asyncio.run(events()),
        )

    compare(scenario)


@pytest.mark.filterwarnings("ignore:.*v3")
def test_the_newer_stream_formats(compare):
    if not hasattr(Pregel, "_pregel_stream_v3"):
        pytest.skip("this LangGraph has no version 3 stream")
    graph = graphs.counter().compile()
    compare(lambda: (graph.stream_events({}, version="v3").output, graph.invoke({}, version="v2")))


def test_an_agent_with_middleware_and_approval(compare, invoke, agents):
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    def scenario():
        middleware = [
            agents.middleware.ModelCallLimitMiddleware(run_limit=5),
            agents.middleware.HumanInTheLoopMiddleware({"add": True}),
        ]
        model = Scripted(calls_tools=True)
        agent = agents.create_agent(
            model, [add], middleware=middleware, checkpointer=InMemorySaver()
        )
        asked = invoke(agent, {"messages": [HumanMessage("sum", id="h")]}, thread())
        edit = {"type": "edit", "edited_action": {"name": "add", "args": {"a": 10, "b": 2}}}
        done = invoke(agent, Command(resume={"decisions": [{"type": "approve"}, edit]}), thread())
        messages = [(type(m), m.model_dump(exclude={"id"})) for m in done["messages"]]
        return asked["__interrupt__"][0].value, messages

    _, messages = compare(scenario)
    assert [fields["content"][-2:] for _, fields in messages[2:]] == ["3", "12", "ne"]


def test_the_functional_api_with_an_interrupt(compare):
    def scenario():
        ran = []

        @task
        def double(n):
            ran.append(n)
            return graphs.counter().compile().invoke({"n": n})["n"] * 2

        @task
        def confirm(numbers):
            return interrupt(numbers)

        @entrypoint(checkpointer=InMemorySaver())
        def flow(n):
            numbers = [future.result() for future in [double(n), double(n + 1)]]
            return numbers, confirm(numbers).result()

        question = flow.invoke(5, thread())["__interrupt__"][0].value
        return question, flow.invoke(Command(resume="yes"), thread()), sorted(ran)

    assert compare(scenario) == ([12, 14], ([12, 14], "yes"), [5, 6])


def test_a_call_without_a_tap_writes_to_the_programs_saver(watcher):
    saver = InMemorySaver()
    graph = line(a=says("a")).compile(saver)
    with watcher.away():
        graph.invoke({}, thread())
    assert saver.get(thread())["channel_values"]["log"] == ["a"]


def test_detach_restores_everything_however_often_it_was_attached(engine):
    def state():
        return [
            dict(vars(owner)) for owner in (Pregel, main, _runner, _retry, asyncio.BaseEventLoop)
        ]

    before, first, second = state(), taps.Watcher(), taps.Watcher()
    engine.attach(first)
    engine.attach(second)
    graphs.counter().compile().invoke({})
    assert inspect.isasyncgenfunction(Pregel.astream)
    engine.detach()
    assert (len(first.taps), len(second.taps)) == (0, 1)
    assert state() == before


def test_a_missing_private_name_names_the_versions_that_work(engine, monkeypatch):
    monkeypatch.delattr(_runner, "run_with_retry")
    with pytest.raises(EngineError, match=r"run_with_retry.*Releases 1\.0\.0 to"):
        engine.attach(taps.Watcher())


LIMIT = 2


def long_stop(tap, *_):
    tap.clock.stop()
    time.sleep(LIMIT * 1.1)
    tap.clock.start()


def stop_in_the_subgraph(watcher):
    watcher.once("task_started", long_stop, lambda tap, *_: tap.call.nested)
    return line(a=says("a")).compile()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Using `step_timeout`")
def test_a_step_timeout_ignores_a_stop_but_not_slowness(watcher, invoke):
    graph = line(inner=stop_in_the_subgraph(watcher)).compile()
    graph.step_timeout = LIMIT
    assert invoke(graph, {}) == {"log": ["a"]}
    slow = line(slow=lambda state: time.sleep(LIMIT)).compile()
    slow.step_timeout = 0.01
    with pytest.raises(TimeoutError):
        invoke(slow, {})


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["run_timeout", "idle_timeout"])
def test_a_node_timeout_ignores_a_stop_but_not_slowness(watcher, kind):
    policy, error = (
        graphs.newer("types", "TimeoutPolicy"),
        graphs.newer("errors", "NodeTimeoutError"),
    )
    inner = stop_in_the_subgraph(watcher)

    def limited(action, seconds):
        builder = StateGraph(State).add_node("node", action, timeout=policy(**{kind: seconds}))
        return asyncio.run(builder.add_edge(START, "node").compile().ainvoke({}))

    async def calls(state):
        return await inner.ainvoke({})

    async def stuck(state):
        await asyncio.Event().wait()

    assert limited(calls, LIMIT) == {"log": ["a"]}
    with pytest.raises(error) as raised:
        limited(stuck, 0.01)
    assert watcher.root.all("task_failed") == [(0, raised.value, None)]


@pytest.mark.slow
def test_the_programs_own_timer_ignores_a_stop(watcher):
    graph = side_by_side(inner=stop_in_the_subgraph(watcher)).compile()
    assert asyncio.run(asyncio.wait_for(graph.ainvoke({}), LIMIT)) == {"log": ["a"]}


def test_a_reader_gets_a_question_while_a_sibling_is_still_running(watcher):
    shown = threading.Event()
    builder = side_by_side(ask=graphs.asks("?"), work=lambda state: {"log": [shown.wait(20)]})
    # With `updates` alone, LangGraph itself may hold a chunk back until the next task ends.
    modes = ["updates", "custom"]
    for _, chunk in builder.compile(InMemorySaver()).stream({}, thread(), stream_mode=modes):
        if "__interrupt__" in chunk:
            shown.set()
    assert chunk == {"work": {"log": [True]}}


def test_a_node_that_is_replaced_between_two_calls_runs_as_replaced(watcher):
    graph = line(a=says("a")).compile()
    assert graph.invoke({}) == {"log": ["a"]}
    graph.nodes["a"] = graph.nodes["a"].copy({"bound": RunnableLambda(says("stub"))})
    assert graph.invoke({}) == {"log": ["stub"]}
