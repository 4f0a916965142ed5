import operator
from typing import Annotated, TypedDict

import langgraph.graph
import langgraph.types
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from debugger.graphs import FAN, JOIN, LINE, NESTED, ROUTED
from driving import do, refusal
from graphdbg.cli.api import debug
from graphdbg.core import dropin

TYPED = """
import datetime, enum
from pydantic import BaseModel, Field, model_validator

class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"

class Tent(BaseModel):
    sleeps: int = Field(gt=0)
    tags: list[str] = []

    @model_validator(mode="after")
    def sane(self):
        assert self.sleeps < 50, "no tent is that large"
        return self

@dataclasses.dataclass(frozen=True)
class Pitch:
    size: Size
    corner: tuple[int, int]

class Address(TypedDict):
    street: str
    number: int

class Camp(MessagesState):
    tent: Tent
    pitch: Pitch
    address: Address
    day: datetime.date
    extras: dict[str, int]
    lock: Any
    seen: str

def pack(state):
    return {
        "tent": Tent(sleeps=2, tags=["blue"]),
        "pitch": Pitch(Size.SMALL, (1, 2)),
        "messages": [("user", "hello"), ("ai", "hi")],
        "address": {"street": "Quay", "number": 1},
        "extras": {"pegs": 8},
        "lock": threading.Lock(),
    }

def look(state):
    with state["lock"]:
        return {"seen": repr({k: v for k, v in state.items() if k not in ("lock", "messages")})}

graph = StateGraph(Camp).add_sequence([pack, look]).add_edge(START, "pack").compile()
"""


def test_set_replaces_and_update_reduces(project, engine):
    debugger = project.debug(LINE, {}, engine)
    assert do(debugger, "next", "set log = ['x']").checkpoint == 2
    reply = do(debugger, "update log = ['y']")
    assert (reply.phase, reply.step, reply.checkpoint, reply.next) == ("plan", 2, 3, ["b"])
    assert do(debugger, "continue").step == 3
    assert debugger.state == {"log": ["x", "y", "b", "c"]}
    assert project.calls == ["a", "b", "c"]


@pytest.mark.parametrize("stop", ["next", "break after a;continue"])
def test_routers_are_asked_again_and_other_edges_stay(project, engine, stop):
    debugger = project.debug(ROUTED, {"n": 1}, engine)
    reply = do(debugger, *stop.split(";"), "set n = 9")
    assert reply.next == ["always", "high"]
    assert "always, high, not always, low" in reply.text
    assert "returned 'high'" in do(debugger, "why low").text
    do(debugger, "continue")
    assert debugger.state == {"log": ["a", "always", "high"], "n": 9}


def test_a_router_sees_its_own_task_and_the_edit_but_not_its_siblings(project, engine):
    source = """
    builder = StateGraph(State).add_node("echo", lambda seen: {"log": [seen]})
    for name in "ab":
        builder.add_node(name, mark(name)).add_edge(START, name)
    builder.add_conditional_edges("a", lambda s: Send("echo", f"{s['log']}{s['n']}"))
    graph = builder.compile()
    """
    debugger = project.debug(source, {"n": 1}, engine)
    do(debugger, "next", "set n = 2", "update log = ['e']", "continue")
    assert debugger.state["log"] == ["a", "b", "e", "['a', 'e']2"]


def test_goto_replaces_the_plan_and_later_edits_leave_it(project, engine):
    debugger = project.debug(ROUTED, {"n": 1}, engine)
    assert do(debugger, "next", "goto high", "set n = 0").next == ["high"]
    do(debugger, "continue")
    assert debugger.state["log"] == ["a", "high"]
    assert do(debugger, "goto low", "continue").status == "finished"
    assert debugger.state["log"] == ["a", "high", "low"]


def test_an_edit_in_the_middle_of_a_step_applies_at_its_commit(project, engine):
    debugger = project.debug(ROUTED, {"n": 1}, engine)
    assert "when this step commits" in do(debugger, "step", "set n = 9").text
    assert debugger.state["n"] == 1
    assert do(debugger, "next").next == ["always", "high"]
    assert project.calls.count("a") == 1


def test_write_changes_a_task_before_the_merge_live_or_in_the_past(project, engine):
    debugger = project.debug(LINE, {}, engine)
    do(debugger, "step", "step", "write log = ['A']", "write n = 3", "continue")
    assert debugger.state == {"log": ["A", "b", "c"], "n": 3}
    do(debugger, "rewind 1", "step", "step", "write log[0] = 'B'", "continue")
    assert debugger.state == {"log": ["A", "B", "c"], "n": 3}
    assert project.calls == ["a", "b", "c", "c"]


