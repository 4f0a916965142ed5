"""Members should get 10 off. The node works it out, but the total is full price."""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class Till(TypedDict):
    price: int
    total: int


def member_offer(state):
    return {"discount": 10}


def ring_up(state):
    return {"total": state["price"] - state.get("discount", 0)}


builder = StateGraph(Till)
builder.add_sequence([member_offer, ring_up])
builder.add_edge(START, "member_offer")
graph = builder.compile()

INPUT = {"price": 50}
