"""I set `watered` to True, and the next node still sees False."""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class Plant(TypedDict):
    watered: bool
    litres: int
    mood: str


def water(state):
    state["watered"] = True
    return {"litres": 2}


def look(state):
    return {"mood": "perky" if state["watered"] else "wilting"}


builder = StateGraph(Plant)
builder.add_sequence([water, look])
builder.add_edge(START, "water")
graph = builder.compile()

INPUT = {"watered": False}
