"""Each courier works when tried alone. Together they crash with InvalidUpdateError."""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class Parcel(TypedDict):
    kilos: int
    quote: int


def by_rail(state):
    return {"quote": state["kilos"] * 3}


def by_road(state):
    return {"quote": state["kilos"] * 4}


builder = StateGraph(Parcel)
builder.add_node(by_rail)
builder.add_node(by_road)
builder.add_edge(START, "by_rail")
builder.add_edge(START, "by_road")
graph = builder.compile()

INPUT = {"kilos": 5}
