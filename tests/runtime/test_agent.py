"""`create_agent` and Runnables, with LangChain's own classes and beside LangChain's agent."""

import asyncio
import threading

import pydantic
import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import Tool, tool

from graphdbg import core
from runtime.apis import assert_same_on_both
from runtime.programs.observe import history, scoped, thread, wire


class Scripted(BaseChatModel):
    """Makes its calls, and then says what it has been told."""

    calls: list

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **kwargs):
        calls = [{"name": n, "args": a, "id": str(i)} for i, (n, a) in enumerate(self.calls)]
        if messages[-1].type == "human" and calls:
            reply = AIMessage("", tool_calls=calls)
        else:
            reply = AIMessage("/".join(message.text for message in messages))
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def double(n: int, config: RunnableConfig) -> int:
    """Double a number."""
    return n * config["configurable"].get("factor", 2)


@tool(return_direct=True)
def finish() -> str:
    """End the conversation."""
    return "finished"


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "calls", [[], [("double", {"n": 1}), ("double", {"n": 2})], [("finish", {})]]
)
def test_the_agent_matches_langchains(calls, is_async):
    def scenario(api):
        def middleware(name):
            def hook(point):
                return lambda self, state, runtime: order.append(f"{name}.{point}")

            points = "before_agent", "before_model", "after_model", "after_agent"
            return type(name, (api.AgentMiddleware,), {point: hook(point) for point in points})()

        order = []
        agent = api.create_agent(
            Scripted(calls=calls),
            [double, finish],
            system_prompt="be brief",
            middleware=[middleware("Outer"), middleware("Inner")],
            checkpointer=api.InMemorySaver(),
        )
        arguments = {"messages": "hi"}, {"configurable": {"thread_id": "t", "factor": 5}}
        result = asyncio.run(agent.ainvoke(*arguments)) if is_async else agent.invoke(*arguments)
        return [result, order, history(agent, thread())]

    assert_same_on_both(scenario)


def test_middleware_jumps_and_interrupts_as_in_langchain():
    def scenario(api):
        @api.before_model(can_jump_to=["end"])
        def budget(state, runtime):
            if len(state["messages"]) > 2:
                return {"messages": [("ai", "over budget")], "jump_to": "end"}
            return None

        @api.after_model
        def review(state, runtime):
            api.interrupt([call["name"] for call in state["messages"][-1].tool_calls])

        model = Scripted(calls=[("double", {"n": 1})])
        agent = api.create_agent(model, [double], middleware=[budget, review])
        graph = wire(api, "START>agent", api.MessagesState, agent=agent).compile(
            api.InMemorySaver()
        )
        return [graph.invoke(i, thread()) for i in ({"messages": "hi"}, api.Command(resume="ok"))]

    assert_same_on_both(scenario)


def test_the_topology_has_the_system_prompt():
    [node] = core.create_agent(Scripted(calls=[]), system_prompt="be brief").topology.nodes
    assert node.prompt == "be brief"


def test_tool_calls_run_in_parallel_and_mistakes_go_back_to_the_model():
    both = threading.Barrier(2, timeout=20)

    def meet(name: str):
        both.wait()
        return {"met": name}

    calls = [
        ("meet", {"name": "a"}),
        ("meet", {"name": "b"}),
        ("meat", {}),
        ("meet", {}),
        ("double", {"n": "x"}),
    ]
    messages = core.create_agent(Scripted(calls=calls), [meet, double]).invoke({"messages": "hi"})[
        "messages"
    ]
    results = [message for message in messages if isinstance(message, ToolMessage)]
    assert [message.status for message in results] == ["success"] * 2 + ["error"] * 3
    assert results[0].content == '{"met": "a"}'
    assert "try one of [meet, double]" in results[2].content
    assert isinstance(messages[-1], AIMessage)


@pytest.mark.parametrize("subgraphs", [False, True])
def test_tokens_of_a_runnable_node_in_a_subgraph(subgraphs):
    def scenario(api):
        model = GenericFakeChatModel(messages=iter(["one two"]))
        chain = RunnableLambda(lambda s: s["messages"]) | model | (lambda m: {"messages": [m]})
        child = wire(api, "START>talk", api.MessagesState, talk=chain).compile()
        outer = wire(api, "START>a", api.MessagesState, a=lambda s, config: child.invoke(s, config))
        chunks = outer.compile().stream(
            {"messages": "hi"}, stream_mode="messages", subgraphs=subgraphs
        )
        chunks = chunks if subgraphs else (((), chunk) for chunk in chunks)
        return scoped((ns, message, meta["langgraph_node"]) for ns, (message, meta) in chunks)

    assert_same_on_both(scenario)


def test_callbacks_and_tags_reach_a_model_that_is_given_no_config():
    class Spy(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, *, tags, **call):
            seen.append(tags)

    seen = []
    builder = wire(
        core, "START>a>END", a=lambda s: {"note": Scripted(calls=[]).invoke("hi").content}
    )
    builder.compile().invoke({}, {"callbacks": [Spy()], "tags": ["billing"]})
    assert seen == [["billing"]]


def test_functions_text_tools_and_a_providers_tools_as_in_langchain():
    class Parcel(pydantic.BaseModel):
        kilos: int

    def weigh(parcel: Parcel, count: int):
        """Weigh parcels."""
        return parcel.kilos * count

    tools = [weigh, Tool("shout", lambda text: text.upper(), "Shout."), {"type": "web_search"}]
    calls = [("weigh", {"parcel": {"kilos": 2}, "count": "3"}), ("shout", {"__arg1": "hi"})]
    assert_same_on_both(
        lambda api: api.create_agent(Scripted(calls=calls), tools).invoke({"messages": "hi"})
    )
