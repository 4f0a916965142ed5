"""Features in combination, and the corners between them."""

import asyncio
import operator
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

from runtime.programs.observe import (
    Calls,
    Trail,
    answers,
    ask,
    brief,
    bump,
    checkpoint_before,
    detail,
    drain,
    echo,
    history,
    node,
    outcome,
    quick_retry,
    saved,
    scoped,
    thread,
    wire,
)


def _details(graph, config=None):
    return [detail(state) for state in graph.get_state_history(config or thread())]


def sent_tasks_ask_and_are_answered_one_by_one(api):
    builder = wire(api, "work>merge", work=lambda arg: {"log": [api.interrupt(arg)]})
    builder.add_conditional_edges(api.START, lambda s: [api.Send("work", x) for x in "xyz"])
    graph = saved(api, builder)
    asked = graph.invoke({}, thread())["__interrupt__"]
    partly = graph.invoke(api.Command(resume=answers(asked, {"y": 2})), thread())
    state = detail(graph.get_state(thread()))
    rest = api.Command(resume=answers(asked, {"x": 1, "z": 3}))
    return [partly, state, graph.invoke(rest, thread()), _details(graph)]


def a_failed_router_and_what_resuming_does(api):
    calls = Calls()

    def route(state):
        if calls.hit("route") == 1:
            raise ValueError("route")
        return "b"

    graph = saved(
        api, wire(api, "START>a>c b", a=calls.node("a")).add_conditional_edges("a", route)
    )
    return [
        drain(graph.stream({}, thread())),
        detail(graph.get_state(thread())),
        graph.invoke(None, thread()),
        calls.counts(),
    ]


def a_retry_keeps_the_answers_and_loses_the_writes(api):
    calls = Calls()

    def act(state):
        answer = api.interrupt("q")
        api.get_stream_writer()(answer)
        if calls.hit("a") == 1:
            raise ConnectionError
        return {"log": [answer]}

    graph = saved(api, wire(api, "START>a", a=node(act, retry_policy=quick_retry(api))))
    graph.invoke({}, thread())
    modes = ["custom", "updates"]
    return [drain(graph.stream(api.Command(resume="r"), thread(), stream_mode=modes))]


def a_node_fails_after_its_answer(api):
    calls = Calls()
    flaky = calls.flaky("a")
    graph = saved(api, wire(api, "START>a", a=lambda s: [api.interrupt("q"), flaky(s)][1]))
    graph.invoke({}, thread())
    failed = drain(graph.stream(api.Command(resume="r"), thread()))
    return [
        failed,
        detail(graph.get_state(thread())),
        graph.invoke(None, thread()),
        _details(graph),
    ]


def a_retried_subgraph_starts_over(api):
    calls = Calls()
    child = wire(api, "START>x>y", x=calls.node("x"), y=calls.flaky("y")).compile()
    graph = saved(api, wire(api, "START>child", child=node(child, retry_policy=quick_retry(api))))
    return [graph.invoke({}, thread()), calls.counts()]


def a_failed_subgraph_resumes_midway(api):
    calls = Calls()
    child = wire(api, "START>x>y", x=calls.node("x"), y=calls.flaky("y")).compile()
    graph = saved(api, wire(api, "START>child>b", child=child))
    return [
        outcome(graph.invoke, {}, thread()),
        detail(graph.get_state(thread(), subgraphs=True)),
        graph.invoke(None, thread()),
        calls.counts(),
    ]


def a_paused_subgraph_is_edited_through_its_config(api):
    child = wire(api, "START>x>y", y=bump).compile(interrupt_before=["y"])
    graph = saved(api, wire(api, "START>child>b", child=child))
    paused = drain(graph.stream({"n": 1}, thread()))
    inner = graph.get_state(thread(), subgraphs=True).tasks[0].state.config
    graph.update_state(inner, {"n": 40})
    place = graph.get_state(thread()).tasks[0].state
    return [paused, history(graph, place), graph.invoke(None, thread())]


