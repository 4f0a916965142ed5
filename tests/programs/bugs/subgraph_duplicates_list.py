"""The passport shows the first stamp twice, although that node runs once."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph


class Trip(TypedDict):
    stamps: Annotated[list[str], operator.add]


def leave_home(state):
    return {"stamps": ["exit"]}


def cross_bridge(state):
    return {"stamps": ["bridge"]}


abroad = StateGraph(Trip).add_node(cross_bridge).add_edge(START, "cross_bridge").compile()

builder = StateGraph(Trip)
builder.add_node(leave_home)
builder.add_node("abroad", abroad)
builder.add_edge(START, "leave_home")
builder.add_edge("leave_home", "abroad")
graph = builder.compile()

INPUT = {"stamps": []}