@pytest.mark.slow
def test_types_survive_edits_at_any_depth(project, engine):
    debugger = project.debug(TYPED, {}, engine)
    do(
        debugger,
        "next",
        "set tent.tags[1] = 'dry'",
        "set pitch.corner[0] = 7",
        "set pitch.size = 'l'",
        "set address['number'] = '12'",
        "set day = '2024-05-01'",
        "set extras.rope = 1",
        "remove extras.pegs",
        "set messages[0].content = 'hey'",
        "set messages[1] = 'ho'",
        "set address.street = 'Quay' if messages[1].type == 'ai' else 'role lost'",
        "remove messages[1]",
        "set messages[1] = ('ai', 'yo')",
        "continue",
    )
    assert debugger.state["seen"] == (
        "{'tent': Tent(sleeps=2, tags=['blue', 'dry']),"
        " 'pitch': Pitch(size=<Size.LARGE: 'l'>, corner=(7, 2)),"
        " 'address': {'street': 'Quay', 'number': 12},"
        " 'day': datetime.date(2024, 5, 1), 'extras': {'rope': 1}}"
    )
    printed = do(debugger, "print [(type(m).__name__, m.content) for m in messages]")
    assert printed.value == [["HumanMessage", "hey"], ["AIMessage", "yo"]]


def test_a_rejected_edit_says_why_and_changes_nothing(project, engine):
    debugger = project.debug(TYPED, {}, engine)
    do(debugger, "next")
    for command, cause in {
        "set tent.sleeps = 0": "`tent.sleeps`: Input should be greater than 0",
        "set tent.sleeps = 99": "no tent is that large",
        "set tent.tags[0] = 5": "`tent.tags[0]`: Input should be a valid string",
        "set tent.slept = 1": "Did you mean `sleeps`?",
        "set address = {'street': 'Quay'}": "`address.number`: Field required",
        "set address.number = 'one'": "valid integer",
        "set pitch.corner[5] = 1": "no index 5",
        "set messages = [('narrator', 'x')]": "reducer of `messages` rejects",
        "update messages = 5": "reducer of `messages` rejects",
        "set tnet = 1": "Did you mean `tent`?",
        "set seen 1": "= EXPR",
    }.items():
        assert cause in refusal(debugger, command)


def test_the_state_class_validates_an_edit(project, engine):
    source = """
    @dataclasses.dataclass
    class Coach:
        seats: int
        def __post_init__(self):
            assert self.seats >= 0, "overbooked"
    graph = StateGraph(Coach).add_node("a", lambda s: None).add_edge(START, "a").compile()
    """
    assert "overbooked" in refusal(project.debug(source, {"seats": 1}, engine), "set seats = -1")


def test_an_edit_keeps_sends_a_half_filled_join_and_a_deferred_node(project, engine):
    debugger = project.debug(JOIN, {}, engine)
    do(debugger, "continue")
    plain = debugger.state["log"]
    assert do(debugger, "rewind 1", "set n = 1").next == ["slow2", "sent", "sent"]
    assert "the join has `quick` and still needs `slow2`" in do(debugger, "why meet").text
    do(debugger, "continue")
    assert debugger.state == {"log": plain, "n": 1}
    assert project.calls.count("quick") == 1


def test_an_edit_inside_a_subgraph_repeats_nothing(project, engine):
    source = NESTED.replace('("sub", inner)', '("sub", lambda s: called("sub") or inner.invoke(s))')
    debugger = project.debug(source, {"n": 2}, engine)
    do(debugger, "break sub/describe", "continue", "set n = 100", "set log = ['outer']", "continue")
    assert debugger.state == {"log": ["outer", "z"], "n": 101}
    assert project.calls == ["a", "sub", "double", "describe", "z"]


def test_fixing_one_item_of_a_failed_fan_out_runs_only_that_one(project, engine):
    debugger = project.debug(FAN, {"items": [1, 0, 3]}, engine)
    do(debugger, "break work")
    while do(debugger, "step").status != "failed":
        pass
    finished = [call for call in project.calls if call != "work0"]
    do(debugger, "delete 1", "set items[1] = 2", "continue")
    assert debugger.state["log"] == ["12", "6", "4", "gather"]
    assert all(project.calls.count(call) == 1 for call in finished)


def test_a_state_that_is_one_value_is_called_state(project, engine):
    source = """
    builder = StateGraph(Annotated[list, operator.add]).add_node("a", lambda s: [len(s)])
    graph = builder.add_edge(START, "a").compile()
    graph.invoke(["x"])
    """
    debugger = project.debug(source, engine=engine)
    assert (
        do(debugger, "set state[1] = 'y'", "watch state", "continue", "print state[-1]").value == 2
    )
    assert debugger.state == ["x", "y", 2]


@pytest.mark.parametrize("edit", ["{'zip_code': '5'}", "{'zipCode': '5'}", "Place(zip_code='5')"])
def test_a_model_with_aliases_is_edited_by_either_name(project, edit):
    source = """
    from pydantic import BaseModel, Field
    class Place(BaseModel):
        zip_code: str = Field("1", alias="zipCode")
    class Order(State):
        place: Place
    builder = StateGraph(Order).add_node("a", lambda s: {"log": [s["place"].zip_code]})
    graph = builder.add_edge(START, "a").compile()
    """
    debugger = project.debug(source, {"place": {}, "n": None})
    do(debugger, f"set place = {edit}", "continue")
    assert debugger.state == {"log": ["5"], "n": None, "place": {"zip_code": "5"}}


