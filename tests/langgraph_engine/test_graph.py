import asyncio
import operator
from dataclasses import dataclass, field
from typing import Annotated, Literal, NotRequired

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.func import entrypoint
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.managed import RemainingSteps
from langgraph.runtime import Runtime
from langgraph.types import Command, Send
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from graphdbg.core.tap import UNSET, Call, Target
from graphdbg.core.topology import Edge, Join, View
from langgraph_engine import graphs
from langgraph_engine.graphs import State, line, says
from langgraph_engine.models import Scripted


class Narrow(TypedDict):
    n: int


def decide(state: Narrow) -> Literal["jump", "__end__"]:
    return "jump"


def jump(state: Narrow) -> Command[Literal["a"]]:
    return Command(goto="a")


def test_builders_and_compiled_graphs_are_adopted_once(engine):
    builder = line(a=says("a"))
    graph = engine.adopt(builder)
    assert graph is engine.adopt(builder) is engine.adopt(graph.compiled)
    assert (engine.is_builder(builder), engine.is_builder(graph.compiled)) == (True, False)
    assert [engine.adopt(other) for other in (None, StateGraph, says("a"))] == [None] * 3
    assert graph.engine is engine
    assert engine.title.startswith("LangGraph 1.")


def test_every_declared_edge_is_in_the_topology(engine):
    builder = line(a=says("a")).add_node(jump)
    builder.add_node("b", says("b"), destinations={"a": "again", "jump": "jump"}, defer=True)
    builder.add_conditional_edges("a", decide).add_edge(["a", "jump"], "b")
    builder.add_conditional_edges("b", says("x"), {True: "a", "a": "a", False: END})
    builder.add_conditional_edges("jump", lambda state: END)
    topology = engine.adopt(builder.compile(interrupt_before="*", interrupt_after=["b"])).topology
    assert topology.edges == (
        Edge(START, "a"),
        Edge("a", "b", "join"),
        Edge("a", "jump", "route"),
        Edge("a", END, "route"),
        Edge("jump", "b", "join"),
        Edge("jump", "a", "command"),
        Edge("b", "a", "route", "True"),
        Edge("b", "a", "route"),
        Edge("b", END, "route", "False"),
        Edge("b", "a", "command", "again"),
        Edge("b", "jump", "command"),
    )
    assert topology.joins == (Join(("a", "jump"), "b"),)
    assert [r.labels for r in topology.routers] == [("jump", END), ("True", "a", "False"), None]
    assert topology.routers[0].view == topology.node("jump").view == View("Narrow", ("n",))
    assert topology.routers[0].code.text.startswith("def decide")
    assert topology.node("jump").code.file == __file__
    assert (topology.interrupt_before, topology.interrupt_after) == (("a", "jump", "b"), ("b",))
    assert [node.deferred for node in topology.nodes] == [False, False, True]


def test_subgraphs_are_found_as_nodes_and_inside_them(engine):
    graph = engine.adopt(graphs.nested())
    topology = graph.topology
    assert [(n.is_subgraph, bool(n.subgraph)) for n in topology.nodes] == [
        (False, False),
        (True, True),
        (False, True),
    ]
    assert ("inner", "deep", "jump") in topology.paths()
    assert graph.subgraph("inner") is graph.subgraph("twice")
    forgetful = line(inner=line(a=says("a")).compile(checkpointer=False))
    assert engine.adopt(forgetful).topology.paths() == [("inner",), ("inner", "a")]


def test_fields_of_a_typed_dict(engine):
    class Chat(MessagesState):
        formatted: Annotated[list, add_messages(format="langchain-openai")]
        total: NotRequired[Annotated[int, operator.add]]
        mode: Literal["a.b", "c"] | None
        left: RemainingSteps

    graph = engine.adopt(line(Chat, a=lambda state: None))
    fields = graph.topology.fields
    assert [(f.name, f.type, f.messages, f.managed) for f in fields] == [
        ("messages", "list[AnyMessage]", True, False),
        ("formatted", "list", True, False),
        ("total", "int", False, False),
        ("mode", "Optional[Literal['a.b', 'c']]", False, False),
        ("left", "int", False, True),
    ]
    assert [f.reducer and f.reducer.name for f in fields[:4]] == [
        *["add_messages"] * 2,
        "add",
        None,
    ]
    assert graph.field_types["total"] == Annotated[int, operator.add]
    assert "left" not in graph.field_types


