"""Recursion limits, retries, caching and recovery after a failure."""

from typing import TypedDict

from runtime.programs.observe import (
    Calls,
    bump,
    detail,
    node,
    outcome,
    quick_retry,
    saved,
    thread,
    wire,
)


def recursion_limit_boundary(api):
    def run(limit):
        calls = Calls()
        nodes = {name: calls.node(name) for name in "abc"}
        graph = wire(api, "START>a>b>c>END", **nodes).compile()
        return [outcome(graph.invoke, {}, {"recursion_limit": limit}), calls.counts()]

    return {limit: run(limit) for limit in range(5)}


def recursion_limit_counts_steps_not_nodes(api):
    calls = Calls()
    nodes = {name: calls.node(name) for name in "ab"}
    graph = wire(api, "START>a>a START>b>b", **nodes).compile()
    try:
        graph.invoke({}, {"recursion_limit": 30})
    except api.GraphRecursionError as error:
        return [isinstance(error, RecursionError), calls.counts()]
    return "finished"


def remaining_steps_counts_down_and_is_not_output(api):
    class Budget(TypedDict):
        left: api.RemainingSteps
        seen: list

    builder = wire(api, "START>a", Budget, a=lambda s: {"seen": [*s["seen"], s["left"]]})
    builder.add_conditional_edges("a", lambda s: "a" if s["left"] > 2 else api.END)
    return builder.compile().invoke({"seen": []}, {"recursion_limit": 6})


def retry_stops_at_max_attempts(api):
    def run(failures):
        calls = Calls()
        policy = quick_retry(api, max_attempts=3)
        flaky = node(calls.flaky("a", failures), retry_policy=policy)
        graph = wire(api, "START>a>b", a=flaky).compile()
        return [outcome(graph.invoke, {}), calls.counts()]

    return [run(2), run(3)]


def retry_on_selects_errors(api):
    class Hiccup(Exception):
        pass

    def attempts(error, **options):
        calls = Calls()
        flaky = node(calls.flaky("a", 9, error), retry_policy=quick_retry(api, **options))
        ending = outcome(wire(api, "START>a", a=flaky).compile().invoke, {})
        return [ending["raised"], calls.counts()["a"]]

    errors = ConnectionError, Hiccup, ValueError, KeyError, RuntimeError, OSError
    return {
        "default": [attempts(error) for error in errors],
        "class": attempts(KeyError, retry_on=LookupError),
        "tuple": attempts(Hiccup, retry_on=(KeyError, ValueError)),
        "predicate": attempts(ValueError, retry_on=lambda e: e.args == ("a",)),
    }


def cache_is_keyed_by_node_input(api):
    def run(**options):
        calls = Calls()
        cached = node(calls.node("a", bump), cache_policy=api.CachePolicy())
        graph = wire(api, "START>a", a=cached).compile(**options)
        return [[graph.invoke({"n": n}) for n in (1, 1, 5)], calls.counts()]

    return {"with cache": run(cache=api.InMemoryCache()), "without": run()}


def cache_key_func_and_clearing(api):
    calls = Calls()
    policy = api.CachePolicy(key_func=lambda s: str(s["n"] % 2))
    builder = wire(api, "START>a", a=node(calls.node("a", bump), cache_policy=policy))
    graph = builder.compile(cache=api.InMemoryCache())
    seen = [graph.invoke({"n": n}) for n in (1, 3, 4)]
    graph.clear_cache()
    return [seen, graph.invoke({"n": 3}), calls.counts()]


def failed_step_keeps_the_writes_of_finished_siblings(api):
    calls = Calls()
    nodes = {"a": calls.node("a"), "b": calls.flaky("b")}
    graph = saved(api, wire(api, "START>a START>b a+b>c", **nodes))
    return [
        outcome(graph.invoke, {}, thread() | {"max_concurrency": 1}),
        detail(graph.get_state(thread())),
        graph.invoke(None, thread()),
        calls.counts(),
    ]
