"""One song was queued, yet the playlist ends up holding it twice."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph


class Jukebox(TypedDict):
    songs: Annotated[list[str], operator.add]
    volume: int


def queue_song(state):
    return {"songs": ["waltz"]}


def turn_up(state):
    state["volume"] += 2
    return state


builder = StateGraph(Jukebox)
builder.add_sequence([queue_song, turn_up])
builder.add_edge(START, "queue_song")
graph = builder.compile()

INPUT = {"songs": [], "volume": 3}
