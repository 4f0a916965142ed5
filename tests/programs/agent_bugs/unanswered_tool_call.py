"""A ferry desk that looks up sailings and fares."""

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from offline_model import ChatOffline, call


@tool
def next_sailing(port: str) -> str:
    """The next departure from a port."""
    return "14:20"


@tool
def foot_fare(port: str) -> str:
    """The fare for a foot passenger."""
    return "9 euros"


def script(messages, tools):
    if messages[-1].type == "human":
        return AIMessage(
            "", tool_calls=[call("next_sailing", port="Ardo"), call("foot_fare", port="Ardo")]
        )
    return AIMessage("It leaves at 14:20 and costs 9 euros.")


TOOLS = {each.name: each for each in (next_sailing, foot_fare)}
model = ChatOffline(script=script).bind_tools(TOOLS.values())


def clerk(state):
    return {"messages": [model.invoke(state["messages"])]}


def look_up(state):
    request = state["messages"][-1].tool_calls[0]
    return {"messages": [TOOLS[request["name"]].invoke(request)]}


def after_clerk(state):
    return "look_up" if state["messages"][-1].tool_calls else END


builder = StateGraph(MessagesState)
builder.add_node(clerk)
builder.add_node(look_up)
builder.add_edge(START, "clerk")
builder.add_conditional_edges("clerk", after_clerk, ["look_up", END])
builder.add_edge("look_up", "clerk")
graph = builder.compile()

INPUT = {
    "messages": [{"role": "user", "content": "When is the next boat from Ardo, and how much?"}]
}
