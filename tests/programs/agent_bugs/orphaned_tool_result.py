"""A garden adviser on a small token budget."""

from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from offline_model import ChatOffline, call


@tool
def soil_report(plot: str) -> str:
    """The soil of a plot."""
    return "clay"


@tool
def frost_dates(plot: str) -> str:
    """The last frost of spring."""
    return "mid May"


def script(messages, tools):
    last = messages[-1]
    if last.type == "human":
        return AIMessage("", tool_calls=[call("soil_report", plot="east")])
    if last.name == "soil_report":
        return AIMessage("", tool_calls=[call("frost_dates", plot="east")])
    return AIMessage("Sow beans in late May.")


TOOLS = [soil_report, frost_dates]
model = ChatOffline(script=script).bind_tools(TOOLS)


def adviser(state):
    prompt = [SystemMessage("You advise gardeners."), *state["messages"][-3:]]
    return {"messages": [model.invoke(prompt)]}


builder = StateGraph(MessagesState)
builder.add_node(adviser)
builder.add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "adviser")
builder.add_conditional_edges("adviser", tools_condition)
builder.add_edge("tools", "adviser")
graph = builder.compile()

INPUT = {"messages": [{"role": "user", "content": "What should I sow in the east plot?"}]}
