"""Dirty windows are handled. Clean ones crash with KeyError: '__end__'."""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph


class Window(TypedDict):
    smears: int
    dirty: bool


def inspect(state):
    return {"dirty": state["smears"] > 0}


def wipe(state):
    return {"smears": 0}


def next_step(state):
    return "again" if state["dirty"] else END


builder = StateGraph(Window)
builder.add_node(inspect)
builder.add_node(wipe)
builder.add_edge(START, "inspect")
builder.add_conditional_edges("inspect", next_step, {"again": "wipe"})
graph = builder.compile()

INPUT = {"smears": 0}
