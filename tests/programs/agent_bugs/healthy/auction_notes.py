"""A planner with no tools, a researcher with them, and a schema read straight from a tool call."""

from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from offline_model import ChatOffline, call
from pydantic import BaseModel


class Valuation(BaseModel):
    """What a lot is worth."""

    pounds: int


class Lot(MessagesState):
    plan: str
    valuation: int


@tool
def past_sales(maker: str) -> str:
    """What a maker's work has fetched."""
    return "200, 260"


def script(messages, tools):
    if tools == ["Valuation"]:
        return AIMessage("", tool_calls=[call("Valuation", pounds=230)])
    if tools and messages[-1].type == "human":
        return AIMessage("", tool_calls=[call("past_sales", maker="Leach")])
    return AIMessage("Compare with past sales.")


model = ChatOffline(script=script)


def planner(state):
    return {"plan": model.invoke(state["messages"]).text}


def researcher(state):
    prompt = [SystemMessage("You value pottery."), SystemMessage(state["plan"]), *state["messages"]]
    return {"messages": [model.bind_tools([past_sales]).invoke(prompt)]}


def valuer(state):
    reply = model.bind_tools([Valuation], tool_choice="Valuation").invoke(state["messages"])
    return {"valuation": reply.tool_calls[0]["args"]["pounds"]}


builder = StateGraph(Lot)
builder.add_sequence([planner, researcher])
builder.add_node("tools", ToolNode([past_sales]))
builder.add_node(valuer)
builder.add_edge(START, "planner")
builder.add_conditional_edges("researcher", tools_condition, {"tools": "tools", END: "valuer"})
builder.add_edge("tools", "researcher")
graph = builder.compile()

INPUT = {"messages": [{"role": "user", "content": "Value this Leach bowl."}]}
