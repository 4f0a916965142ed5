"""I replay from just before `varnish`, inside the subgraph, and `sand` runs again too."""

from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class Chair(TypedDict):
    wood: str
    smooth: bool
    coat: str


def sand(state):
    return {"smooth": True}


def varnish(state):
    return {"coat": interrupt("Matt or gloss?")}


finishing = StateGraph(Chair).add_sequence([sand, varnish]).add_edge(START, "sand").compile()

builder = StateGraph(Chair)
builder.add_node("finishing", finishing)
builder.add_edge(START, "finishing")
graph = builder.compile(checkpointer=InMemorySaver())

INPUT = {"wood": "ash"}