def replay_from_inside_a_subgraph(api):
    calls = Calls()
    child = wire(api, "START>x>y", x=calls.node("x"), y=ask(api, "q")).compile()
    graph = saved(api, wire(api, "START>child", child=child))
    graph.invoke({}, thread())
    inner = graph.get_state(thread(), subgraphs=True).tasks[0].state.config
    graph.invoke(api.Command(resume="first"), thread())
    again = graph.invoke(None, inner)
    return [again, graph.invoke(api.Command(resume="second"), thread()), calls.counts()]


def a_subgraph_that_remembers_goes_back_with_its_parent(api):
    class Inner(TypedDict):
        visits: Annotated[int, operator.add]
        n: int

    child = wire(api, "START>v", Inner, v=lambda s: {"visits": 1, "n": s["visits"]})
    graph = saved(api, wire(api, "START>child", child=child.compile(checkpointer=True)))
    turns = [graph.invoke({}, thread()) for _ in range(2)]
    second = checkpoint_before(graph, thread(), "child")
    turns += [graph.invoke({}, thread()), graph.invoke(None, second), graph.invoke({}, thread())]
    inner = {"configurable": {"thread_id": "t", "checkpoint_ns": "child"}}
    return [turns, history(graph, inner)]


def an_old_question_is_answered_again(api):
    graph = saved(api, wire(api, "START>a>b", a=ask(api, "q")))
    graph.invoke({}, thread())
    question = graph.get_state(thread()).config
    results = [graph.invoke(api.Command(resume=r), question) for r in ("window", "aisle")]
    return [results, _details(graph)]


def none_after_an_answer_repeats_it(api):
    graph = saved(api, wire(api, "START>a", a=lambda s: {"log": [api.interrupt(q) for q in "xyz"]}))
    return [graph.invoke(given, thread()) for given in ({}, api.Command(resume=1), None, None)]


def a_command_starts_a_thread(api):
    command = api.Command(update={"log": ["in"]}, goto="b")
    graph = saved(api, wire(api, "START>a b"))
    bare = wire(api, "START>a b").compile()
    return [graph.invoke(command, thread()), history(graph, thread()), bare.invoke(command)]


def two_subgraphs_in_one_node_each_ask(api):
    first = wire(api, "START>x", x=ask(api, "one")).compile()
    second = wire(api, "START>x", x=ask(api, "two")).compile()
    both = wire(
        api, "START>a", a=lambda s: {"log": first.invoke({})["log"] + second.invoke({})["log"]}
    )
    graph = saved(api, both)
    inputs = {}, api.Command(resume=1), api.Command(resume=2)
    return [graph.invoke(given, thread()) for given in inputs]


def a_graph_with_its_own_thread_is_no_subgraph(api):
    helper = saved(api, wire(api, "START>x>y", x=bump, y=ask(api, "q")))
    graph = saved(api, wire(api, "START>a", a=lambda s: {"n": helper.invoke({}, thread("h"))["n"]}))
    return [graph.invoke({}, thread()), graph.invoke({}, thread()), history(helper, thread("h"))]


def closing_a_stream_early(api):
    def run(mode):
        graph = saved(api, wire(api, "START>a>b>c"))
        stream = graph.stream({"n": 0}, thread(), stream_mode=mode)
        first = next(stream)
        stream.close()
        return [first, detail(graph.get_state(thread())), drain(graph.stream(None, thread()))]

    return [run("updates"), run("values")]


def durability_exit_keeps_the_last_checkpoint(api):
    graph = saved(api, wire(api, "START>a>b>c", b=ask(api, "q")))
    inputs = {}, api.Command(resume="r")
    return [
        [graph.invoke(i, thread(), durability="exit"), history(graph, thread())] for i in inputs
    ]


def cached_results_are_streamed_with_their_routes(api):
    calls = Calls()
    builder = wire(api, "START>a b", a=node(calls.node("a"), cache_policy=api.CachePolicy()))
    builder.add_conditional_edges("a", lambda s: calls.hit("route") and "b")
    graph = saved(api, builder, cache=api.InMemoryCache())
    return [
        [list(graph.stream({}, thread(t))) for t in "tu"],
        calls.counts(),
        _details(graph, thread("u")),
    ]


