"""While paused I change the toppings to basil with update_state. The anchovies stay on."""

import operator
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph


class Pizza(TypedDict):
    toppings: Annotated[list[str], operator.add]
    baked: str


def suggest(state):
    return {"toppings": ["anchovy"]}


def bake(state):
    return {"baked": " + ".join(state["toppings"])}


builder = StateGraph(Pizza)
builder.add_sequence([suggest, bake])
builder.add_edge(START, "suggest")
graph = builder.compile(checkpointer=InMemorySaver(), interrupt_before=["bake"])

INPUT = {"toppings": []}
