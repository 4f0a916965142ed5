"""Parallel calls, a hand-written tool node, a window on the history, and a slip that is mended."""

from langchain_core.messages import AIMessage, SystemMessage, ToolMessage, trim_messages
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Command
from offline_model import ChatOffline, call


class Desk(MessagesState):
    home: str


@tool
def platform_for(town: str) -> str:
    """The platform of the next train to a town."""
    return {"Ayr": "2", "Oban": "5"}.get(town, "no such town")


@tool
def set_home(town: str) -> Command:
    """Remember the traveller's home station."""
    return Command(update={"home": town})


def script(messages, tools):
    turn = sum(each.type == "ai" and bool(each.tool_calls) for each in messages)
    if turn == 0:
        return AIMessage(
            "",
            tool_calls=[
                call("platform_for", town="Ayr"),
                call("platform_for", town="Obna"),
                call("set_home", town="Ayr"),
            ],
        )
    if turn == 1:
        return AIMessage("", tool_calls=[call("platform_for", town="Oban")])
    return AIMessage("Ayr from 2, Oban from 5.")


TOOLS = {each.name: each for each in (platform_for, set_home)}
model = ChatOffline(script=script).bind_tools(TOOLS.values())


def clerk(state):
    recent = trim_messages(
        state["messages"], max_tokens=7, token_counter=len, strategy="last", start_on="human"
    )
    return {"messages": [model.invoke([SystemMessage("You work at a station."), *recent])]}


def look_up(state):
    update = {"messages": []}
    for request in state["messages"][-1].tool_calls:
        output = TOOLS[request["name"]].invoke(request["args"])
        if isinstance(output, Command):
            update |= output.update
            output = "saved"
        update["messages"].append(
            ToolMessage(output, name=request["name"], tool_call_id=request["id"])
        )
    return update


builder = StateGraph(Desk)
builder.add_node(clerk)
builder.add_node(look_up)
builder.add_edge(START, "clerk")
builder.add_conditional_edges(
    "clerk", lambda state: "look_up" if state["messages"][-1].tool_calls else END, ["look_up", END]
)
builder.add_edge("look_up", "clerk")
graph = builder.compile()

INPUT = {
    "messages": [
        ["user", "Hello"],
        ["ai", "Good day"],
        ["user", "I live in Ayr. Platforms for Ayr and Oban?"],
    ]
}
