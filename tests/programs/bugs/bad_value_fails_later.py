"""Validation fails at `confirm`, whose code is never entered and changes no seats."""

from dataclasses import dataclass

from langgraph.graph import START, StateGraph


@dataclass
class Coach:
    seats_left: int
    party: int
    message: str = ""

    def __post_init__(self):
        if self.seats_left < 0:
            raise ValueError("must not be negative")


def allocate(state):
    return {"seats_left": state.seats_left - state.party}


def confirm(state):
    return {"message": "booked"}


builder = StateGraph(Coach)
builder.add_sequence([allocate, confirm])
builder.add_edge(START, "allocate")
graph = builder.compile()

INPUT = {"seats_left": 2, "party": 5}
