import asyncio
import contextlib
import contextvars
import operator
import threading
from concurrent.futures import Future
from typing import Annotated

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError, InvalidUpdateError
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import CachePolicy, Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel, ValidationError
from typing_extensions import TypedDict

from graphdbg.core.tap import RETURN, UNSET, Call, Snapshot, Target, TaskResult
from langgraph_engine import graphs, taps
from langgraph_engine.graphs import State, asks, line, says, side_by_side, thread
from langgraph_engine.models import USAGE, Scripted


def fails(error):
    def node(state):
        raise error

    return node


def results(tap):
    return [result for _, result in tap.all("task_finished")]


def test_a_step_is_reported_in_order(watcher, invoke):
    builder = StateGraph(State).add_node("a", lambda state: {"n": 1, "log": ["a"]})
    builder.add_conditional_edges(START, lambda state: "a")
    builder.add_conditional_edges("a", lambda state: "stop", {"stop": END})
    invoke(builder.compile(), {"log": [0]}, {"recursion_limit": 9})
    update, after = {"n": 1, "log": ["a"]}, {"log": [0, "a"], "n": 1}
    router = watcher.root.all("routed")[0][1]
    assert watcher.root.events == [
        ("routing", (None, {"log": [0]})),
        ("routed", (None, router, "a", [Target("a")])),
        ("began", (Snapshot(0, {"log": [0]}, [Target("a")], {}, [], 9), False)),
        ("planned", ()),
        ("task_started", (0, {"log": [0]})),
        ("routing", (0, after)),
        ("routed", (0, router, "stop", [Target(END)])),
        ("task_finished", (0, TaskResult([*update.items()], [], update, [], False, [], []))),
        ("merged", ([0], "n", UNSET, 1, 1)),
        ("merged", ([0], "log", [0], ["a"], [0, "a"])),
        ("committed", (Snapshot(1, after, [], {}, [], 9), False)),
        ("ended", ("finished", None)),
    ]


def test_snapshots_hold_sends_joins_and_deferred_nodes(watcher, invoke):
    invoke(graphs.tangle().compile(), {})
    _, second, third, _, fifth, sixth, _ = watcher.root.snapshots
    assert second.tasks == [Target("longer"), Target("work", True, 2), Target("work", True, 1)]
    waiting = {"short+long:closing": ["long", "short"]}
    assert second.joins == {"short+longer:both": ["short"], **waiting}
    assert (third.tasks, third.joins) == ([Target("both")], waiting)
    assert (fifth.tasks, fifth.deferred) == ([Target("after")], ["last"])
    assert sixth[2:5] == ([Target("closing"), Target("last")], {}, [])


def test_the_watcher_is_told_about_each_call(watcher):
    inner = line(a=says("a")).compile(checkpointer=True)
    graph = line(inner=inner, ask=asks("?")).compile(InMemorySaver())
    graph.invoke({"n": 1}, thread(7), context="c", interrupt_after=["ask"])
    asyncio.run(graph.ainvoke(Command(resume="yes"), thread(7)))
    first, sub, second = watcher.taps
    options = {"interrupt_after": ["ask"]}
    call = Call({"n": 1}, thread(7), "c", "7", options=options, settings={"thread_id": 7})
    assert (first.graph, first.call) == (graph, call)
    assert (sub.graph, sub.call.nested, sub.call.remembers) == (inner, True, True)
    assert (second.call.resume, second.call.is_async) == ("yes", True)
    assert [(s.step, resumed) for s, resumed in second.all("began")] == [(1, True)]


def test_a_node_and_its_subgraph_inherit_the_context_of_the_start(watcher, invoke):
    variable = contextvars.ContextVar("variable", default="unset")
    inner = line(read=lambda state: {"log": [variable.get()]}).compile()
    graph = line(inner=inner, later=lambda state: {"log": [variable.get()]}).compile()
    watcher.once("task_started", lambda *_: variable.set("set"))
    assert invoke(graph, {}) == {"log": ["set", "unset"]}


def test_a_task_waits_for_its_turn(watcher, invoke):
    turn = Future()
    watcher.prepare = lambda tap: tap.turns.update(a=turn)
    watcher.once("task_finished", lambda *_: turn.set_result(None))
    invoke(side_by_side(a=says("a"), b=says("b")).compile(), {})
    order = [args[0] for name, args in watcher.root.events if name.startswith("task_")]
    assert order == [1, 1, 0, 0]


