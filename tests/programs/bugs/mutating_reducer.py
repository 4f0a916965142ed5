"""Since I added a conditional edge, each sighting is recorded twice. The node runs once."""

from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph


def collect(seen, new):
    seen.extend(new)
    return seen


class Walk(TypedDict):
    birds: Annotated[list[str], collect]
    rare: bool


def spot(state):
    return {"birds": ["wren"]}


def tell_club(state):
    return {"rare": True}


builder = StateGraph(Walk)
builder.add_node(spot)
builder.add_node(tell_club)
builder.add_edge(START, "spot")
builder.add_conditional_edges("spot", lambda s: "tell_club" if "hoopoe" in s["birds"] else END)
graph = builder.compile()

INPUT = {"birds": []}
