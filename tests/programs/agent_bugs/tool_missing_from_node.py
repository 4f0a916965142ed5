"""A shop's order desk."""

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from offline_model import ChatOffline, call


@tool
def order_status(number: int) -> str:
    """Where an order is."""
    return "packed"


@tool
def cancel_order(number: int) -> str:
    """Cancel an order."""
    return "cancelled"


def script(messages, tools):
    last = messages[-1]
    if last.type == "human":
        return AIMessage("", tool_calls=[call("cancel_order", number=31)])
    return AIMessage(
        "That is done." if last.text == "cancelled" else "Sorry, I cannot do that today."
    )


model = ChatOffline(script=script).bind_tools([order_status, cancel_order])


def desk(state):
    return {"messages": [model.invoke(state["messages"])]}


builder = StateGraph(MessagesState)
builder.add_node(desk)
builder.add_node("back_office", ToolNode([order_status]))
builder.add_edge(START, "desk")
builder.add_conditional_edges(
    "desk", tools_condition, {"tools": "back_office", "__end__": "__end__"}
)
builder.add_edge("back_office", "desk")
graph = builder.compile()

INPUT = {"messages": [{"role": "user", "content": "Please cancel order 31."}]}
