"""`ToolNode` and `tools_condition`, with LangChain's tools and beside LangGraph's own."""

import asyncio
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, tool
from langgraph.prebuilt import InjectedState

from graphdbg import core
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


@pytest.mark.parametrize("handling", [False, "Sorry.", (ValueError,), lambda error: repr(error)])
def test_errors_of_tools(handling):
    def scenario(api):
        graph = loop(api, [fail], [("fail", {})], handle_tool_errors=handling)
        return outcome(graph.invoke, {"messages": "hi"}, thread())

    assert_same_on_both(scenario)


def test_a_tool_that_is_a_class_may_return_a_command():
    class Closing(BaseTool):
        name: str = "close"
        description: str = "Close the case."

        def _run(self):
            return core.Command(update={"messages": [ToolMessage("closed", tool_call_id="0")]})

    result = loop(core.dropin, [Closing()], [("close", {})]).invoke({"messages": "hi"}, thread())
    assert result["messages"][2].content == "closed"


def test_a_tool_that_wants_the_state_is_refused():
    @tool
    def peek(state: Annotated[dict, InjectedState]) -> str:
        """Look at the state."""
        return str(state)

    with pytest.raises(core.UnsupportedError, match="InjectedState"):
        core.ToolNode([peek])
