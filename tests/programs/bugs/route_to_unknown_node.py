"""The graph stops after the first node. Nothing is raised and the pipe is never fixed."""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph


class Callout(TypedDict):
    fault: str
    urgent: bool
    fixed: bool


def take_call(state):
    return {"urgent": state["fault"] == "leak"}


def send_plumber(state):
    return {"fixed": True}


def who_goes(state):
    return "send_plummer" if state["urgent"] else END


builder = StateGraph(Callout)
builder.add_node(take_call)
builder.add_node(send_plumber)
builder.add_edge(START, "take_call")
builder.add_conditional_edges("take_call", who_goes)
graph = builder.compile()

INPUT = {"fault": "leak"}
