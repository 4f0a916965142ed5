"""A bank's balance line."""

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from offline_model import ChatOffline, call


@tool
def read_balance(account: str) -> str:
    """The balance of an account."""
    return "310 pounds"


def script(messages, tools):
    if messages[-1].type == "tool":
        return AIMessage(f"You have {messages[-1].text}.")
    if tools:
        return AIMessage("", tool_calls=[call(tools[0], account="savings")])
    return AIMessage("I expect you have about 500 pounds.")


TOOLS = [read_balance]
model = ChatOffline(script=script)
model.bind_tools(TOOLS)


def teller(state):
    return {"messages": [model.invoke(state["messages"])]}


builder = StateGraph(MessagesState)
builder.add_node(teller)
builder.add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "teller")
builder.add_conditional_edges("teller", tools_condition)
builder.add_edge("tools", "teller")
graph = builder.compile()

INPUT = {"messages": [{"role": "user", "content": "How much is in my savings?"}]}