def test_reducers_and_routers_are_called_as_often_as_in_a_plain_run(watcher, invoke):
    calls = []

    def add(old, new):
        calls.append("reducer")
        return old + new

    class Counted(TypedDict):
        log: Annotated[list, add]

    builder = side_by_side(Counted, b=says("b"), a=says("a"), Z=says("Z"))
    graph = builder.add_conditional_edges("a", lambda s: calls.append("router") or END).compile()
    with watcher.away():
        invoke(graph, {"log": []})
    plain = sorted(calls)
    calls.clear()
    invoke(graph, {"log": []})
    assert sorted(calls) == plain
    assert watcher.root.all("merged") == [
        ([0], "log", [], ["Z"], ["Z"]),
        ([1], "log", ["Z"], ["a"], ["Z", "a"]),
        ([2], "log", ["Z", "a"], ["b"], ["Z", "a", "b"]),
    ]


def test_an_overwrite_discards_the_other_writes_and_two_raise(watcher):
    overwrite = graphs.newer("types", "Overwrite")

    def overwrites(state):
        return {"log": overwrite(["only"])}

    graph = side_by_side(a=says("a"), b=overwrites, c=says("c")).compile()
    assert graph.invoke({}) == {"log": ["only"]}
    assert [merge[4] for merge in watcher.root.all("merged")] == [["a"], ["only"], ["only"]]
    with pytest.raises(InvalidUpdateError, match="only one Overwrite"):
        side_by_side(a=overwrites, b=says("b"), c=overwrites).compile().invoke({})


def test_a_batch_reducer_gives_one_merge(watcher):
    side_by_side(graphs.delta_state(), a=says("a"), b=says("b")).compile().invoke({})
    assert watcher.root.all("merged") == [([0, 1], "log", [], [["a"], ["b"]], ["a", "b"])]


def test_a_conflict_fails_the_call_with_no_merge(watcher, invoke):
    graph = side_by_side(a=lambda state: {"n": 1}, b=lambda state: {"n": 2}).compile()
    with pytest.raises(InvalidUpdateError) as raised:
        invoke(graph, {})
    assert watcher.root.names[-2:] == ["task_finished", "ended"]
    assert watcher.root.all("ended") == [("failed", raised.value)]


def test_a_result_tells_where_it_goes_and_what_was_dropped(watcher):
    returned = [Command(update={"n": 1, "typo": 2}, goto=[END, "nowhere", Send("b", 3)]), {"x": 1}]
    line(a=lambda state: returned).add_node("b", lambda arg: None).compile().invoke({})
    result = results(watcher.root)[0]
    assert result.writes == [("n", 1)]
    assert result.goto == [Target(END), Target("nowhere"), Target("b", True, 3)]
    assert (result.returned, result.dropped) == (returned, ["typo", "x"])


def test_edited_writes_are_merged_streamed_and_saved_but_not_cached(watcher):
    builder = StateGraph(State).add_node("a", says("a"), cache_policy=CachePolicy())
    builder.add_edge(START, "a").add_node("b", says("b")).add_edge("a", "b")
    graph = builder.compile(InMemorySaver(), cache=InMemoryCache())
    watcher.once("task_finished", lambda *_: [("n", 4)])
    assert list(graph.stream({}, thread())) == [{"a": {"n": 4}}, {"b": {"log": ["b"]}}]
    assert graph.get_state(thread()).values == {"n": 4, "log": ["b"]}
    assert graph.invoke({}, thread("other")) == {"log": ["a", "b"]}


def test_a_cached_task_is_reused_unless_the_tap_is_isolated(watcher, invoke):
    builder = StateGraph(State).add_node("a", says("a"), cache_policy=CachePolicy())
    builder.add_node("fixed", says("fixed")).add_node("routed", says("routed"))
    builder.add_edge(START, "a").add_edge("a", "fixed")
    graph = builder.add_conditional_edges("a", lambda s: "routed").compile(cache=InMemoryCache())
    assert invoke(graph, {}) == invoke(graph, {})
    assert watcher.root.names[:3] == ["began", "planned", "task_finished"]
    assert results(watcher.root)[0] == TaskResult([("log", ["a"])], [Target("routed")], reused=True)
    watcher.skips_cache = True
    invoke(graph, {})
    assert not results(watcher.root)[0].reused


def test_a_sibling_that_finished_before_an_interrupt_is_reused(watcher, invoke):
    graph = side_by_side(ask=asks("name?"), other=says("other")).compile(InMemorySaver())
    (question,) = invoke(graph, {}, thread())["__interrupt__"]
    assert watcher.root.all("task_interrupted") == [(0, [(question.id, "name?")], [])]
    assert watcher.root.all("ended") == [("interrupted", None)]
    assert "merged" not in watcher.root.names
    assert invoke(graph, Command(resume="Ada"), thread()) == {"log": ["Ada", "other"]}
    assert [(n, r.reused) for n, r in watcher.root.all("task_finished")] == [(1, True), (0, False)]


