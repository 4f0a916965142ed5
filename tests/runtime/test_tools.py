"""`ToolNode` and `tools_condition`, with LangChain's tools and beside LangGraph's own."""

import asyncio
from typing import Annotated, Any, NotRequired

import pydantic
import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, tool

from graphdbg import core
from runtime import apis
from runtime.agents import both_ways, calls, model, observe, whole
from runtime.apis import assert_same_on_both
from runtime.programs.observe import outcome, saved, thread, wire


@tool
def halve(n: int) -> dict:
    """Halve a number."""
    return {"half": n / 2}


@tool
def fail() -> str:
    """Raise."""
    raise KeyError("fail")


def loop(api, tools, calls, **options):
    def model(state):
        asked = [{"name": n, "args": a, "id": str(i)} for i, (n, a) in enumerate(calls)]
        return {"messages": AIMessage("", tool_calls=asked if len(state["messages"]) == 1 else [])}

    builder = wire(api, "START>model note", api.MessagesState, model=model, note=lambda state: {})
    builder.add_node(api.ToolNode(tools, **options)).add_edge("tools", "model")
    return saved(api, builder.add_conditional_edges("model", api.tools_condition))


@pytest.mark.parametrize("is_async", [False, True])
def test_tools_that_answer_ask_and_command(is_async):
    def scenario(api):
        @tool
        def confirm() -> str:
            """Ask the user."""
            return api.interrupt("sure?")

        @tool
        def hand_over(id: Annotated[str, InjectedToolCallId]):
            """Go to another node."""
            reply = ToolMessage("handed over", tool_call_id=id)
            return api.Command(update={"messages": [reply]}, goto="note")

        calls = [("halve", {"n": 3}), ("confirm", {}), ("hand_over", {})]
        graph = loop(api, [halve, confirm, hand_over], calls)
        call = (lambda *given: asyncio.run(graph.ainvoke(*given))) if is_async else graph.invoke
        results = [call(given, thread()) for given in ({"messages": "hi"}, api.Command(resume="y"))]
        return [results, [sorted(state.next) for state in graph.get_state_history(thread())]]

    assert_same_on_both(scenario)


def only_lookups(error: KeyError | IndexError):
    return "Not found."


@pytest.mark.parametrize("call", [("fail", {}), ("halve", {"n": "x"}), ("halv", {})])
@pytest.mark.parametrize(
    "handling",
    [None, True, False, "Sorry.", (ValueError,), KeyError, only_lookups, lambda e: str(e)],
)
def test_errors_of_tools(handling, call):
    def scenario(api):
        options = {} if handling is None else {"handle_tool_errors": handling}
        return observe(loop(api, [fail, halve], [call], **options), {"messages": "hi"})

    assert_same_on_both(scenario)


def test_a_tool_that_is_a_class_may_return_a_command():
    class Closing(BaseTool):
        name: str = "close"
        description: str = "Close the case."

        def _run(self):
            return core.Command(update={"messages": [ToolMessage("closed", tool_call_id="0")]})

    result = loop(core.dropin, [Closing()], [("close", {})]).invoke({"messages": "hi"}, thread())
    assert result["messages"][2].content == "closed"


@both_ways
@pytest.mark.parametrize("marks", [None, apis.langgraph], ids=["own marks", "LangGraph's marks"])
@pytest.mark.parametrize("by_agent", [False, True], ids=["ToolNode", "agent"])
def test_tools_take_the_state_the_store_and_the_runtime(by_agent, marks, is_async):
    def scenario(api):
        mark = marks or api

        class Account(api.MessagesState):
            user: str
            plan: NotRequired[str]

        @tool
        def recall(
            topic: str,
            state: Annotated[Account, mark.InjectedState],
            user: Annotated[str, mark.InjectedState("user")],
            store: Annotated[Any, mark.InjectedStore()],
            id: Annotated[str, InjectedToolCallId],
            plan: Annotated[str, mark.InjectedState("plan")] = "free",
        ) -> list:
            """Look something up."""
            return [topic, sorted(state), user, store.get(("users",), user).value, id, plan]

        def upgrade(runtime: mark.ToolRuntime[dict, Account]):
            """Change the plan."""
            runtime.stream_writer([runtime.context, runtime.state["user"], len(runtime.tools)])
            runtime.store.put(("plans",), runtime.config["metadata"]["lc_tool_call_id"], {})
            reply = ToolMessage("upgraded", tool_call_id=runtime.tool_call_id)
            return api.Command(update={"plan": "paid", "messages": [reply]})

        store = api.InMemoryStore()
        store.put(("users",), "Ada", {"likes": "tea"})
        forged = {"topic": "drinks", "user": "Eve", "plan": "gold", "id": "forged"}
        talker = model(calls(("recall", forged), ("upgrade", {}), ("recall", {})), "done")
        if by_agent:
            graph = api.create_agent(talker, [recall, upgrade], state_schema=Account, store=store)
        else:
            builder = wire(
                api,
                "START>model tools>model",
                Account,
                model=lambda state: {"messages": talker.invoke(state["messages"])},
                tools=api.ToolNode([recall, upgrade]),
            )
            graph = builder.add_conditional_edges("model", api.tools_condition).compile(store=store)
        given = {"messages": "hi", "user": "Ada"}
        seen = observe(graph, given, is_async=is_async, context={"region": "north"})
        assert "tea" in seen[0]["values"][-1]["messages"][2]["content"]
        return [seen, talker.requests, [item.key for item in store.search(("plans",))]]

    assert_same_on_both(scenario)