def custom_chunks_of_subgraphs_need_asking_for(api):
    child = wire(api, "START>x", x=lambda s, writer: writer("inner")).compile()
    graph = wire(api, "START>child", child=child).compile()
    return [
        list(graph.stream({}, stream_mode="custom")),
        scoped(graph.stream({}, stream_mode=["custom", "updates"], subgraphs=True)),
    ]


def interrupts_of_subgraphs_in_streams(api):
    child = wire(api, "START>x>y", y=ask(api, "q")).compile()
    graph = saved(api, wire(api, "START>child", child=child))
    return [
        scoped(graph.stream(given, thread(), stream_mode=["values", "updates"], subgraphs=True))
        for given in ({"n": 0}, api.Command(resume="r"))
    ]


def the_limit_and_the_steps_left_in_a_subgraph(api):
    class Budget(TypedDict):
        left: api.RemainingSteps
        last: api.IsLastStep
        log: Annotated[list, operator.add]

    def look(state):
        return {"log": [[state["left"], state["last"]]]}

    child = wire(api, "START>x>y", Budget, x=look, y=look).compile()
    graph = wire(api, "START>a>child", Budget, a=look, child=child.with_config(recursion_limit=9))
    return [outcome(graph.compile().invoke, {}, {"recursion_limit": n}) for n in (2, 3, 5)]


def with_config_is_a_default(api):
    def look(state, config):
        return {
            "log": [
                config["configurable"].get("a"),
                config["configurable"].get("b"),
                config["tags"][:1],
            ]
        }

    graph = (
        wire(api, "START>x", x=look)
        .compile()
        .with_config({"configurable": {"a": 1}}, b=2, tags=["t"])
    )
    return [graph.invoke({}), graph.invoke({}, {"configurable": {"b": 3}})]


def schemas_without_fields(api):
    plain = wire(api, "START>a", dict, a=lambda s: {"only": s["n"]}).compile()
    adding = wire(
        api, "START>a>b", Annotated[list, operator.add], a=lambda s: [1], b=lambda s: [len(s)]
    )
    return [plain.invoke({"n": 1}), list(plain.stream({"n": 1})), adding.compile().invoke([0])]


def several_commands_from_one_node(api):
    both = [api.Command(update={"log": [1]}, goto="b"), api.Command(update={"log": [2], "n": 1})]
    graph = saved(api, wire(api, "START>a b", a=lambda s: both))
    return [list(graph.stream({}, thread())), _details(graph)]


def a_router_reads_through_a_schema(api):
    class Narrow(TypedDict):
        n: int

    seen = []

    def narrow(state: Narrow) -> Literal["b"]:
        seen.append(dict(state))
        return "b"

    builder = wire(api, "START>a b", a=lambda s: {"n": 1, "note": "x", "stray": 1})
    builder.add_conditional_edges("a", narrow)
    builder.add_conditional_edges("a", lambda s: seen.append(dict(s)) or [])
    return [builder.compile().invoke({}), seen]


def instances_as_updates(api):
    from pydantic import BaseModel

    class Form(BaseModel):
        a: int | None = None
        b: int | None = None
        c: int = 3

    @dataclass
    class Point:
        x: int = 0
        y: int | None = None

    forms = wire(api, "START>one>two", Form, one=lambda s: Form(b=2), two=lambda s: Form(b=None))
    points = wire(api, "START>one", Point, one=lambda s: api.Command(update=Point(x=s.x + 1)))
    return [list(forms.compile().stream(Form(a=1))), points.compile().invoke({"y": 5})]


def overwrites_in_a_parallel_step(api):
    def run(left, right, schema=Trail):
        nodes = {"a": lambda s: left, "b": lambda s: right}
        return outcome(wire(api, "START>a START>b", schema, **nodes).compile().invoke, {})

    wipe = {"log": api.Overwrite(["new"])}
    return [
        run(wipe, {"log": [1]}),
        run({"log": [1]}, wipe),
        run(wipe, wipe),
        run({"n": api.Overwrite(1)}, None),
    ]


