"""Edges, routers, joins, Send, Command and builder errors."""

from typing import Literal

from runtime.programs.observe import Trail, after, bump, echo, node, outcome, verdict, wire


def router_path_map_forms(api):
    def run(choice, path_map=None):
        builder = wire(api, "START>a b c")
        builder.add_conditional_edges("a", lambda s: choice, path_map)
        return outcome(builder.compile().invoke, {})

    return {
        "none": run("b"),
        "list": run("c", ["b", "c"]),
        "dict": run(True, {True: "b", False: api.END}),
        "dict to end": run(False, {True: "b", False: api.END}),
        "outside list": run("c", ["b"]),
        "end outside dict": run(api.END, {"go": "b"}),
    }


def router_from_start_picks_any_number_of_nodes(api):
    def run(choices):
        builder = wire(api, "a b c")
        builder.add_conditional_edges(api.START, lambda s: choices)
        return builder.compile().invoke({"n": 0})

    return [run(c) for c in ("b", ["c", "a"], ["a", "a"], ["b", api.END], [])]


def router_sees_its_own_writes_but_not_its_siblings(api):
    seen = []

    def route(state):
        seen.append(dict(state))
        return api.END

    builder = wire(
        api,
        "START>a START>b",
        a=lambda s: {"log": ["a"], "note": "sibling"},
        b=after(0.02, lambda s: {"log": ["b"], "n": 1}),
    )
    builder.add_conditional_edges("b", route)
    return [builder.compile().invoke({"log": ["in"], "n": 0}), seen]


def router_loop_runs_until_end(api):
    builder = wire(api, "START>count>tick", count=bump)
    builder.add_conditional_edges("tick", lambda s: "count" if s["n"] < 3 else api.END)
    return builder.compile().invoke({})


def uneven_branches_with_plain_edges_a_join_and_defer(api):
    def run(tail, **nodes):
        paths = f"START>short START>long1>long2>long3 {tail}"
        return wire(api, paths, **nodes).compile().invoke({})

    return {
        "plain": run("short>merge long3>merge"),
        "join": run("short+long3>merge"),
        "defer": run("short>merge long3>merge", merge=node(defer=True)),
    }


def join_never_fires_when_a_source_is_skipped(api):
    builder = wire(api, "a+b>merge")
    builder.add_conditional_edges(api.START, lambda s: list(s["note"]))
    graph = builder.compile()
    return [graph.invoke({"note": "a"}), graph.invoke({"note": "ab"})]


def add_sequence_names_and_links_nodes(api):
    def wash(state):
        return {"log": ["washed"]}

    def dry(state):
        return {"log": ["dried"]}

    builder = api.StateGraph(Trail).add_sequence([wash, ("spin", bump), dry])
    builder.set_entry_point("wash")
    builder.set_finish_point("dry")
    return list(builder.compile().stream({}))


def sends_are_reduced_in_the_order_sent(api):
    def work(arg):
        return after(0.02 if arg == 12 else 0, echo)(arg)

    builder = wire(api, "START>split work>merge", work=work)
    builder.add_conditional_edges(
        "split", lambda s: [api.Send("work", i) for i in range(s["n"], 0, -1)]
    )
    graph = builder.compile()
    return [graph.invoke({"n": 12}), graph.invoke({"n": 0})]


def sends_follow_named_nodes_and_get_only_their_argument(api):
    builder = wire(api, "zebra", ant=echo)
    twin = api.Send("ant", {"own": 1})
    builder.add_conditional_edges(api.START, lambda s: [twin, "zebra", twin])
    return builder.compile().invoke({"note": "not passed on"})


def sent_nodes_can_send_again(api):
    def branch(arg):
        leaves = [api.Send("leaf", f"{arg}{i}") for i in (2, 1)]
        return api.Command(update={"log": [arg]}, goto=leaves)

    builder = wire(api, "leaf>merge", branch=branch, leaf=echo)
    builder.add_conditional_edges(api.START, lambda s: [api.Send("branch", arg) for arg in "yx"])
    return builder.compile().invoke({})


def sends_returned_by_a_node(api):
    def run(value):
        graph = wire(api, "START>a", a=lambda s: value, work=echo).compile()
        return outcome(graph.invoke, {})

    sends = [api.Send("work", 1), api.Send("work", 2)]
    return {
        "one": run(sends[0]),
        "command": run(api.Command(goto=sends)),
    }


def command_goto_adds_to_static_edges(api):
    def run(goto):
        command = api.Command(update={"log": ["a"]}, goto=goto)
        builder = wire(api, "START>a>fixed b c", a=lambda s: command)
        return builder.compile().invoke({})

    return [run(goto) for goto in ("b", ["c", "b"], "fixed", api.END)]


def declared_destinations_do_not_restrict_targets(api):
    def hinted(state) -> api.Command[Literal["b"]]:
        return api.Command(goto="c")

    declared = node(lambda s: api.Command(goto=api.Send("c", {})), destinations=("b",))
    return [
        wire(api, "START>a b c", a=action).compile().invoke({}) for action in (hinted, declared)
    ]


def unknown_targets_at_run_time(api):
    def run(choice):
        builder = wire(api, "START>a").add_conditional_edges("a", lambda s: choice)
        return outcome(builder.compile().invoke, {})

    jump = wire(api, "START>a", a=lambda s: api.Command(goto="ghost", update={"n": 1}))
    return {
        "name": run("ghost"),
        "send": run(api.Send("ghost", 1)),
        "none": run(None),
        "start": run(api.START),
        "send to end": run(api.Send(api.END, 1)),
        "goto": outcome(jump.compile().invoke, {}),
    }


def builder_rejects_bad_nodes_and_edges(api):
    def attempt(method, *args):
        return verdict(getattr(wire(api, "START>a"), method), *args)

    return {
        "duplicate": attempt("add_node", "a", bump),
        "start": attempt("add_node", api.START, bump),
        "end": attempt("add_node", api.END, bump),
        "colon": attempt("add_node", "x:y", bump),
        "bar": attempt("add_node", "x|y", bump),
        "same as a key": attempt("add_node", "log", bump),
        "edge from end": attempt("add_edge", api.END, "a"),
        "edge to start": attempt("add_edge", "a", api.START),
        "edge to later node": attempt("add_edge", "a", "later"),
        "join of later node": attempt("add_edge", ["a", "later"], "a"),
        "empty sequence": attempt("add_sequence", []),
    }


def compile_checks_names_but_not_shape(api):
    def routed(path_map):
        return wire(api, "START>a").add_conditional_edges("a", lambda s: "k", path_map)

    builders = {
        "no entry": wire(api, "a>END"),
        "unknown target": wire(api, "START>a").add_edge("a", "ghost"),
        "unknown source": wire(api, "START>a").add_edge("ghost", "a"),
        "unknown in path map": routed({"k": "ghost"}),
        "unreachable": wire(api, "START>a>END island"),
        "dead end": wire(api, "START>a"),
        "endless": wire(api, "START>a>b>a"),
    }
    seen = {name: verdict(builder.compile) for name, builder in builders.items()}
    return [seen, verdict(wire(api, "START>a").compile, interrupt_before=["ghost"])]
