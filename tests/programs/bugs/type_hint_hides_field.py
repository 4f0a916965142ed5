"""KeyError: 'weight', although the node just before has put `weight` in the state."""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class Arrival(TypedDict):
    pet: str


class Visit(Arrival):
    weight: int
    food_grams: int


def weigh(state: Arrival):
    return {"weight": 8}


def portion(state: Arrival):
    return {"food_grams": state["weight"] * 20}


builder = StateGraph(Visit)
builder.add_sequence([weigh, portion])
builder.add_edge(START, "weigh")
graph = builder.compile()

INPUT = {"pet": "terrier"}
