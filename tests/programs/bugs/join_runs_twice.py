"""Breakfast is served twice, the first time without the toast."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph


class Kitchen(TypedDict):
    ready: Annotated[list[str], operator.add]
    trays: Annotated[list[str], operator.add]


def brew(state):
    return {"ready": ["tea"]}


def slice_loaf(state):
    return {}


def toast(state):
    return {"ready": ["toast"]}


def serve(state):
    return {"trays": [" and ".join(state["ready"])]}


builder = StateGraph(Kitchen)
for step in (brew, slice_loaf, toast, serve):
    builder.add_node(step)
builder.add_edge(START, "brew")
builder.add_edge(START, "slice_loaf")
builder.add_edge("slice_loaf", "toast")
builder.add_edge("brew", "serve")
builder.add_edge("toast", "serve")
graph = builder.compile()

INPUT = {"ready": []}