def test_the_debuggers_answers_may_include_the_scripts(watcher):
    graph = line(ask=lambda s: {"log": [interrupt(1), interrupt(2)]}).compile(InMemorySaver())
    graph.invoke({}, thread())
    watcher.prepare = lambda tap: tap.given.update(ask=[tap.call.resume])
    assert graph.invoke(Command(resume="one"), thread())["__interrupt__"][0].value == 2


def test_static_interrupts_come_after_the_plan_and_the_commit(watcher):
    builder = line(a=says("a"), b=says("b"))
    builder.compile(interrupt_before=["a"]).invoke({})
    assert watcher.root.names == ["began", "planned", "ended"]
    builder.compile(interrupt_after=["a"]).invoke({})
    assert [holds for _, holds in watcher.root.all("committed")] == [True]
    assert watcher.root.all("ended") == [("interrupted", None)]


def test_caught_interrupts_are_noticed(watcher, invoke):
    inner = line(ask=asks("inner")).compile()

    def careless(state):
        for ask in (lambda: interrupt("own"), lambda: inner.invoke({})):
            try:
                ask()
            except Exception:
                continue

    invoke(line(careless=careless).compile(InMemorySaver()), {}, thread())
    assert results(watcher.root)[0].swallowed == ["own", "inner"]


def test_unsaveable_values_are_named_before_the_checkpointer_raises(watcher, invoke):
    lock, cycle = threading.Lock(), []
    cycle.append(cycle)
    update = {"log": [1, {"lock": lock, "a b": 2**80, "fine": 1}], "n": cycle}
    builder = line(a=lambda state: update, b=says("b"))
    graph = builder.compile(InMemorySaver())
    with pytest.raises(TypeError):
        invoke(graph, {}, thread())
    paths = [path for path, _ in results(watcher.root)[0].unsaveable]
    assert paths == ["log[1].lock", "log[1]['a b']", "n[0]"]
    invoke(builder.compile(), {})
    assert results(watcher.root)[0].unsaveable == []


def test_retries_happen_between_one_start_and_one_end(watcher, invoke):
    attempts = []

    def flaky(state):
        attempts.append(1)
        if len(attempts) < 3:
            raise ConnectionError
        return {"n": len(attempts)}

    policy = RetryPolicy(initial_interval=0, jitter=False)
    builder = StateGraph(State).add_node(flaky, retry_policy=policy).add_edge(START, "flaky")
    assert invoke(builder.compile(), {})["n"] == 3
    assert watcher.root.names[2:4] == ["task_started", "task_finished"]


def test_a_failure_is_reported_with_the_nodes_frame(watcher, invoke):
    error = ValueError("no")
    with pytest.raises(ValueError, match="no") as raised:
        invoke(line(a=fails(error)).compile(), {})
    assert watcher.root.events[-2:] == [
        ("task_failed", (0, error, None)),
        ("ended", ("failed", error)),
    ]
    assert raised.traceback[-1].name == "node"


def test_a_rejected_route_fails_the_task_with_its_result(watcher, invoke):
    builder = line(a=says("a")).add_conditional_edges("a", lambda state: "typo", {"stop": END})
    with pytest.raises(KeyError):
        invoke(builder.compile(), {})
    assert watcher.root.all("routed")[0][2:] == ("typo", None)
    assert watcher.root.all("task_failed")[0][2].writes == [("log", ["a"])]


def test_a_return_value_that_is_no_update_fails_the_task_with_it(watcher):
    with pytest.raises(InvalidUpdateError):
        line(a=lambda state: "text").compile().invoke({})
    assert watcher.root.all("task_failed")[0][2].returned == "text"


def test_an_input_that_cannot_be_built_fails_its_task_after_the_plan(watcher, invoke):
    class Strict(BaseModel):
        n: int = 0

    with pytest.raises(ValidationError) as raised:
        invoke(line(Strict, a=lambda s: {"n": "x"}, b=lambda s: None).compile(), {})
    assert watcher.root.names[-4:] == ["committed", "planned", "task_failed", "ended"]
    assert watcher.root.snapshots[-1][1:3] == ({"n": "x"}, [Target("b")])
    assert watcher.root.all("task_failed") == [(0, raised.value, None)]


def test_the_recursion_limit_fails_the_call_without_another_plan(watcher, invoke):
    with pytest.raises(GraphRecursionError) as raised:
        invoke(graphs.counter().compile(), {}, {"recursion_limit": 2})
    assert watcher.root.names.count("planned") == 2
    assert watcher.root.all("ended") == [("failed", raised.value)]


