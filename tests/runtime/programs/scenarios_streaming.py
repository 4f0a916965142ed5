"""Stream modes, async execution, context, config and the store."""

import asyncio
from dataclasses import dataclass

from runtime.programs.observe import (
    Trail,
    ask,
    brief,
    bump,
    outcome,
    saved,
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
