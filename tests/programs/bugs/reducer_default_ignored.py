"""Players start with 3 lives and lose one. The result is -1."""

import operator
from dataclasses import dataclass
from typing import Annotated

from langgraph.graph import START, StateGraph


@dataclass
class Player:
    level: str
    lives: Annotated[int, operator.add] = 3


def fall_in_pit(state):
    return {"lives": -1}


builder = StateGraph(Player)
builder.add_node(fall_in_pit)
builder.add_edge(START, "fall_in_pit")
graph = builder.compile()

INPUT = {"level": "caves"}
