"""Expenses over a limit go to a manager."""

from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class Expense(TypedDict):
    pounds: int
    approved: bool
    outcome: str


def sign_off(state):
    return {
        "approved": state["pounds"] < 50 or interrupt(f"Approve {state['pounds']} pounds?") == "yes"
    }


def settle(state):
    return {"outcome": "paid" if state["approved"] else "refused"}


builder = StateGraph(Expense)
builder.add_sequence([sign_off, settle])
builder.add_edge(START, "sign_off")
graph = builder.compile()

INPUT = {"pounds": 120}
