"""The run ends without an error and without a receipt."""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph


class Sale(TypedDict):
    method: str
    paid: bool
    receipt: str


def take_cash(state):
    return {"paid": True}


def take_card(state):
    return {"paid": True}


def print_receipt(state):
    return {"receipt": "thank you"}


builder = StateGraph(Sale)
for step in (take_cash, take_card, print_receipt):
    builder.add_node(step)
builder.add_conditional_edges(
    START, lambda s: s["method"], {"cash": "take_cash", "card": "take_card"}
)
builder.add_edge(["take_cash", "take_card"], "print_receipt")
builder.add_edge("print_receipt", END)
graph = builder.compile()

INPUT = {"method": "cash"}