def edits_of_every_kind(api):
    def run(values, as_node):
        graph = saved(api, wire(api, "START>a START>b a+b>c", b=ask(api, "q")))
        graph.invoke({}, thread())
        edit = outcome(lambda: bool(graph.update_state(thread(), values, as_node)))
        return [edit, _details(graph), outcome(graph.invoke, None, thread())]

    empty = saved(api, wire(api, "START>a"))
    empty.update_state(thread(), {"log": ["seed"]})
    return [
        [run({"n": 1}, who) for who in (None, "b", api.START)],
        run(None, api.END),
        run(api.Command(goto="c"), "a"),
        [brief(empty.get_state(thread())), empty.invoke(None, thread())],
    ]


def messages_in_streams_and_checkpoints(api):
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    model = GenericFakeChatModel(messages=iter(["one two", "three four"]))
    nodes = {
        "talk": lambda s: {"messages": [model.invoke(s["messages"])]},
        "pair": lambda s: {"messages": [("ai", "pair")]},
        "whole": lambda s: {"messages": [*s["messages"], AIMessage("whole")]},
    }
    child = wire(api, "START>talk", api.MessagesState, talk=nodes["talk"]).compile()
    graph = saved(
        api, wire(api, "START>talk>pair>whole>child", api.MessagesState, child=child, **nodes)
    )
    chunks = [
        [chunk[0], chunk[1]["langgraph_node"]] if mode == "messages" else chunk
        for mode, chunk in graph.stream(
            {"messages": "hi"}, thread(), stream_mode=["messages", "updates"]
        )
    ]
    return [chunks, _details(graph)]


def an_async_failure_cancels_its_siblings(api):
    async def slow(state):
        await asyncio.sleep(30)

    async def fail(state):
        raise ValueError

    async def quick(state):
        return {"log": ["quick"]}

    graph = saved(api, wire(api, "START>a START>b START>c", a=slow, b=quick, c=fail))
    # The third starts only once the second has ended.
    ending = outcome(asyncio.run, graph.ainvoke({}, thread() | {"max_concurrency": 2}))
    state = graph.get_state(thread())
    return [ending, brief(state), [task.error is not None for task in state.tasks]]


def an_async_node_times_out_and_is_retried(api):
    calls = Calls()

    async def stall(state):
        await asyncio.sleep(30 if calls.hit("a") < 3 else 0)

    def run(attempts):
        policy = quick_retry(api, max_attempts=attempts)
        graph = wire(api, "START>a>b", a=node(stall, timeout=0.6, retry_policy=policy)).compile()
        return outcome(asyncio.run, graph.ainvoke({}))

    return [run(1), run(2), calls.counts()]


def one_task_at_a_time(api):
    order = []
    builder = wire(api, "b a", w=lambda x: order.append(x), a=lambda s: order.append("a"), b=echo)
    builder.add_conditional_edges(
        api.START, lambda s: ["b", "a", api.Send("w", 1), api.Send("w", 2)]
    )
    return [builder.compile().invoke({}, {"max_concurrency": 1}), order]


def checkpoints_are_labelled_by_the_config(api):
    graph = saved(api, wire(api, "START>a"))
    graph.invoke({}, {"configurable": {"thread_id": 7, "user": "u"}, "metadata": {"turn": 1}})
    graph.invoke({}, {"configurable": {"thread_id": "7"}, "metadata": {"turn": 2}})
    states = graph.get_state_history({"configurable": {"thread_id": 7}}, filter={"turn": 1})
    return [state.metadata for state in states]


def store_searches(api):
    store = api.InMemoryStore()
    for n, namespace in enumerate([("a", "x"), ("a", "y"), ("b", "x"), ("a", "x")]):
        store.put(namespace, f"k{n}", {"n": n, "tag": {"even": n % 2 == 0}})

    def keys(*prefix, **options):
        return [item.key for item in store.search(prefix, **options)]

    return [
        keys("a"),
        keys(filter={"n": {"$gte": 1, "$ne": 2}}),
        keys(filter={"tag": {"even": True}}, offset=1),
        store.list_namespaces(suffix=("x",)),
        store.list_namespaces(prefix=("*", "y"), max_depth=1),
        outcome(store.put, ("a.b",), "k", {}),
    ]


