"""An extra guest appears in the result, and no node's update ever mentions them."""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class Dinner(TypedDict):
    guests: list[str]
    chairs: int


def count_chairs(state):
    everyone = state["guests"]
    everyone.append("host")
    return {"chairs": len(everyone)}


builder = StateGraph(Dinner)
builder.add_node(count_chairs)
builder.add_edge(START, "count_chairs")
graph = builder.compile()

INPUT = {"guests": ["aunt", "neighbour"]}