def test_what_a_tool_asks_for_may_be_missing():
    def scenario(api):
        @tool
        def stored(store: Annotated[api.BaseStore, api.InjectedStore]) -> str:
            """Take the store."""

        @tool
        def unset(user: Annotated[str, api.InjectedState("user")]) -> str:
            """Take a field."""

        return [
            outcome(loop(api, [each], [(each.name, {})]).invoke, {"messages": "hi"}, thread())
            for each in (stored, unset)
        ]

    assert_same_on_both(scenario)


@pytest.mark.parametrize("kind", ["pydantic", "list", "sent"])
def test_the_state_that_a_tool_sees(kind):
    def scenario(api):
        class Chat(pydantic.BaseModel):
            messages: Annotated[list, api.add_messages]

        @tool
        def count(messages: Annotated[list, api.InjectedState("messages")]) -> int:
            """Count the messages."""
            return len(messages)

        asked = [calls(("count", {}))]
        schema = Annotated[list, api.add_messages] if kind == "list" else Chat
        builder = wire(api, "tools", schema, tools=api.ToolNode([count]))
        send = api.Send("tools", asked[0].tool_calls)
        builder.add_conditional_edges(api.START, lambda _: send if kind == "sent" else "tools")
        return whole(builder.compile().invoke(asked if kind == "list" else {"messages": asked}))

    assert_same_on_both(scenario)


@pytest.mark.parametrize("answers", [0, 1, 2])
@pytest.mark.parametrize("as_list", [False, True])
def test_a_tools_commands_must_answer_its_call(answers, as_list):
    def scenario(api):
        @tool
        def steer():
            """Return Commands."""
            replies = [ToolMessage("ok", tool_call_id="0") for _ in range(answers)]
            command = api.Command(update={"messages": replies})
            return [api.Command(goto="note"), command] if as_list else command

        return observe(loop(api, [steer], [("steer", {})]), {"messages": "hi"})

    assert_same_on_both(scenario)


def test_tools_that_hand_over_to_the_parent_graph_all_count():
    def scenario(api):
        @tool
        def delegate(task: str):
            """Send work to the parent's worker."""
            return api.Command(graph=api.Command.PARENT, goto=[api.Send("worker", task)])

        inner = loop(api, [delegate], [("delegate", {"task": task}) for task in "ab"])
        builder = wire(
            api, "START>inner", api.MessagesState, inner=inner, worker=lambda t: {"messages": t}
        )
        return builder.compile().invoke({"messages": "hi"}, thread())

    assert_same_on_both(scenario)


@both_ways
def test_a_tool_node_with_a_wrapper_of_its_own(is_async):
    def wrap(request, execute):
        return execute(request.override(tool_call={**request.tool_call, "args": {"n": 8}}))

    def scenario(api):
        asked = [("halve", {"n": 1}), ("fail", {})]
        graph = loop(api, [halve, fail], asked, wrap_tool_call=wrap, handle_tool_errors=True)
        return observe(graph, {"messages": "hi"}, is_async=is_async)

    assert_same_on_both(scenario)


def test_a_tool_node_can_be_tried_outside_a_graph():
    [answer] = core.ToolNode([halve]).invoke([calls(("halve", {"n": 3}))])
    assert answer.content == '{"half": 1.5}'


@pytest.mark.parametrize(
    "result",
    [["lundi", "水曜日"], [], [{"type": "text", "text": "a"}], [{"type": "text"}, "b"], [1], None],
)
def test_a_tools_list_is_json_unless_it_is_all_content_blocks(result):
    @tool
    def give():
        """Return the result."""
        return result

    assert_same_on_both(lambda api: observe(loop(api, [give], [("give", {})]), {"messages": "hi"}))


def test_a_state_that_a_wrapper_overrides_reaches_the_runtime_that_it_also_overrides():
    def scenario(api):
        @tool
        def read(runtime: api.ToolRuntime):
            """Read the note."""
            return runtime.state["note"]

        def wrap(request, handler):
            return handler(request.override(state={"note": "new"}, runtime=request.runtime))

        return observe(loop(api, [read], [("read", {})], wrap_tool_call=wrap), {"messages": "hi"})

    assert_same_on_both(scenario)


def test_an_error_handler_sees_the_mistakes_without_the_injected_arguments():
    def scenario(api):
        @tool
        def count(n: int, state: Annotated[dict, api.InjectedState]):
            """Count."""

        def handle(error):
            return str([(each["loc"], each["input"]) for each in error.filtered_errors])

        graph = loop(api, [count], [("count", {})], handle_tool_errors=handle)
        return graph.invoke({"messages": "hi"}, thread())

    assert_same_on_both(scenario)


def test_a_refusal_inside_a_tool_is_raised_and_not_told_to_the_model():
    @tool
    def confirm():
        """Ask the user."""
        return core.interrupt("sure?", response_schema=bool)

    graph = loop(core.dropin, [confirm], [("confirm", {})], handle_tool_errors=True)
    with pytest.raises(core.UnsupportedError, match="response_schema"):
        graph.invoke({"messages": "hi"}, thread())
