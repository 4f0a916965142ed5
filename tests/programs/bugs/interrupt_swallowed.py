"""The graph never stops to ask. Every request comes back refused."""

from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class Leave(TypedDict):
    days: int
    granted: bool


def ask_manager(state):
    try:
        answer = interrupt(f"Allow {state['days']} days off?")
    except Exception:
        answer = "no"
    return {"granted": answer == "yes"}


builder = StateGraph(Leave)
builder.add_node(ask_manager)
builder.add_edge(START, "ask_manager")
graph = builder.compile(checkpointer=InMemorySaver())

INPUT = {"days": 4}
