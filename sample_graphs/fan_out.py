"""Map and reduce: one `Send` for each line, and a reducer that adds up the counts."""

from collections import Counter
from typing import Annotated, TypedDict

from graphdbg.core import END, START, Send, StateGraph


def add_counts(total: dict[str, int], more: dict[str, int]) -> dict[str, int]:
    return dict(Counter(total) + Counter(more))


class Poem(TypedDict, total=False):
    lines: list[str]
    counts: Annotated[dict[str, int], add_counts]
    commonest: str


def each_line(poem: Poem) -> list[Send]:
    return [Send("count", line) for line in poem["lines"]]


def count(line: str) -> Poem:
    return {"counts": dict(Counter(line.lower().split()))}


def rank(poem: Poem) -> Poem:
    return {"commonest": Counter(poem["counts"]).most_common(1)[0][0]}


builder = StateGraph(Poem).add_sequence([count, rank])
builder.add_conditional_edges(START, each_line, ["count"])
graph = builder.add_edge("rank", END).compile()

if __name__ == "__main__":
    lines = ["the sea is wide", "the sky is wider", "the boat is small", "the oars are gone"]
    print(graph.invoke({"lines": lines})["commonest"])
