"""Random graphs, and random things to do with one thread of them."""

import operator
from typing import Annotated, NamedTuple, TypedDict

from hypothesis import strategies as st

from runtime.programs.observe import detail, outcome, unordered

NAMES = ["d", "b", "a", "e", "c"]
END = "__end__"
START = "__start__"
# By default LangGraph saves in the background, and its history then shows joins too full.
_WAIT = {"durability": "sync"}


def keep_recent(old, new):
    return [*old, *new][-12:]


class State(TypedDict, total=False):
    log: Annotated[list, keep_recent]
    total: Annotated[int, operator.add]
    note: str


class Node(NamedTuple):
    name: str
    kind: str
    defer: bool
    edges: list
    choices: list
    """What its Command or its router picks from, by the state. A pair is a Send."""
    routed: bool
    inner: "Graph | None"


class Graph(NamedTuple):
    nodes: list
    entries: list
    joins: list
    before: list
    after: list


@st.composite
def graphs(draw, depth=0):
    names = NAMES[: draw(st.integers(2, 3 if depth else 5))]
    name = st.sampled_from(names)
    target = st.one_of(name, st.just(END), st.tuples(name))
    kinds = ["plain", "plain", "plain", "quiet", "note", "goto", "ask", "ask twice", "overwrite"]
    kinds += ["subgraph", "caller"] if depth < 2 else []
    kinds += ["leave"] if depth else []
    rarely = st.sampled_from([False] * 5 + [True])
    nodes = []
    for each in names:
        kind = draw(st.sampled_from(kinds))
        nodes.append(
            Node(
                each,
                kind,
                draw(rarely),
                draw(st.lists(name, max_size=1)),
                draw(st.lists(st.lists(target, max_size=2), min_size=1, max_size=3)),
                draw(st.sampled_from([False, False, True])),
                draw(graphs(depth + 1)) if kind in ("subgraph", "caller") else None,
            )
        )
    pair = st.lists(name, min_size=2, max_size=2, unique=True)
    return Graph(
        nodes,
        draw(st.lists(name, min_size=1, max_size=1 if depth else 2)),
        draw(st.lists(st.tuples(pair, name), max_size=1 if depth else 2)),
        [draw(name)] if draw(rarely) else [],
        [draw(name)] if draw(rarely) else [],
    )


moves = st.lists(
    st.tuples(
        st.sampled_from(["go on"] * 5 + ["input", "none", "edit", "edit as", "replay", "command"]),
        st.integers(0, 11),
    ),
    max_size=5,
)


def build(api, spec, checkpointer):
    builder = api.StateGraph(State)
    for node in spec.nodes:
        builder.add_node(node.name, _action(api, node), defer=node.defer)
        for target in node.edges:
            builder.add_edge(node.name, target)
        if node.routed:
            builder.add_conditional_edges(node.name, lambda s, node=node: _pick(api, node, s))
    for name in spec.entries:
        builder.add_edge(START, name)
    for sources, target in spec.joins:
        builder.add_edge(sources, target)
    return builder.compile(checkpointer, interrupt_before=spec.before, interrupt_after=spec.after)


def _pick(api, node, state):
    total = state.get("total", 0)
    chosen = node.choices[total % len(node.choices)] if total < 9 else []
    return [api.Send(t[0], {"total": total + 1}) if type(t) is tuple else t for t in chosen]


def _action(api, node):
    inner = node.inner and build(api, node.inner, None)
    if node.kind == "subgraph":
        return inner

    def act(state):
        seen = f"{node.name}{state.get('total', 0)}"
        update = {"log": [seen], "total": 1}
        match node.kind:
            case "quiet":
                return None
            case "note":
                return {"note": seen}
            case "overwrite":
                return {"log": api.Overwrite([seen])}
            case "goto":
                return api.Command(update=update, goto=_pick(api, node, state))
            case "leave":
                return api.Command(graph=api.Command.PARENT, update=update, goto="b")
            case "ask":
                return {"log": [api.interrupt(seen)], "total": 1}
            case "ask twice":
                return {"log": [api.interrupt(seen), api.interrupt(seen + "?")]}
            case "caller":
                return {"log": inner.invoke({"total": 1})["log"][-2:]}
        return update

    return act


def play(api, spec, script):
    """Everything that the calls return and the thread remembers."""
    graph = build(api, spec, api.InMemorySaver())
    # One task at a time, so that which of two tasks takes an answer or fails first is no race.
    thread = {"configurable": {"thread_id": "t"}, "recursion_limit": 5, "max_concurrency": 1}
    seen = []

    def call(given, config=thread):
        chunks = []

        def stream():
            chunks.extend(graph.stream(given, config, stream_mode=["values", "updates"], **_WAIT))

        ending = outcome(stream)
        return [ending, None if "raised" in ending else unordered(chunks)]

    for move, number in [("input", 0), *script]:
        state = graph.get_state(thread)
        name = spec.nodes[number % len(spec.nodes)].name
        edit = {"log": ["edit"], "total": number % 3}
        if move == "input":
            result = [outcome(graph.invoke, edit, thread, **_WAIT)]
        elif move == "go on" and state.interrupts:
            answers = {each.id: f"re {each.value}" for each in state.interrupts}
            result = call(api.Command(resume=answers))
        elif move in ("go on", "none"):
            result = call(None)
        elif move == "command":
            result = call(api.Command(update=edit, goto=name))
        elif move == "replay":
            past = list(graph.get_state_history(thread))
            result = call(None, {**thread, **past[number % len(past)].config})
        else:
            # LangGraph can take a join's target, which has two triggers, for two nodes.
            author = name if move == "edit as" or spec.joins else None
            result = [outcome(lambda: bool(graph.update_state(thread, edit, author)))]  # noqa: B023
        seen.append([move, result])
        if result[0].get("raised") not in (None, "GraphRecursionError") or (
            "raised" in result[0] and any(node.inner for node in spec.nodes)
        ):
            # Which siblings of a failed task got to run is a race in LangGraph.
            return [*seen[:-1], "failed"]
        seen.append(outcome(lambda: detail(graph.get_state(thread, subgraphs=True))))
    return [seen, [detail(state) for state in graph.get_state_history(thread)]]
