"""Stream modes, async execution, context, config and the store."""

import asyncio
import operator
import time
import uuid
from dataclasses import dataclass
from typing import Annotated

import pydantic
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from runtime.programs.observe import (
    Trail,
    ask,
    brief,
    bump,
    detail,
    node,
    outcome,
    quick_retry,
    saved,
    scope,
    thread,
    unordered,
    wire,
)


def values_stream_skips_steps_that_write_nothing(api):
    builder = wire(api, "START>a>quiet>b quiet>c", quiet=lambda s: None)
    graph = builder.compile()
    return [list(graph.stream(given, stream_mode="values")) for given in ({"n": 0}, {})]


def updates_stream_has_one_chunk_per_task(api):
    chain = wire(
        api,
        "START>none>empty>stray>command",
        none=lambda s: None,
        empty=lambda s: {},
        stray=lambda s: {"n": 1, "unknown": 2},
        command=lambda s: api.Command(update={"n": 2}),
    ).compile()
    fan = wire(api, "START>a START>b").compile()
    return [list(chain.stream({})), unordered(fan.stream({}, stream_mode="updates"))]


def custom_chunks_interleave_with_other_modes(api):
    def by_getter(state):
        api.get_stream_writer()({"percent": 50})
        return {"n": 1}

    def by_parameter(state, writer):
        writer("done")
        return {"n": 2}

    graph = wire(api, "START>a>b", a=by_getter, b=by_parameter).compile()
    modes = "custom", ["custom"], ["values", "updates", "custom"]
    seen = [list(graph.stream({"n": 0}, stream_mode=mode)) for mode in modes]
    return [seen, graph.invoke({"n": 0})]


def interrupts_in_streams(api):
    def run(mode):
        builder = wire(api, "START>a>b>c", b=ask(api, "q"))
        graph = saved(api, builder, interrupt_before=["c"])
        inputs = {"n": 0}, api.Command(resume="r"), None
        return [list(graph.stream(i, thread(), stream_mode=mode)) for i in inputs]

    return {mode: run(mode) for mode in ("updates", "values")}


def async_nodes_and_routers(api):
    async def slow(state):
        await asyncio.sleep(0.02)
        return {"log": ["slow"]}

    async def route(state):
        return "c"

    builder = wire(api, "START>a START>b c", a=slow).add_conditional_edges("a", route)
    graph = builder.compile()

    async def main():
        values = [c async for c in graph.astream({"n": 0}, stream_mode="values")]
        return [await graph.ainvoke({}), values]

    return [asyncio.run(main()), outcome(graph.invoke, {})]


def async_thread_methods(api):
    graph = saved(api, wire(api, "START>a>b", a=bump), interrupt_before=["b"])

    async def main():
        await graph.ainvoke({}, thread())
        await graph.aupdate_state(thread(), {"n": 10})
        paused = brief(await graph.aget_state(thread()))
        result = await graph.ainvoke(None, thread())
        steps = [s.metadata["step"] async for s in graph.aget_state_history(thread())]
        return [paused, result, steps]

    return asyncio.run(main())


def context_and_config_reach_nodes(api):
    @dataclass
    class Caller:
        name: str
        rank: int = 1

    def greet(state, runtime: api.Runtime[Caller]):
        return {"log": [runtime.context]}

    def locate(state, config):
        metadata = api.get_config()["metadata"]
        where = [metadata["langgraph_node"], metadata["langgraph_step"]]
        return {"log": [config["configurable"].get("tone"), *where]}

    builder = api.StateGraph(Trail, context_schema=Caller)
    graph = wire(api, "START>a>b", builder, a=greet, b=locate).compile()
    return [
        graph.invoke({}, {"configurable": {"tone": "dry"}}, context=Caller("Ada", 3)),
        graph.invoke({}, context={"name": "Bo"}),
        graph.invoke({}),
        outcome(api.get_config),
    ]


def store_is_shared_between_threads(api):
    def remember(state, runtime):
        runtime.store.put(("notes", state["note"]), "k", {"n": state["n"]})

    def recall(state):
        found = api.get_store().search(("notes",))
        return {"log": unordered([i.namespace, i.key, i.value] for i in found)}

    store = api.InMemoryStore()
    graph = saved(api, wire(api, "START>a>b", a=remember, b=recall), store=store)
    runs = [
        graph.invoke({"note": note, "n": n}, thread(str(n)))["log"] for n, note in enumerate("xyx")
    ]
    store.delete(("notes", "y"), "k")
    return [runs, store.get(("notes", "x"), "k").value, store.get(("notes", "y"), "k")]


