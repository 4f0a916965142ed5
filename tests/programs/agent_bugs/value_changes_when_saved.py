"""Counts the votes of a club, and announces the winner once the chair agrees."""

from collections import Counter
from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class Election(TypedDict):
    ballots: list
    tally: Counter
    agreed: bool
    winner: str


def count_votes(state):
    return {"tally": Counter(state["ballots"])}


def ask_chair(state):
    return {"agreed": interrupt("Announce the result?") == "yes"}


def announce(state):
    return {"winner": state["tally"].most_common(1)[0][0] if state["agreed"] else ""}


builder = StateGraph(Election)
builder.add_sequence([count_votes, ask_chair, announce])
builder.add_edge(START, "count_votes")
graph = builder.compile(checkpointer=InMemorySaver())

INPUT = {"ballots": ["Ola", "Ren", "Ola"]}
