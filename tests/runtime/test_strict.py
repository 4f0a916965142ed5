"""What `graphdbg.core` refuses, what it says, and what it accepts beyond LangGraph."""

import operator
from typing import Annotated, Literal, TypedDict

import pytest

from graphdbg import core
from graphdbg.core import END, START, Command, InvalidUpdateError, Send, dropin
from runtime.programs.observe import Calls, Trail, ask, echo, node, saved, thread, wire


def message_of(error, action, *arguments, **options):
    with pytest.raises(error) as caught:
        action(*arguments, **options)
    return str(caught.value)


def test_compile_names_every_fault_at_once():
    builder = wire(core, "START>a>END island>END START>stub START>x>y>z>y")
    lines = message_of(ValueError, builder.compile).splitlines()
    assert [line.split(".")[0] for line in lines] == [
        "No path from START leads to `island`, so it never runs",
        "`stub` has no outgoing edge",
        "The loop through `y` and `z` has no way to END",
    ]


def test_a_router_with_no_map_may_reach_anything():
    builder = wire(core, "START>a b>a").add_conditional_edges("a", lambda state: END)
    assert builder.compile().invoke({}) == {"log": ["a"]}


def test_declared_destinations_are_edges():
    def jump(state) -> Command[Literal["b"]]:
        return Command(goto="b")

    assert wire(core, "START>a b>END", a=jump).compile().invoke({}) == {"log": ["b"]}


def test_unknown_names_come_with_the_nearest():
    builder = wire(core, "START>search>END").add_edge("search", "serach").add_edge("search", "END")
    assert message_of(ValueError, builder.compile).splitlines() == [
        "The edge from `search` leads to `serach`, which is not a node. Did you mean `search`?",
        "The edge from `search` leads to `END`, which is not a node. Did you mean END?",
    ]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"nite": 1}, "`a` wrote `nite`, which is not a field of the state. Did you mean `note`?"),
        (Command(goto="bakr"), "`a` chose `bakr`, which is not a node. Did you mean `baker`?"),
        (Send("cook", 1), "`a` chose `cook`, but declares only `baker`."),
        ("baker", "`a` returned 'baker', which is not an update. To choose the next node"),
    ],
)
def test_mistakes_in_a_result(result, expected):
    a = node(lambda state: result, destinations=["baker"])
    graph = wire(core, "START>a baker>cook>END", a=a).compile()
    assert message_of(InvalidUpdateError, graph.invoke, {}).startswith(expected)


def test_a_router_that_names_no_node():
    graph = wire(core, "START>a baker>END").add_conditional_edges("a", lambda s: "bakr").compile()
    assert "Did you mean `baker`?" in message_of(InvalidUpdateError, graph.invoke, {})


def test_an_interrupt_at_no_node():
    graph = wire(core, "START>baker>END").compile()
    assert "mean `baker`?" in message_of(ValueError, graph.invoke, {}, interrupt_after=["bakr"])


def test_a_conflict_names_every_writer():
    writers = dict.fromkeys("abc", lambda state: {"n": 1})
    graph = wire(dropin, "START>a START>b START>c", **writers).compile()
    assert message_of(InvalidUpdateError, graph.invoke, {}).startswith(
        "`a`, `b` and `c` all wrote `n` in step 1, and it has no reducer."
    )


def test_the_recursion_error_names_the_cycle():
    builder = wire(core, "START>setup>draft>review")
    graph = builder.add_conditional_edges("review", lambda s: "draft", ["draft", END]).compile()
    assert "of 25 in the cycle `draft` → `review` → `draft`." in message_of(
        core.GraphRecursionError, graph.invoke, {}
    )


def test_a_subgraph_may_have_private_keys_and_its_own_limit():
    class Inner(TypedDict):
        n: int
        private: int

    inner = wire(core, "START>x", Inner, x=lambda s: {"n": s["n"] + 1, "private": 1})
    inner.add_conditional_edges("x", lambda s: "x" if s["n"] < 40 else END)
    child = inner.compile().with_config(recursion_limit=50)
    assert wire(core, "START>a>END", a=child).compile().invoke({"n": 0}) == {"log": [], "n": 40}


@pytest.mark.parametrize("api", [core, dropin])
@pytest.mark.parametrize("items", [[1, 2], []])
def test_a_node_may_return_a_list_of_sends(api, items):
    split = node(lambda state: [Send("work", item) for item in items], destinations=["work"])
    graph = wire(api, "START>split work>END", split=split, work=echo).compile()
    assert graph.invoke({"n": 0})["log"] == items


@pytest.mark.parametrize("api", [core, dropin])
def test_a_path_map_may_hold_functions_and_graphs(api):
    def faq(state):
        return {"log": ["faq"]}

    refund = wire(api, "START>pay>END").compile()
    builder = api.StateGraph(Trail).add_node("answer", faq)
    builder.add_conditional_edges(START, lambda s: s["note"], {"faq": faq, "refund": refund})
    graph = builder.add_edge("answer", END).add_edge("refund", END).compile()
    assert [graph.invoke({"note": n})["log"] for n in ("faq", "refund")] == [["faq"], ["pay"]]


