"""One booking, one approval, and two deposits taken."""

from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

DEPOSITS = []


class Cabin(TypedDict):
    deposit: int
    confirmed: bool
    taken: int


def reserve(state):
    DEPOSITS.append(state["deposit"])
    agreed = interrupt("Confirm the cabin?")
    return {"confirmed": agreed == "yes", "taken": sum(DEPOSITS)}


builder = StateGraph(Cabin)
builder.add_node(reserve)
builder.add_edge(START, "reserve")
graph = builder.compile(checkpointer=InMemorySaver())

INPUT = {"deposit": 30}
