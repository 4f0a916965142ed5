"""I return an empty list to empty the sink, and the dishes are still there."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph


class Sink(TypedDict):
    dirty: Annotated[list[str], operator.add]


def cook(state):
    return {"dirty": ["pan", "whisk"]}


def wash_up(state):
    return {"dirty": []}


builder = StateGraph(Sink)
builder.add_sequence([cook, wash_up])
builder.add_edge(START, "cook")
graph = builder.compile()

INPUT = {"dirty": []}
