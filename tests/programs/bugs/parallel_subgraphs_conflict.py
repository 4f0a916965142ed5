"""The error complains about `venue`, but none of my functions ever writes `venue`."""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class Party(TypedDict):
    venue: str
    menu: str
    band: str


def pick_menu(state):
    return {"menu": "soup at the " + state["venue"]}


def pick_band(state):
    return {"band": "fiddles at the " + state["venue"]}


catering = StateGraph(Party).add_node(pick_menu).add_edge(START, "pick_menu").compile()
music = StateGraph(Party).add_node(pick_band).add_edge(START, "pick_band").compile()

builder = StateGraph(Party)
builder.add_node("catering", catering)
builder.add_node("music", music)
builder.add_edge(START, "catering")
builder.add_edge(START, "music")
graph = builder.compile()

INPUT = {"venue": "barn"}
