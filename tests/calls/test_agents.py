"""LangChain's own agent, with the tools that people really give it."""

import asyncio
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.tools import InjectedState, ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command

from driving import do, run

AGAIN = "rewind 0", "replay", "continue"


@pytest.fixture
def engine():
    return "langgraph"


class Account(AgentState):
    user: str


def said(debugger):
    return [message["content"] for message in debugger.state["messages"]]


@pytest.mark.parametrize("is_async", [False, True])
def test_commands_and_injected_state_are_replayed_only_where_they_hold(lab, is_async):
    @tool
    def whoami(user: Annotated[str, InjectedState("user")]) -> str:
        """Name the user."""
        lab.effects.append("whoami")
        return user

    @tool
    def log_out(runtime: ToolRuntime) -> Command:
        """Forget the user."""
        lab.effects.append("log_out")
        answer = ToolMessage("bye", tool_call_id=runtime.tool_call_id)
        return Command(update={"user": "nobody", "messages": [answer]})

    @tool
    async def wait() -> str:
        """Wait."""
        await asyncio.sleep(0)
        return "waited"

    agent = create_agent(lab.claude, [whoami, log_out, wait], state_schema=Account)

    async def call(state):
        return await agent.ainvoke(state)

    graph = lab.StateGraph(Account).add_node("call", call if is_async else agent)
    given = {"messages": [("user", "whoami log_out" + " wait" * is_async)], "user": "Ada"}
    debugger = lab.run(graph.set_entry_point("call"), input=given)
    first = debugger.state
    do(debugger, *AGAIN)
    assert (debugger.state["user"], lab.provider.requests, len(lab.effects)) == ("nobody", 2, 2)
    assert said(debugger) == [message["content"] for message in first["messages"]]

    # The model is asked again, and gives its tool calls new ids.
    do(debugger, "live model", "rewind 0", "set user = 'Bob'", "continue")
    assert (lab.effects[2:], said(debugger)[2:4]) == (["whoami"], ["Bob", "bye"])
    asked, answered = debugger.state["messages"][1], debugger.state["messages"][3]
    assert (
        answered["tool_call_id"]
        == asked["tool_calls"][1]["id"]
        != first["messages"][3]["tool_call_id"]
    )


@pytest.mark.slow
def test_what_a_script_streamed_serves_a_fork_that_invokes(agent, project, provider):
    source = """
from langchain.agents import create_agent

@tool
def weather(city: str):
    "Give the weather."
    called("weather")
    return "rain"

if __name__ == "__main__":
    given = {"messages": [("user", "weather?")]}
    for chunk, _ in create_agent(gpt, [weather]).stream(given, stream_mode="messages"):
        print(repr(chunk.text))
"""
    project.write(agent.header + source)
    midway = "break after call weather", "continue", "delete 1", *AGAIN
    outcome = run(project.file, *midway, *AGAIN, "cost")

    assert (outcome.summary["status"], provider.requests) == ("finished", 2)
    assert project.calls == ["weather"]
    assert outcome.err.count("'reply '") == 3, "the script got the replayed reply as a stream"
    assert outcome.of("reply")[-1]["value"]["replayed"] == 3
