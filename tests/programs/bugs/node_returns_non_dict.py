"""My routing step returns the right name and LangGraph says it expected a dict."""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph


class Morning(TypedDict):
    raining: bool
    travel: str


def check_sky(state):
    return "take_bus" if state["raining"] else END


def take_bus(state):
    return {"travel": "bus"}


builder = StateGraph(Morning)
builder.add_sequence([check_sky, take_bus])
builder.add_edge(START, "check_sky")
graph = builder.compile()

INPUT = {"raining": True}
