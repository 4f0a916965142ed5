"""Threads, history, state edits and time travel."""

from runtime.programs.observe import (
    Calls,
    brief,
    bump,
    checkpoint_before,
    detail,
    history,
    outcome,
    saved,
    thread,
    verdict,
    wire,
)


def one_checkpoint_per_step(api):
    graph = saved(api, wire(api, "START>a START>b a+b>c"))
    graph.invoke({"log": ["in"]}, thread())
    return [detail(state) for state in graph.get_state_history(thread())]


def threads_accumulate_turns_separately(api):
    graph = saved(api, wire(api, "START>a", a=bump))
    turns = [graph.invoke({"log": [name]}, thread(name)) for name in "xyx"]
    return [turns, history(graph, thread("x"))]


def history_options_and_parent_links(api):
    graph = saved(api, wire(api, "START>a>b>c"))
    graph.invoke({}, thread())
    states = list(graph.get_state_history(thread()))

    def steps(**options):
        return [entry["step"] for entry in history(graph, thread(), **options)]

    parents = [s.parent_config and graph.get_state(s.parent_config) for s in states]
    return {
        "limit": steps(limit=2),
        "before": steps(before=states[1].config),
        "filter": steps(filter={"source": "input"}),
        "parents": [parent and parent.metadata["step"] for parent in parents],
    }


def missing_checkpointer_thread_or_input(api):
    bare = wire(api, "START>a").compile()
    graph = saved(api, wire(api, "START>a"))
    return {
        "no checkpointer": verdict(bare.get_state, thread()),
        "no thread id": verdict(graph.invoke, {}),
        "unused thread": [detail(graph.get_state(thread())), history(graph, thread())],
        "no input": outcome(graph.invoke, None, thread()),
    }


def update_state_acts_as_the_last_node_unless_told(api):
    def run(**options):
        graph = saved(api, wire(api, "START>a>b>c"), interrupt_before=["b"])
        graph.invoke({"n": 1}, thread())
        graph.update_state(thread(), {"log": ["edit"], "n": 2}, **options)
        return [brief(graph.get_state(thread())), graph.invoke(None, thread())]

    return [run(), run(as_node="b"), run(as_node="c"), outcome(run, as_node="ghost")]


def update_state_runs_the_router_again(api):
    builder = wire(api, "START>a low high")
    builder.add_conditional_edges("a", lambda s: "high" if s["n"] > 5 else "low")
    graph = saved(api, builder, interrupt_after=["a"])
    graph.invoke({"n": 1}, thread())
    before = graph.get_state(thread()).next
    graph.update_state(thread(), {"n": 9})
    return [before, graph.get_state(thread()).next, graph.invoke(None, thread())]


def replay_runs_later_nodes_again(api):
    calls = Calls()
    graph = saved(api, wire(api, "START>a>b>c", **{n: calls.node(n) for n in "abc"}))
    graph.invoke({}, thread())
    replayed = graph.invoke(None, checkpoint_before(graph, thread(), "b"))
    return [replayed, calls.counts(), history(graph, thread())]


def fork_leaves_the_original_branch_readable(api):
    graph = saved(api, wire(api, "START>a>b", a=bump, b=bump))
    graph.invoke({"n": 0}, thread())
    original = graph.get_state(thread()).config
    fork = graph.update_state(checkpoint_before(graph, thread(), "b"), {"n": 50})
    return [
        graph.invoke(None, fork),
        brief(graph.get_state(original)),
        history(graph, thread()),
    ]


def inputs_to_a_finished_thread(api):
    def run(given):
        graph = saved(api, wire(api, "START>a>b"))
        graph.invoke({}, thread())
        return [graph.invoke(given, thread()), brief(graph.get_state(thread()))]

    return {
        "none": run(None),
        "empty": run({}),
        "update": run(api.Command(update={"log": ["edit"]})),
        "goto": run(api.Command(goto="b")),
    }
