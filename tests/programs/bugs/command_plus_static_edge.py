"""A bruised crate is sent to the juicer, and it gets packed for sale as well."""

from typing import Literal, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Command


class Crate(TypedDict):
    bruised: bool
    juiced: bool
    packed: bool


def grade(state) -> Command[Literal["juice", "pack"]]:
    return Command(goto="juice" if state["bruised"] else "pack")


def juice(state):
    return {"juiced": True}


def pack(state):
    return {"packed": True}


builder = StateGraph(Crate)
builder.add_node(grade)
builder.add_node(juice)
builder.add_node(pack)
builder.add_edge(START, "grade")
builder.add_edge("grade", "pack")
graph = builder.compile()

INPUT = {"bruised": True}
