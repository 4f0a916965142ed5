"""Graphs used as nodes, or called from nodes."""

from typing import TypedDict

from runtime.programs.observe import Calls, ask, bump, detail, saved, scoped, thread, wire


def subgraph_returns_its_whole_state_to_shared_keys(api):
    child = wire(api, "START>x>y", y=bump).compile()
    graph = wire(api, "START>a>child>b", child=child).compile()
    return graph.invoke({"log": ["in"], "n": 1})


def subgraph_exchanges_only_keys_both_schemas_have(api):
    class Inner(TypedDict):
        note: str
        hidden: int

    child = wire(
        api,
        "START>x>y",
        Inner,
        x=lambda s: {"hidden": len(s)},
        y=lambda s: {"note": f"{s['note']}:{s['hidden']}"},
    ).compile()
    graph = wire(api, "START>child>b", child=child).compile()
    return graph.invoke({"note": "shared", "n": 4})


def subgraph_can_jump_in_its_parent(api):
    def leave(state):
        update = {"log": ["leave"]}
        return api.Command(graph=api.Command.PARENT, goto="rescue", update=update)

    child = wire(api, "START>x>leave>skipped", leave=leave).compile()
    return wire(api, "START>child rescue", child=child).compile().invoke({})


def subgraph_checkpointer_modes_across_turns(api):
    class Inner(TypedDict):
        visits: int
        n: int

    def visit(state):
        return dict.fromkeys(["visits", "n"], state.get("visits", 0) + 1)

    def run(mode):
        child = wire(api, "START>visit", Inner, visit=visit).compile(checkpointer=mode)
        graph = saved(api, wire(api, "START>child", child=child))
        return [graph.invoke({}, thread())["n"] for _ in range(3)]

    return {str(mode): run(mode) for mode in (None, True, False)}


def interrupt_in_a_subgraph_shows_nested_state(api):
    calls = Calls()
    nodes = {"x": calls.node("x"), "y": calls.node("y", ask(api, "q"))}
    child = wire(api, "START>x>y", **nodes).compile()
    graph = saved(api, wire(api, "START>child>b", child=child))
    return [
        graph.invoke({}, thread()),
        detail(graph.get_state(thread())),
        detail(graph.get_state(thread(), subgraphs=True)),
        graph.invoke(api.Command(resume="r"), thread()),
        calls.counts(),
    ]


def subgraph_called_from_a_node_resumes_where_it_stopped(api):
    calls = Calls()
    child = wire(api, "START>x>y", x=calls.node("x"), y=ask(api, "q")).compile()
    outer = calls.node("outer", lambda s: {"note": " ".join(child.invoke({})["log"])})
    graph = saved(api, wire(api, "START>outer", outer=outer))
    return [
        graph.invoke({}, thread()),
        graph.invoke(api.Command(resume="r"), thread()),
        calls.counts(),
    ]


def subgraph_chunks_carry_a_namespace_on_request(api):
    inner = wire(api, "START>leaf", leaf=bump).compile()
    middle = wire(api, "START>m>inner", m=bump, inner=inner).compile()
    graph = wire(api, "START>middle>b", middle=middle).compile()
    return [
        list(graph.stream({}, stream_mode="updates")),
        scoped(graph.stream({}, stream_mode="updates", subgraphs=True)),
        scoped(graph.stream({"n": 0}, stream_mode="values", subgraphs=True)),
    ]
