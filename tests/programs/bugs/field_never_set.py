"""KeyError: 'copies', although the state class gives `copies` a default of 1."""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class PrintJob(TypedDict):
    pages: int
    copies: int = 1
    sheets: int


def count_sheets(state):
    return {"sheets": state["pages"] * state["copies"]}


builder = StateGraph(PrintJob)
builder.add_node(count_sheets)
builder.add_edge(START, "count_sheets")
graph = builder.compile()

INPUT = {"pages": 6}
