"""The runtime among LangChain's chains and LangGraph's own objects."""

import asyncio

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool

from runtime import apis
from runtime.agents import calls, double, model
from runtime.apis import assert_same_on_both
from runtime.programs.observe import Calls, ask, echo, saved, thread, wire

PROMPT = ChatPromptTemplate([("user", "About {topic}?")])
AS_INPUT = RunnableLambda(lambda prompt: {"messages": prompt.messages})


def last_text(state):
    return state["messages"][-1].content if "messages" in state else list(state)


async def collected(chunks):
    return [chunk async for chunk in chunks]


@pytest.mark.parametrize(
    "chained",
    [
        lambda graph: PROMPT | graph,
        lambda graph: PROMPT | AS_INPUT | graph | last_text,
        lambda graph: {"messages": lambda given: given["topic"]} | graph,
        lambda graph: PROMPT | graph.pipe(last_text),
        lambda graph: PROMPT | graph.pick("messages"),
        lambda graph: PROMPT | graph.with_retry(),
    ],
)
def test_a_graph_in_a_chain(chained):
    def scenario(api):
        builder = wire(api, "START>a", api.MessagesState, a=lambda s: {"messages": ("ai", "Yes.")})
        chain, given = chained(builder.compile()), {"topic": "owls"}
        return [
            chain.invoke(given),
            asyncio.run(chain.ainvoke(given)),
            chain.batch([given]),
            [list(chunk) for chunk in chain.stream(given) if isinstance(chunk, dict)],
            len(asyncio.run(collected(chain.astream(given)))),
        ]

    assert_same_on_both(scenario)


@pytest.mark.parametrize(
    "wrapped",
    [
        lambda graph: RunnableLambda(dict) | graph | RunnableLambda(dict),
        lambda graph: graph.with_retry(retry_if_exception_type=(KeyError,)),
    ],
)
def test_a_wrapped_graph_is_a_subgraph(wrapped):
    def scenario(api):
        child = wire(api, "START>x>y", y=ask(api, "sure?")).compile()
        graph = saved(api, wire(api, "START>child", child=wrapped(child)))
        graph.invoke({}, thread())
        inner = graph.get_state(thread(), subgraphs=True).tasks[0].state
        return [inner and inner.values, graph.invoke(api.Command(resume="yes"), thread())]

    assert_same_on_both(scenario)


def test_a_subgraph_falls_back():
    def scenario(api):
        child = wire(api, "START>x", x=Calls().flaky("x")).compile()
        safe = child.with_fallbacks([RunnableLambda(lambda state: {"note": "fell back"})])
        return wire(api, "START>child", child=safe).compile().invoke({})

    assert_same_on_both(scenario)


def test_a_tool_node_in_a_chain_and_with_a_fallback():
    @tool
    def fail() -> str:
        """Raise."""
        raise KeyError("fail")

    def apologise(state):
        return {"messages": [ToolMessage(repr(state["error"]), tool_call_id="call-0")]}

    def scenario(api):
        tools = api.ToolNode([double, fail])
        safe = tools.with_fallbacks([RunnableLambda(apologise)], exception_key="error")
        return [
            wire(api, "START>tools", api.MessagesState, tools=node)
            .compile()
            .invoke({"messages": [calls(call)]})
            for node, call in [
                (safe, ("fail", {})),
                (RunnableLambda(dict) | tools.with_config(tags=["a"]), ("double", {"n": 2})),
            ]
        ]

    assert_same_on_both(scenario)


def test_a_tool_node_takes_its_runtime_from_the_config_in_a_unit_test():
    def scenario(api):
        @tool
        def whose(runtime: api.ToolRuntime[str, dict]) -> str:
            """Name the user."""
            return f"{runtime.context} {runtime.store.get(('users',), 'ada').value}"

        store = api.InMemoryStore()
        store.put(("users",), "ada", {"age": 36})
        config = {"configurable": {"__pregel_runtime": api.Runtime(context="ada", store=store)}}
        return api.ToolNode([whose]).invoke({"messages": [calls(("whose", {}))]}, config)

    assert_same_on_both(scenario)


def test_langgraphs_own_commands_and_sends_are_followed():
    theirs = apis.langgraph

    def scenario(api):
        builder = wire(
            api,
            "START>a>ask",
            a=lambda s: [theirs.Command(update={"n": 1}, goto=theirs.Send("echo", "goto"))],
            ask=ask(api, "sure?"),
            echo=echo,
        )
        graph = saved(api, builder.add_conditional_edges("ask", lambda s: theirs.Send("echo", 2)))
        return [graph.invoke(given, thread()) for given in ({}, theirs.Command(resume="yes"))]

    assert_same_on_both(scenario)


@pytest.mark.parametrize("place", ["runnable", "tool", "node"])
@pytest.mark.parametrize("own", [None, thread("own")], ids=["no config", "own thread"])
def test_a_graph_inherits_the_config_of_the_code_that_calls_it(place, own):
    def scenario(api):
        class Spy(BaseCallbackHandler):
            def on_chat_model_start(self, serialized, messages, *, tags, metadata, **call):
                seen.append(["billing" in tags, *map(metadata.get, ("team", "lc_tool_call_id"))])

        def look(state, config):
            seen.append([config["configurable"].get(key) for key in ("user", "thread_id")])
            model("hi").invoke("hello")

        @tool
        def research() -> str:
            """Call a graph."""
            return str(inner.invoke({}, own))

        seen, inner = [], saved(api, wire(api, "START>look", look=look))
        nodes = {"tool": api.ToolNode([research]), "node": lambda s: inner.invoke({}, own) and {}}
        outer = RunnableLambda(nodes["node"])
        if place != "runnable":
            outer = saved(api, wire(api, "START>a", api.MessagesState, a=nodes[place]))
        config = thread(callbacks=[Spy()], tags=["billing"], metadata={"team": "x"}, user="ada")
        outer.invoke({"messages": [calls(("research", {}))]}, config)
        return seen

    assert_same_on_both(scenario)
