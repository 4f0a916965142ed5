"""It worked until I added a checkpointer. Now there is a msgpack TypeError naming no node."""

from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph


class Telescope:
    def point_at(self, target):
        return f"tracking {target}"


class Night(TypedDict):
    target: str
    scope: Telescope
    status: str


def set_up(state):
    return {"scope": Telescope()}


def observe(state):
    return {"status": state["scope"].point_at(state["target"])}


builder = StateGraph(Night)
builder.add_sequence([set_up, observe])
builder.add_edge(START, "set_up")
graph = builder.compile(checkpointer=InMemorySaver())

INPUT = {"target": "Vega"}