def test_an_error_handler_is_a_spawned_task(engine, invoke):
    graphs.newer("errors", "NodeError")
    builder = side_by_side(b=says("b")).add_edge(START, "a")
    builder.add_node("a", fails(ValueError()), error_handler=says("handled"))
    try:
        invoke(builder.compile(), {})
    except ValueError:
        pytest.skip("this LangGraph raises a handled error when another task runs beside it")
    engine.attach(watcher := taps.Watcher())
    assert invoke(builder.compile(), {}) == {"log": ["handled", "b"]}
    assert [args[0] for args in watcher.root.all("task_failed")] == [0]
    assert [merge[0] for merge in watcher.root.all("merged")] == [[2], [1]]
    assert len(watcher.root.all("spawned")) == 1


def test_a_command_for_the_parent_finishes_the_subgraph(watcher, invoke):
    command = Command(graph=Command.PARENT, update={"n": 1}, goto="b")
    builder = line(inner=line(a=lambda state: command).compile()).add_node("b", says("b"))
    assert invoke(builder.compile(), {}) == {"n": 1, "log": ["b"]}
    outer, inner = watcher.taps
    assert (results(inner)[0].writes, inner.all("ended")) == ((), [("finished", None)])
    assert results(outer)[0][:2] == ([("n", 1)], [Target("b")])


def test_a_closed_stream_and_a_cancelled_call_are_abandoned(watcher):
    stream = graphs.counter().compile().stream({})
    next(stream)
    stream.close()

    async def cancel():
        started = asyncio.Event()

        async def stuck(state):
            started.set()
            await asyncio.Event().wait()

        call = asyncio.create_task(line(stuck=stuck).compile().ainvoke({}))
        await started.wait()
        call.cancel()
        await asyncio.wait([call])
        return call.cancelled()

    assert asyncio.run(cancel())
    assert [tap.all("ended") for tap in watcher.taps] == [[("abandoned", None)]] * 2


def test_an_entrypoint_runs_in_step_one_and_spawns_its_tasks(watcher):
    @task
    def double(n):
        return 2 * n

    @entrypoint(checkpointer=InMemorySaver())
    def flow(n, *, previous=None):
        return entrypoint.final(value=double(n).result(), save=n)

    assert flow.invoke(2, thread()) == 4
    began, finished = watcher.root.snapshots
    assert began[:3] == (0, {"input": 2}, [Target("flow")])
    assert finished[:3] == (1, {"input": 2, "previous": 2, RETURN: 4}, [])
    assert [r.writes for r in results(watcher.root)] == [
        [(RETURN, 4)],
        [(RETURN, 4), ("previous", 2)],
    ]
    keys = watcher.root.all("spawned")
    watcher.once("task_finished", lambda *_: [(RETURN, "edited")])
    assert flow.invoke(3, thread()) == "edited"
    assert watcher.root.snapshots[0].values == {"input": 3, "previous": 2}
    assert watcher.root.all("spawned") == keys


def test_a_state_that_is_one_value_is_one_field(watcher):
    builder = line(Annotated[list, operator.add], a=lambda state: ["a"])
    assert builder.compile().invoke([1]) == [1, "a"]
    assert watcher.root.snapshots[-1].values == {"__root__": [1, "a"]}


def test_tokens_are_reported_without_changing_the_reply(watcher, invoke):
    def chat(state):
        return {"messages": [Scripted().invoke(state["messages"])]}

    graph = line(MessagesState, chat=chat).compile()
    assert invoke(graph, {"messages": ["hi"]})["messages"][-1].usage_metadata == USAGE
    assert watcher.root.all("token") == [("all done", "reply")]
    list(graph.stream({"messages": ["hi"]}, stream_mode="messages"))
    assert watcher.root.all("token") == [("all ", "reply"), ("done", "reply")]


def test_tokens_of_an_awaited_model_in_a_subgraph_go_to_its_tap(watcher):
    async def chat(state):
        return {"messages": [await Scripted().ainvoke(state["messages"])]}

    graph = line(MessagesState, inner=line(MessagesState, chat=chat).compile()).compile()
    asyncio.run(graph.ainvoke({"messages": ["hi"]}))
    assert [tap.all("token") for tap in watcher.taps] == [[], [("all done", "reply")]]


def test_an_async_stream_left_open_is_closed_quietly_with_its_event_loop(watcher, quiet):
    streams = [graphs.counter().compile().astream({}) for _ in range(8)]

    async def read_one_chunk_each():
        for stream in streams:
            await anext(stream)

    asyncio.run(read_one_chunk_each())
    assert [tap.all("ended") for tap in watcher.taps] == [[("abandoned", None)]] * 8


def test_a_caught_interrupt_does_not_hold_up_the_stream(watcher):
    inner = line(ask=asks("?")).compile()

    def careless(state):
        with contextlib.suppress(Exception):
            inner.invoke({})

    graph = line(careless=careless, a=says("a"), b=says("b")).compile()
    next(chunk for _, chunk in graph.stream({}, subgraphs=True) if "careless" in chunk)
    assert watcher.root.all("ended") == [("abandoned", None)]
