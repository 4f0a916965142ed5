"""The less common ways to call and edit a graph."""

import asyncio

from runtime.programs.observe import (
    Calls,
    bump,
    detail,
    drain,
    history,
    node,
    outcome,
    saved,
    thread,
    verdict,
    wire,
)


def only_the_last_of_equal_sends_is_looked_up_in_the_cache(api):
    calls = Calls()
    work = node(lambda arg: {"log": [[arg, calls.hit("work")]]}, cache_policy=api.CachePolicy())
    builder = wire(api, "work", work=work)
    builder.set_conditional_entry_point(lambda state: [api.Send("work", arg) for arg in "xxy"])
    graph = builder.compile(cache=api.InMemoryCache())
    return [graph.invoke({}, {"max_concurrency": 1}), graph.invoke({}), calls.counts()]


def the_order_of_a_dicts_keys_counts_for_the_cache(api):
    keys = node(lambda state: {"log": list(state["note"])}, cache_policy=api.CachePolicy())
    graph = wire(api, "START>keys", keys=keys).compile(cache=api.InMemoryCache())
    return [graph.invoke({"note": dict.fromkeys(order)})["log"] for order in ("ab", "ba")]


def edits_that_copy_a_checkpoint_or_give_an_input(api):
    seen = []
    edits = (None, "__copy__"), ([({"n": 1}, "a")], "__copy__"), ({"n": 1}, "__input__")
    for values, as_node in edits:
        for started in False, True:
            graph = saved(api, wire(api, "START>a>b>c"), interrupt_before=["b"])
            if started:
                graph.invoke({}, thread())
            seen += [
                verdict(graph.update_state, thread(), values, as_node),
                detail(graph.get_state(thread())),
                outcome(graph.invoke, None, thread()),
                history(graph, thread()),
            ]
    return seen


def output_keys_and_odd_stream_modes(api):
    graph = wire(api, "START>a>b", b=bump).compile()
    options = [
        {"output_keys": ["n"]},
        {"output_keys": "n"},
        {"output_keys": "n", "stream_mode": "values"},
        {"stream_mode": ("values",)},
        {"stream_mode": []},
        {"stream_mode": None},
    ]
    seen = [[drain(graph.stream({}, **each)), graph.invoke({}, **each)] for each in options]
    graph.stream_mode = "values"
    return [seen, drain(graph.stream({}))]


def batches_keep_their_order_and_their_threads(api):
    graph = saved(api, wire(api, "START>a", a=bump))
    threads = [thread("x"), thread("y")]
    return [
        graph.batch([{"n": 1}, {"n": 5}], threads),
        asyncio.run(graph.abatch([{}, {}], threads)),
        graph.batch([{"n": "text"}, {}], threads, return_exceptions=True),
        verdict(graph.batch, [{}], threads),
        graph.batch([]),
    ]


def a_subgraph_has_its_parents_store_even_if_that_is_none(api):
    child = wire(api, "START>a", a=lambda state: {"log": [api.get_store() is None]})
    graph = wire(api, "START>child", child=child.compile(store=api.InMemoryStore()))
    return graph.compile().invoke({})


def a_store_with_no_index_takes_a_query(api):
    store = api.InMemoryStore()
    store.put(("notes",), "first", {"text": "tea"})
    found = store.search(("notes",), query="coffee")
    return [[item.key for item in found], verdict(store.put, ("langgraph",), "key", {})]


def what_a_node_after_a_join_is_told(api):
    def tell(state, config, runtime):
        return {"log": [config["metadata"]["langgraph_triggers"], runtime.previous]}

    return wire(api, "START>a START>b a+b>tell", tell=tell).compile().invoke({})


def commands_print_only_what_they_were_given(api):
    return [repr(api.Command(goto="a")), repr(api.Command(resume=1, update={"n": 1}))]
