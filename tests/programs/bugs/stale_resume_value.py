"""I go back to the question and answer "aisle" instead. I still get the window seat."""

from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class Flight(TypedDict):
    route: str
    seat: str


def choose_seat(state):
    return {"seat": interrupt("Window or aisle?")}


builder = StateGraph(Flight)
builder.add_node(choose_seat)
builder.add_edge(START, "choose_seat")
graph = builder.compile(checkpointer=InMemorySaver())

INPUT = {"route": "coastal"}