def an_old_answer_reaches_neither_a_new_turn_nor_an_edit(api):
    def run(given):
        form = wire(api, "START>a", a=lambda s: {"log": [api.interrupt(q) for q in "xyz"]})
        graph = saved(api, form)
        return [graph.invoke(each, thread()) for each in ({}, api.Command(resume=1), given)]

    return [run({"n": 1}), run(api.Command(update={"n": 1}))]


def a_wide_fan_out_writes_messages(api):
    def run(last):
        def reply(n):
            return {
                "messages": last
                if n == 39
                else {"role": "ai", "content": "x", "id": f"id-{n % 35}"}
                if last
                else ("ai", str(n))
            }

        builder = wire(api, "reply", api.MessagesState, reply=reply)
        builder.add_conditional_edges(
            api.START, lambda s: [api.Send("reply", n) for n in range(40)]
        )
        return builder.compile().invoke({"messages": "go"})

    return [run([]), run([api.RemoveMessage(id="id-3")])]


def an_answer_to_a_thread_that_asked_nothing(api):
    graph = saved(api, wire(api, "START>a", a=ask(api, "q")))
    return [graph.invoke(api.Command(resume=r), thread()) for r in ("early", "asked", "late")]


def parallel_subgraphs_each_ask(api):
    child = wire(api, "START>x>y", y=lambda s: {"log": [api.interrupt(s["n"])]}).compile()
    builder = wire(api, "child>merge", child=lambda arg: {"log": child.invoke(arg)["log"]})
    builder.set_conditional_entry_point(lambda s: [api.Send("child", {"n": n}) for n in (1, 2)])
    graph = saved(api, builder)
    asked = graph.invoke({}, thread())["__interrupt__"]
    seen = [detail(graph.get_state(thread(), subgraphs=True))]
    for replies in {2: "two"}, {1: "one"}:
        seen.append(graph.invoke(api.Command(resume=answers(asked, replies)), thread()))
    return [seen, _details(graph)]


def a_subgraph_leaves_from_two_levels_down_and_is_routed(api):
    def leave(state):
        return api.Command(graph=api.Command.PARENT, goto=[api.Send("w", 1)], update={"n": 7})

    inner = wire(api, "START>leave", leave=leave).compile()
    middle = wire(api, "START>inner w z", inner=inner, w=echo)
    middle.add_conditional_edges("inner", lambda s: "z" if s["n"] == 7 else [])
    graph = saved(api, wire(api, "START>middle", middle=middle.compile()))
    return [
        scoped(graph.stream({}, thread(), stream_mode="values", subgraphs=True)),
        outcome(inner.invoke, {}),
    ]


def output_schemas_in_streams_and_subgraphs(api):
    class Out(TypedDict):
        n: int

    child = wire(api, "START>x>y", api.StateGraph(Trail, output_schema=Out), y=bump).compile()
    graph = saved(
        api,
        wire(
            api,
            "START>child>b",
            api.StateGraph(Trail, output_schema=Out),
            child=child,
            b=ask(api, "q"),
        ),
    )
    return [
        scoped(graph.stream({}, thread(), stream_mode=["values", "updates"], subgraphs=True)),
        graph.invoke({}, thread("u")),
        graph.invoke({}, thread("v"), stream_mode="updates"),
    ]


def a_router_asks_and_a_reducer_fails(api):
    class Picky(TypedDict):
        total: Annotated[int, lambda old, new: old + 1 // new]

    asking = wire(api, "START>a b").add_conditional_edges("a", lambda s: api.interrupt("where"))
    graph = saved(api, asking)
    failing = saved(api, wire(api, "START>a", Picky, a=lambda s: {"total": 0}))
    return [
        [graph.invoke(given, thread()) for given in ({}, api.Command(resume="b"))],
        outcome(failing.invoke, {}, thread()),
        outcome(lambda: brief(failing.get_state(thread()))),
        _details(failing),
    ]


def a_failing_router_at_the_start(api):
    calls = Calls()
    flaky = calls.flaky("route")
    graph = saved(api, wire(api, "a").set_conditional_entry_point(lambda s: flaky(s) and "a"))
    return [
        outcome(graph.invoke, {}, thread()),
        detail(graph.get_state(thread())),
        graph.invoke(None, thread()),
        _details(graph),
    ]