def test_declared_defaults_and_constraints(engine):
    class Model(BaseModel):
        n: int = Field(3, ge=0)
        log: list[str] = Field(default_factory=list)
        name: str

    @dataclass
    class Record:
        name: str
        n: int = 3
        log: list[str] = field(default_factory=list)

    for schema, kind in ((Record, "dataclass"), (Model, "pydantic")):
        graph = engine.adopt(line(schema, a=lambda state: None))
        assert {f.name: f.default for f in graph.topology.fields} == {
            "n": "3",
            "log": "[]",
            "name": None,
        }
        assert (graph.topology.schema, graph.topology.schema_kind) == (schema.__name__, kind)
        assert graph.state_schema is graph.input_schema is schema
    assert graph.field_types["n"].__metadata__[0].ge == 0


def test_a_transcript_holds_messages(engine):
    assert engine.adopt(graphs.transcript()).topology.field("log").messages


def test_an_entrypoint_is_one_node(engine):
    @entrypoint()
    async def flow(n: int):
        return n + 1

    graph = engine.adopt(flow)
    assert (graph.topology.functional, graph.topology.name, graph.input_schema) == (
        True,
        "flow",
        int,
    )
    assert graph.topology.edges == (Edge(START, "flow"), Edge("flow", END))
    assert "return n + 1" in graph.topology.nodes[0].code.text
    assert graph.is_async
    assert asyncio.run(graph.ainvoke(Call(1))) == 2


def test_a_graph_is_async_if_any_part_can_only_be_awaited(engine):
    assert not engine.adopt(graphs.nested()).is_async
    assert engine.adopt(line(inner=graphs.mixed().compile())).is_async


@pytest.mark.parametrize("hook", ["before_model", "wrap_model_call", "wrap_tool_call"])
def test_an_agent_is_async_if_a_tool_or_a_hook_is(engine, agents, hook):
    @tool
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @tool
    async def fetch(key: str) -> str:
        """Look a key up."""
        return key

    def plain(first, second):
        return None

    async def waits(first, second):
        return None

    def is_async(tools, *hooks):
        middleware = [getattr(agents.middleware, hook)(function) for function in hooks]
        return engine.adopt(agents.create_agent(Scripted(), tools, middleware=middleware)).is_async

    assert not is_async([add], plain)
    assert is_async([add, fetch])
    assert is_async([add], waits)
    assert is_async([add], plain, waits)


def test_reduce(engine):
    graph = engine.adopt(line(a=says("a")))
    assert graph.reduce("log", [1], [2]) == [1, 2]
    assert graph.reduce("log", UNSET, [2]) == [2]
    assert graph.reduce("log", [1], graphs.newer("types", "Overwrite")([3])) == [3]
    assert graph.reduce("n", 1, 2) == 2


def test_a_router_is_asked_outside_a_run(engine):
    @dataclass
    class Context:
        user: str

    class Limited(BaseModel):
        n: int = 4
        left: RemainingSteps

    async def choose(state: Limited, config, runtime: Runtime[Context]):
        return [
            "go",
            Send("a", (state.n, state.left, config["configurable"]["k"], runtime.context)),
        ]

    builder = (
        StateGraph(State, context_schema=Context).add_node("a", says("a")).add_edge(START, "a")
    )
    builder.add_conditional_edges("a", choose, {"go": "a"})
    graph = engine.adopt(builder)
    call = Call(config={"recursion_limit": 10, "configurable": {"k": 1}}, context={"user": "u"})
    _, targets = graph.route("a", "choose", {"log": []}, 3, call)
    assert targets == [Target("a"), Target("a", True, (4, 7, 1, Context("u")))]


def test_a_routers_result_outside_its_map_raises(engine):
    graph = engine.adopt(line(a=says("a")).add_conditional_edges("a", decide, {"x": END}))
    with pytest.raises(KeyError, match="jump"):
        graph.route("a", "decide", {}, 1, Call())


@pytest.mark.parametrize("saver", [lambda: None, lambda: True, InMemorySaver])
def test_invoke_supplies_what_a_server_would(engine, watcher, saver):
    def remember(state):
        known = get_store().get(("users",), "u")
        get_store().put(("users",), "u", {"seen": True})
        return {"log": [bool(known)]}

    graph = engine.adopt(line(remember=remember).compile(saver()))
    assert [graph.invoke(Call({}))["log"] for _ in range(2)] == [[False], [True]]
    assert watcher.root.graph is graph.compiled
    graph.invoke(Call({}, thread="named"))
    assert watcher.root.call.thread == ("named" if saver() else None)


def test_what_a_builder_gains_after_compiling_is_not_in_the_graph(engine, watcher):
    builder = line(a=says("a"), b=says("b"))
    graph = builder.compile()
    builder.add_node("late", says("late"), defer=True).add_edge(["a", "b"], "late")
    builder.add_edge("late", END).add_conditional_edges("late", decide)
    assert graph.invoke({}) == {"log": ["a", "b"]}
    topology = engine.adopt(graph).topology
    assert topology.edges == (Edge(START, "a"), Edge("a", "b"))
    assert topology.joins == topology.routers == ()
