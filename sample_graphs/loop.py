"""Newton's square root, one step a lap. Try `break refine if error < 0.01`."""

from dataclasses import dataclass
from typing import Literal

from graphdbg.core import START, Command, StateGraph


@dataclass
class Search:
    square: float
    guess: float = 1
    error: float = 1


def refine(search: Search) -> dict[str, float]:
    return {"guess": (search.guess + search.square / search.guess) / 2}


def judge(search: Search) -> Command[Literal["refine", "__end__"]]:
    error = abs(search.guess**2 - search.square)
    return Command(update={"error": error}, goto="refine" if error > 1e-9 else "__end__")


graph = StateGraph(Search).add_sequence([refine, judge]).add_edge(START, "refine").compile()

if __name__ == "__main__":
    print(graph.invoke({"square": 200})["guess"])
