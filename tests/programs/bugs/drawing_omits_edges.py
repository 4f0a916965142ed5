"""The run is right, but the drawing shows `taste` going straight to the end."""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph


class Soup(TypedDict):
    salt: int
    bland: bool
    served: bool


def taste(state):
    return {"bland": state["salt"] < 1}


def season(state):
    return {"salt": state["salt"] + 1}


def ladle(state):
    return {"served": True}


def verdict(state):
    return "season" if state["bland"] else "ladle"


builder = StateGraph(Soup)
for step in (taste, season, ladle):
    builder.add_node(step)
builder.add_edge(START, "taste")
builder.add_conditional_edges("taste", verdict)
builder.add_edge("season", "taste")
builder.add_edge("ladle", END)
graph = builder.compile()

INPUT = {"salt": 0}
