"""Both nodes add something to the suitcase, and only the last thing is in it."""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class Suitcase(TypedDict):
    packed: list[str]


def pack_clothes(state):
    return {"packed": ["jumper"]}


def pack_books(state):
    return {"packed": ["atlas"]}


builder = StateGraph(Suitcase)
builder.add_sequence([pack_clothes, pack_books])
builder.add_edge(START, "pack_clothes")
graph = builder.compile()

INPUT = {"packed": []}
