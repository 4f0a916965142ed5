"""The graph compiles and finishes, but the letter is never signed."""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph


class Letter(TypedDict):
    body: str
    signed: bool
    sealed: bool


def draft(state):
    return {"body": state["body"].capitalize()}


def sign(state):
    return {"signed": True}


def seal(state):
    return {"sealed": True}


builder = StateGraph(Letter)
for step in (draft, sign, seal):
    builder.add_node(step)
builder.add_edge(START, "draft")
builder.add_edge("draft", "seal")
builder.add_edge("sign", "seal")
builder.add_edge("seal", END)
graph = builder.compile()

INPUT = {"body": "see you soon"}
