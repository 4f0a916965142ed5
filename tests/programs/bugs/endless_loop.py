"""It should give up after three knocks. It spins until GraphRecursionError."""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph


class Door(TypedDict):
    knocks: int
    answered: bool


def knock(state):
    return {"answered": False}


def try_again(state):
    return END if state["answered"] or state["knocks"] >= 3 else "knock"


builder = StateGraph(Door)
builder.add_node(knock)
builder.add_edge(START, "knock")
builder.add_conditional_edges("knock", try_again, ["knock", END])
graph = builder.compile()

INPUT = {"knocks": 0}