def test_a_default_can_be_printed_tested_and_edited_and_a_secret_one_is_not_kept(project, engine):
    source = """
    from pydantic import BaseModel, SecretStr

    class Trip(BaseModel):
        nights: int = 3
        stops: list[str] = ["Oslo"]
        key: SecretStr = "-".join(["sk", "hunter2"])
        plan: str = ""

    builder = StateGraph(Trip).add_node("wait", lambda state: {})
    builder.add_node("write", lambda state: {"plan": f"{state.nights} {state.stops}"})
    graph = builder.add_edge(START, "wait").add_edge("wait", "write").set_finish_point("write")
    """
    debugger = project.debug(source, {"plan": ""}, engine)
    assert do(debugger, "print nights + 1").value == 4
    do(debugger, "break write if nights == 3", "continue")
    assert debugger.session.position.next == ["write"]
    do(debugger, "set stops[1] = 'Bergen'", "continue")
    assert do(debugger, "print plan").value == "3 ['Oslo', 'Bergen']"
    assert debugger.session.position.graph.field("key").default == "**********"


def test_an_edit_that_empties_the_plan_releases_a_deferred_join(project, engine):
    source = """
    builder = StateGraph(State).add_node("meet", mark("meet"), defer=True)
    for name in "a", "b", "more":
        builder.add_node(name, mark(name))
    builder.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "meet")
    builder.add_conditional_edges("a", lambda s: "more" if s["n"] else END, ["more", END])
    graph = builder.compile()
    """
    debugger = project.debug(source, {"n": 1}, engine)
    assert do(debugger, "next").next == ["more"]
    assert do(debugger, "set n = 0").next == ["meet"]
    do(debugger, "continue")
    assert debugger.state["log"] == ["a", "b", "meet"]


NAMES = "dbaec"
LIBRARIES = {
    "native": (dropin.StateGraph, dropin.Send),
    "langgraph": (langgraph.graph.StateGraph, langgraph.types.Send),
}


class State(TypedDict):
    log: Annotated[list, operator.add]
    n: int


@st.composite
def random_graphs(draw):
    """Edges lead only to later names, so every run ends. A pair is a Send."""
    nodes = {}
    for place, name in enumerate(NAMES[:-1]):
        later = st.sampled_from(NAMES[place + 1 :])
        choices = st.lists(st.one_of(later, later, st.tuples(later)), max_size=2)
        nodes[name] = draw(st.lists(later, max_size=1)), draw(st.tuples(choices, choices))
    joins = st.lists(st.sampled_from(NAMES), min_size=3, max_size=3, unique=True)
    in_order = joins.map(lambda names: sorted(names, key=NAMES.index))
    entries = draw(st.sets(st.sampled_from(NAMES[:3]), min_size=1))
    deferred = draw(st.sets(st.sampled_from(NAMES[1:]), max_size=2))
    return nodes, entries, draw(st.lists(in_order, max_size=2)), deferred


def build(engine, spec, seen_by_routers):
    (graph_class, send), (nodes, entries, joins, deferred) = LIBRARIES[engine], spec

    def node(name):
        return lambda state, config: {"log": [f"{name}@{config['metadata']['langgraph_step']}"]}

    def router(choices):
        def route(state, config):
            n = seen_by_routers(state, config["metadata"]["langgraph_step"])
            return [send(to[0], {"n": 0}) if type(to) is tuple else to for to in choices[n]]

        return route

    builder = graph_class(State)
    for name in NAMES:
        builder.add_node(name, node(name), defer=name in deferred)
    for name in entries:
        builder.add_edge("__start__", name)
    for name, (edges, choices) in nodes.items():
        builder.add_conditional_edges(name, router(choices))
        for target in edges:
            builder.add_edge(name, target)
    for *sources, target in joins:
        builder.add_edge(sources, target)
    return builder.compile()


@pytest.mark.slow
@settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(random_graphs(), st.integers(1, 3))
def test_an_edit_ends_as_if_the_routers_had_seen_it(engine, spec, steps):
    """An edit at step k ends as a plain run whose routers saw that value from k."""
    start = {"n": 0, "log": []}
    with debug(build(engine, spec, lambda state, step: state["n"]), start) as debugger:
        done = 0
        while done < steps and debugger.status != "finished":
            do(debugger, "next")
            done += 1
        do(debugger, "set n = 1")
        if debugger.status != "finished":
            do(debugger, "continue")
        edited = debugger.state["log"]
    plain = build(engine, spec, lambda state, step: int(step >= done))
    assert edited == plain.invoke(start)["log"]