def updates_of_a_state_that_is_one_value(api):
    builder = wire(
        api,
        "START>one>two>none",
        Annotated[list, operator.add],
        one=lambda s: [1],
        two=lambda s: [api.Command(update=[2]), api.Command(update=[3])],
        none=lambda s: None,
    )
    graph = saved(api, builder)
    keys = None, "__root__", ["__root__"]
    return [
        [list(graph.stream([0], thread(str(k)), output_keys=k, stream_mode=m)) for k in keys]
        for m in ("updates", "values")
    ] + [[detail(state) for state in graph.get_state_history(thread("None"))]]


def updates_narrowed_to_one_field(api):
    twice = [api.Command(update={"log": [1], "n": 1}), api.Command(update={"log": [2]})]
    graph = wire(api, "START>a>b", a=lambda s: twice, b=bump).compile()
    return [list(graph.stream({}, output_keys=keys)) for keys in ("log", ["log"], "n")]


def a_message_is_streamed_once_across_a_pause(api):
    class Chat(pydantic.BaseModel):
        messages: Annotated[list, api.add_messages] = []

    def run(schema, subgraphs):
        inner = wire(
            api,
            "START>offer>close",
            schema,
            offer=lambda s: {"messages": [AIMessage("Ten euros?")]},
            close=lambda s: {"messages": [AIMessage(api.interrupt("Deal?"))]},
        )
        graph = saved(api, wire(api, "START>sales", schema, sales=inner.compile()))
        streams = (
            graph.stream(given, thread(), stream_mode="messages", subgraphs=subgraphs)
            for given in ({"messages": ["hi"]}, api.Command(resume="yes"))
        )
        return [[(c[1] if subgraphs else c)[0] for c in stream] for stream in streams]

    return [run(schema, nested) for schema in (Chat, api.MessagesState) for nested in (True, False)]


def which_returned_messages_are_streamed(api):
    def in_place(state):
        state["log"].append(AIMessage("appended in place"))
        return {"note": state["log"]}

    builder = wire(
        api,
        "START>a>b>c>d",
        a=in_place,
        b=lambda s: {"note": {"nested": AIMessage("too deep")}, "n": AIMessage("alone")},
        c=lambda s: [
            {"n": (AIMessage("in a tuple"),)},
            api.Command(update={"note": AIMessage("x")}),
        ],
        d=lambda s: s,
    )
    given = {"log": [AIMessage("given", id="id-1")]}
    return [message for message, _ in builder.compile().stream(given, stream_mode="messages")]


def metadata_of_streamed_messages(api):
    def without_ids(metadata):
        return {k: scope(v) if k.endswith("checkpoint_ns") else v for k, v in metadata.items()}

    def talk(state):
        return {"messages": GenericFakeChatModel(messages=iter(["hi"])).invoke("hello")}

    def reply(state, config):
        seen.append(without_ids(config["metadata"]))
        return {"messages": AIMessage("reply")}

    seen = []
    schema = api.MessagesState
    inner = wire(api, "START>talk>reply", schema, talk=talk, reply=reply).compile()
    agent = api.create_agent(GenericFakeChatModel(messages=iter(["a", "b"])), name="helper")
    labelled = node(reply, metadata={"team": "sales"})
    builder = wire(api, "START>a>inner>agent", schema, a=labelled, inner=inner, agent=agent)
    settings = {"thread_id": "t", "run_id": "r", "assistant_id": "a", "graph_id": "g", "user": "u"}
    config = {"configurable": settings, "tags": ["tag"], "metadata": {"origin": "test"}}
    for graph in saved(api, builder), agent:
        for _, (_, metadata) in graph.stream(
            {"messages": "hi"}, config, stream_mode="messages", subgraphs=True
        ):
            seen.append(without_ids(metadata))
    return seen


def execution_info_of_a_retried_node(api):
    def flaky(state, runtime):
        seen.append(runtime.execution_info)
        if len(seen) == 1:
            raise ConnectionError

    seen, started = [], time.time()
    graph = saved(api, wire(api, "START>a", a=node(flaky, retry_policy=quick_retry(api))))
    graph.invoke({}, thread(run_id=uuid.UUID(int=7)))
    graph.invoke({}, thread())
    first, second, _ = (info.node_first_attempt_time for info in seen)
    return [
        [(info.run_id, info.thread_id, info.node_attempt) for info in seen],
        started <= first == second <= time.time(),
    ]