@pytest.mark.parametrize("api", [core, dropin])
def test_nodes_that_a_path_map_adds_need_no_edge(api):
    def faq_reply(state):
        return {"log": ["faq"]}

    builder = api.StateGraph(Trail)
    builder.add_conditional_edges(START, lambda s: "faq", {"faq": faq_reply})
    assert list(builder.compile().stream({})) == [{"faq_reply": {"log": ["faq"]}}]


def test_a_node_whose_router_failed_runs_again():
    calls = Calls()
    route = calls.flaky("route")
    builder = wire(core, "START>a b>END", a=calls.node("a"))
    graph = saved(core, builder.add_conditional_edges("a", lambda s: route(s) and "b"))
    with pytest.raises(ConnectionError):
        graph.invoke({}, thread())
    assert graph.invoke(None, thread()) == {"log": ["a", "b"]}


def test_an_answer_is_used_once_and_commands_do_not_conflict():
    form = wire(core, "START>a>END", a=lambda s: {"log": [core.interrupt(q) for q in "xy"]})
    graph = saved(core, form)
    graph.invoke({}, thread())
    graph.invoke(Command(resume=1, update={"n": 1}), thread())
    assert graph.invoke(None, thread())["__interrupt__"][0].value == "y"
    assert graph.invoke(Command(resume=2, update={"n": 2}), thread()) == {"log": [1, 2], "n": 2}


def test_a_node_that_a_command_started_shows_as_pending():
    graph = saved(
        core, wire(core, "b>END", b=ask(core, "q")).set_conditional_entry_point(lambda s: [])
    )
    graph.invoke({}, thread())
    graph.invoke(Command(goto="b"), thread())
    assert graph.get_state(thread()).next == ("b",)
    assert graph.invoke(Command(resume="r"), thread()) == {"log": ["q=r"]}


def test_overwrite_is_unwrapped_on_any_field():
    class State(TypedDict):
        plain: int
        maybe: Annotated[list | None, operator.add]

    update = {"plain": core.Overwrite(1), "maybe": core.Overwrite([2])}
    graph = wire(core, "START>a>END", State, a=lambda s: update).compile()
    assert graph.invoke({}) == {"plain": 1, "maybe": [2]}


def test_a_wide_merge_leaves_the_lists_it_was_given_alone():
    mine, theirs = ["given"], ["written"]
    builder = wire(core, "work>END", work=lambda arg: {"log": theirs})
    builder.set_conditional_entry_point(lambda s: [Send("work", n) for n in range(3)])
    assert builder.compile().invoke({"log": mine})["log"] == ["given"] + ["written"] * 3
    assert (mine, theirs) == (["given"], ["written"])


@pytest.mark.parametrize(
    "use",
    [
        lambda b: b.add_node("x", echo, error_handler=echo),
        lambda b: b.compile(debug=True),
        lambda b: b.compile().input_schema,
        lambda b: b.compile().as_tool,
        lambda b: b.add_node("x", {"n": len}),
        lambda b: b.add_node("x", lambda state: (yield)),
        lambda b: setattr(b.compile(), "debug", True),
        lambda b: dropin.InMemoryStore().batch([]),
        lambda b: b.compile().invoke({}, version="v2"),
        lambda b: list(b.compile().stream({}, stream_mode="debug")),
        lambda b: b.compile().astream_events,
        lambda b: b.compile().get_graph().draw_mermaid_png(),
        lambda b: setattr(b.compile(), "step_timeout", 1),
        lambda b: Send("a", 1, timeout=1),
        lambda b: dropin.InMemoryStore(index={"dims": 3}),
        lambda b: dropin.InMemorySaver().get_tuple,
        lambda b: dropin.entrypoint,
    ],
)
def test_what_the_runtime_lacks_is_refused(use):
    with pytest.raises((core.UnsupportedError, AttributeError), match="Install LangGraph"):
        use(wire(dropin, "START>a"))


def test_the_drawing_opens_subgraphs_on_request():
    child = wire(core, "START>inner>END").compile()
    graph = wire(core, "START>child>END", child=child).compile()
    assert list(graph.get_graph().nodes) == [START, "child", END]
    assert "inner" not in graph.get_graph().draw_mermaid()
    assert "inner" in graph.get_graph(xray=True).draw_mermaid()


def test_an_edit_of_an_empty_thread_may_not_have_unknown_keys():
    graph = wire(core, "START>a>END").compile(core.InMemorySaver())
    with pytest.raises(core.InvalidUpdateError, match="Did you mean `log`"):
        graph.update_state({"thread_id": "t"}, {"lgo": []})


def test_a_timeout_in_a_call_is_not_ignored():
    graph = wire(core, "START>a>END").compile()
    for options in {"timeout": 1}, {"config": {"timeout": 1}}:
        with pytest.raises(TypeError, match=r"compile\(timeout=\)"):
            graph.invoke({}, **options)
