"""A home assistant for the heating."""

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from offline_model import ChatOffline, call


@tool
def set_thermostat(degrees: int) -> str:
    """Set the temperature."""
    return f"Now {degrees}."


def script(messages, tools):
    if messages[-1].type == "human":
        return AIMessage("", tool_calls=[call("set_thermostat", degrees=21)])
    return AIMessage("Done.")


model = ChatOffline(script=script).bind_tools([set_thermostat])


def butler(state):
    return {"messages": [model.invoke(state["messages"])]}


def should_continue(state):
    return "act" if "function_call" in state["messages"][-1].additional_kwargs else "finish"


builder = StateGraph(MessagesState)
builder.add_node(butler)
builder.add_node("devices", ToolNode([set_thermostat]))
builder.add_edge(START, "butler")
builder.add_conditional_edges("butler", should_continue, {"act": "devices", "finish": END})
builder.add_edge("devices", "butler")
graph = builder.compile()

INPUT = {"messages": [{"role": "user", "content": "Make it 21 degrees."}]}
